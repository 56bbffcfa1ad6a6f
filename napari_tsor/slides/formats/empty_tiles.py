"""Drawing the tiles that a pyramid has no bytes for.

Most are unscanned glass. But some scanners drop tiles of a reduced level, with tissue in them.
"""

import itertools
import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.slides.mosaic import paste_tiles, tile_box
from napari_tsor.slides.source import Box, Pixels, Source

_MAX_READ_SIDE = 2048
_MAX_PROBED_STEP = 4.5
_STAINED_SPREAD = 0.12
"""Between a pixel's strongest and weakest colour, as a share of the strongest. Glass is grey."""
_STAINED_SHARE = 0.05


class EmptyTiles:
    """The empty tiles of one plane of a source, and how to draw them.

    `is_empty` has an array for each level, by row and column.
    """

    def __init__(
        self,
        source: Source,
        is_empty: list[NDArray[np.bool_]],
        read_stored: Callable[[int, int, int, int], Pixels | None],
    ) -> None:
        self._source, self._is_empty, self._read_stored = source, is_empty, read_stored
        self._to_draw = [flags.copy() for flags in is_empty]
        if source.format == "aperio":  # what it reduces from a dropped tile can be corrupt
            for level in range(1, len(is_empty) - 1):
                for row, column in np.argwhere(self._to_draw[level]).tolist():
                    self._to_draw[level + 1][_tiles_at(source, level + 1, level, row, column)] = (
                        True
                    )

    def includes(self, level: int, row: int, column: int) -> bool:
        """Return whether a tile has to be drawn, and not read from the file."""
        return bool(self._to_draw[level][row, column])

    def draw(self, level: int, row: int, column: int, channel: int) -> Pixels:
        """Return a whole tile, reduced from the finer levels, or blank if they are empty too."""
        source, grid = self._source, self._source.levels[level]
        if level == 0 and self._has_lost_tissue(row, column):
            raise ValueError("it is empty, although the reduced level shows tissue there")
        for finer in range(level):
            if not self._is_empty[finer][_tiles_at(source, finer, level, row, column)].all():
                return _reduced_from(source, level - 1, level, row, column, channel)
        return source.blank(grid.tile_width, grid.tile_height)

    def _has_lost_tissue(self, row: int, column: int) -> bool:
        """Return whether the first reduced level is stained where this tile of level 0 lies."""
        source = self._source
        if not source.is_rgb or len(source.levels) < 2:
            return False
        x, y, width, height = _box_at(source, 1, 0, tile_box(source.levels[0], row, column))
        shown = paste_tiles(
            source.blank(width, height),
            x,
            y,
            source.levels[1],
            lambda row, column: self._read_stored(1, row, column, 0),
        )
        # A neighbour's colour bleeds over the edge.
        inside = shown[height // 8 : height - height // 8, width // 8 : width - width // 8]
        strongest = inside.max(axis=2)
        is_stained = np.ptp(inside, axis=2) > np.maximum(_STAINED_SPREAD * strongest, 20)
        return bool(is_stained.mean() > _STAINED_SHARE)


def draw_by_probing(
    source: Source, level: int, row: int, column: int, has_tile: Callable[[int, int, int], bool]
) -> Pixels:
    """Return an empty colour tile, reduced from a finer level that has tiles there, or blank.

    This serves formats with no cheap list of their tiles. Only levels up to four times finer are
    probed, or the glass of a sparse slide would be slow to read.
    """
    grid = source.levels[level]
    for finer in reversed(range(level)):
        if (
            finer < level - 1
            and grid.downsample > _MAX_PROBED_STEP * source.levels[finer].downsample
        ):
            break
        rows, columns = _tiles_at(source, finer, level, row, column)
        places = itertools.product(range(rows.start, rows.stop), range(columns.start, columns.stop))
        if any(has_tile(finer, *place) for place in places):
            return _reduced_from(source, finer, level, row, column, 0)
    return source.blank(grid.tile_width, grid.tile_height)


def _reduced_from(
    source: Source, finer: int, level: int, row: int, column: int, channel: int
) -> Pixels:
    """Return a whole tile of a level, made from a finer level piece by piece."""
    grid = source.levels[level]
    tile = source.blank(grid.tile_width, grid.tile_height)
    x, y, width, height = tile_box(grid, row, column)
    step = grid.downsample / source.levels[finer].downsample
    piece = max(1, int(_MAX_READ_SIDE / step))
    for top in range(0, height, piece):
        for left in range(0, width, piece):
            size = min(piece, width - left), min(piece, height - top)
            box = _box_at(source, finer, level, (x + left, y + top, *size))
            detail = source.read_region(finer, box, channel)
            reduced = cv2.resize(detail, size, interpolation=cv2.INTER_AREA)
            tile[top : top + size[1], left : left + size[0]] = reduced
    return tile


def _box_at(source: Source, other: int, level: int, box: Box) -> Box:
    """Return where a box of one level lies within another."""
    grid = source.levels[other]
    scale = source.levels[level].downsample / grid.downsample
    x, y, width, height = box
    left, top = min(round(x * scale), grid.width - 1), min(round(y * scale), grid.height - 1)
    right = min(round((x + width) * scale), grid.width)
    bottom = min(round((y + height) * scale), grid.height)
    return left, top, max(1, right - left), max(1, bottom - top)


def _tiles_at(source: Source, other: int, level: int, row: int, column: int) -> tuple[slice, slice]:
    """Return the rows and columns of another level's tiles that cover a tile."""
    levels = source.levels
    x, y, width, height = _box_at(source, other, level, tile_box(levels[level], row, column))
    across, down = levels[other].tile_width, levels[other].tile_height
    return (
        slice(y // down, math.ceil((y + height) / down)),
        slice(x // across, math.ceil((x + width) / across)),
    )
