"""The analyses that were run in one napari window, kept so that no later action loses one."""

from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QMessageBox

from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.gui.crc.controls import Choice
from napari_tsor.gui.napari_compat import is_closed_by_script, main_window


def was_fitted(result: CrcResult) -> bool:
    """Return whether there were enough patients to fit a model at any horizon."""
    return any(horizon.status != "too_few" for horizon in result.metrics.horizons.values())


@dataclass
class _Analysis:
    result: CrcResult
    is_saved: bool = False


class _Keeper(QObject):
    """Holds a window's analyses, and asks before the window closes with one unsaved.

    It belongs to the window, so that it outlives a closed panel.
    """

    def __init__(self, window: Any) -> None:
        super().__init__(window)
        self.analyses: list[_Analysis] = []
        window.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        # A script has nobody to answer a question.
        if event.type() != QEvent.Type.Close or is_closed_by_script(watched):
            return False
        if all(one.is_saved or not was_fitted(one.result) for one in self.analyses):
            return False
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.question(
            watched,
            "CRC risk",
            "An analysis in the CRC risk panel has not been saved. Close napari and lose it?",
            buttons.Discard | buttons.Cancel,
            buttons.Cancel,
        )
        if answer == buttons.Discard:
            return False
        event.ignore()
        return True


class Analyses(Choice):
    """The list from which an earlier analysis is brought back."""

    chosen = Signal(object)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._analyses: list[_Analysis] = []
        if (window := main_window(viewer)) is not None:
            self._analyses = (window.findChild(_Keeper) or _Keeper(window)).analyses
        self.setToolTip("Every analysis is kept until napari closes.")
        self.activated.connect(lambda: self.chosen.emit(self.current))
        self._list(len(self._analyses) - 1)

    @property
    def current(self) -> CrcResult | None:
        """The chosen analysis, or None before the first."""
        return self._analyses[self.value].result if self._analyses else None

    def add(self, result: CrcResult) -> None:
        """Add an analysis to the list, and choose it."""
        self._analyses.append(_Analysis(result))
        self._list(len(self._analyses) - 1)

    def mark_saved(self) -> None:
        """Note that the chosen analysis has been saved."""
        self._analyses[self.value].is_saved = True
        self._list(self.value)

    def _list(self, chosen: int) -> None:
        names = {}
        for number, analysis in enumerate(self._analyses):
            state = "saved" if analysis.is_saved else "not saved"
            names[number] = f"Analysis {number + 1} ({state}): {analysis.result.metrics.table}"
        self.offer(names, chosen)
