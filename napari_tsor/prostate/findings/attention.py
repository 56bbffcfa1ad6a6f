"""Where the model looked, laid out over the tissue in microns."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_tsor.slides.tissue import MASK_SIDE, Tissue

_SLIVER = 0.1  # a patch with less tissue than this does not set the top of the colour scale


@dataclass(frozen=True)
class AttentionMap:
    """The attention that each patch of a slide received.

    Attention is not tumour: a benign slide has a most attended patch too.
    """

    patch_um: float
    cells: NDArray[np.int32]
    """Each patch's (row, column), counted from the slide's top left corner."""
    weights: NDArray[np.float32]
    """Each patch's share of the attention; they sum to 1."""
    tissue_shares: NDArray[np.float32]
    packed_masks: NDArray[np.uint8]

    @classmethod
    def of(cls, tissue: Tissue, weights: NDArray[np.float32]) -> "AttentionMap":
        masks = np.packbits(tissue.masks, axis=2)
        return cls(tissue.grid.patch_um, tissue.cells, weights, tissue.shares, masks)

    @property
    def relative(self) -> NDArray[np.float32]:
        """Attention per area of tissue, where 1 is the slide's average.

        Plain weights would leave every patch at the edge of a core looking cold.
        """
        return self.weights * self.tissue_shares.sum() / self.tissue_shares

    @property
    def colour_limit(self) -> float:
        """The top of the colour scale.

        It is at least twice the average, so that even attention is not stretched into hot spots.
        """
        return float(self.relative[self.tissue_shares >= _SLIVER].max(initial=2.0))

    def most_attended(self, count: int) -> list[int]:
        """Return the indices of the patches with most attention, the highest first."""
        return np.argsort(-self.weights, kind="stable")[:count].tolist()

    def corner_um(self, index: int) -> tuple[float, float]:
        """Return a patch's top left corner, as (y, x)."""
        row, column = self.cells[index].tolist()
        return row * self.patch_um, column * self.patch_um

    def patch_at(self, y_um: float, x_um: float) -> int | None:
        """Return the index of the patch whose tissue lies under a point, if any."""
        (row, down), (column, across) = (
            divmod(math.floor(along / self.patch_um * MASK_SIDE), MASK_SIDE)
            for along in (y_um, x_um)
        )
        for index in np.flatnonzero((self.cells == (row, column)).all(axis=1)).tolist():
            if np.unpackbits(self.packed_masks[index, down])[across]:
                return index
        return None

    def render(self, longest_side: int = 4096) -> tuple[NDArray[np.float32], float]:
        """Return a picture of `relative`, and its microns per pixel.

        The picture starts at the slide's top left corner, and is NaN where there is no tissue.
        """
        rows, columns = (self.cells.max(axis=0) + 1).tolist()
        side = MASK_SIDE
        while side > 1 and side * max(rows, columns) > longest_side:
            side //= 2
        picture = np.full((rows, side, columns, side), np.nan, np.float32)
        block = MASK_SIDE // side
        for (row, column), packed, value in zip(
            self.cells, self.packed_masks, self.relative, strict=True
        ):
            mask = np.unpackbits(packed, axis=1).reshape(side, block, side, block)
            picture[row, :, column][mask.any(axis=(1, 3))] = value
        return picture.reshape(rows * side, columns * side), self.patch_um / side
