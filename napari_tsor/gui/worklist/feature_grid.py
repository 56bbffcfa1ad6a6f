"""The findings that only a reviewer can assess, such as cribriform growth."""

from collections.abc import Mapping

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QButtonGroup, QGridLayout, QLabel, QToolButton, QWidget

from napari_tsor.prostate.review.records import FEATURES, NOT_ASSESSED, Feature

_LABELS = ("yes", "no", NOT_ASSESSED)
_VALUES = (True, False, None)
_STYLE = """
    QToolButton { padding: 0; min-height: 17px; color: #8d99a6; background: none; }
    QToolButton:checked { background: #5c6773; color: white; }
    QToolButton#no:checked { background: #1f5f8b; }
    QToolButton#yes:checked { background: #f2c14e; color: black; }
"""


class FeatureGrid(QWidget):
    """A row of "yes", "no" and "not assessed" buttons for each finding."""

    clicked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[Feature, QButtonGroup] = {}
        self.setStyleSheet(_STYLE)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(1)
        grid.setColumnStretch(0, 1)
        for line, (feature, name) in enumerate(FEATURES.items()):
            grid.addWidget(QLabel(name, wordWrap=True), line, 0)
            group = self.buttons[feature] = QButtonGroup(self)
            for index, label in enumerate(_LABELS):
                button = QToolButton(text=label, checkable=True, objectName=label)
                button.setAccessibleName(f"{name}: {label}")
                # A click leaves the keys to the list.
                button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
                group.addButton(button, index)
                grid.addWidget(button, line, index + 1)
            group.idClicked.connect(self.clicked)

    def values(self) -> dict[Feature, bool]:
        """Return the findings that are set to yes or no."""
        chosen = {feature: _VALUES[group.checkedId()] for feature, group in self.buttons.items()}
        return {feature: value for feature, value in chosen.items() if value is not None}

    def show_values(self, values: Mapping[Feature, bool]) -> None:
        """Set the buttons. A finding that `values` lacks reads "not assessed"."""
        for feature, group in self.buttons.items():
            group.button(_VALUES.index(values.get(feature))).setChecked(True)
