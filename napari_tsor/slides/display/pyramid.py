"""A slide as it is shown: a level at every halving, in the screen's colours, gaps marked."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from napari_tsor.errors import SlideError
from napari_tsor.slides.cache import TILES, Key
from napari_tsor.slides.display.colour_profile import to_screen
from napari_tsor.slides.mosaic import paste_tiles, tile_box, tiles_touched
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import Box, Level, Pixels, Source

Place = tuple[int, int, int, int]
"""A tile's level, row, column and channel."""

_SMALLEST_SIDE = 512
_ICON_SIDE = 32
_QUICK_PIXELS = 16_000_000
_COSTLY_FACTOR = 8


@dataclass(frozen=True)
class ViewLevel(Level):
    """A level as it is shown, which the file may not store."""

    stored: int
    """The file's level that it comes from."""
    factor: int
    """Its reduction from the stored level, or 0 for the icon, which is made of samples."""
    is_decoded: bool
    """Whether it comes straight from the file's tiles, and not from halving the level before."""


class Pyramid:
    """The levels that a viewer shows of a slide, with their tiles made on demand and cached."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.slide = slide = Slide(path)
        """The slide, for its facts, which outlast `release`. Read its pixels through this class."""
        self.levels = _view_levels(slide.source)
        self.problem: str | None = None
        """The first thing that went wrong."""
        self.on_problem: Callable[[str], None] | None = None
        """What to call with the first problem. It may be called from any thread."""
        self._open: Slide | None = slide
        self._opening = threading.Lock()
        self._samples = (3,) if slide.source.is_rgb else ()
        self._owner = _identity(slide)
        profile = slide.source.colour_profile if self._samples else None
        self._to_screen, self.has_profile = None, bool(profile)
        try:
            self._to_screen = to_screen(profile)
        except ValueError as error:
            self.has_profile = False
            self.problem = f"The colour profile of {slide.path.name} is not applied ({error})."

    def __reduce__(self) -> tuple[Any, ...]:
        return Pyramid, (self.slide.path,)

    def read(self, level: int, box: Box, channel: int = 0) -> Pixels:
        """Return a region that lies within the level."""
        x, y, width, height = box

        def tile_at(row: int, column: int) -> Pixels:
            return self.tile((level, row, column, channel))

        return paste_tiles(self._empty(width, height), x, y, self.levels[level], tile_at)

    def tile(self, place: Place) -> Pixels:
        """Return a tile, making it if it is not cached."""
        costly = not 0 < self.levels[place[0]].factor < _COSTLY_FACTOR
        return TILES.fetch(self._key(place), lambda: self._make(*place), costly=costly)

    def ready_tile(self, place: Place) -> Pixels | None:
        """Return a tile if it is cached, and otherwise None."""
        return TILES.get(self._key(place))

    def missing(self, level: int, box: Box, channel: int) -> Iterator[Place]:
        """Yield the tiles to make for a region, each after those that it is made of."""
        grid = self.levels[level]
        for row, column in tiles_touched(grid, *box):
            place = (level, row, column, channel)
            if self._key(place) not in TILES:
                if not grid.is_decoded:
                    finer = _scaled(tile_box(grid, row, column), 2)
                    yield from self.missing(level - 1, finer, channel)
                yield place

    def release(self, *, keep_tiles: bool = False) -> None:
        """Close the file. It is opened again if a copy of the layer still reads."""
        with self._opening:
            if self._open is not None:
                self._open.close()
            self._open = None
        if not keep_tiles:
            TILES.drop(self._owner)

    def opened(self) -> Slide:
        """Return the open slide, opening the file again if it was released."""
        with self._opening:
            if self._open is None:
                slide = Slide(self.slide.path)
                if _identity(slide) != self._owner:
                    slide.close()
                    raise SlideError(f"{slide.path.name} has changed; open it again.")
                self._open = slide
            return self._open

    def _key(self, place: Place) -> Key:
        return (self._owner, *place)

    def _empty(self, width: int, height: int) -> Pixels:
        return np.empty((height, width, *self._samples), self.slide.source.dtype)

    def _make(self, level: int, row: int, column: int, channel: int) -> Pixels:
        grid = self.levels[level]
        x, y, width, height = box = tile_box(grid, row, column)
        if not grid.factor:
            return self._icon(grid, channel)
        if not grid.is_decoded:
            finer = self.levels[level - 1]
            within = (2 * x, 2 * y, min(2 * width, finer.width), min(2 * height, finer.height))
            return _resized(self.read(level - 1, within, channel), box[2:])
        stored = self.slide.levels[grid.stored]
        parts = replace(
            grid,
            tile_width=stored.tile_width // grid.factor,
            tile_height=stored.tile_height // grid.factor,
        )
        decode = functools.partial(self._decode, grid.stored, grid.factor, channel)
        if parts == grid:
            tile = decode(row, column)
        else:
            tile = paste_tiles(self._empty(width, height), x, y, parts, decode)
        return self._to_screen(tile) if self._to_screen else tile

    def _decode(self, level: int, reduction: int, channel: int, row: int, column: int) -> Pixels:
        try:
            return self.opened().decode(level, row, column, channel, reduction)
        except SlideError as error:
            if self.problem is None:
                self.problem = f"{error} What cannot be read is shown striped."
                if self.on_problem:
                    self.on_problem(self.problem)
            _, _, width, height = tile_box(self.slide.levels[level], row, column)
            return self._stripes(-(-width // reduction), -(-height // reduction))

    def _stripes(self, width: int, height: int) -> Pixels:
        """Return a striped tile, which looks like neither tissue nor glass."""
        tile = self._empty(width, height)
        bright = np.add.outer(np.arange(height, dtype="u1"), np.arange(width, dtype="u1")) & 16 > 0
        tile[~bright] = 0
        if self._samples:
            tile[bright] = (242, 193, 78)
        else:
            tile[bright] = 255 if tile.itemsize == 1 else 65_535
        return tile

    def _icon(self, grid: ViewLevel, channel: int) -> Pixels:
        """Return a tiny picture of the whole slide, made from a spread of its tiles."""
        stored = self.slide.levels[grid.stored]
        rows = -(-stored.height // stored.tile_height)
        columns = -(-stored.width // stored.tile_width)
        affordable = max(1, _QUICK_PIXELS // 2 // (stored.tile_width * stored.tile_height))
        across = min(columns, grid.width, math.ceil(math.sqrt(affordable * columns / rows)))
        down = min(rows, grid.height, max(1, affordable // across))
        reduction = self.slide.source.max_reduction(grid.stored)
        size = (-(-grid.width // across), -(-grid.height // down))

        def sample(row: int, column: int) -> Pixels:
            _, _, width, height = tile_box(stored, row, column)
            tile = self._decode(grid.stored, reduction, channel, row, column)
            return _resized(tile[: -(-height // reduction), : -(-width // reduction)], size)

        picture = np.vstack(
            [
                np.hstack([sample(row, column) for column in _spread(across, columns)])
                for row in _spread(down, rows)
            ]
        )
        icon = _resized(picture, (grid.width, grid.height))
        return self._to_screen(icon) if self._to_screen else icon


def _view_levels(source: Source) -> list[ViewLevel]:
    """Return the file's levels, and one for each halving that it lacks."""
    levels: list[ViewLevel] = []
    for number, stored in enumerate(source.levels):
        # Small tiles and thin strips are kept in groups, or handling them would outweigh decoding.
        rows = 256 if stored.tile_width <= 1024 else 64
        tile_width = stored.tile_width * max(1, 256 // stored.tile_width)
        tile_height = stored.tile_height * max(1, rows // stored.tile_height)
        following = source.levels[number + 1 :]
        factor = 1
        while True:
            size = (max(1, stored.width // factor), max(1, stored.height // factor))
            downsample = stored.downsample * factor
            is_decoded = factor <= source.max_reduction(number)
            levels.append(
                ViewLevel(*size, downsample, tile_width, tile_height, number, factor, is_decoded)
            )
            factor *= 2
            if following:
                if stored.downsample * factor * 1.4 > following[0].downsample:
                    break
            elif max(size) <= _SMALLEST_SIDE and len(levels) > 1:
                break
    last, coarsest = levels[-1], source.levels[-1]
    if coarsest.width * coarsest.height > _QUICK_PIXELS:
        # napari loads the last level whole before it shows anything.
        shrink = max(last.width, last.height) / _ICON_SIDE
        size = (max(1, round(last.width / shrink)), max(1, round(last.height / shrink)))
        levels.append(ViewLevel(*size, last.downsample * shrink, *size, last.stored, 0, True))
    return levels


def _identity(slide: Slide) -> str:
    """Return a key that is the same for each opening of an unchanged file, to share tiles."""
    status = slide.path.stat()
    return f"{slide.path.absolute()}|{status.st_size}|{status.st_mtime_ns}"


def _scaled(box: Box, factor: int) -> Box:
    return box[0] * factor, box[1] * factor, box[2] * factor, box[3] * factor


def _resized(picture: Pixels, size: tuple[int, int]) -> Pixels:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _spread(count: int, among: int) -> list[int]:
    """Return `count` indices that are spread evenly over `range(among)`."""
    return [int((index + 0.5) * among / count) for index in range(count)]
