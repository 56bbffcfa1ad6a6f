"""DICOM slides through OpenSlide, with what it takes on trust put right: scales and colours."""

import mmap
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pydicom
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.filereader import read_partial
from pydicom.uid import JPEG2000TransferSyntaxes, JPEGBaseline8Bit

from napari_tsor.slides.dicom_header import series_files
from napari_tsor.slides.jpeg import decode_jpeg, holds_ycbcr, jpeg_head
from napari_tsor.slides.mosaic import paste_tiles, tile_box
from napari_tsor.slides.openslide_source import OpenSlideSource
from napari_tsor.slides.padding import without_padding
from napari_tsor.slides.source import Level, Rgb

_PER_FRAME_GROUPS = 0x52009230
_COMPRESSED_PIXELS = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"
_MAX_BLUE_CHROMA = 170


class _Instance:
    """One file of a series."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            # What follows can take many seconds to parse, and is seldom needed.
            self.header: Any = read_partial(file, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
            self._header_end = file.tell()
        self.syntax = self.header.file_meta.TransferSyntaxUID

    def is_level(self, size: tuple[int, int]) -> bool:
        header = self.header
        stated = header.get("TotalPixelMatrixColumns"), header.get("TotalPixelMatrixRows")
        return stated == size and not {"LABEL", "OVERVIEW"} & set(header.get("ImageType", ()))

    def spacing(self) -> float | None:
        try:
            measures = self.header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
            return float(measures.PixelSpacing[1])
        except (AttributeError, IndexError, TypeError, ValueError):
            return None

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


class _JpegFrames:
    """A level's JPEG frames, decoded by their own markers."""

    def __init__(self, instances: list[_Instance], is_ycbcr: bool) -> None:
        header = instances[0].header
        size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        self.grid = Level(*size, 1.0, header.Columns, header.Rows)
        self._instances, self._head = instances, jpeg_head(is_ycbcr)
        self._frames: dict[tuple[int, int], tuple[Path, list[int]]] | None = None
        self._indexing = threading.Lock()

    def read(self, row: int, column: int) -> Rgb | None:
        with self._indexing:
            if self._frames is None:
                self._frames = self._index()
        if (row, column) not in self._frames:
            return None
        path, offsets = self._frames[row, column]
        frame = b""
        with path.open("rb") as file:
            for offset in offsets:
                file.seek(offset + 4)
                frame += file.read(int.from_bytes(file.read(4), "little"))
        return decode_jpeg(self._head, frame)

    def _index(self) -> dict[tuple[int, int], tuple[Path, list[int]]]:
        """Return each tile's file, and the offsets of its fragments there."""
        index: dict[tuple[int, int], tuple[Path, list[int]]] = {}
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

    def _places(self, instance: _Instance) -> list[tuple[int, int]]:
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


class DicomSource(OpenSlideSource):
    def _describe(self) -> None:
        super()._describe()
        instances = [_Instance(path) for path in series_files(self._path)]
        self._mislabelled: dict[int, _JpegFrames] = {}
        self._left_as_ycbcr: set[int] = set()
        spacings = []
        for level, size in enumerate(self._handle.level_dimensions):
            files = [instance for instance in instances if instance.is_level(size)]
            spacings.append(files[0].spacing() if files else None)
            if files:
                self._check_colours(level, files)
        finest = spacings[0]
        stated = [spacing / finest if spacing and finest else None for spacing in spacings]
        self.levels = without_padding(self, stated)

    def _check_colours(self, level: int, files: list[_Instance]) -> None:
        first = files[0]
        label = first.header.PhotometricInterpretation
        if first.syntax == JPEGBaseline8Bit:
            is_ycbcr = holds_ycbcr(first.first_frame())
            if is_ycbcr is not None and is_ycbcr != label.startswith("YBR"):
                self._mislabelled[level] = _JpegFrames(files, is_ycbcr)
        elif first.syntax in JPEG2000TransferSyntaxes and label == "YBR_ICT":
            # The label promises that the decoder converts to RGB. Converted Aperio files lie.
            frame = first.first_frame()
            style = frame.find(b"\xff\x52")
            if style > 0 and frame[style + 8 : style + 9] == b"\0":
                second_samples = super().read_tile(level, 0, 0)[..., 1]
                scanned = second_samples[second_samples < 255]
                if scanned.size and np.quantile(scanned, 0.95) < _MAX_BLUE_CHROMA:
                    self._left_as_ycbcr.add(level)

    def _tile_side(self, level: int, side: str) -> int:
        """The file's own unless it is huge, since padding is told by it."""
        stored = int(self._handle.properties.get(f"openslide.level[{level}].tile-{side}", 0))
        return stored if 64 <= stored <= 2048 else super()._tile_side(level, side)

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Rgb:
        if frames := self._mislabelled.get(level):
            x, y, width, height = tile_box(self.levels[level], row, column)
            return paste_tiles(self.blank(width, height), x, y, frames.grid, frames.read)
        tile = super().read_tile(level, row, column)
        if level not in self._left_as_ycbcr:
            return tile
        colours = cv2.cvtColor(tile[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        colours[(tile == 255).all(axis=2)] = 255  # unscanned
        return colours
