"""Runs the search's units of work on all cores, or on a cluster. It is not in the paper.

The units are pure functions with their own seeds, so results do not depend on the number of cores
or on where they run.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from napari_tsor.parallel import Place, run_each
from napari_tsor.progress import Listener, Progress

Result = TypeVar("Result")

_STEPS = 100
_current = threading.local()


class _SingleThreadedBlas:
    """Limits BLAS to one thread, so that sums come out the same on any number of cores.

    The limit is the whole process's, so the last unit to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._limits: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limits = threadpool_limits(1, "blas")
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limits.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


def checkpoint(share_done: float) -> None:
    """Report a long unit's progress and let it be cancelled. It does nothing outside `run_all`."""
    listener = getattr(_current, "listener", None)
    if listener:
        listener(Progress("", int(_STEPS * share_done), _STEPS))


def run_all(
    units: Sequence[Callable[[], Result]], stage: str, listener: Listener, scheduler: str | None
) -> list[Result]:
    """Run the units in parallel, and return their results in order."""
    place = Place(joblib.cpu_count(), scheduler)
    with _single_threaded_blas:  # once, since finding the libraries takes longer than some units
        return list(run_each(_run_unit, units, place, stage, listener, steps=_STEPS))


def _run_unit(unit: Callable[[], Result], listener: Listener) -> Result:
    _current.listener = listener
    try:
        with _single_threaded_blas:
            return unit()
    finally:
        _current.listener = None
