"""The whole slide in small, with the part in view marked. A click or a drag goes there."""

from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_tsor.gui.parts import pixmap
from napari_tsor.gui.viewing import layers
from napari_tsor.slides.source import Rgb

_MARK = QColor("#0072b2")
_SMALLEST_MARK = 8


class OverviewMap(QWidget):
    """A small picture of the whole slide, on which the part in view is outlined."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer: Layer | None = None
        self._picture = self._fitted = QPixmap()
        self.setMinimumHeight(70)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip("Click or drag to move the view.")

    def sizeHint(self) -> QSize:
        return QSize(240, 200)

    def follow(self, layer: Layer | None) -> None:
        """Show this slide from now on."""
        self._layer = layer
        self._picture = self._fitted = QPixmap()
        self.update()

    def frame(self) -> QRectF:
        """Return the rectangle of this widget in which the slide is drawn."""
        if self._layer is None:
            return QRectF()
        height, width = self._layer.data.shape[:2]
        scale = min(self.width() / width, self.height() / height)
        frame = QRectF(0, 0, width * scale, height * scale)
        frame.moveCenter(QRectF(self.rect()).center())
        return frame

    def view_outline(self) -> QPolygonF:
        """Return the outline of the part in view, in this widget's pixels."""
        if self._layer is None:
            return QPolygonF()
        camera, frame = self._viewer.scene.camera, self.frame()
        half = np.divide(self._viewer.canvas.size, 2 * camera.zoom)
        scale = frame.width() / self._layer.data.shape[1]
        corners = (
            self._layer.world_to_data(camera.center[-2:] + half * side)
            for side in ((-1, -1), (-1, 1), (1, 1), (1, -1))
        )
        return QPolygonF([frame.topLeft() + QPointF(x + 0.5, y + 0.5) * scale for y, x in corners])

    def paintEvent(self, _: object) -> None:
        if self._layer is None:
            return
        frame, outline = self.frame(), self.view_outline()
        if self._picture.isNull():
            self._picture = pixmap(self._overview(self._layer))
        size = (frame.size() * self.devicePixelRatioF()).toSize().expandedTo(QSize(1, 1))
        if self._fitted.size() != size:
            modes = Qt.AspectRatioMode.IgnoreAspectRatio, Qt.TransformationMode.SmoothTransformation
            self._fitted = self._picture.scaled(size, *modes)
        painter = QPainter(self)
        painter.drawPixmap(frame, self._fitted, QRectF(self._fitted.rect()))
        # White under blue shows on glass, on tissue and on fluorescence.
        box = outline.boundingRect()
        outline = outline.intersected(QPolygonF(frame.adjusted(1, 1, -1, -1)))
        for pen in (QPen(QColor("white"), 4), QPen(_MARK, 2)):
            painter.setPen(pen)
            painter.drawPolygon(outline)
            if box.width() < _SMALLEST_MARK:
                painter.drawEllipse(box.center(), _SMALLEST_MARK, _SMALLEST_MARK)
        painter.end()

    def _overview(self, layer: Layer) -> Rgb:
        view = layers.slide_view(layer)
        assert view is not None
        level = view.overview_level()
        if layer.rgb:
            return view.show(level, view.whole(level), viewer="overview")
        light = np.zeros((view.levels[level].height, view.levels[level].width, 3), np.float32)
        channels = (one for one in self._viewer.layers if layers.slide_view(one) is view)
        for one in (one for one in channels if one.visible):
            values = view.show(level, view.whole(level), one.data[0].window[3], viewer="overview")
            low, high = one.contrast_limits
            strength = np.nan_to_num((values.astype(np.float32) - low) / (high - low)).clip(0, 1)
            light += strength[..., None] * one.colormap.colors[-1][:3]
        return (light.clip(0, 1) * 255).astype(np.uint8)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._layer is None:
            return
        frame, (height, width) = self.frame(), self._layer.data.shape[:2]
        place = (QPointF(event.pos()) - frame.topLeft()) * (width / frame.width())
        pixel = np.clip((place.y(), place.x()), 0, (height - 1, width - 1))
        self._viewer.scene.camera.center = tuple(self._layer.data_to_world(pixel))

    mouseMoveEvent = mousePressEvent
