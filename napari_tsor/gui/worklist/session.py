"""Keeping the list, the slide on screen, its form and the grading in step."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_tsor.gui.worklist.background import Background
from napari_tsor.gui.worklist.file_changes import FileChanges, describe_changes
from napari_tsor.gui.worklist.grade_panel_link import GradePanelLink
from napari_tsor.gui.worklist.grading_queue import GradingQueue
from napari_tsor.gui.worklist.review_form import ReviewForm
from napari_tsor.gui.worklist.slide_list import SlideList
from napari_tsor.jobs.display import Graded
from napari_tsor.jobs.worklist import keep
from napari_tsor.prostate.inference.result_cache import variant
from napari_tsor.prostate.inference.result_key import grading_key
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import ChosenModel, Entry, Worklist
from napari_tsor.slides.display.slide_view import warm

_LOOK_FOR_REVIEWS_MS = 2000
_IDENTIFY_FOR_S = 0.4
_RESULTS_AT_HAND = 8
_NOT_RECORDED = "The decision that you just gave was not saved. Look again, and repeat it."


class Session(QObject):
    """Moves through an open worklist. The form takes input only while its slide is in view."""

    changed = Signal()
    troubled = Signal(str)
    files_changed = Signal(str)
    """Emitted with a notice of changed files, and with "" once the reviewer has gone on."""

    def __init__(
        self, parent: QObject, link: GradePanelLink, slides: SlideList, form: ReviewForm
    ) -> None:
        super().__init__(parent)
        self.reviewer_view: ReviewerView | None = None
        self.link, self._slides, self._form = link, slides, form
        self.queue = GradingQueue(self, self._in_reading_order)
        self.scanner, self._ahead, self._watcher = (Background(self) for _ in range(3))
        self._at_hand: OrderedDict[tuple[Path, tuple[str, str]], Graded] = OrderedDict()
        self._file_changes = FileChanges()
        self.is_loaded = False
        self._next: Entry | None = None
        self._is_moving = False
        # Keys that piled up while a slide was opening then cost one opening between them.
        self._soon = QTimer(self, singleShot=True, timeout=self._open_current)
        self._after_view = QTimer(self, singleShot=True, timeout=self.refresh)
        self._watch = QTimer(self, interval=_LOOK_FOR_REVIEWS_MS, timeout=self.look_for_reviews)
        slides.chosen.connect(self.go_to)
        form.check_file = self._check_file
        form.saved.connect(self._on_saved)
        link.slide_changed.connect(self._on_view_changed)
        link.result_changed.connect(self._on_corrected)
        self.queue.ended.connect(self._on_graded)
        for signal in (self.queue.halted, self.scanner.failed, self._watcher.failed):
            signal.connect(self.troubled)

    @property
    def is_off_the_list(self) -> bool:
        """Whether the user has brought a slide into view that is not the list's current one."""
        return bool(self._slides.current and not self._form.entry and not self._soon.isActive())

    def start(self, reviewer_view: ReviewerView) -> None:
        """Show a worklist, and load its reviews and check its files in the background."""
        self.stop()
        self.reviewer_view = reviewer_view
        self._slides.load(reviewer_view)
        self.queue.load(reviewer_view.worklist)
        self.scanner.run(reviewer_view.worklist.load, self._on_loaded)

    def stop(self) -> None:
        """Close the worklist, and drop all work on it."""
        if self.reviewer_view:
            self.reviewer_view.worklist.store.exposures.share()
        self._form.show_slide(None, None)
        self.queue.load(None)
        for helper in (self.scanner, self._ahead, self._watcher):
            helper.forget()
        self._soon.stop()
        self._watch.stop()
        self._at_hand.clear()
        self._file_changes = FileChanges()
        self.reviewer_view, self._next, self.is_loaded = None, None, False

    def use(self, grading: ChosenModel | None) -> None:
        """Show and make the answers of another model, or of none."""
        if self.reviewer_view:
            self.reviewer_view.worklist.grading = grading
            self._at_hand.clear()
            self._ahead.forget()
            self.queue.load(self.reviewer_view.worklist)
            self.refresh()
            self.queue.resume()

    def go_to(self, entry: Entry) -> None:
        """Put a slide on screen, unless the present slide's note cannot be saved."""
        is_there = entry is self._form.entry and not self._form.is_locked
        if is_there and not entry.missing and not entry.failure:
            return
        if self.is_loaded and self._form.flush():
            self._form.lock()
            self._slides.set_current(entry)
            self._soon.start()

    def go_to_undecided(self) -> bool:
        """Go to the next slide that has no decision, and return whether there is one."""
        if self.reviewer_view is None:
            return False
        for entry in self._slides.upcoming():
            if not self.reviewer_view.is_decided(entry) and not entry.listed.problem:
                self.go_to(entry)
                return True
        return False

    def refresh(self) -> None:
        """Bring the form, the picture, the rows and the grading up to date."""
        self._follow_files()
        self._form.refresh()
        self._present()
        self._slides.redraw()
        self._prepare_next()
        self.queue.advance()
        self.changed.emit()

    def look_for_reviews(self) -> None:
        """Look in the background for reviews that other windows have saved."""
        if self.reviewer_view and not self._watcher.is_busy:
            self._watcher.run(partial(_exchange, self.reviewer_view.worklist), self._on_looked)

    def _check_file(self) -> bool:
        """Look at the file of the slide on screen, and return whether a decision may be saved."""
        entry = self._identify_shown()
        changes = self._file_changes.take([entry])
        if changes:
            self.files_changed.emit(f"{describe_changes(changes)} {_NOT_RECORDED}")
            self.refresh()
            return False
        self.files_changed.emit("")
        if entry.missing:
            self.refresh()
        return not self._form.is_locked

    def _on_saved(self) -> None:
        self._identify_shown()
        self.refresh()

    def _identify_shown(self) -> Entry:
        """Bring the entry of the slide on screen up to date with its file, and return it."""
        entry = self._form.entry
        assert entry
        assert self.reviewer_view
        self.reviewer_view.worklist.identify([entry])
        self._keep_opening_error()
        return entry

    def _keep_opening_error(self) -> None:
        """Keep the reason why the slide has no picture, which `Worklist.identify` clears."""
        entry, as_opened = self._form.entry, self._form.as_opened
        if entry and as_opened and as_opened.missing:
            entry.missing = as_opened.missing

    @property
    def _is_picture_outdated(self) -> bool:
        """Whether the file of the slide on screen has changed since it was opened."""
        entry, as_opened = self._form.entry, self._form.as_opened
        return entry is not None and as_opened is not None and entry.stamp != as_opened.stamp

    def _follow_files(self) -> None:
        """Tell the user of files that were found changed, and reopen the one on screen."""
        if self.reviewer_view is None:
            return
        self._keep_opening_error()
        if changes := self._file_changes.take(self.reviewer_view.worklist.entries):
            self.files_changed.emit(describe_changes(changes))
        if self._is_picture_outdated and not self._form.is_locked:
            self._form.lock()
            self._soon.start()

    def _on_looked(self, has_news: bool) -> None:
        if has_news:
            self.refresh()

    def _in_reading_order(self) -> Iterator[Entry]:
        assert self.reviewer_view
        if self._slides.current:
            yield self._slides.current
        yield from self._slides.upcoming()
        yield from self.reviewer_view.worklist.entries  # those that a search has left out

    def _on_loaded(self, worklist: Worklist) -> None:
        self.is_loaded = True
        self._watch.start()
        self._identify_some(worklist, iter(self._slides.in_case_order))

    def _identify_some(self, worklist: Worklist, waiting: Iterator[Entry]) -> None:
        """Identify the waiting files a few at a time, so that the list fills in gradually."""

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
        entry, reviewer_view = self._slides.current, self.reviewer_view
        if entry is None or reviewer_view is None:
            return
        if not self._form.flush():
            self._slides.set_current(self._form.entry)
            return
        earlier_stamp = entry.stamp
        entry.failure = ""
        reviewer_view.worklist.identify([entry])
        self._form.show_slide(None, None)
        self._is_moving = True
        try:
            if grading := reviewer_view.worklist.grading:
                self.link.use_model(grading.config.model)
            self.link.set_blind(reviewer_view.is_hidden(entry))
            path = None if entry.missing else entry.listed.path
            if problem := self.link.open(path, entry.stamp, anew=earlier_stamp != entry.stamp):
                entry.missing = problem
        finally:
            self._is_moving = False
        self._form.show_slide(reviewer_view, entry)
        if self.link.path == entry.listed.path:
            unsaved = self.link.unsaved_corrections()
            if unsaved:
                # They were made without sight of the saved ones, so they must not replace them.
                saved = reviewer_view.worklist.reviews(entry).corrections
                self._form.correct(saved.followed_by(unsaved))
        self.refresh()

    def _on_view_changed(self) -> None:
        """Close the form if another slide has come into view."""
        entry = self._form.entry
        if entry and not self._is_moving and self.link.path != entry.listed.path:
            if self._form.flush():
                self._form.show_slide(None, None)
            else:
                self._form.lock()
            self._after_view.start()  # napari is still at work on its layer list

    def _present(self) -> None:
        """Show the current slide's result in the Grade panel, as far as blind mode allows."""
        entry, reviewer_view = self._form.entry, self.reviewer_view
        if reviewer_view is None:
            return
        self.link.set_reviewer(reviewer_view.reviewer)
        if entry is None or self.link.path != entry.listed.path or self._is_picture_outdated:
            self.link.set_blind(reviewer_view.blind)
            return
        graded, is_hidden = self._graded(entry), reviewer_view.is_hidden(entry)
        if graded is None:
            self.queue.hurry(entry)
        reviewer_view.note_shown(entry)
        self.link.set_blind(is_hidden)  # first, or a new reviewer would be shown the answer
        self.link.panel.set_ruling(entry.fingerprint, reviewer_view.reviews(entry).ruling)
        self.link.show(graded, reviewer_view.worklist.reviews(entry).corrections, blind=is_hidden)

    def _graded(self, entry: Entry) -> Graded | None:
        """Return a slide's result from memory or from the cache, if it has one."""
        assert self.reviewer_view
        worklist = self.reviewer_view.worklist
        at_hand = self._at_hand.get((entry.listed.path, worklist.variant(entry)))
        return at_hand or self._hold(entry, _stored(worklist, entry))

    def _hold(self, entry: Entry, graded: Graded | None) -> Graded | None:
        """Keep a result in memory and return it, or return None if it is out of date."""
        if graded is None or self.reviewer_view is None:
            return None
        worklist, findings = self.reviewer_view.worklist, graded.result.findings
        corrections = worklist.reviews(entry).corrections
        if graded.result.checksum != entry.checksum:
            return None  # the file has changed since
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
        """Load the next slide's picture and result in the background."""
        entry = next(iter(self._slides.upcoming()), None)
        if self.reviewer_view and self._form.entry and entry and entry is not self._next:
            self._next = entry
            self._ahead.forget()
            self._ahead.run(
                partial(_ready, self.reviewer_view.worklist, entry), partial(self._hold, entry)
            )

    def _on_graded(self, entry: Entry, graded: Graded | None) -> None:
        if entry in (self._slides.current, self._next):
            self._hold(entry, graded)
        self._slides.rearrange_the_rest()
        self.refresh()

    def _on_corrected(self, graded: Graded) -> None:
        """Keep what the user has corrected or graded in the Grade panel."""
        entry, reviewer_view, findings = (
            self._form.entry,
            self.reviewer_view,
            graded.result.findings,
        )
        if entry is None or reviewer_view is None or findings is None:
            return
        if graded.result.fingerprint != entry.fingerprint:
            return
        worklist, corrections = reviewer_view.worklist, findings.corrections
        if worklist.grading and worklist.grading.key == grading_key(graded.card, graded.config):
            keep(graded, corrections)
            worklist.take(entry, graded.result, corrections)
            if graded.result.checksum == entry.checksum:
                self._at_hand[entry.listed.path, variant(entry.checksum, corrections)] = graded
        if corrections != worklist.reviews(entry).corrections:
            self._form.correct(corrections)
        self.refresh()


def _exchange(worklist: Worklist) -> bool:
    """Record in the folder what has been shown here, and return whether it has new reviews."""
    worklist.store.exposures.share()
    return worklist.store.refresh()


def _until(deadline: float, entries: Iterator[Entry]) -> Iterator[Entry]:
    """Yield entries until the deadline, and leave the rest in the iterator."""
    while time.monotonic() < deadline:
        entry = next(entries, None)
        if entry is None:
            return
        yield entry


def _stored(worklist: Worklist, entry: Entry) -> Graded | None:
    """Return a slide's result from the cache, if it is there."""
    grading, result = worklist.grading, worklist.result(entry)
    if grading is None or result is None:
        return None
    return Graded(grading.config_for(entry), grading.card, result)


def _ready(worklist: Worklist, entry: Entry) -> Graded | None:
    """Decode a slide's first view ahead of time, and return its stored result."""
    worklist.identify([entry])
    if entry.missing:
        return None
    warm(entry.listed.path)
    return _stored(worklist, entry)
