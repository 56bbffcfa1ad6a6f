"""Grading a worklist in the background, in the order in which it will be read."""

from collections.abc import Callable, Iterable

from qtpy.QtCore import QObject, Signal

from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.review.worklist import Entry, Worklist

_TARGET = "napari_tsor.jobs.worklist:grade_and_keep"
_TRIES = 2
_NOT_KEPT = "Results cannot be stored on this computer; its disk may be full."


class GradingQueue(QObject):
    """Sends the slides that have no answer to a worker process, one at a time."""

    ended = Signal(object, object)
    """Emitted with an entry and its `Graded`, which is None if grading failed."""
    halted = Signal(str)
    model_replaced = Signal()

    def __init__(self, parent: QObject, in_order: Callable[[], Iterable[Entry]]) -> None:
        super().__init__(parent)
        self.runner = JobRunner(self)
        self.runner.finished.connect(self._on_finished)
        self.runner.failed.connect(self._on_failed)
        self.is_paused = False
        self.active: Entry | None = None
        self._in_order = in_order
        self._worklist: Worklist | None = None
        self._corrections = Corrections()
        self._failures = 0

    def load(self, worklist: Worklist | None) -> None:
        """Stop grading, and take further slides from `worklist`."""
        self.runner.cancel()
        self._worklist, self.active, self._failures = worklist, None, 0

    def resume(self) -> None:
        """Go on grading, and try the slides that failed again."""
        self.is_paused, self._failures = False, 0
        if self._worklist:
            for entry in self._worklist.entries:
                entry.failure = ""
        self.advance()

    def hurry(self, entry: Entry) -> None:
        """Grade this slide now, even if grading is paused."""
        if entry is not self.active and self._can_grade(entry):
            self._start(entry)

    def advance(self) -> None:
        """Start on the next slide, unless one is being graded or grading is paused."""
        worklist = self._worklist
        if worklist is None or worklist.grading is None or self.active or self.is_paused:
            return
        for entry in self._in_order():
            if worklist.answer(entry) is None and self._can_grade(entry):
                self._start(entry)
                return

    def _can_grade(self, entry: Entry) -> bool:
        if self._worklist is None or self._worklist.grading is None:
            return False
        return entry.fingerprint is not None and not entry.missing and not entry.failure

    def _start(self, entry: Entry) -> None:
        assert self._worklist
        assert self._worklist.grading
        self.active, self._corrections = entry, self._worklist.reviews(entry).corrections
        self.runner.start(_TARGET, self._worklist.grading.config_for(entry), self._corrections)

    def _on_finished(self, outcome: tuple[Graded, bool]) -> None:
        graded, was_kept = outcome
        entry, worklist = self.active, self._worklist
        assert entry
        assert worklist
        assert worklist.grading
        self.active, self._failures = None, 0
        if graded.card != worklist.grading.card:
            self.model_replaced.emit()
            return
        worklist.take(entry, graded.result, self._corrections)
        if not was_kept:
            self._halt(_NOT_KEPT)
        self.ended.emit(entry, None if entry.failure else graded)
        self.advance()

    def _on_failed(self, message: str) -> None:
        """Retry after the worker died or the model failed, and pause if two slides in a row do.

        One slide may itself be the cause. With two, the cause lies elsewhere.
        """
        entry, self.active = self.active, None
        assert entry
        self._failures += 1
        has_tries_left = self._failures % _TRIES != 0
        if has_tries_left:
            self._start(entry)
            return
        entry.failure = message
        if self._failures > _TRIES:
            self._halt(message)
        self.ended.emit(entry, None)
        self.advance()

    def _halt(self, cause: str) -> None:
        self.is_paused = True
        self.halted.emit(f"Grading is paused. {cause}")
