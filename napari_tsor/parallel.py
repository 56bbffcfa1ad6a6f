"""The one map behind every long job: on this computer's threads, or on a Dask cluster."""

import pickle
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator

from napari_tsor import __version__
from napari_tsor.errors import CancelledError, TsorError
from napari_tsor.progress import Event, Listener, Notice, Progress

Item = TypeVar("Item")
Made = TypeVar("Made")

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})")
_HELD = 256  # results that may wait in memory behind a slow item
_QUEUED_PER_THREAD = 3
_POLL_S = 0.1
_CONNECT_S = 10
_COUNT_WORKERS_EVERY_S = 2


def _checked(address: str) -> str:
    if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match["port"]) < 2**16:
        raise ValueError(f"'{address}' is not an address such as tcp://HOST:8786")
    return address


Address = Annotated[str, AfterValidator(_checked)]
"""The address of a Dask scheduler."""


class WorkerDeathError(TsorError):
    """Each worker that took up an item died of it."""


@dataclass(frozen=True)
class Place:
    """Where work runs: on `threads` of this process, unless there is a `scheduler`."""

    threads: int
    scheduler: str | None = None
    shared: Sequence[Path] = ()
    """Files and folders that a cluster's workers have to see."""


def run_each(
    work: Callable[[Item, Listener], Made],
    items: Sequence[Item],
    place: Place,
    stage: str,
    listener: Listener,
    *,
    steps: int = 1,
    instead: Callable[[Item, WorkerDeathError], Made] | None = None,
) -> Generator[Made]:
    """Yield `work(item, its_listener)` for each item, in order and in bounded memory.

    `work` and the items must pickle, and `work` may be run twice for an item whose worker died.
    `listener` is called from the caller's thread alone, with `steps` of progress for each item.
    `instead` gives the result for an item that kills its workers, which is otherwise an error.
    """
    if not items:
        return
    listener(Progress(stage, 0, steps * len(items)))
    pending: deque[_Task[Item]] = deque()
    done = 0
    with closing(_Cluster(place) if place.scheduler else _Threads(place)) as pool:
        while done < len(items):
            running = [task.future for task in pending if not task.future.done()]
            threads, first = pool.threads(listener), done + len(pending)
            queued = _QUEUED_PER_THREAD * threads
            room = min(queued - len(running), _HELD + queued - len(pending))
            for item in items[first : first + max(0, room)]:
                pending.append(task := _Task(item))
                task.future = pool.submit(work, task)
                running.append(task.future)
            if pending[0].future.done():
                task = pending.popleft()
                try:
                    made, notices = pool.outcome(task.future)
                except WorkerDeathError as error:
                    if instead is None:
                        raise
                    made, notices = instead(task.item, error), []
                for notice in notices:
                    listener(notice)
                yield made
                done += 1
            else:
                futures.wait(running, _POLL_S, futures.FIRST_COMPLETED)
            begun = sum(1 if task.future.done() else task.share for task in pending)
            listener(Progress(stage, steps * done + int((steps - 1) * begun), steps * len(items)))


@dataclass
class _Task(Generic[Item]):
    item: Item
    share: float = 0
    future: futures.Future[Any] = field(init=False)


def _run(
    work: Callable[[Item, Listener], Made], item: Item, on_progress: Callable[[Progress], None]
) -> tuple[Made, list[Notice]]:
    notices: list[Notice] = []

    def listen(event: Event) -> None:
        if isinstance(event, Notice):
            notices.append(event)
        else:
            on_progress(event)

    return work(item, listen), notices


class _Threads:
    """Runs work on this process's threads, which suffices since the heavy loops free the GIL."""

    def __init__(self, place: Place) -> None:
        self._count = place.threads
        self._pool = futures.ThreadPoolExecutor(place.threads)
        self._closed = threading.Event()

    def threads(self, listener: Listener) -> int:
        return self._count

    def submit(
        self, work: Callable[[Item, Listener], Any], task: _Task[Item]
    ) -> futures.Future[Any]:
        def note(progress: Progress) -> None:
            if self._closed.is_set():
                raise CancelledError("Cancelled.")
            task.share = progress.done / (progress.total or 1)

        return self._pool.submit(_run, work, task.item, note)

    def outcome(self, future: futures.Future[Any]) -> Any:
        return future.result()

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)


class _Cluster:
    """Runs work on a Dask cluster."""

    def __init__(self, place: Place) -> None:
        import distributed

        self._place, self._counted_at = place, -float("inf")
        self._count: int | None = None
        try:
            self._client = distributed.Client(
                place.scheduler, timeout=_CONNECT_S, set_as_default=False
            )
        except (OSError, RuntimeError, TypeError) as error:  # the last for TLS with no certificate
            raise TsorError(
                f"No Dask scheduler can be reached at {place.scheduler} ({error}). Check the "
                "address, or leave out --scheduler to work on this computer."
            ) from error
        self._pool = self._client.get_executor(pure=False)

    def threads(self, listener: Listener) -> int:
        """Return the workers' present thread count, which a queueing system changes at will."""
        if self._client.status != "running":
            raise self._lost()
        if time.monotonic() - self._counted_at > _COUNT_WORKERS_EVERY_S:
            try:
                count = sum(self._client.nthreads().values())
            except (OSError, AttributeError) as error:  # the client drops a lost scheduler
                raise self._lost() from error
            if not count and self._count != 0:
                listener(Notice(f"{self._place.scheduler} has no workers now; waiting for one."))
            self._count, self._counted_at = count, time.monotonic()
        return self._count or 1

    def submit(
        self, work: Callable[[Item, Listener], Any], task: _Task[Item]
    ) -> futures.Future[Any]:
        # As bytes, which spares the scheduler from importing all that the work needs.
        packed = pickle.dumps((work, task.item))
        shared = [str(path.absolute()) for path in self._place.shared]
        return self._pool.submit(_on_worker, __version__, shared, packed)

    def outcome(self, future: futures.Future[Any]) -> Any:
        import distributed

        try:
            return pickle.loads(future.result())
        except distributed.KilledWorker as error:
            raise WorkerDeathError(
                "Each Dask worker that took up this work died, perhaps for lack of memory."
            ) from error
        except (futures.CancelledError, distributed.comm.CommClosedError) as error:
            raise self._lost() from error

    def close(self) -> None:
        self._client.close()  # the scheduler then forgets this client's tasks

    def _lost(self) -> TsorError:
        return TsorError(
            f"The Dask scheduler at {self._place.scheduler} has gone. Start it again, and repeat "
            "the command."
        )


def _on_worker(version: str, shared: Sequence[str], packed: bytes) -> bytes:
    if version != __version__:
        raise TsorError(
            f"A Dask worker has napari-tsor {__version__} and this computer {version}. Install "
            "the same version on both."
        )
    if missing := [path for path in shared if not Path(path).exists()]:
        raise TsorError(
            f"A Dask worker cannot see {missing[0]}. The workers need the same files under the "
            "same paths as this computer."
        )
    work, item = pickle.loads(packed)
    return pickle.dumps(_run(work, item, lambda _: None))
