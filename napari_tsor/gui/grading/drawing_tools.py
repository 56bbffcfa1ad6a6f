"""The three tools with which the user draws on a slide: split, grade alone, and exclude."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_tsor.gui.grading.correction_history import history_of
from napari_tsor.gui.grading.drawing import Drawing
from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.gui.grading.slide_picker import SlidePicker
from napari_tsor.prostate.findings.conclusion import corrected
from napari_tsor.prostate.findings.corrections import Line, Ring
from napari_tsor.prostate.findings.statement import statement


class DrawingTools(QObject):
    """Asks the user for a line or an outline, and turns it into a correction or a region."""

    starting = Signal()
    """Emitted before a drawing is asked for, so that other work can be stopped."""
    waiting = Signal(str)
    """Emitted with a hint about what to draw."""
    corrected = Signal(object)
    """Emitted with the slide's `Corrections`, including the one just drawn."""
    region_drawn = Signal(object)
    """Emitted with the outline of a region to be graded alone."""
    failed = Signal(str)

    def __init__(self, drawing: Drawing, overlays: Overlays, slide: SlidePicker) -> None:
        super().__init__(slide)
        self._drawing, self._overlays, self._slide = drawing, overlays, slide

    def ask_for_split(self) -> None:
        """Ask for a line that parts one core into two."""
        hint = "Drag a line right across the tissue, where the cores part."
        self._ask(hint, self._split, closed=False)

    def ask_for_region(self) -> None:
        """Ask for the outline of tissue to be graded alone."""
        self._ask("Drag around the tissue to be graded alone.", self.region_drawn.emit)

    def ask_for_exclusion(self) -> None:
        """Ask for the outline of an artefact to be left out."""
        self._ask("Drag around the artefact to be left out.", self._exclude)

    def _ask(self, hint: str, use: Callable[[Ring], None], *, closed: bool = True) -> None:
        def on_drawn(points: Any) -> None:
            in_microns = self._overlays.in_microns(points).round(1).tolist()
            use(tuple((x, y) for x, y in in_microns))

        self.starting.emit()
        self._drawing.start(self._slide.layer, on_drawn, closed=closed)
        self.waiting.emit(hint)

    def _split(self, line: Line) -> None:
        graded = self._overlays.get(self._slide.layer)
        assert graded
        corrections = history_of(self._slide.layer)[-1].cutting(line)
        before = statement(graded.result)
        after = statement(corrected(graded.result, corrections))
        if len(after.cores) > len(before.cores):
            self.corrected.emit(corrections)
        else:
            self.failed.emit("The line parted nothing. Start and end it on the glass.")

    def _exclude(self, ring: Ring) -> None:
        self.corrected.emit(history_of(self._slide.layer)[-1].adding(exclusions=ring))
