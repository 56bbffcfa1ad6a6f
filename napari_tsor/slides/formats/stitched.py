"""A slide put together from rectangles that are stored elsewhere than they belong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_tsor.slides.cache import TILES
from napari_tsor.slides.formats.derived import Derived, read_cached
from napari_tsor.slides.mosaic import tile_box
from napari_tsor.slides.source import Level, Pixels, Source, check_sides

_TILE = 512


@dataclass(frozen=True)
class StitchedPiece:
    """A rectangle at (`stored_x`, `stored_y`) of a source, and its place, in level-0 pixels."""

    source: Source
    stored_x: int
    stored_y: int
    width: int
    height: int
    x: float
    y: float


class Stitched(Derived):
    """A slide made of pieces, in the smallest box around them. Later ones lie over earlier ones."""

    def __init__(self, pieces: Sequence[StitchedPiece], downsamples: Sequence[float]) -> None:
        super().__init__(pieces[0].source)
        self._sources = [piece.source for piece in pieces]
        self._places = np.array([(piece.x, piece.y) for piece in pieces], float)
        self._places -= self._places.min(axis=0)
        self._sizes = np.array([(piece.width, piece.height) for piece in pieces])
        self._stored_places = np.array([(piece.stored_x, piece.stored_y) for piece in pieces])
        width, height = map(math.ceil, (self._places + self._sizes).max(axis=0))
        check_sides(width, height)
        self.levels = tuple(
            Level(math.ceil(width / factor), math.ceil(height / factor), factor, _TILE, _TILE)
            for factor in downsamples
        )

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        x, y, width, height = tile_box(self.levels[level], row, column)
        factor = self.levels[level].downsample
        starts = (self._places / factor).round().astype(int) - (x, y)
        ends = starts + np.ceil(self._sizes / factor).astype(int)
        lows, highs = starts.clip(0), np.minimum(ends, (width, height))
        origins = (self._stored_places / factor).round().astype(int) + lows - starts
        tile = self.blank(width, height)
        for index in np.flatnonzero((highs > lows).all(axis=1)):
            (left, top), (right, bottom) = lows[index].tolist(), highs[index].tolist()
            box = (int(origins[index, 0]), int(origins[index, 1]), right - left, bottom - top)
            tile[top:bottom, left:right] = read_cached(self._sources[index], level, box, channel)
        return tile

    def close(self) -> None:
        for source in set(self._sources):
            TILES.drop(source)
            source.close()
