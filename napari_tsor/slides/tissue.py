"""The patches of a slide that hold tissue, on a regular grid in microns."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.progress import Listener, Progress, ignore
from napari_tsor.slides.slide import SAME_SCALE, Slide
from napari_tsor.slides.source import PixelSize, Rgb
from napari_tsor.slides.stain import Colour, Mask, find_regions

MASK_SIDE = 64
"""The number of mask pixels along one side of a patch."""

_DETECTION_MPP = 7.76  # the colour and texture rules are made for this
_MAX_UNREADABLE = 0.5
_BLOCK_PX = 1024  # one side of the area that is examined at a time


@dataclass(frozen=True)
class Grid:
    """A grid of square patches, each `patch_px` pixels wide at `mpp` microns per pixel.

    It starts `shift_um` before the slide's corner.
    """

    mpp: float
    patch_px: int
    shift_um: tuple[float, float] = (0.0, 0.0)

    @property
    def patch_um(self) -> float:
        return self.mpp * self.patch_px


@dataclass(frozen=True)
class Tissue:
    """The patches of one slide that hold tissue, and the areas that were measured.

    Masks are kept per patch, so memory follows the amount of tissue and not of glass.
    """

    slide: Slide
    pixel_size: PixelSize
    grid: Grid
    glass: Colour
    cells: NDArray[np.int32]
    """The (row, column) of each patch on the grid."""
    masks: Mask
    """The tissue within each patch, as (patches, MASK_SIDE, MASK_SIDE)."""
    marks: dict[int, Mask]
    """The marks of those patches that have any."""
    area_mm2: float
    marks_mm2: float
    hidden_mm2: float
    unseen_mm2: float
    """The most tissue that covers may hide. It includes glass under a cover that touches tissue."""
    eosin_mm2: float

    @property
    def shares(self) -> NDArray[np.float32]:
        """Return the share of each patch that is tissue."""
        return (np.count_nonzero(self.masks, axis=(1, 2)) / MASK_SIDE**2).astype(np.float32)

    @property
    def unreadable_mm2(self) -> float:
        """Return the damaged area met so far. Reading patches can meet more."""
        return self.slide.gap_pixels() * self.pixel_size.x * self.pixel_size.y / 1e6

    def check_readable(self) -> None:
        """Raise the first damage as an error if too much is lost to go on."""
        if self.slide.gaps and self.unreadable_mm2 > _MAX_UNREADABLE * self.area_mm2:
            raise next(iter(self.slide.gaps.values()))

    def patch(self, index: int) -> Rgb:
        """Return one patch at the grid's resolution, with its marks painted over as glass."""
        side = self.grid.patch_px
        x, y = _corner(self.grid, self.pixel_size, *self.cells[index])
        step = (self.grid.mpp / self.pixel_size.x, self.grid.mpp / self.pixel_size.y)
        level = self.slide.level_for(min(step))
        downsample = self.slide.levels[level].downsample
        if all(abs(along / downsample - 1) <= SAME_SCALE for along in step):
            # Resampling by a fraction of a percent would only blur.
            left = round((x + step[0] * side / 2) / downsample - side / 2)
            top = round((y + step[1] * side / 2) / downsample - side / 2)
            pixels = self.slide.read(level, left, top, side, side)
        else:
            pixels = self.slide.read_scaled(x, y, step, (side, side))
        self.check_readable()
        if index in self.marks:
            marks = self.marks[index].view(np.uint8)
            pixels[cv2.resize(marks, (side, side), interpolation=cv2.INTER_LINEAR) > 0] = self.glass
        return pixels


def find_tissue(
    slide: Slide, pixel_size: PixelSize, grid: Grid, glass: Colour, listener: Listener = ignore
) -> Tissue:
    """Return the grid's patches that hold tissue, going through the slide block by block."""
    rows = math.ceil((slide.height * pixel_size.y + grid.shift_um[1]) / grid.patch_um)
    columns = math.ceil((slide.width * pixel_size.x + grid.shift_um[0]) / grid.patch_um)
    side = max(1, round(grid.patch_um / _DETECTION_MPP))
    block, margin = max(1, _BLOCK_PX // side), math.ceil(MASK_SIDE / side)
    mask_mpp = grid.patch_um / side
    step = (mask_mpp / pixel_size.x, mask_mpp / pixel_size.y)
    blocks = [(top, left) for top in range(0, rows, block) for left in range(0, columns, block)]
    cells: list[tuple[int, int]] = []
    masks: list[Mask] = []
    marks: dict[int, Mask] = {}
    counts = np.zeros(5)
    for done, (top, left) in enumerate(blocks):
        listener(Progress("Finding tissue", done, len(blocks)))
        # The margin hides the seams between blocks.
        above, below = max(0, top - margin), min(rows, top + block + margin)
        before, after = max(0, left - margin), min(columns, left + block + margin)
        size = ((after - before) * side, (below - above) * side)
        x, y = _corner(grid, pixel_size, above, before)
        picture = slide.read_scaled(x, y, step, size)
        if picture.min() >= min(glass) - 4:
            continue
        on_slide = (_within(slide.height, y, step[1]), _within(slide.width, x, step[0]))
        regions = find_regions(picture, glass, on_slide)
        own = np.s_[top - above : top - above + block, left - before : left - before + block]
        parts = [
            _by_patch(mask, side)[own]
            for mask in (
                regions.tissue,
                regions.marks,
                regions.hidden,
                regions.unseen,
                regions.eosin,
            )
        ]
        counts += [np.count_nonzero(part) for part in parts]
        tissue, marked = parts[:2]
        # A rim one mask pixel wide is JPEG colour bleeding over from the next patch.
        holds_tissue = tissue[..., 1:-1, 1:-1].any(axis=(2, 3))
        for row, column in np.argwhere(holds_tissue):
            if marked[row, column].any():
                marks[len(cells)] = _as_patch_mask(marked[row, column])
            cells.append((top + row, left + column))
            masks.append(_as_patch_mask(tissue[row, column]))
    return Tissue(
        slide,
        pixel_size,
        grid,
        glass,
        np.array(cells, np.int32).reshape(-1, 2),
        np.array(masks, np.bool_).reshape(-1, MASK_SIDE, MASK_SIDE),
        marks,
        *(float(count) * (mask_mpp / 1000) ** 2 for count in counts),
    )


def _corner(grid: Grid, pixel_size: PixelSize, row: int, column: int) -> tuple[float, float]:
    """Return a patch's top left corner in level-0 pixels."""
    return (
        (float(column) * grid.patch_um - grid.shift_um[0]) / pixel_size.x,
        (float(row) * grid.patch_um - grid.shift_um[1]) / pixel_size.y,
    )


def _within(length: int, start: float, step: float) -> slice:
    """Return which of the pixels read from `start` on, `step` apart, lie within the slide."""
    return slice(max(0, math.ceil(-start / step)), max(0, int((length - start) / step)))


def _by_patch(mask: Mask, side: int) -> Mask:
    """Return a mask cut into patches, as (rows, columns, side, side)."""
    rows, columns = (length // side for length in mask.shape)
    return mask.reshape(rows, side, columns, side).swapaxes(1, 2)


def _as_patch_mask(mask: Mask) -> Mask:
    return cv2.resize(255 * mask.view(np.uint8), (MASK_SIDE,) * 2, interpolation=cv2.INTER_AREA) > 0
