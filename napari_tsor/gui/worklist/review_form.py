"""The form in which a reviewer sees the model's answer for a slide, and records their own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtGui import QTextCursor
from qtpy.QtWidgets import (
    QDialog,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_tsor.errors import TsorError
from napari_tsor.gui.parts import CAUTION, STOP, Text, fill, row
from napari_tsor.gui.worklist.answer_text import answer_text
from napari_tsor.gui.worklist.confirmation import Confirmation
from napari_tsor.gui.worklist.feature_grid import FeatureGrid
from napari_tsor.gui.worklist.legend import Legend
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.gleason import SCORES, grade_name
from napari_tsor.prostate.review.records import Review, Reviews
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.store import Saved
from napari_tsor.prostate.review.wording import describe_decision, describe_history, describe_review
from napari_tsor.prostate.review.worklist import Entry

_GRADES = sorted(map(Grade.of, SCORES), key=Grade.severity)
KEYED_GRADES = {
    **{str(grade.isup): grade for grade in _GRADES[:4]},
    **{str(isup): Grade(isup=isup) for isup in (4, 5)},
    "X": Grade(),
}
ACCEPT_KEY, WITHDRAW_KEY = "A", "U"
_HISTORY = "history"
_SAVE_NOTE_AFTER_MS = 1500


class ReviewForm(QWidget):
    """The model's answer and the review of one slide. Each change is saved as it is made."""

    saved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.entry: Entry | None = None
        self.as_opened: Entry | None = None
        """A copy of `entry` that still describes the file on screen after that is replaced."""
        self.check_file: Callable[[], bool] = lambda: True
        """Called before a decision, which is dropped unless it returns True."""
        self._reviewer_view: ReviewerView | None = None
        self._seen = Reviews()
        self.is_locked = False
        self.title = Text(style="font-weight: bold;")
        self.legend = Legend()
        self.confirmation = Confirmation()
        self.answer = Text()
        self.accept_button = QPushButton("Accept (A)")
        self.accept_button.clicked.connect(self.accept)
        self.grade_button = QPushButton("Own grade (0–5)")
        self.grade_button.setMenu(self._grade_menu())
        self.details = QPushButton("Cores…")
        self.details.setToolTip("Show the cores and the probabilities, and correct the cores.")
        self.decision = Text()
        self.problem = Text(style=STOP)
        self.warning = Text(style=CAUTION)
        self.features = FeatureGrid()
        self.features.clicked.connect(self._on_feature_clicked)
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Note (N). Esc goes back to the list.")
        self.note.setTabChangesFocus(True)
        self.note.setFixedHeight(44)
        self.note.setStyleSheet("border: 1px solid #5c6773;")
        self._note_timer = QTimer(self, singleShot=True, interval=_SAVE_NOTE_AFTER_MS)
        self._note_timer.timeout.connect(self.flush)
        self.note.textChanged.connect(self._note_timer.start)
        self._buttons = row(self.accept_button, self.grade_button, self.details)
        # What varies in height comes first, so that the buttons stay under the pointer.
        texts = (self.title, self.legend, self.answer, self.decision, self.problem, self.warning)
        inputs = (self.confirmation, self._buttons, self.features, self.note)
        fill(self, QVBoxLayout(), (*texts, *inputs))
        self.show_slide(None, None)

    def show_slide(self, reviewer_view: ReviewerView | None, entry: Entry | None) -> None:
        """Show a slide's review. Call `flush` first. With no entry, nothing can be recorded."""
        self._reviewer_view, self.entry, self.is_locked = reviewer_view, entry, False
        self.as_opened = replace(entry) if entry else None
        self.reload()

    def reload(self) -> None:
        """Show the saved review again, as when the reviewer has changed. Call `flush` first."""
        self.confirmation.dismiss()
        self.problem.say("")
        self._load()

    def refresh(self) -> None:
        """Show what has changed elsewhere. A note that is being typed is left alone."""
        if self._has_unsaved_note():
            self._show_answer()
        else:
            self._load()

    def flush(self) -> bool:
        """Save the note if it has been edited, and return whether it is now saved."""
        return not self._has_unsaved_note() or self._save(note=self.note.toPlainText())

    def lock(self) -> None:
        """Take no more decisions, because this slide is leaving the screen or has left it."""
        self.is_locked = True
        self.confirmation.dismiss()
        self._show_answer()

    def write_note(self) -> None:
        """Put the cursor at the end of the note."""
        self.note.setFocus()
        self.note.moveCursor(QTextCursor.MoveOperation.End)

    def accept(self) -> None:
        """Record the model's grade as the reviewer's decision."""
        if self._reviewer_view and self.entry:
            self.decide(self._reviewer_view.answer(self.entry), accept=True)

    def press(self, key: str) -> None:
        """Act on a key that decides.

        It only asks if the key would change a decision, or if a question is already open.
        """
        was_asking = self.confirmation.is_open
        self.confirmation.dismiss()
        if not self._can_decide():
            return
        assert self._reviewer_view
        assert self.entry
        accept = key == ACCEPT_KEY
        grade = self._reviewer_view.answer(self.entry) if accept else KEYED_GRADES.get(key)
        if accept and (grade is None or grade.isup is None):
            self.accept()  # which says that there is nothing to accept
            return
        record = partial(self.decide, grade, accept=accept)
        mine = self._own_review()
        own = mine.decision if mine else None
        if grade is None:
            if own:
                self.confirmation.ask(f"Withdraw your decision “{own.describe()}”?", record)
            return

        wanted, settled, standing = grade.describe(), self._seen.settled, self._seen.standing
        agrees = settled is not None and settled.describe() == wanted
        if agrees and own and own.describe() == wanted:
            return
        if standing and (own or not agrees):
            before = (own or standing[1]).describe()
            self.confirmation.ask(f"Record “{wanted}” in place of “{before}”?", record)
        elif was_asking:
            self.confirmation.ask(f"Record “{wanted}”?", record)
        else:
            record()

    def decide(self, grade: Grade | None, *, accept: bool = False) -> None:
        """Record a grade, or withdraw the reviewer's decision if `grade` is None."""
        if self._can_decide():
            assert self._reviewer_view
            assert self.entry
            save = partial(self._reviewer_view.decide, self.entry, grade=grade, accept=accept)
            self._record(save)

    def correct(self, corrections: Corrections) -> bool:
        """Save the corrections of the slide's cores, and return whether that worked."""
        return self._save(corrections=corrections)

    def _can_decide(self) -> bool:
        if self.entry is None or self.entry.fingerprint is None or self.is_locked:
            return False
        return self.check_file()

    def _save(self, **changes: object) -> bool:
        """Save changes to the review of the file that the reviewer has been looking at."""
        assert self._reviewer_view
        assert self.as_opened
        return self._record(partial(self._reviewer_view.edit, self.as_opened, **changes))

    def _record(self, save: Callable[..., Saved]) -> bool:
        """Call `save`, show what came of it, and return whether it worked."""
        # The note goes along, so that both are merged with the same view of other windows' work.
        try:
            saved = save(self._seen, note=self.note.toPlainText())
        except TsorError as error:
            self.problem.say(str(error))
            self._show_features()
            return False
        if saved.clashes:
            again = "Your change was not made; repeat it if it should stand."
            self.problem.say(" ".join([*saved.clashes, again]))
        else:
            self.problem.say("")
        self.warning.say(saved.warning)
        self._load()
        self.saved.emit()
        return True

    def _own_review(self) -> Review | None:
        return self._seen.by(self._reviewer_view.reviewer) if self._reviewer_view else None

    def _own_note(self) -> str:
        mine = self._own_review()
        return mine.note if mine else ""

    def _has_unsaved_note(self) -> bool:
        return self.entry is not None and self.note.toPlainText() != self._own_note()

    def _load(self) -> None:
        reviewer_view, entry = self._reviewer_view, self.as_opened
        before = self._seen
        self._seen = reviewer_view.reviews(entry) if reviewer_view and entry else Reviews()
        if self._seen.decisions() != before.decisions():
            self.confirmation.dismiss()  # it asks about a decision that no longer stands
        if self.note.toPlainText() != self._own_note() or entry is None:
            with QSignalBlocker(self.note):
                self.note.setPlainText(self._own_note())
        for widget in (self.grade_button, self.details, self.features, self.note):
            widget.setEnabled(entry is not None and entry.fingerprint is not None)
        self._show_features()
        self._show_answer()

    def _show_features(self) -> None:
        mine = self._own_review()
        self.features.show_values(mine.features if mine else {})

    def _show_answer(self) -> None:
        reviewer_view, entry = self._reviewer_view, self.entry
        answer = reviewer_view.answer(entry) if reviewer_view and entry else None
        self.accept_button.setEnabled(answer is not None and answer.isup is not None)
        self._buttons.setEnabled(not self.is_locked)
        if reviewer_view is None or entry is None:
            for label in (self.title, self.answer, self.decision):
                label.say("")
            return
        self.title.say(" · ".join(filter(None, [entry.listed.name, entry.listed.site])))
        text, style = answer_text(reviewer_view, entry)
        self.answer.say(text)
        self.answer.setStyleSheet(style)
        lines = [
            describe_review(review, answer)
            for review in self._seen.each
            if review.reviewer != reviewer_view.reviewer
        ]
        mine = self._own_review()
        if mine and mine.decision:
            lines.insert(0, describe_decision(mine.reviewer, mine.decision, answer))
        if self._seen.is_disputed:
            lines.append("Reviewers differ. Give a grade again to settle it.")
        self.decision.say("\n".join(lines))

    def _grade_menu(self) -> QMenu:
        menu = QMenu(self)
        keys = {grade: key for key, grade in KEYED_GRADES.items()}
        for grade in sorted({*_GRADES, *KEYED_GRADES.values()}, key=_menu_place):
            if grade.isup and not grade.gleason:
                text = f"{grade_name(grade.isup)}, no score"
            else:
                text = grade.describe()
            action = menu.addAction(f"{text}\t{keys.get(grade, '')}")
            action.setData(grade)
        menu.addSeparator()
        menu.addAction("Withdraw my decision\tU")
        menu.addAction("History of this slide…").setData(_HISTORY)
        menu.triggered.connect(self._on_grade_chosen)
        return menu

    def _on_grade_chosen(self, action: Any) -> None:
        if action.data() != _HISTORY:
            self.decide(action.data())
        elif self._reviewer_view and self.entry:
            self._show_history(self._reviewer_view, self.entry)

    def _show_history(self, reviewer_view: ReviewerView, entry: Entry) -> None:
        try:
            text = describe_history(reviewer_view.history(entry))
        except TsorError as error:
            text = str(error)
        page = QPlainTextEdit(text, readOnly=True)
        dialog = fill(QDialog(self, windowTitle=entry.listed.name), QVBoxLayout(), (page,))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.resize(560, 320)
        dialog.open()

    def _on_feature_clicked(self) -> None:
        self._save(features=self.features.values())


def _menu_place(grade: Grade) -> tuple[bool, tuple[int, bool, str]]:
    """Return a sort key that orders grades by severity, with "cannot be graded" last."""
    return grade.isup is None, grade.severity()
