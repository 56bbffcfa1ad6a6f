"""Magnification as a microscope names it: 40x puts a quarter of a micron on a screen pixel."""

from typing import Any

import numpy as np
from napari.layers import Layer
from qtpy.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from napari_tsor.gui.viewing import layers

STEPS = (1, 2, 4, 10, 20, 40)
_MICRONS_AT_1X = 10
_BEYOND_THE_SCAN = 1.15


class MagnificationBar(QWidget):
    """Buttons for the usual magnifications, and a label with the present one."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer: Layer | None = None
        self.current = QLabel()
        self.fit = QPushButton("Whole slide")
        self.fit.clicked.connect(self._fit)
        self.buttons = {power: QPushButton(f"{power}x") for power in STEPS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for column, (power, button) in enumerate(self.buttons.items()):
            button.clicked.connect(lambda _=False, power=power: self.set_power(power))
            grid.addWidget(button, 0, column)
        grid.addWidget(self.current, 1, 0, 1, 4)
        grid.addWidget(self.fit, 1, 4, 1, 2)

    def follow(self, layer: Layer | None) -> None:
        """Measure the magnification on this slide from now on."""
        self._layer = layer
        self.fit.setEnabled(layer is not None)
        self.refresh()

    def power(self) -> float | None:
        """Return the present magnification, or None if the slide has no pixel size."""
        unit = self._microns_per_world_unit()
        if not unit:
            return None
        return _MICRONS_AT_1X * self._viewer.scene.camera.zoom / unit

    def set_power(self, power: float) -> None:
        """Zoom to this magnification."""
        if unit := self._microns_per_world_unit():
            self._viewer.scene.camera.zoom = power * unit / _MICRONS_AT_1X

    def refresh(self) -> None:
        """Show the present magnification."""
        power = self.power()
        for button in self.buttons.values():
            button.setEnabled(power is not None)
        if self._layer is None or power is None:
            self.current.setText("" if self._layer is None else "No pixel size")
            return
        pixels_enlarged = self._viewer.scene.camera.zoom * self._world_per_pixel(self._layer)
        text = f"{power:.0f}x" if power >= 9.95 else f"{power:.1f}x"
        if pixels_enlarged > _BEYOND_THE_SCAN:
            text += " (digital zoom)"
        self.current.setText(text)

    def shows_all(self, canvas_size: tuple[int, int]) -> bool:
        """Return whether a canvas of this size would show the whole slide."""
        if self._layer is None:
            return False
        camera = self._viewer.scene.camera
        reach = np.abs(self._layer.extent.world[:, -2:] - camera.center[-2:]).max(axis=0)
        return bool((2 * reach * camera.zoom <= canvas_size).all())

    def _microns_per_world_unit(self) -> float | None:
        if self._layer is None or (size := layers.known_pixel_size(self._layer)) is None:
            return None
        return size.x / self._world_per_pixel(self._layer)

    @staticmethod
    def _world_per_pixel(layer: Layer) -> float:
        return float(abs(layer.scale[-1]))

    def _fit(self) -> None:
        """Fit this slide into the view. napari's own button fits every layer, even hidden ones."""
        if self._layer is not None:
            low, high = self._layer.extent.world[:, -2:]
            camera = self._viewer.scene.camera
            camera.center = tuple((low + high) / 2)
            camera.zoom = 0.95 * min(np.divide(self._viewer.canvas.size, np.maximum(high - low, 1)))
