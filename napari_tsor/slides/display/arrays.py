"""A slide as dask arrays over a read-only zarr store, with a short cut for windows."""

import asyncio
import functools
import json
import uuid
from collections.abc import AsyncIterator, Iterable
from typing import Any

import dask.array
import dask.config
import numpy as np
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import StorePath

from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.source import Box, Pixels

Window = tuple[SlideView, int, Box, int]
"""A slide, a level, a box in it, and a channel."""

_MAX_WINDOW_PIXELS = 8192**2


def level_arrays(view: SlideView, channel: int = 0) -> list["SlideArray"]:
    """Return a lazy array for each level, finest first.

    Its shape is (height, width, 3) for colour, and (height, width) for a channel.
    """
    store = SlideStore(view, channel)
    token = uuid.uuid4().hex  # dask would otherwise name an array by pickling its store
    arrays = []
    for level in range(len(view.levels)):
        stored = zarr.Array.from_dict(StorePath(store, str(level)), store.metadata(level))
        chunked = dask.array.from_array(
            stored, stored.chunks, name=f"slide-{token}-{level}", meta=np.empty(0, stored.dtype)
        )
        arrays.append(SlideArray.of(chunked, (view, level, view.whole(level), channel)))
    return arrays


class SlideArray(dask.array.Array):
    """A dask array whose plain rectangular slices are each one task that reads the tile cache.

    All else is chunked as usual. A task for each chunk costs far more than copying the chunk, which
    is all that a pan needs.
    """

    _windows: dict[str, Window]

    @classmethod
    def of(cls, array: dask.array.Array, window: Window) -> "SlideArray":
        """Return a dask array as a `SlideArray` that shows this window of a slide."""
        made = cls(array.dask, array.name, array.chunks, meta=array._meta)
        made._windows = {array.name: window}
        return made

    @property
    def window(self) -> Window | None:
        """Return what the array shows, or None once a change in place has renamed it."""
        return self._windows.get(self.name)

    def __getitem__(self, index: Any) -> Any:
        box = self._box(index if isinstance(index, tuple) else (index,))
        if self.window is None or box is None:
            return super().__getitem__(index)
        view, level, own, channel = self.window
        if box == own:
            return SlideArray.of(self, self.window)
        name = f"window-{uuid.uuid4().hex}"
        graph = {(name, *[0] * self.ndim): (functools.partial(view.read, level, box, channel),)}
        chunks = tuple((side,) for side in (box[3], box[2], *self.shape[2:]))
        part = dask.array.Array(graph, name, chunks, meta=self._meta)
        return SlideArray.of(part, (view, level, box, channel))

    def __array__(self, dtype: Any = None, copy: bool | None = None, **options: Any) -> Pixels:
        if self.window is None or self.shape[0] * self.shape[1] > _MAX_WINDOW_PIXELS:
            return super().__array__(dtype, copy, **options)
        view, level, box, channel = self.window
        # napari switches fusion off while it fetches what it draws. Nobody else gets a draft.
        is_drawing = dask.config.get("optimization.fuse.active", None) is False
        read = view.show if is_drawing else view.read
        return np.asarray(read(level, box, channel), dtype)

    def _box(self, index: tuple[Any, ...]) -> Box | None:
        """Return the rectangle that an index picks, or None if it is not one for a screen."""
        index = (*index, *[slice(None)] * (self.ndim - len(index)))
        if self.window is None or len(index) > self.ndim:
            return None
        if not all(isinstance(part, slice) and part.step in (None, 1) for part in index):
            return None
        rows, columns, *samples = (
            range(length)[part] for length, part in zip(self.shape, index, strict=True)
        )
        if (
            samples not in ([], [range(3)])
            or not 0 < len(rows) * len(columns) <= _MAX_WINDOW_PIXELS
        ):
            return None
        x, y, _, _ = self.window[2]
        return x + columns.start, y + rows.start, len(columns), len(rows)


class SlideStore(Store):
    """A zarr store that decodes the chunk `LEVEL/ROW.COLUMN` when it is asked for."""

    supports_writes = False
    supports_deletes = False
    supports_listing = False

    def __init__(self, view: SlideView, channel: int) -> None:
        super().__init__(read_only=True)
        self._view, self._channel = view, channel
        self._samples = [3] if view.slide.source.is_rgb else []

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        level, _, name = key.partition("/")
        if not await self.exists(key):
            return None
        if name == ".zarray":
            return prototype.buffer.from_bytes(json.dumps(self.metadata(int(level))).encode())
        row, column = (int(part) for part in name.split(".")[:2])
        chunk = await asyncio.to_thread(self._chunk, int(level), row, column)
        return prototype.buffer.from_bytes(chunk)

    def metadata(self, level: int) -> dict[str, Any]:
        """Return the zarr description of one level's array."""
        grid = self._view.levels[level]
        return {
            "zarr_format": 2,
            "shape": [grid.height, grid.width, *self._samples],
            "chunks": [*self._chunk_shape(level), *self._samples],
            "dtype": self._view.slide.source.dtype.str,
            "order": "C",
            "fill_value": 0,
            "compressor": None,
            "filters": None,
        }

    def _chunk_shape(self, level: int) -> tuple[int, int]:
        """Return a level's chunk height and width, which follow its tiles where they can.

        Chunks are small, since napari widens each view to whole chunks.
        """
        grid = self._view.levels[level]
        height, width = (n if 128 <= n < 512 else 256 for n in (grid.tile_height, grid.tile_width))
        return height, width

    def _chunk(self, level: int, row: int, column: int) -> bytes:
        grid, (height, width) = self._view.levels[level], self._chunk_shape(level)
        x, y = column * width, row * height
        box = (x, y, min(width, grid.width - x), min(height, grid.height - y))
        chunk = np.zeros((height, width, *self._samples), self._view.slide.source.dtype)
        chunk[: box[3], : box[2]] = self._view.pyramid.read(level, box, self._channel)
        return chunk.tobytes()

    async def exists(self, key: str) -> bool:
        level, _, name = key.partition("/")
        known = level.isdigit() and int(level) < len(self._view.levels)
        return known and (name == ".zarray" or name[:1].isdigit())

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        raise NotImplementedError("chunks are served whole")

    def __eq__(self, other: object) -> bool:
        return self is other

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list(self) -> AsyncIterator[str]:
        raise NotImplementedError("a slide store cannot be listed")

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self.list()

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self.list()
