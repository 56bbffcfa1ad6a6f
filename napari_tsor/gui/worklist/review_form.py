"""The model's answer for the slide on screen, and the reviewer's."""

from functools import partial
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtGui import QTextCursor
from qtpy.QtWidgets import (
    QButtonGroup,
    QDialog,
    QGridLayout,
    QLabel,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_tsor.errors import TsorError
from napari_tsor.gui.parts import BOX, CAUTION, GOOD, STOP, Text, fill, row
from napari_tsor.gui.worklist.confirmation import Confirmation
from napari_tsor.gui.worklist.legend import Legend
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.gleason import SCORES, grade_name
from napari_tsor.prostate.review.records import FEATURES, NOT_ASSESSED, Reviews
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
_CHOICES = (("yes", True), ("no", False), (NOT_ASSESSED, None))
_HISTORY = "history"
_NEUTRAL = f"{BOX} background: #5c6773; color: white;"
_STYLES = {"graded": GOOD, "review": CAUTION, "refused": STOP, "failed": STOP}
_TOGGLES = """
    QToolButton { padding: 0 4px; min-height: 17px; color: #8d99a6; background: none; }
    QToolButton:checked { background: #5c6773; color: white; }
    QToolButton#no:checked { background: #1f5f8b; }
    QToolButton#yes:checked { background: #f2c14e; color: black; }
"""
_SAVE_NOTE_AFTER_MS = 1500


class ReviewForm(QWidget):
    """Every change is saved as it is made."""

    saved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.entry: Entry | None = None
        self._reading: ReviewerView | None = None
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
        self.features: dict[str, QButtonGroup] = {}
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Note (N). Esc goes back to the list.")
        self.note.setTabChangesFocus(True)
        self.note.setFixedHeight(44)
        self.note.setStyleSheet("border: 1px solid #5c6773;")
        self._note_timer = QTimer(self, singleShot=True, interval=_SAVE_NOTE_AFTER_MS)
        self._note_timer.timeout.connect(self.flush)
        self.note.textChanged.connect(self._note_timer.start)
        self._inputs = (self.grade_button, self._feature_grid(), self.note)
        self._buttons = buttons = row(self.accept_button, self.grade_button, self.details)
        heading = row(self.title, self.legend, stretch=self.title)
        # What varies in height comes first, so that the buttons stay under the pointer.
        parts = (heading, self.answer, self.decision, self.problem, self.warning, self.confirmation)
        fill(self, QVBoxLayout(), (*parts, buttons, *self._inputs[1:]))
        self.show_slide(None, None)

    def show_slide(self, reading: ReviewerView | None, entry: Entry | None) -> None:
        """Call `flush` first. With no entry, nothing can be recorded."""
        self._reading, self.entry, self.is_locked = reading, entry, False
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
        """Whether the note is safe."""
        return not self._has_unsaved_note() or self._save(note=self.note.toPlainText())

    def lock(self) -> None:
        """Take no decision, since this slide is leaving the screen or has left it."""
        self.is_locked = True
        self.confirmation.dismiss()
        self._show_answer()

    def write_note(self) -> None:
        self.note.setFocus()
        self.note.moveCursor(QTextCursor.MoveOperation.End)

    def accept(self) -> None:
        if self._reading and self.entry:
            self.decide(self._reading.answer(self.entry), accept=True)

    def press(self, key: str, *, is_in_sight: bool = True) -> None:
        """Act on a key that decides. It asks first, if it would change a decision or act unseen."""
        reading, entry = self._reading, self.entry
        if reading is None or entry is None or self.is_locked:
            return
        self.confirmation.dismiss()
        accept = key == ACCEPT_KEY
        grade = reading.answer(entry) if accept else KEYED_GRADES.get(key)
        record = partial(self.decide, grade, accept=accept)
        if accept and (grade is None or grade.isup is None):
            self.accept()  # which says that there is nothing to accept
            return
        mine = self._seen.by(reading.reviewer)
        own, settled = mine.decision if mine else None, self._seen.settled
        if grade is None:
            if own:
                self.confirmation.ask(f"Withdraw your decision “{own.describe()}”?", record)
        elif standing := self._seen.standing:
            is_same = settled is not None and settled.describe() == grade.describe()
            if is_same and own and own.describe() == grade.describe():
                return
            if is_same and is_in_sight and not own:
                record()
            else:
                before = (own or standing[1]).describe()
                self.confirmation.ask(
                    f"Record “{grade.describe()}” in place of “{before}”?", record
                )
        elif is_in_sight:
            record()
        else:
            self.confirmation.ask(f"Record “{grade.describe()}”?", record)

    def decide(self, grade: Grade | None, *, accept: bool = False) -> None:
        if self._reading and self.entry and self.entry.fingerprint and not self.is_locked:
            self._record(partial(self._reading.decide, grade=grade, accept=accept))

    def correct(self, corrections: Corrections) -> bool:
        return self._save(corrections=corrections)

    def _save(self, **changes: object) -> bool:
        assert self._reading
        return self._record(partial(self._reading.edit, **changes))

    def _record(self, save: "partial[Saved]") -> bool:
        # With the note, so that both are laid over the same view of the other windows' work.
        try:
            saved = save(self.entry, self._seen, note=self.note.toPlainText())
        except TsorError as error:
            self.problem.say(str(error))
            self._show_features()
            return False
        again = " Your change was not made; repeat it if it should stand."
        self.problem.say(" ".join(saved.clashes) + again * bool(saved.clashes))
        self.warning.say(saved.warning)
        self._load()
        self.saved.emit()
        return True

    def _own_note(self) -> str:
        mine = self._seen.by(self._reading.reviewer) if self._reading else None
        return mine.note if mine else ""

    def _has_unsaved_note(self) -> bool:
        return self.entry is not None and self.note.toPlainText() != self._own_note()

    def _load(self) -> None:
        reading, entry = self._reading, self.entry
        before = self._seen
        self._seen = reading.reviews(entry) if reading and entry else Reviews()
        if self._seen.decisions() != before.decisions():
            self.confirmation.dismiss()  # it asks about a decision that no longer stands
        if self.note.toPlainText() != self._own_note() or entry is None:
            with QSignalBlocker(self.note):
                self.note.setPlainText(self._own_note())
        for widget in (*self._inputs, self.details):
            widget.setEnabled(entry is not None and entry.fingerprint is not None)
        self._show_features()
        self._show_answer()

    def _show_features(self) -> None:
        mine = self._seen.by(self._reading.reviewer) if self._reading else None
        values = [value for _, value in _CHOICES]
        for feature in FEATURES:
            value = mine.features.get(feature) if mine else None
            self.features[feature].button(values.index(value)).setChecked(True)

    def _show_answer(self) -> None:
        reading, entry = self._reading, self.entry
        answer = reading.answer(entry) if reading and entry else None
        self.accept_button.setEnabled(answer is not None and answer.isup is not None)
        self._buttons.setEnabled(not self.is_locked)
        if reading is None or entry is None:
            for label in (self.title, self.answer, self.decision):
                label.say("")
            return
        self.title.say(" · ".join(filter(None, [entry.listed.name, entry.listed.site])))
        text, style = _answer_text(reading, entry)
        self.answer.say(text)
        self.answer.setStyleSheet(style)
        lines = [
            describe_review(review, answer)
            for review in self._seen.each
            if review.reviewer != reading.reviewer
        ]
        if (mine := self._seen.by(reading.reviewer)) and mine.decision:
            lines.insert(0, describe_decision(mine.reviewer, mine.decision, answer))
        if self._seen.is_disputed:
            lines.append("Reviewers differ. Give a grade again to settle it.")
        self.decision.say("\n".join(lines))

    def _grade_menu(self) -> QMenu:
        menu, keys = QMenu(self), {grade: key for key, grade in KEYED_GRADES.items()}
        for grade in sorted({*_GRADES, *KEYED_GRADES.values()}, key=_menu_place):
            unscored = grade.isup and not grade.gleason
            text = f"{grade_name(grade.isup or 0)}, no score" if unscored else grade.describe()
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
        elif self._reading and self.entry:
            self._show_history(self._reading, self.entry)

    def _show_history(self, reading: ReviewerView, entry: Entry) -> None:
        try:
            text = describe_history(reading.history(entry))
        except TsorError as error:
            text = str(error)
        page = QPlainTextEdit(text, readOnly=True)
        dialog = fill(QDialog(self, windowTitle=entry.listed.name), QVBoxLayout(), (page,))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.resize(560, 320)
        dialog.open()

    def _feature_grid(self) -> QWidget:
        holder = QWidget()
        holder.setStyleSheet(_TOGGLES)
        grid = QGridLayout(holder)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(1)
        grid.setColumnStretch(0, 1)
        for place, (feature, name) in enumerate(FEATURES.items()):
            grid.addWidget(QLabel(name), place, 0)
            group = self.features[feature] = QButtonGroup(self)
            for index, (text, _) in enumerate(_CHOICES):
                button = QToolButton(text=text, checkable=True, objectName=text)
                button.setAccessibleName(f"{name}: {text}")
                button.setFocusPolicy(
                    Qt.FocusPolicy.TabFocus
                )  # a click leaves the keys to the list
                group.addButton(button, index)
                grid.addWidget(button, place, index + 1)
            group.idClicked.connect(self._on_feature_clicked)
        return holder

    def _on_feature_clicked(self) -> None:
        values = {name: _CHOICES[group.checkedId()][1] for name, group in self.features.items()}
        self._save(features={name: value for name, value in values.items() if value is not None})


def _menu_place(grade: Grade) -> tuple[bool, tuple[int, bool, str]]:
    return grade.isup is None, grade.severity()


def _answer_text(reading: ReviewerView, entry: Entry) -> tuple[str, str]:
    grading, answer = reading.worklist.grading, reading.answer(entry)
    if entry.missing:
        return entry.missing, STOP
    if reading.is_hidden(entry):
        return "The model’s answer is hidden until you give yours.", _NEUTRAL
    if grading is None:
        return "No model is chosen. You can still give your own grade.", _NEUTRAL
    if answer is None:
        return (entry.failure, STOP) if entry.failure else ("Grading…", _NEUTRAL)
    changes = reading.worklist.reviews(entry).corrections.describe()
    settled = reading.reviews(entry).settled
    text = f"Model{f', corrected by hand ({changes})' * bool(changes)}: {answer.describe()}"
    if (
        settled
        and not settled.accepted
        and answer.isup is not None
        and not settled.agrees_with(answer)
    ):
        return " ".join(
            [f"Overruled. {text}.", *filter(None, [answer.reason, *answer.notes])]
        ), _NEUTRAL
    if answer.confidence is not None:
        text += f", {percent(answer.confidence)} likely"
    highest = answer.highest_core
    lines = [
        f"{text}.",
        f"Highest core: {highest.describe()}."
        if highest and not highest.agrees_with(answer)
        else "",
        answer.extent * bool(answer.isup),
        answer.reason,
        *answer.notes,
    ]
    return " ".join(filter(None, lines)), _STYLES[answer.status]
