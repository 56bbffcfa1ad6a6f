"""The pattern map's legend, the cores, the tour of foci, and the tools that draw."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QLabel, QPushButton, QShortcut, QSlider, QVBoxLayout, QWidget

from napari_tsor.gui.grading.core_table import CoreTable
from napari_tsor.gui.grading.focus_tour import FocusTour
from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.gui.grading.result_panel import STATUS_STYLES
from napari_tsor.gui.parts import Text, fill, row
from napari_tsor.prostate.findings.pattern_map import MAP_OPACITY
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import Ruling, Statement, describe_region, statement
from napari_tsor.prostate.findings.types import Core
from napari_tsor.prostate.gleason import PATTERNS, pattern_name
from napari_tsor.prostate.outputs.pictures import colour_on_tissue

_DARK = 400  # a colour whose channels sum to less takes white text


class CoresPanel(QWidget):
    """The "Patterns and cores" tab. Its keys are bound on the widget `keys_of`."""

    def __init__(self, overlays: Overlays, keys_of: QWidget) -> None:
        super().__init__()
        self._overlays = overlays
        self._said = Statement("")
        self.legend = [_swatch(pattern_name(one), colour_on_tissue(one)) for one in PATTERNS]
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(0, 100)
        self.opacity.setValue(round(100 * MAP_OPACITY))
        self.opacity.setToolTip("The map’s opacity. The G key hides and shows the map.")
        self.opacity.valueChanged.connect(self._set_opacity)
        self._key = QShortcut(QKeySequence("G"), keys_of)
        self._key.activated.connect(overlays.switch_visibility)
        self.table = CoreTable()
        self.table.core_chosen.connect(self._on_cores_chosen)
        self.extent = Text()
        self.remarks = Text()
        self.tour = FocusTour(overlays, keys_of)
        self.correct_button = QPushButton("Correct")
        self.correct_button.setMenu(self.table.menu)
        self.correct_button.setToolTip(
            "Merge, split or remeasure cores. Ctrl+click selects several."
        )
        self.region_button = QPushButton("Grade region")
        self.region_button.setToolTip("Draw around some tissue to have it graded alone.")
        self.exclude_button = QPushButton("Exclude region")
        self.exclude_button.setToolTip("Draw around an artefact to grade the slide without it.")
        self.region = Text()
        parts = (
            row(*self.legend, self.opacity, stretch=self.opacity),
            self.table,
            self.extent,
            self.remarks,
            self.tour,
            row(self.correct_button, self.region_button, self.exclude_button),
            self.region,
        )
        fill(self, QVBoxLayout(), parts)
        self.layout().addStretch(1)

    def show_result(self, result: SlideResult | None, ruling: Ruling | None = None) -> None:
        """Show a result's cores and foci."""
        findings = result.findings if result else None
        said = statement(result, ruling) if result else Statement("")
        self.tour.show_foci(findings.foci if findings else (), with_patterns=said.has_patterns)
        self._key.setEnabled(findings is not None)
        if result is None or findings is None:
            return
        self._said = said
        self.table.show_cores(findings, said)
        corrections = findings.corrections.describe()
        note = f" Corrected: {corrections}." if corrections else ""
        self.extent.say(said.extent + note)
        self.region_button.setEnabled(findings.specimen == "needle")
        if (layer := self._overlays.layer("Pattern map")) is not None:
            layer.events.opacity.connect(self._follow_layer)
            self._follow_layer()

    def show_region(self, result: SlideResult) -> None:
        """Show the grade of a region that was graded alone."""
        self.region.setStyleSheet(STATUS_STYLES[result.status])
        self.region.say(describe_region(result))

    def _on_cores_chosen(self, cores: list[Core]) -> None:
        """Show the remarks on the selected core, or on the only one, and go to a selected core."""
        numbers, listed = {core.number for core in cores}, self._said.cores
        shown = [one for one in listed if one.core.number in numbers or len(listed) == 1]
        if len(shown) == 1:
            self.remarks.say(shown[0].remark)
        elif any(one.core.discontinuous for one in listed):
            self.remarks.say("* Discontinuous. Click the row for its span.")
        else:
            self.remarks.say("")
        if len(cores) == 1:
            self._overlays.look_at(cores[0].shape.bounds)

    def _set_opacity(self, value: int) -> None:
        if (layer := self._overlays.layer("Pattern map")) is not None:
            layer.opacity = value / 100

    def _follow_layer(self) -> None:
        if (layer := self._overlays.layer("Pattern map")) is not None:
            self.opacity.setValue(round(100 * layer.opacity))


def _swatch(name: str, colour: tuple[int, ...]) -> QLabel:
    label = QLabel(name)
    text = "white" if sum(colour) < _DARK else "black"
    label.setStyleSheet(
        f"background: rgb{colour}; color: {text}; padding: 1px; font-size: 8pt; border-radius: 2px;"
    )
    return label
