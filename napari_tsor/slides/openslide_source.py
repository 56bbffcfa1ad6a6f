"""Scanner formats, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from napari_tsor.slides.source import Level, PixelSize, Rgb, downsample_of

_TILE = 512


class OpenSlideSource:
    channels = 3
    is_rgb = True
    is_tiled = True

    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = openslide.OpenSlide(path)
        properties = self._handle.properties
        self.format: str = properties["openslide.vendor"]
        self.description: str = properties.get("openslide.comment", "")
        self.stated_pixel_size = _pixel_size(self._handle)

        # MIRAX and Leica files place the scanned area somewhere on a much larger canvas.
        full_width, full_height = self._handle.dimensions
        self._left = int(properties.get("openslide.bounds-x", 0))
        self._top = int(properties.get("openslide.bounds-y", 0))
        width = int(properties.get("openslide.bounds-width", full_width))
        height = int(properties.get("openslide.bounds-height", full_height))
        self.levels = tuple(
            Level(
                width=max(1, round(width * size[0] / full_width)),
                height=max(1, round(height * size[1] / full_height)),
                downsample=downsample_of(self._handle.dimensions, size),
                tile_width=_TILE,
                tile_height=_TILE,
            )
            for size in self._handle.level_dimensions
        )

    def read_tile(self, level: int, row: int, column: int) -> Rgb:
        # OpenSlide divides by its own unrounded factor, so that is the one to multiply by.
        step = _TILE * self._handle.level_downsamples[level]
        origin = (self._left + round(column * step), self._top + round(row * step))
        try:
            tile = self._handle.read_region(origin, level, (_TILE, _TILE))
        except openslide.OpenSlideError:
            # After one bad tile, every later read on the same handle fails.
            self._handle = openslide.OpenSlide(self._path)
            raise
        on_white = Image.new("RGB", tile.size, "white")
        on_white.paste(tile, mask=tile)
        return np.asarray(on_white)

    def close(self) -> None:
        self._handle.close()


def _pixel_size(handle: openslide.OpenSlide) -> PixelSize | None:
    x, y = (handle.properties.get(f"openslide.mpp-{axis}") for axis in "xy")
    return PixelSize(float(x), float(y or x)) if x else None
