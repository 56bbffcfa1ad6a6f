"""The tabs under a grade. The tab in front decides which map lies over the slide."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_tsor.gui.grading.overlays import Kind
from napari_tsor.prostate.findings.result import SlideResult


class ResultTabs(QTabWidget):
    """The cores, the probabilities and the attention, each on a tab."""

    def __init__(self, cores: QWidget, probabilities: QWidget, attention: QWidget) -> None:
        super().__init__()
        self._cores, self._probabilities, self._attention = cores, probabilities, attention
        pages = {
            "Patterns and cores": cores,
            "Probabilities": probabilities,
            "Attention": attention,
        }
        for title, page in pages.items():
            page.layout().setContentsMargins(2, 4, 2, 2)
            self.addTab(page, title)

    @property
    def map_kind(self) -> Kind:
        """The map that belongs to the tab in front."""
        return "Attention" if self.currentWidget() is self._attention else "Pattern map"

    def turn_to(self, kind: Kind) -> None:
        """Bring to the front the tab that holds this map's legend."""
        self.setCurrentWidget(self._attention if kind == "Attention" else self._cores)

    def offer_for(self, result: SlideResult | None) -> None:
        """Offer only the tabs for which this result has something to show."""
        self.setVisible(result is not None and result.findings is not None)
        lacks_grade = result is not None and result.isup is None
        with QSignalBlocker(self):
            for page in (self._attention, self._probabilities):
                self.setTabEnabled(self.indexOf(page), not lacks_grade)
