"""One file of a DICOM slide: its header and its frames."""

import mmap
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import pydicom
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.filereader import read_partial
from pydicom.uid import JPEGBaseline8Bit

from napari_tsor.slides.formats.jpeg import decode_jpeg, holds_ycbcr, jpeg_head
from napari_tsor.slides.source import Level, PixelSize, Rgb

FrameIndex = dict[tuple[int, int], tuple[Path, list[int]]]
"""Each frame's file and the offsets of its fragments there, by row and column."""

_PER_FRAME_GROUPS = 0x52009230
_COMPRESSED_PIXELS = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"


class Instance:
    """One file of a DICOM series, and its header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            # What follows can take many seconds to parse, and is seldom needed.
            self.header: Any = read_partial(file, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
            self._header_end = file.tell()
        header = self.header
        self.syntax = header.file_meta.TransferSyntaxUID
        self.label: str = header.get("PhotometricInterpretation", "")
        self.size = header.get("TotalPixelMatrixColumns", 0), header.get("TotalPixelMatrixRows", 0)
        self.kinds = set(header.get("ImageType", ()))
        self.is_colour_jpeg = self.syntax == JPEGBaseline8Bit and header.get("SamplesPerPixel") == 3

    def pixel_size(self) -> PixelSize | None:
        """Return the pixel size that the header states, if it does."""
        try:
            measures = self.header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
            y, x = (round(1000 * float(mm), 9) for mm in measures.PixelSpacing)
        except (AttributeError, IndexError, TypeError, ValueError):
            return None
        return PixelSize(x, y) if x > 0 and y > 0 else None

    def holds_ycbcr(self) -> bool:
        """Return whether its JPEG frames are YCbCr: by their own markers, or else by the label."""
        marked = holds_ycbcr(self.first_frame())
        return self.label.startswith("YBR") if marked is None else marked

    def open_frames(self) -> Any:
        """Return the file's bytes as a stream, at the start of its compressed frames."""
        with self.path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data.seek(data.find(_COMPRESSED_PIXELS, self._header_end) + len(_COMPRESSED_PIXELS))
        return data

    def first_frame(self) -> bytes:
        """Return the start of the first frame, or nothing if it is damaged."""
        try:
            with closing(self.open_frames()) as data:
                parse_basic_offsets(data)
                return data.read(int.from_bytes(data.read(8)[4:], "little") % (1 << 24))
        except Exception:  # whoever needs that tile will report it
            return b""


class JpegFrames:
    """A level's JPEG frames, decoded by their own markers."""

    def __init__(self, instances: list[Instance]) -> None:
        first = instances[0]
        self.grid = Level(*first.size, 1.0, first.header.Columns, first.header.Rows)
        self._instances, self._head = instances, jpeg_head(first.holds_ycbcr())
        self._frames: FrameIndex | None = None
        self._indexing = threading.Lock()

    def index(self) -> FrameIndex:
        """Return where each frame is stored. The files are gone through on the first call."""
        with self._indexing:
            if self._frames is None:
                self._frames = self._make_index()
            return self._frames

    def read(self, row: int, column: int) -> Rgb | None:
        """Return a tile's pixels, or None if the level has no frame there."""
        index = self.index()
        if (row, column) not in index:
            return None
        path, offsets = index[row, column]
        frame = b""
        with path.open("rb") as file:
            for offset in offsets:
                file.seek(offset + 4)
                frame += file.read(int.from_bytes(file.read(4), "little"))
        return decode_jpeg(self._head, frame)

    def _make_index(self) -> FrameIndex:
        index: FrameIndex = {}
        for instance in self._instances:
            frames: list[list[int]] = []
            with closing(instance.open_frames()) as data:
                parse_basic_offsets(data)
                for offset in parse_fragments(data)[1]:
                    if not frames or data[offset + 8 : offset + 10] == b"\xff\xd8":
                        frames.append([])
                    frames[-1].append(offset)
            places = self._places(instance)
            if len(frames) != len(places):
                raise ValueError("frames are missing")
            for place, offsets in zip(places, frames, strict=True):
                index.setdefault(place, (instance.path, offsets))
        return index

    def _places(self, instance: Instance) -> list[tuple[int, int]]:
        """Return the row and column of each frame in a file."""
        grid, header = self.grid, instance.header
        if header.get("DimensionOrganizationType") != "TILED_FULL":
            whole = pydicom.dcmread(instance.path, stop_before_pixels=True)
            groups = whole.get("PerFrameFunctionalGroupsSequence", ())
            if groups and "PlanePositionSlideSequence" in groups[0]:
                return [
                    (
                        (place.RowPositionInTotalImagePixelMatrix - 1) // grid.tile_height,
                        (place.ColumnPositionInTotalImagePixelMatrix - 1) // grid.tile_width,
                    )
                    for place in (group.PlanePositionSlideSequence[0] for group in groups)
                ]
        first = header.get("ConcatenationFrameOffsetNumber", 0)
        across = -(-grid.width // grid.tile_width)
        return [divmod(first + number, across) for number in range(int(header.NumberOfFrames))]
