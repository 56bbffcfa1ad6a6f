"""An open slide: any region at any resolution, whatever the file's format."""

import functools
import math
import os
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import openslide

from napari_tsor.errors import SlideError
from napari_tsor.slides.files import SYNTHETIC_MARK, slide_name
from napari_tsor.slides.openslide_source import OpenSlideSource
from napari_tsor.slides.source import BELIEVABLE_MPP, PixelSize, Rgb, Source
from napari_tsor.slides.tiff_source import TiffSource

SAME_SCALE = 0.02
"""A level within this share of a wanted resolution counts as being at it."""

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CACHE_BYTES = 64 << 20
_MAX_READ_SIDE = 2048
_MAX_SLIDE_SIDE = 2_000_000


class Slide:
    """A slide file. Reads are safe from several threads; outside the slide they give white."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.name = slide_name(self.path)
        self.source = _open_source(self.path)
        self.levels = self.source.levels
        self.width, self.height = self.levels[0].width, self.levels[0].height
        if max(self.width, self.height) > _MAX_SLIDE_SIDE:
            self.source.close()
            raise SlideError(
                f"{self.path.name} claims to be {self.width} x {self.height} pixels; "
                f"no side may pass {_MAX_SLIDE_SIDE}."
            )
        self.pixel_size = _believable(self.source.stated_pixel_size)
        self.is_synthetic = SYNTHETIC_MARK in self.source.description
        tile_bytes = 3 * self.levels[0].tile_width * self.levels[0].tile_height
        cache = functools.lru_cache(max(2, _CACHE_BYTES // tile_bytes))
        self._tile = cache(self.source.read_tile)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        """A region of one level, in that level's pixels."""
        if not self.source.is_rgb:
            raise SlideError(f"{self.path.name} is not a colour (RGB) image.")
        grid = self.levels[level]
        region = np.full((height, width, 3), 255, np.uint8)
        columns = _spans(x, width, grid.width, grid.tile_width)
        for row, from_rows, to_rows in _spans(y, height, grid.height, grid.tile_height):
            for column, from_columns, to_columns in columns:
                try:
                    tile = self._tile(level, row, column)
                    region[to_rows, to_columns] = tile[from_rows, from_columns]
                except Exception as error:  # each codec has error types of its own
                    raise SlideError(
                        f"{self.path.name} is damaged: tile ({row}, {column}) of level {level} "
                        f"cannot be read ({error})."
                    ) from error
        return region

    def read_scaled(
        self, x: float, y: float, step: tuple[float, float], size: tuple[int, int]
    ) -> Rgb:
        """A picture of `size` (width, height) from (x, y) on, with `step` from pixel to pixel.

        `x`, `y` and `step` are in level-0 pixels.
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
        """The coarsest level that has all the detail of `step` level-0 pixels per pixel."""
        limit = step * (1 + SAME_SCALE)
        return max((i for i, at in enumerate(self.levels) if at.downsample <= limit), default=0)

    def overview(self, longest_side: int) -> Rgb:
        """The whole slide, reduced to fit."""
        # Reducing by a power of two is quickest, and most often finds a stored level.
        step = 2 ** max(0, math.ceil(math.log2(max(self.width, self.height) / longest_side)))
        size = (max(1, self.width // step), max(1, self.height // step))
        return self.read_scaled(0, 0, (step, step), size)

    def close(self) -> None:
        self._tile.cache_clear()
        self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _spans(start: int, length: int, limit: int, tile: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile that a range touches, its part, and that part's place."""
    first, end = max(start, 0), min(start + length, limit)
    spans = []
    for index in range(first // tile, -(-end // tile) if end > first else 0):
        low, high = max(first, index * tile), min(end, (index + 1) * tile)
        within = slice(low - index * tile, high - index * tile)
        spans.append((index, within, slice(low - start, high - start)))
    return spans


def _believable(size: PixelSize | None) -> PixelSize | None:
    low, high = BELIEVABLE_MPP
    if size and low <= size.x <= high and low <= size.y <= high and 0.8 < size.x / size.y < 1.25:
        return size
    return None


def _open_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if not magic:
            raise SlideError("the file is empty")
        vendor = openslide.OpenSlide.detect_format(path)
        if magic in _TIFF_MAGIC and vendor in (None, "generic-tiff", "aperio"):
            tiff = TiffSource(path)
            # Aperio's JPEG 2000 has colour spaces of its own, which OpenSlide knows.
            if vendor != "aperio" or tiff.is_jpeg:
                return tiff
            tiff.close()
        if vendor is None and path.suffix.lower() == ".mrxs":
            raise SlideError(f"a MIRAX file needs its folder '{path.stem}' beside it")
        if vendor is None:
            raise SlideError("it is not in a known slide format")
        return OpenSlideSource(path)
    except OSError as error:
        raise SlideError(f"Cannot open {path}: {error.strerror or error}.") from error
    except SlideError as error:
        raise SlideError(f"Cannot open {path.name}: {error}.") from error
    except Exception as error:  # a broken header can fail anywhere in a parser
        message = f"Cannot open {path.name}: the file is damaged or cut short ({error})."
        raise SlideError(message) from error
