"""A slide as a pyramid of dask arrays over a read-only zarr store."""

import asyncio
import json
import uuid
from collections.abc import AsyncIterator, Iterable

import dask.array
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from napari_tsor.slides.slide import Slide

_CHUNK = 512
_THUMBNAIL_SIDE = 1024


def pyramid(slide: Slide) -> list[dask.array.Array]:
    """Lazy (height, width, 3) arrays, finest first, down to the size of a thumbnail."""
    store = SlideStore(slide)
    token = uuid.uuid4().hex  # dask would otherwise name an array by pickling its store
    return [
        dask.array.from_zarr(
            zarr.open_array(store, path=str(level), mode="r", zarr_format=2),
            name=f"slide-{token}-{level}",
        )
        for level in range(len(store.levels))
    ]


class SlideStore(Store):
    """Serves `LEVEL/ROW.COLUMN.0` as an uncompressed chunk, decoded when it is asked for."""

    supports_writes = False
    supports_deletes = False
    supports_listing = False

    def __init__(self, slide: Slide) -> None:
        super().__init__(read_only=True)
        self._slide = slide
        self.levels = [(level.width, level.height, level.downsample) for level in slide.levels]
        # napari loads the last level whole, so it has to be small even if the file's is not.
        while max(self.levels[-1][:2]) > _THUMBNAIL_SIDE or len(self.levels) < 2:
            width, height, downsample = self.levels[-1]
            self.levels.append((max(1, width // 2), max(1, height // 2), downsample * 2))

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        level, _, name = key.partition("/")
        if not await self.exists(key):
            return None
        if name == ".zarray":
            return prototype.buffer.from_bytes(self._metadata(int(level)))
        row, column, _ = (int(part) for part in name.split("."))
        chunk = await asyncio.to_thread(self._chunk, int(level), row, column)
        return prototype.buffer.from_bytes(chunk)

    def _metadata(self, level: int) -> bytes:
        width, height, _ = self.levels[level]
        metadata = {
            "zarr_format": 2,
            "shape": [height, width, 3],
            "chunks": [_CHUNK, _CHUNK, 3],
            "dtype": "|u1",
            "order": "C",
            "fill_value": 255,
            "compressor": None,
            "filters": None,
        }
        return json.dumps(metadata).encode()

    def _chunk(self, level: int, row: int, column: int) -> bytes:
        x, y = column * _CHUNK, row * _CHUNK
        if level < len(self._slide.levels):
            return self._slide.read(level, x, y, _CHUNK, _CHUNK).tobytes()
        step = self.levels[level][2]
        return self._slide.read_scaled(x * step, y * step, (step, step), (_CHUNK, _CHUNK)).tobytes()

    async def exists(self, key: str) -> bool:
        level, _, name = key.partition("/")
        known = level.isdigit() and int(level) < len(self.levels)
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
