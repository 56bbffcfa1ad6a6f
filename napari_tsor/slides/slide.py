"""An open slide: any region at any resolution, whatever the file's format."""

import functools
import math
import os
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from napari_tsor.errors import SlideError
from napari_tsor.slides.cache import TILES
from napari_tsor.slides.files import SYNTHETIC_MARK, slide_name
from napari_tsor.slides.formats.choose import open_source, slide_at
from napari_tsor.slides.mosaic import paste_tiles, tile_box
from napari_tsor.slides.source import BELIEVABLE_MPP, Pixels, PixelSize, Rgb

SAME_SCALE = 0.02
"""A level within this share of a wanted resolution counts as being at it."""

_MAX_READ_SIDE = 2048


class DamagedTileError(SlideError):
    """The file can be read, but this part of it makes no picture."""


class Slide:
    """A slide's pixels as they are stored, which is how a model sees them.

    Reads are safe from several threads; outside the slide they give white. With `allow_gaps`, a
    damaged tile reads as white too, and is noted in `gaps`.
    """

    def __init__(self, path: str | os.PathLike[str], *, allow_gaps: bool = False) -> None:
        self.path = slide_at(Path(path))
        self.name = slide_name(self.path)
        self.source = open_source(self.path)
        self.levels = self.source.levels
        self.width, self.height = self.levels[0].width, self.levels[0].height
        self.pixel_size = _believable(self.source.stated_pixel_size)
        self.is_synthetic = SYNTHETIC_MARK in self.source.description
        self.gaps: dict[tuple[int, int, int], DamagedTileError] = {}
        """The damaged tiles met so far, by level, row and column."""
        self._allow_gaps = allow_gaps
        self._owner = object()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path, so that another process opens the file for itself."""
        return functools.partial(Slide, allow_gaps=self._allow_gaps), (self.path,)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        """Return a region of one level, given in that level's pixels."""
        if not self.source.is_rgb:
            raise SlideError(f"{self.path.name} is not a colour (RGB) image.")
        region = np.full((height, width, 3), 255, np.uint8)
        return paste_tiles(region, x, y, self.levels[level], functools.partial(self._tile, level))

    def _tile(self, *place: int) -> Rgb | None:
        level, row, column = place
        if place in self.gaps:
            return None
        try:
            return TILES.fetch((self._owner, *place), lambda: self.decode(level, row, column))
        except DamagedTileError as error:
            if not self._allow_gaps:
                raise
            self.gaps[level, row, column] = DamagedTileError(str(error))
            return None

    def decode(
        self, level: int, row: int, column: int, channel: int = 0, reduction: int = 1
    ) -> Pixels:
        """Return one stored tile, without using the cache."""
        try:
            if reduction > 1:
                tile = self.source.read_reduced(level, row, column, reduction)
            else:
                tile = self.source.read_tile(level, row, column, channel)
            _, _, width, height = tile_box(self.levels[level], row, column)
            if tile.shape[0] < height / reduction or tile.shape[1] < width / reduction:
                raise ValueError("it is smaller than the header says")
        except MemoryError:
            raise
        except Exception as error:  # each codec has error types of its own
            if not self.path.exists() or getattr(error, "errno", None):
                raise SlideError(f"{self.path.name} can no longer be read ({error}).") from error
            raise DamagedTileError(
                f"{self.path.name} is damaged: tile ({row}, {column}) of level {level} "
                f"cannot be read ({error})."
            ) from error
        return np.ascontiguousarray(tile)

    def gap_pixels(self) -> float:
        """Return the unreadable area met so far, in level-0 pixels, on the level that has most."""
        areas = [0.0] * len(self.levels)
        for level, row, column in list(self.gaps):
            _, _, width, height = tile_box(self.levels[level], row, column)
            areas[level] += width * height * self.levels[level].downsample ** 2
        return max(areas)

    def read_scaled(
        self, x: float, y: float, step: tuple[float, float], size: tuple[int, int]
    ) -> Rgb:
        """Return a picture of `size` (width, height) whose corner is at (x, y).

        `step` is the distance from one of its pixels to the next. `x`, `y` and `step` are in
        level-0 pixels.
        """
        level = self.level_for(min(step))
        downsample = self.levels[level].downsample
        # Piece by piece, so that a slide with no pyramid never has to fit in memory.
        piece = max(1, int(_MAX_READ_SIDE * downsample / max(step)))
        picture = np.empty((size[1], size[0], 3), np.uint8)
        for row in range(0, size[1], piece):
            for column in range(0, size[0], piece):
                target = picture[row : row + piece, column : column + piece]
                height, width = target.shape[:2]
                left = round((x + column * step[0]) / downsample)
                top = round((y + row * step[1]) / downsample)
                right = round((x + (column + width) * step[0]) / downsample)
                bottom = round((y + (row + height) * step[1]) / downsample)
                region = self.read(level, left, top, max(1, right - left), max(1, bottom - top))
                smoothing = cv2.INTER_AREA if region.shape[1] >= width else cv2.INTER_CUBIC
                target[:] = cv2.resize(region, (width, height), interpolation=smoothing)
        return picture

    def level_for(self, step: float) -> int:
        """Return the coarsest level that has the detail of `step` level-0 pixels per pixel."""
        limit = step * (1 + SAME_SCALE)
        return max((i for i, at in enumerate(self.levels) if at.downsample <= limit), default=0)

    def overview(self, longest_side: int) -> Rgb:
        """Return the whole slide, reduced to fit within `longest_side` pixels."""
        # Reducing by a power of two is quickest, and most often finds a stored level.
        step = 2 ** max(0, math.ceil(math.log2(max(self.width, self.height) / longest_side)))
        size = (max(1, self.width // step), max(1, self.height // step))
        return self.read_scaled(0, 0, (step, step), size)

    def close(self) -> None:
        TILES.drop(self._owner)
        self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _believable(size: PixelSize | None) -> PixelSize | None:
    """Return the pixel size if a scanner could have it, and otherwise None."""
    low, high = BELIEVABLE_MPP
    if size and low <= size.x <= high and low <= size.y <= high and 0.8 < size.x / size.y < 1.25:
        return size
    return None
