"""Cutting bare glass off a patch before it is encoded.

A needle core is so narrow that more than half of its patches' area is glass. A convolutional
encoder takes any size, so it is given only the part that holds the tissue.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import Mask

CELLS = 8
"""The number of cells along a patch's side. A cell is one position of the spatial features."""

# Each shape is compiled separately, so there are few. A tall window is transposed to fit them.
SHAPES = ((2, 5), (4, 8), (6, 8), (CELLS, CELLS))


@dataclass(frozen=True)
class Window:
    """The part of a patch that is encoded. It is measured in cells, after any transposition."""

    top: int
    left: int
    shape: tuple[int, int]
    transposed: bool

    @classmethod
    def around(cls, mask: Mask) -> "Window":
        """Return the smallest window that holds all the tissue, centred on it."""
        rows, columns = (
            np.flatnonzero(mask.any(axis=axis)) * CELLS // len(mask) for axis in (1, 0)
        )
        spans = [(int(cells[0]), int(cells[-1] - cells[0]) + 1) for cells in (rows, columns)]
        short, long = sorted(length for _, length in spans)
        shape = next(shape for shape in SHAPES if short <= shape[0] and long <= shape[1])
        transposed = shape[0] < shape[1] and spans[0][1] > spans[1][1]
        if transposed:
            spans.reverse()
        top, left = (
            min(max(0, start - (side - length) // 2), CELLS - side)
            for (start, length), side in zip(spans, shape, strict=True)
        )
        return cls(top, left, shape, transposed)

    def cut(self, patch: Rgb, mask: Mask) -> tuple[Rgb, Mask]:
        """Return the window's part of a patch and of its mask."""
        if self.transposed:
            patch, mask = cv2.transpose(patch), mask.T
        return patch[self._slices(len(patch))], mask[self._slices(len(mask))]

    def restore(self, values: NDArray[np.float32], side: int) -> NDArray[np.float32]:
        """Put the window's (rows, columns, n) values in their place on a patch of `side` pixels."""
        whole = np.zeros((side, side, values.shape[2]), np.float32)
        part = whole[self._slices(side)]
        part[:] = cv2.resize(values, part.shape[1::-1], interpolation=cv2.INTER_AREA)
        return whole.swapaxes(0, 1) if self.transposed else whole

    def _slices(self, side: int) -> tuple[slice, slice]:
        cell, (height, width) = side // CELLS, self.shape
        return (
            slice(self.top * cell, (self.top + height) * cell),
            slice(self.left * cell, (self.left + width) * cell),
        )


WHOLE = Window(0, 0, (CELLS, CELLS), transposed=False)
