"""Asking what each value of the event column means. Nothing is filled in beforehand."""

from collections.abc import Mapping

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tsor.gui.crc.controls import Choice
from napari_tsor.gui.parts import Text, fill, row

MEANING_LABELS = {
    "event_value": "The event",
    "censored_value": "No event so far",
    "competing_value": "Death, other cause",
}
_MEANINGS = {"": "Choose…", **MEANING_LABELS, "left out": "Unknown"}
_OPPOSITES = {"event_value": "censored_value", "censored_value": "event_value"}


class EventValues(QWidget):
    """A row for each value of the event column, with a list of what it can mean."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choices: dict[str, Choice] = {}
        self._shown: tuple[str | None, Mapping[str, int]] | None = None
        fill(self, QVBoxLayout(), ())

    def offer(self, column: str | None, values: Mapping[str, int]) -> None:
        """List a column's values with their counts. Meanings are kept for the same column."""
        if self._shown == (column, values):
            return
        kept = self.meanings() if self._shown and self._shown[0] == column else {}
        self._shown, self.choices = (column, values), {}
        while item := self.layout().takeAt(0):
            item.widget().hide()
            item.widget().deleteLater()
        for value, patients in values.items():
            choice = self.choices[value] = Choice()
            choice.offer(_MEANINGS, kept.get(value))
            choice.setFixedWidth(175)
            choice.activated.connect(self._on_chosen)
            self.layout().addWidget(row(Text(f"“{value}” ({patients}) means"), choice))

    def meanings(self) -> dict[str, str]:
        """Return the meaning chosen for each value, which is empty where there is none yet."""
        return {value: choice.value for value, choice in self.choices.items()}

    def settings(self) -> dict[str, list[str]]:
        """Return the values that have each meaning, or nothing until all have one."""
        meanings = self.meanings()
        given = {
            name: [v for v, meaning in meanings.items() if meaning == name]
            for name in MEANING_LABELS
        }
        if not all(meanings.values()):
            return {}
        # Without a censored value, the unknown ones would be taken as censored.
        if "left out" in meanings.values() and not given["censored_value"]:
            return {}
        return given

    def _on_chosen(self) -> None:
        """If there are two values and one is the event or censored, give the other the opposite."""
        chosen = self.sender()
        if len(self.choices) == 2 and chosen.value in _OPPOSITES:
            other = next(choice for choice in self.choices.values() if choice is not chosen)
            if other.value in ("", chosen.value):
                other.offer(_MEANINGS, _OPPOSITES[chosen.value])
        self.changed.emit()
