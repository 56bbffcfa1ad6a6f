"""A canvas on which a straightened core is drawn in dye, with lengths in microns."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from napari_tsor.samples.geometry import Floats, Layout, Points

Pixels = NDArray[np.uint8]
Dye = tuple[float, float]
"""The amounts of haematoxylin and eosin, each from 0 to 255."""

CANVAS_MPP = 0.97
"""Every phantom is drawn at this size and resampled, so all pixel sizes show the same tissue."""

_BORDER = 20
_SUBPIXEL_BITS = 3


class Canvas:
    """The amount of each dye at every point of one core."""

    def __init__(self, layout: Layout, rng: Generator) -> None:
        self.layout = layout
        self.rng = rng
        self._origin = complex(_BORDER, layout.reach)
        self.height = round(2 * layout.reach / CANVAS_MPP)
        self.width = round((layout.length + 2 * _BORDER) / CANVAS_MPP)
        self.dye: Pixels = np.zeros((self.height, self.width, 2), np.uint8)

    def to_pixels(self, points: Points) -> Floats:
        """Return each point's column and row, on a new last axis."""
        scaled = (points + self._origin) / CANVAS_MPP
        return np.stack([scaled.real, scaled.imag], axis=-1)

    def blank(self) -> Pixels:
        """Return a plane of zeros of the canvas's size."""
        return np.zeros((self.height, self.width), np.uint8)

    def noise(self, along: float, across: float, shrink: int = 1) -> Pixels:
        """Return smooth noise around 128 with grains of this size.

        The plane has 1/`shrink` of the canvas's resolution.
        """
        rows, columns = self.height * CANVAS_MPP / across, self.width * CANVAS_MPP / along
        grains = self.rng.integers(0, 256, (int(rows) + 2, int(columns) + 2), np.uint8)
        size = (self.width // shrink, self.height // shrink)
        return cv2.resize(grains, size, interpolation=cv2.INTER_CUBIC)

    def sample(self, plane: Pixels, points: Points) -> Pixels:
        """Return the values at these points of a plane, of any resolution, over the canvas."""
        column, row = self.to_pixels(points).T * (plane.shape[1] / self.width)
        return plane[
            row.astype(int).clip(0, plane.shape[0] - 1),
            column.astype(int).clip(0, plane.shape[1] - 1),
        ]

    def fill(self, outlines: Points, dye: Dye) -> None:
        """Fill each row of `outlines` with its own shade of `dye`."""
        shades = self.rng.uniform(0.88, 1.12, (len(outlines), 2)) * dye
        for outline, shade in zip(self._fixed(outlines), shades.tolist(), strict=True):
            cv2.fillPoly(self.dye, [outline], shade, shift=_SUBPIXEL_BITS)

    def mark(self, plane: Pixels, outlines: Iterable[Points], value: int) -> Pixels:
        """Fill outlines on a plane other than the dye's."""
        for outline in outlines:
            cv2.fillPoly(plane, [self._fixed(outline)], value, shift=_SUBPIXEL_BITS)
        return plane

    def dots(
        self, centres: Points, dye: Dye, width: float, stretch: float, axes: Points | None = None
    ) -> None:
        """Draw ovals of varied size and shade, about `stretch` longer than wide along `axes`."""
        count = len(centres)
        if axes is None:
            axes = np.exp(1j * self.rng.uniform(0, np.pi, count))
        half = axes * stretch * self.rng.uniform(0.2, 0.8, count)
        strokes = self._fixed(np.stack([centres - half, centres + half], axis=1))
        # One call per kind of dot is far quicker than one per dot.
        kinds = [(0.8, 1.15), (0.8, 0.75), (1, 1), (1, 0.85), (1.2, 0.95), (1, 1.15)]
        kind_of = self.rng.integers(len(kinds), size=count)
        for kind, (size, shade) in enumerate(kinds):
            thickness = max(1, round(width * size / CANVAS_MPP) - 1)
            colour = (dye[0] * shade, dye[1])
            chosen = strokes[kind_of == kind]
            cv2.polylines(self.dye, chosen, False, colour, thickness, shift=_SUBPIXEL_BITS)

    def _fixed(self, points: Points) -> NDArray[np.int32]:
        """Return the points in OpenCV's fixed-point pixels."""
        return np.rint(self.to_pixels(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
