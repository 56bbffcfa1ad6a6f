"""The base of a source that is made from the tiles of other sources."""

import numpy as np

from napari_tsor.slides.cache import TILES
from napari_tsor.slides.mosaic import paste_tiles
from napari_tsor.slides.source import Box, Pixels, Rgb, Source


class Derived(Source):
    """A source made from another one, whose facts it starts with."""

    def __init__(self, stored: Source) -> None:
        for name in Source.__annotations__:
            setattr(self, name, getattr(stored, name))
        self._stored = stored

    def read_side_picture(self, name: str) -> Rgb:
        return self._stored.read_side_picture(name)

    def close(self) -> None:
        TILES.drop(self._stored)
        self._stored.close()


def read_cached(source: Source, level: int, box: Box, channel: int) -> Pixels:
    """Return a region of a source. Its tiles are cached, since neighbouring regions share them."""

    def tile_at(row: int, column: int) -> Pixels:
        return TILES.fetch(
            (source, level, row, column, channel),
            lambda: np.ascontiguousarray(source.read_tile(level, row, column, channel)),
        )

    x, y, width, height = box
    return paste_tiles(source.blank(width, height), x, y, source.levels[level], tile_at)
