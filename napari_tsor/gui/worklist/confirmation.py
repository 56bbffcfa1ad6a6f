"""Asking before a key changes a decision."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_tsor.gui.parts import CAUTION, Text, fill, row


class Confirmation(QWidget):
    """A question to which Enter says yes.

    Esc, a click elsewhere or a move to another slide says no.
    """

    answered = Signal()
    """The question has closed, and another widget should take the keys."""

    def __init__(self) -> None:
        super().__init__()
        self._on_yes: Callable[[], object] | None = None
        self.question = Text(style=CAUTION)
        self.yes, self.no = QPushButton("Yes (Enter)"), QPushButton("No (Esc)")
        self.yes.clicked.connect(self._confirm)
        self.no.clicked.connect(self.dismiss)
        fill(self, QVBoxLayout(), (self.question, row(self.yes, self.no)))
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.hide()

    @property
    def is_open(self) -> bool:
        """Whether a question is waiting for its answer."""
        return self._on_yes is not None

    def ask(self, question: str, on_yes: Callable[[], object]) -> None:
        """Show a question, and call `on_yes` if the user confirms it."""
        self._on_yes = on_yes
        for part in (self.question, self.yes, self.no):
            part.setFocusProxy(self)  # or a click on it would count as a click elsewhere
        self.question.say(question)
        self.show()
        self.activateWindow()
        self.setFocus()

    def dismiss(self) -> None:
        """Close the question without acting on it."""
        self._on_yes = None
        if self.hasFocus():
            self.answered.emit()
        self.hide()

    def keyPressEvent(self, event: Any) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._confirm()
        else:
            self.dismiss()

    def focusOutEvent(self, event: Any) -> None:
        self.dismiss()

    def _confirm(self) -> None:
        on_yes = self._on_yes
        self.dismiss()
        if on_yes:
            on_yes()
