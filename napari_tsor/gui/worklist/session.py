"""Keeping the list, the slide on screen, its form and the grading in step."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_tsor.gui.worklist.background import Background
from napari_tsor.gui.worklist.grade_panel_link import GradePanelLink
from napari_tsor.gui.worklist.grading_queue import GradingQueue
from napari_tsor.gui.worklist.review_form import ReviewForm
from napari_tsor.gui.worklist.slide_list import SlideList
from napari_tsor.jobs.display import Graded
from napari_tsor.jobs.worklist import keep
from napari_tsor.prostate.inference.result_cache import variant
from napari_tsor.prostate.inference.result_key import grading_key
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import Entry, Grading, Worklist
from napari_tsor.slides.display.slide_view import warm

_LOOK_FOR_REVIEWS_MS = 2000
_IDENTIFY_FOR_S = 0.4
_RESULTS_AT_HAND = 8


class Session(QObject):
    """The form is open only while its slide is the one in view."""

    changed = Signal()
    troubled = Signal(str)

    def __init__(
        self, parent: QObject, stage: GradePanelLink, slides: SlideList, form: ReviewForm
    ) -> None:
        super().__init__(parent)
        self.reading: ReviewerView | None = None
        self.stage, self._slides, self._form = stage, slides, form
        self.queue = GradingQueue(self, self._in_reading_order)
        self.scanner, self._ahead, self._watcher = (Background(self) for _ in range(3))
        self._at_hand: OrderedDict[tuple[Path, tuple[str, str]], Graded] = OrderedDict()
        self.is_loaded = False
        self._next: Entry | None = None
        self._is_moving = False
        # Keys that piled up while a slide was opening then cost one opening between them.
        self._soon = QTimer(self, singleShot=True, timeout=self._open_current)
        self._after_view = QTimer(self, singleShot=True, timeout=self.refresh)
        self._watch = QTimer(self, interval=_LOOK_FOR_REVIEWS_MS, timeout=self.look_for_reviews)
        slides.chosen.connect(self.go_to)
        form.saved.connect(self.refresh)
        stage.slide_changed.connect(self._on_view_changed)
        stage.result_changed.connect(self._on_corrected)
        self.queue.ended.connect(self._on_graded)
        for signal in (self.queue.halted, self.scanner.failed, self._watcher.failed):
            signal.connect(self.troubled)

    @property
    def is_off_the_list(self) -> bool:
        """Whether the user has brought another slide into view."""
        return bool(self._slides.current and not self._form.entry and not self._soon.isActive())

    def start(self, reading: ReviewerView) -> None:
        self.stop()
        self.reading = reading
        self._slides.load(reading)
        self.queue.load(reading.worklist)
        self.scanner.run(reading.worklist.load, self._on_loaded)

    def stop(self) -> None:
        if self.reading:
            self.reading.worklist.store.exposures.share()
        self._form.show_slide(None, None)
        self.queue.load(None)
        for helper in (self.scanner, self._ahead, self._watcher):
            helper.forget()
        self._soon.stop()
        self._watch.stop()
        self._at_hand.clear()
        self.reading, self._next, self.is_loaded = None, None, False

    def use(self, grading: Grading | None) -> None:
        if self.reading:
            self.reading.worklist.grading = grading
            self._at_hand.clear()
            self._ahead.forget()
            self.queue.load(self.reading.worklist)
            self.refresh()
            self.queue.resume()

    def go_to(self, entry: Entry) -> None:
        """It stays where it is if a note cannot be saved."""
        is_there = entry is self._form.entry and not self._form.is_locked
        is_wanted = not is_there or entry.missing or entry.failure
        if is_wanted and self.is_loaded and self._form.flush():
            self._form.lock()
            self._slides.set_current(entry)
            self._soon.start()

    def go_to_undecided(self) -> bool:
        """Whether there is one."""
        reading = self.reading
        for entry in self._slides.upcoming() if reading else ():
            if reading and not reading.is_decided(entry) and not entry.listed.problem:
                self.go_to(entry)
                return True
        return False

    def refresh(self) -> None:
        self._form.refresh()
        self._present()
        self._slides.redraw()
        self._prepare_next()
        self.queue.advance()
        self.changed.emit()

    def look_for_reviews(self) -> None:
        if self.reading and not self._watcher.is_busy:
            self._watcher.run(partial(_exchange, self.reading.worklist), self._on_looked)

    def _on_looked(self, has_news: bool) -> None:
        if has_news:
            self.refresh()

    def _in_reading_order(self) -> Iterator[Entry]:
        assert self.reading
        yield from filter(None, [self._slides.current])
        yield from self._slides.upcoming()
        yield from self.reading.worklist.entries  # those that a search has left out

    def _on_loaded(self, worklist: Worklist) -> None:
        self.is_loaded = True
        self._watch.start()
        self._identify_some(worklist, iter(self._slides.in_case_order))

    def _identify_some(self, worklist: Worklist, waiting: Iterator[Entry]) -> None:
        """For a moment at a time, so that the list fills in as it goes."""

        def work() -> bool:
            until = time.monotonic() + _IDENTIFY_FOR_S
            worklist.identify(_until(until, waiting))
            return time.monotonic() >= until

        def on_identified(has_more: bool) -> None:
            if has_more:
                self._identify_some(worklist, waiting)
            else:
                self.scanner.run(worklist.catch_up)
            self._slides.rearrange_the_rest()
            if self._slides.current is None and not self.go_to_undecided():
                self._slides.step(1)
            self.refresh()

        self.scanner.run(work, on_identified)

    def _open_current(self) -> None:
        entry, reading = self._slides.current, self.reading
        if entry is None or reading is None:
            return
        if not self._form.flush():
            self._slides.set_current(self._form.entry)
            return
        before, entry.failure = entry.stamp, ""
        reading.worklist.identify([entry])
        self._form.show_slide(None, None)
        self._is_moving = True
        try:
            if grading := reading.worklist.grading:
                self.stage.use_model(grading.config.model)
            self.stage.set_blind(reading.is_hidden(entry))
            path = None if entry.missing else entry.listed.path
            entry.missing = self.stage.open(path, anew=before != entry.stamp) or entry.missing
        finally:
            self._is_moving = False
        self._form.show_slide(reading, entry)
        if self.stage.path == entry.listed.path and (unsaved := self.stage.unsaved_corrections()):
            self._form.correct(unsaved)  # saved ones that they replace stay in the history
        self.refresh()

    def _on_view_changed(self) -> None:
        entry = self._form.entry
        if entry and not self._is_moving and self.stage.path != entry.listed.path:
            if self._form.flush():
                self._form.show_slide(None, None)
            else:
                self._form.lock()
            self._after_view.start()  # napari is still at work on its layer list

    def _present(self) -> None:
        entry, reading = self._form.entry, self.reading
        if reading is None:
            return
        self.stage.set_reviewer(reading.reviewer)
        if entry is None or self.stage.path != entry.listed.path:
            self.stage.set_blind(reading.blind)
            return
        graded, is_hidden = self._graded(entry), reading.is_hidden(entry)
        if graded is None:
            self.queue.hurry(entry)
        reading.note_shown(entry)
        self.stage.set_blind(is_hidden)  # first, or a new reviewer would be shown the answer
        self.stage.panel.set_ruling(entry.fingerprint, reading.reviews(entry).ruling)
        self.stage.show(graded, reading.worklist.reviews(entry).corrections, blind=is_hidden)

    def _graded(self, entry: Entry) -> Graded | None:
        assert self.reading
        worklist = self.reading.worklist
        at_hand = self._at_hand.get((entry.listed.path, worklist.variant(entry)))
        return at_hand or self._hold(entry, _stored(worklist, entry))

    def _hold(self, entry: Entry, graded: Graded | None) -> Graded | None:
        if graded and self.reading:
            worklist, findings = self.reading.worklist, graded.result.findings
            corrections = worklist.reviews(entry).corrections
            if findings and findings.corrections != corrections:
                return None  # another window has corrected it since
            self._at_hand[entry.listed.path, worklist.variant(entry)] = graded
            if worklist.answer(entry) is None:  # another window graded it
                worklist.take(entry, graded.result, corrections)
                self._form.refresh()
            while len(self._at_hand) > _RESULTS_AT_HAND:
                self._at_hand.popitem(last=False)
        return graded

    def _prepare_next(self) -> None:
        entry = next(iter(self._slides.upcoming()), None)
        if self.reading and self._form.entry and entry and entry is not self._next:
            self._next = entry
            self._ahead.forget()
            self._ahead.run(
                partial(_ready, self.reading.worklist, entry), partial(self._hold, entry)
            )

    def _on_graded(self, entry: Entry, graded: Graded | None) -> None:
        if entry in (self._slides.current, self._next):
            self._hold(entry, graded)
        self._slides.rearrange_the_rest()
        self.refresh()

    def _on_corrected(self, graded: Graded) -> None:
        """The user has corrected or graded the slide in the other panel."""
        entry, reading, findings = self._form.entry, self.reading, graded.result.findings
        if not (entry and reading and findings and graded.result.fingerprint == entry.fingerprint):
            return
        worklist, corrections = reading.worklist, findings.corrections
        if worklist.grading and worklist.grading.key == grading_key(graded.card, graded.config):
            keep(graded, corrections)
            worklist.take(entry, graded.result, corrections)
            self._at_hand[entry.listed.path, variant(entry.checksum, corrections)] = graded
        if corrections != worklist.reviews(entry).corrections:
            self._form.correct(corrections)
        self.refresh()


def _exchange(worklist: Worklist) -> bool:
    """Tell the folder what has been shown here, and return whether it has new reviews."""
    worklist.store.exposures.share()
    return worklist.store.refresh()


def _until(deadline: float, entries: Iterator[Entry]) -> Iterator[Entry]:
    while time.monotonic() < deadline and (entry := next(entries, None)):
        yield entry


def _stored(worklist: Worklist, entry: Entry) -> Graded | None:
    grading, result = worklist.grading, worklist.result(entry)
    return Graded(grading.config_for(entry), grading.card, result) if grading and result else None


def _ready(worklist: Worklist, entry: Entry) -> Graded | None:
    worklist.identify([entry])
    if entry.missing:
        return None
    warm(entry.listed.path)
    return _stored(worklist, entry)
