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
        self._layer = layer
        self.fit.setEnabled(layer is not None)
        self.refresh()

    def power(self) -> float | None:
        unit = self._microns_per_world_unit()
        return unit and _MICRONS_AT_1X * self._viewer.scene.camera.zoom / unit

    def set_power(self, power: float) -> None:
        if unit := self._microns_per_world_unit():
            self._viewer.scene.camera.zoom = power * unit / _MICRONS_AT_1X

    def refresh(self) -> None:
        power = self.power()
        for button in self.buttons.values():
            button.setEnabled(power is not None)
        if self._layer is None or power is None:
            self.current.setText("" if self._layer is None else "No pixel size")
            return
        pixels_enlarged = self._viewer.scene.camera.zoom * self._world_per_pixel(self._layer)
        beyond = " (digital zoom)" * bool(pixels_enlarged > _BEYOND_THE_SCAN)
        self.current.setText(f"{power:.{0 if power >= 9.95 else 1}f}x{beyond}")

    def shows_all(self, canvas_size: tuple[int, int]) -> bool:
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
        """This slide, where napari's own button fits every layer, hidden ones too."""
        if self._layer is not None:
            low, high = self._layer.extent.world[:, -2:]
            camera = self._viewer.scene.camera
            camera.center = tuple((low + high) / 2)
            camera.zoom = 0.95 * min(np.divide(self._viewer.canvas.size, np.maximum(high - low, 1)))
