"""A worker's replies as Qt signals, for one job at a time."""

import weakref
from contextlib import suppress

from qtpy.QtCore import QObject, Signal

from napari_tsor.jobs.messages import Failed, Finished, Reply
from napari_tsor.jobs.worker import Worker
from napari_tsor.progress import Progress


class JobRunner(QObject):
    """Runs one job at a time in a worker process, and emits its replies as signals."""

    progressed = Signal(object)
    finished = Signal(object)
    failed = Signal(str)
    _replied = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker()
        self._job: int | None = None
        self._ticket: object = None
        self._replied.connect(self._deliver)
        self.destroyed.connect(self.worker.close)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def start(self, target: str, *arguments: object) -> None:
        """Cancel any running job, and run `target`, which is written as "module:function"."""
        self.cancel()
        ticket = self._ticket = object()
        runner = weakref.ref(self)

        def forward(reply: Reply) -> None:
            with suppress(RuntimeError):  # Qt has already deleted the widget
                if (alive := runner()) is not None:
                    alive._replied.emit(ticket, reply)

        self._job = self.worker.submit(target, *arguments, on_reply=forward)

    def cancel(self) -> None:
        """Stop the running job. None of its replies is emitted after this."""
        if self._job is not None:
            self.worker.cancel(self._job)
        self._job = self._ticket = None

    def _deliver(self, ticket: object, reply: Reply) -> None:
        # A reply can already be in Qt's queue when its job is cancelled.
        if ticket is not self._ticket:
            return
        if isinstance(reply, Progress):
            self.progressed.emit(reply)
        elif isinstance(reply, Finished):
            self._job = None
            self.finished.emit(reply.value)
        elif isinstance(reply, Failed):
            self._job = None
            self.failed.emit(reply.message)
