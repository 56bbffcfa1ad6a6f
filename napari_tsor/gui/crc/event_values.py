"""Asking what each value of the event column means. Nothing is filled in beforehand."""

from collections.abc import Mapping

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tsor.gui.crc.controls import Choice
from napari_tsor.gui.parts import Text, fill, row

_SETTINGS = {
    "event_value": "The event",
    "censored_value": "No event so far",
    "competing_value": "Death, other cause",
}
_MEANINGS = {"": "Choose…", **_SETTINGS, "left out": "Unknown"}


class EventValues(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choices: dict[str, Choice] = {}
        self._shown: tuple[str | None, Mapping[str, int]] | None = None
        fill(self, QVBoxLayout(), ())

    def offer(self, column: str | None, values: Mapping[str, int]) -> None:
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
        return {value: choice.value for value, choice in self.choices.items()}

    def settings(self) -> dict[str, list[str]]:
        """Empty until every value has a meaning."""
        meanings = self.meanings()
        given = {
            name: [v for v, meaning in meanings.items() if meaning == name] for name in _SETTINGS
        }
        is_whole = all(meanings.values()) and (
            given["censored_value"] or "left out" not in meanings.values()
        )
        return given if is_whole else {}

    def _on_chosen(self) -> None:
        """Of two values, naming one as the event or as censored leaves the other for the other."""
        pair = ("event_value", "censored_value")
        if len(self.choices) == 2 and (chosen := self.sender()).value in pair:
            other = next(choice for choice in self.choices.values() if choice is not chosen)
            if other.value in ("", chosen.value):
                other.offer(_MEANINGS, pair[1 - pair.index(chosen.value)])
        self.changed.emit()
