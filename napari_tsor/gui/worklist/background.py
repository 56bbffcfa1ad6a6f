"""Running file work on a thread, so that the window stays responsive."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from napari_tsor.errors import describe


class Background(QObject):
    """Runs one piece of work at a time, in order, and reports on the window's thread."""

    failed = Signal(str)
    _ended = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, "worklist")
        self._waiting: dict[Future[Any], Callable[[Any], object] | None] = {}
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def run(self, work: Callable[[], Any], then: Callable[[Any], object] | None = None) -> None:
        """Queue `work`, and pass its result to `then`. An error is emitted as `failed`."""
        future = self._thread.submit(work)
        self._waiting[future] = then
        future.add_done_callback(self._announce)

    def forget(self) -> None:
        """Cancel the work that has not begun, and ignore the outcome of the work that has."""
        waiting, self._waiting = self._waiting, {}
        for future in waiting:
            future.cancel()

    def _announce(self, future: Future[Any]) -> None:
        with suppress(RuntimeError):  # Qt has already deleted the widget
            self._ended.emit(future)

    def _deliver(self, future: Future[Any]) -> None:
        if future not in self._waiting:
            return
        then = self._waiting.pop(future)
        if error := future.exception():
            self.failed.emit(describe(error) or f"Something went wrong ({error!r}).")
        elif then:
            then(future.result())
