"""The decoded tiles of every open slide, within one budget."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from napari_tsor.errors import TsorError
from napari_tsor.slides.source import Pixels

Key = tuple[Hashable, ...]
"""A tile's key in the cache. Its first item is the tile's owner."""

_BUDGET_VARIABLE = "TSOR_TILE_CACHE_MB"
_DEFAULT_MB = 512


class _Shelf(OrderedDict[Key, Pixels]):
    """Tiles from the least to the most recently used, and their size in bytes."""

    size = 0


class TileCache:
    """A cache of tiles that drops the least recently used first.

    Tiles that were costly to make go last, as long as they take under half of the budget.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._plain, self._costly = _Shelf(), _Shelf()
        self._making: dict[Key, threading.Lock] = {}
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._plain.size + self._costly.size

    def __contains__(self, key: Key) -> bool:
        return key in self._plain or key in self._costly

    def get(self, key: Key) -> Pixels | None:
        """Return a cached tile, or None."""
        with self._lock:
            for shelf in (self._plain, self._costly):
                if key in shelf:
                    shelf.move_to_end(key)
                    return shelf[key]
        return None

    def fetch(self, key: Key, make: Callable[[], Pixels], *, costly: bool = False) -> Pixels:
        """Return a tile, making it if it is not cached. However many threads ask, one makes it."""
        tile = self.get(key)
        if tile is not None:
            return tile
        with self._making.setdefault(key, threading.Lock()):
            try:
                tile = self.get(key)
                if tile is None:
                    tile = make()
                    self._keep(key, tile, self._costly if costly else self._plain)
                return tile
            finally:
                self._making.pop(key, None)

    def _keep(self, key: Key, tile: Pixels, shelf: _Shelf) -> None:
        with self._lock:
            if key in shelf:
                return
            # The newest always stays: an untiled picture may be larger than the whole budget.
            while self.size and self.size + tile.nbytes > self.budget:
                crowded = not self._plain or self._costly.size > self.budget / 2
                oldest = self._costly if crowded else self._plain
                oldest.size -= oldest.popitem(last=False)[1].nbytes
            shelf[key] = tile
            shelf.size += tile.nbytes

    def drop(self, owner: Hashable) -> None:
        """Remove all of one owner's tiles."""
        with self._lock:
            for shelf in (self._plain, self._costly):
                for key in [key for key in shelf if key[0] == owner]:
                    shelf.size -= shelf.pop(key).nbytes


def _budget() -> int:
    """Return the cache's size in bytes, as the environment sets it."""
    megabytes = os.environ.get(_BUDGET_VARIABLE) or str(_DEFAULT_MB)
    if not megabytes.isdecimal() or int(megabytes) < 64:
        raise TsorError(f"{_BUDGET_VARIABLE} must be a whole number from 64 up, not {megabytes}.")
    return int(megabytes) << 20


TILES = TileCache(_budget())
