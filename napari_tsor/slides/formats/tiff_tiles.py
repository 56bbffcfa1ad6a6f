"""Decoding the tiles or strips of one TIFF page."""

from typing import Any

import numpy as np

from napari_tsor.errors import SlideError
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.formats.jpeg import HEAD_BYTES, decode_jpeg, holds_ycbcr, jpeg_head
from napari_tsor.slides.source import Pixels

JPEG = 7
RGB, PALETTE, YCBCR = 2, 3, 6
_PLAIN_STRIP_ROWS = 64


def tile_size(page: Any) -> tuple[int, int]:
    """Return the width and height of the tiles or strips in which a page is read."""
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, _PLAIN_STRIP_ROWS if page.is_final else page.rowsperstrip


class PageTiles:
    """The tiles or strips of one TIFF page.

    It is safe from several threads. Only reading the bytes is done under a lock.
    """

    def __init__(self, page: Any) -> None:
        if page is None:
            raise SlideError("a plane is missing; copy every file of the set")
        self.layout = layout = page.keyframe
        self._handle = page.parent.filehandle
        self._handle.set_lock(True)
        if self._handle.closed:  # another file of an OME set
            self._handle.open()
        self._size = width, height = tile_size(layout)
        self._columns = -(-layout.imagewidth // width)
        self._per_plane = self._columns * -(-layout.imagelength // height)
        self.sample_planes: int = layout.shaped[0]
        self._offsets, self._lengths = page.dataoffsets, page.databytecounts
        self._is_plain = not layout.is_tiled and layout.is_final
        if self._is_plain:
            end = self._offsets[0] + layout.nbytes
        elif len(self._offsets) < self._per_plane * self.sample_planes:
            raise SlideError(
                f"it claims to be {layout.imagewidth} x {layout.imagelength} pixels, but holds "
                "too few tiles for that"
            )
        else:
            last = self._offsets.index(max(self._offsets))
            end = self._offsets[last] + self._lengths[last]
        if end > self._handle.size:
            raise SlideError("the file is cut short; it may not have been copied whole")
        # tifffile reads the file, unlocked, when it makes a decoder; so not from a reading thread.
        self._decode = layout.decode
        self.is_empty = np.zeros((self._per_plane // self._columns, self._columns), bool)
        """Whether the file has no bytes for a tile, by row and column."""
        if not self._is_plain:
            places = np.array([self._offsets, self._lengths])[:, : self._per_plane]
            self.is_empty[:] = places.min(axis=0).reshape(self.is_empty.shape) == 0
        self._jpeg_head = None
        if (layout.compression, layout.bitspersample, layout.shaped[-1]) == (JPEG, 8, 3):
            first = int(self.is_empty.argmin())
            is_ycbcr = holds_ycbcr(self._bytes(self._offsets[first], HEAD_BYTES))
            if is_ycbcr is None:
                is_ycbcr = layout.photometric == YCBCR
            self._jpeg_head = jpeg_head(is_ycbcr, page.jpegtables or b"")

    def max_reduction(self) -> int:
        """Return the largest factor by which a JPEG tile can be decoded smaller."""
        factors = (8, 4, 2) if self._jpeg_head and self.layout.is_tiled else ()
        return next((n for n in factors if not self._size[0] % n and not self._size[1] % n), 1)

    def read(self, row: int, column: int, plane: int = 0, reduction: int = 1) -> Pixels | None:
        """Return a tile as (height, width, samples), or None where nothing was scanned."""
        if self._is_plain:
            return self._plain_rows(row, plane)
        index = plane * self._per_plane + row * self._columns + column
        if not self._lengths[index] or not self._offsets[index]:
            return None
        data = self._bytes(self._offsets[index], self._lengths[index])
        if self._jpeg_head is None:
            with first_use("imagecodecs", self.layout.compression, self.layout.predictor):
                return self._decode(data, index, jpegtables=self.layout.jpegtables)[0][0]
        if reduction == 1:
            return decode_jpeg(self._jpeg_head, data)
        width, height = self._size
        return decode_jpeg(self._jpeg_head, data, width // reduction, height // reduction)

    def _plain_rows(self, strip: int, plane: int) -> Pixels:
        """Return a strip of uncompressed rows, however the file itself divides them."""
        _, _, height, width, samples = self.layout.shaped
        dtype = self.layout.dtype.newbyteorder(self.layout.parent.byteorder)
        row_bytes, top = width * samples * dtype.itemsize, strip * _PLAIN_STRIP_ROWS
        rows = min(_PLAIN_STRIP_ROWS, height - top)
        data = self._bytes(self._offsets[0] + (plane * height + top) * row_bytes, rows * row_bytes)
        return np.frombuffer(data, dtype).reshape(rows, width, samples)

    def _bytes(self, offset: int, length: int) -> bytes:
        with self._handle.lock:
            self._handle.seek(offset)
            return self._handle.read(length)
