"""The one map that every unit of the search goes through.

The units are pure functions with their own seeds, so results do not depend on the number of
cores. Threads are enough because the compiled loops release the interpreter's lock.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

import joblib

from napari_tsor.errors import CancelledError
from napari_tsor.progress import Listener, Progress

Result = TypeVar("Result")

_current = threading.local()


def checkpoint(share_done: float) -> None:
    """Lets a long unit show its progress and be cancelled. It does nothing outside `run_all`."""
    if report := getattr(_current, "report", None):
        report(share_done)


def run_all(units: Sequence[Callable[[], Result]], stage: str, listener: Listener) -> list[Result]:
    shares = [0.0] * len(units)
    stopping = threading.Event()

    def run(number: int) -> Result:
        def report(share: float) -> None:
            if stopping.is_set():
                raise CancelledError("Cancelled.")
            shares[number] = share

        _current.report = report
        result = units[number]()
        shares[number] = 1
        return result

    pool = ThreadPoolExecutor(joblib.cpu_count())
    try:
        waiting = futures = [pool.submit(run, number) for number in range(len(units))]
        while waiting:
            listener(Progress(stage, int(100 * sum(shares)), 100 * len(units)))
            done, left = wait(waiting, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            waiting = list(left)
        return [future.result() for future in futures]
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
