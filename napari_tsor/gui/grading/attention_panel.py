"""The heatmap's colour bar and opacity, the value under the pointer, and the patch gallery."""

from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QGridLayout, QLabel, QSlider, QToolButton, QVBoxLayout, QWidget

from napari_tsor.errors import SlideError
from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.gui.parts import Text, fill, pixmap, row
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.outputs.heatmap_picture import (
    HEATMAP_MEANING,
    HEATMAP_OPACITY,
    heatmap_colours,
)
from napari_tsor.prostate.outputs.pictures import squares

_HOVER_HINT = "Point at the tissue to read its attention."
GALLERY_SIZE = 8
_GALLERY_COLUMNS = 4
_ICON_SIDE = 56


class AttentionPanel(QWidget):
    """The Attention tab."""

    def __init__(self, viewer: Any, overlays: Overlays) -> None:
        super().__init__()
        self._viewer, self._overlays = viewer, overlays
        self._shown: tuple[AttentionMap, Image] | None = None
        self._patches: list[int] = []

        self.colour_bar = QLabel()
        self.colour_bar.setScaledContents(True)
        self.colour_bar.setFixedHeight(12)
        self.colour_bar.setMinimumWidth(40)
        self.low, self.high = QLabel(), QLabel()
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(0, 100)
        self.opacity.setValue(round(100 * HEATMAP_OPACITY))
        self.opacity.valueChanged.connect(self._set_opacity)
        self.hover = Text(_HOVER_HINT)

        gallery = QWidget()
        grid = QGridLayout(gallery)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        self.gallery = [QToolButton() for _ in range(GALLERY_SIZE)]
        for rank, button in enumerate(self.gallery):
            button.setIconSize(QSize(_ICON_SIDE, _ICON_SIDE))
            button.setStyleSheet("padding: 1px;")
            button.clicked.connect(self._go_to_patch)
            grid.addWidget(button, *divmod(rank, _GALLERY_COLUMNS))
        parts = (
            Text(HEATMAP_MEANING),
            row(self.low, self.colour_bar, self.high, stretch=self.colour_bar),
            row(QLabel("Opacity"), self.opacity),
            self.hover,
            Text("Most attended (click to go there)", "font-weight: bold;"),
            gallery,
        )
        fill(self, QVBoxLayout(), parts)
        self.layout().addStretch(1)
        viewer.cursor.events.position.connect(self._read_under_pointer)

    def show_attention(self, graded: Graded, heatmap: Image) -> None:
        """Show a result's most attended patches, and the legend of its heatmap."""
        attention = graded.result.attention
        assert attention is not None
        self.clear()
        self._shown = (attention, heatmap)
        self._patches = attention.most_attended(GALLERY_SIZE)
        for rank, button in enumerate(self.gallery):
            button.setVisible(rank < len(self._patches))
        for button, index in zip(self.gallery, self._patches, strict=False):
            button.setIcon(QIcon())
            button.setToolTip(_describe(attention, index))
        corners = np.array([attention.corner_um(index)[::-1] for index in self._patches])
        with suppress(SlideError):  # it has gone since; the buttons still lead there
            pictures = squares(graded.result, corners, attention.patch_um, 2 * _ICON_SIDE)
            for button, picture in zip(self.gallery, pictures, strict=False):
                button.setIcon(QIcon(pixmap(picture)))
        for event in _watched(heatmap):
            event.connect(self._follow_layer)
        self._follow_layer()

    def clear(self) -> None:
        """Stop following the heatmap that was shown."""
        if self._shown:
            for event in _watched(self._shown[1]):
                event.disconnect(self._follow_layer)
        self._shown = None
        self.hover.say(_HOVER_HINT)

    def _follow_layer(self) -> None:
        """Update the legend from the layer, which napari's own controls can change too."""
        assert self._shown
        heatmap = self._shown[1]
        shades = np.linspace(0, 1, len(heatmap_colours())) ** heatmap.gamma
        colours = np.round(255 * heatmap.colormap.map(shades)[None, :, :3]).astype(np.uint8)
        self.colour_bar.setPixmap(pixmap(colours))
        low, high = heatmap.contrast_limits
        self.low.setText(f"{low:.2g}")
        self.high.setText(f"{high:.1f}× average")
        self.opacity.setValue(round(100 * heatmap.opacity))

    def _set_opacity(self, value: int) -> None:
        if self._shown:
            self._shown[1].opacity = value / 100

    def _read_under_pointer(self) -> None:
        if self._shown:
            attention = self._shown[0]
            x, y = self._overlays.in_microns(self._viewer.cursor.position)
            index = attention.patch_at(y, x)
            self.hover.say(_HOVER_HINT if index is None else _describe(attention, index))

    def _go_to_patch(self) -> None:
        assert self._shown
        attention = self._shown[0]
        y, x = attention.corner_um(self._patches[self.gallery.index(self.sender())])
        self._overlays.look_at((x, y, x + attention.patch_um, y + attention.patch_um))


def _watched(heatmap: Image) -> list[Any]:
    events = heatmap.events
    return [events.opacity, events.contrast_limits, events.colormap, events.gamma]


def _describe(attention: AttentionMap, index: int) -> str:
    share = percent(float(attention.weights[index]))
    return f"{attention.relative[index]:.1f}× average; {share} of all attention"
