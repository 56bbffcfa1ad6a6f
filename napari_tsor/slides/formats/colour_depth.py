"""Bringing colour of more than 8 bits to 8, whichever part of its range the camera used."""

from collections.abc import Sequence

import numpy as np

from napari_tsor.slides.formats.derived import Derived
from napari_tsor.slides.mosaic import tile_box
from napari_tsor.slides.source import Pixels, Rgb, Source

_CAMERA_WHITES = (255, 1023, 4095, 16_383, 65_535)
_BRIGHT = 110 / 255


class EightBit(Derived):
    """A colour source of more than 8 bits, scaled so that `white` becomes 255."""

    def __init__(self, stored: Source, white: float) -> None:
        super().__init__(stored)
        self.dtype, self._white = np.dtype(np.uint8), white

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Rgb:
        return scaled_to_8_bits(self._stored.read_tile(level, row, column), self._white)


def with_8_bit_colour(source: Source) -> Source:
    """Return the source, with its colour scaled if it has more than 8 bits."""
    if not source.is_rgb or source.dtype == np.uint8:
        return source
    samples = sample_colours(source)
    white = white_if_bright(samples, source.stated_white, _CAMERA_WHITES)
    if white is None:  # a dark picture does not show where white is
        stated = source.stated_white
        white = 65_535
        if stated and samples.max(initial=0) <= stated:
            white = stated
    return EightBit(source, white)


def scaled_to_8_bits(tile: Pixels, white: float) -> Rgb:
    """Return a tile scaled so that `white` becomes 255."""
    if tile.dtype == np.uint8:
        return tile
    if tile.dtype.kind == "f":
        return np.nan_to_num(tile * (255 / white)).clip(0, 255).round().astype(np.uint8)
    return (np.minimum(tile, int(white)) * np.float32(256 / (white + 1))).astype(np.uint8)


def white_if_bright(samples: Pixels, stated: float | None, usual: Sequence[float]) -> float | None:
    """Return the value of white by which these colours are a brightfield scan, if there is one.

    Files often state no depth, or that of their container, so the pixels have the last word.
    """
    if not samples.size:
        return None
    top, middle = np.quantile(samples, 0.999), np.median(samples.mean(axis=1))
    lowest_that_holds = min((white for white in usual if top <= white), default=None)
    for white in (stated, lowest_that_holds):
        if white and top <= white and middle > _BRIGHT * white:
            return white
    return None


def sample_colours(source: Source, level: int | None = None) -> Pixels:
    """Return (count, 3) scanned pixels from a few tiles of a level, by default the coarsest."""
    if level is None:
        level = len(source.levels) - 1
    grid = source.levels[level]
    shares = (0.1, 0.3, 0.5, 0.7, 0.9)
    places = {
        (int(down * grid.height) // grid.tile_height, int(across * grid.width) // grid.tile_width)
        for down, across in [*zip(shares, shares, strict=True), (0.1, 0.9), (0.9, 0.1)]
    }
    samples = [np.empty((0, 3), source.dtype)]
    for row, column in places:
        try:
            channels = range(len(source.stains) or 1)
            tile = np.dstack([source.read_tile(level, row, column, one) for one in channels])
        except Exception:  # whoever needs that tile will report it
            continue
        _, _, width, height = tile_box(grid, row, column)
        pixels = tile[:height:4, :width:4].reshape(-1, 3)
        is_scanned = pixels.any(axis=1) & (pixels != source.blank(1, 1).item(0)).any(axis=1)
        samples.append(pixels[is_scanned & np.isfinite(pixels).all(axis=1)])
    return np.concatenate(samples)
