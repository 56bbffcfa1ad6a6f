"""Putting a region together from the tiles that it touches."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_tsor.slides.source import Level, Pixels


def paste_tiles(
    region: Pixels, x: int, y: int, grid: Level, tile_at: Callable[[int, int], Pixels | None]
) -> Pixels:
    """Fill `region`, whose corner is at (x, y). What no tile covers stays as it is."""
    columns = _spans(x, region.shape[1], grid.width, grid.tile_width)
    for row, from_rows, to_rows in _spans(y, region.shape[0], grid.height, grid.tile_height):
        for column, from_columns, to_columns in columns:
            tile = tile_at(row, column)
            if tile is not None:
                region[to_rows, to_columns] = tile[from_rows, from_columns]
    return region


def tiles_touched(grid: Level, x: int, y: int, width: int, height: int) -> list[tuple[int, int]]:
    """Return the (row, column) of each tile that a region touches."""
    columns = _indices(x, width, grid.width, grid.tile_width)
    rows = _indices(y, height, grid.height, grid.tile_height)
    return [(row, column) for row in rows for column in columns]


def tile_box(grid: Level, row: int, column: int) -> tuple[int, int, int, int]:
    """Return the (x, y, width, height) of the part of a tile that lies within the level."""
    x, y = column * grid.tile_width, row * grid.tile_height
    return x, y, min(grid.tile_width, grid.width - x), min(grid.tile_height, grid.height - y)


def _indices(start: int, length: int, limit: int, tile: int) -> range:
    first, end = max(start, 0), min(start + length, limit)
    if end <= first:
        return range(0)
    return range(first // tile, -(-end // tile))


def _spans(start: int, length: int, limit: int, tile: int) -> list[tuple[int, slice, slice]]:
    """Return each tile that a range touches on one axis, its part, and that part's place."""
    spans = []
    for index in _indices(start, length, limit, tile):
        low, high = max(start, index * tile), min(start + length, limit, (index + 1) * tile)
        within = slice(low - index * tile, high - index * tile)
        spans.append((index, within, slice(low - start, high - start)))
    return spans
