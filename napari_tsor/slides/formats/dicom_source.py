"""DICOM slides. OpenSlide reads them, except where it would misread or refuse a sound one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from pydicom.uid import JPEG2000TransferSyntaxes

from napari_tsor.errors import SlideError
from napari_tsor.slides.dicom_header import series_files
from napari_tsor.slides.formats.colour_depth import sample_colours
from napari_tsor.slides.formats.dicom_frames import Instance, JpegFrames
from napari_tsor.slides.formats.empty_tiles import draw_by_probing
from napari_tsor.slides.formats.openslide_source import OpenSlideSource
from napari_tsor.slides.formats.padding import without_padding
from napari_tsor.slides.formats.ycbcr import looks_like_ycbcr, ycbcr_to_rgb
from napari_tsor.slides.mosaic import paste_tiles
from napari_tsor.slides.source import Rgb, Source, check_size, downsample_of

_SIDE_PICTURES = {"LABEL": "label", "OVERVIEW": "macro"}


def open_dicom(path: Path) -> Source:
    """Open the DICOM series that a file belongs to."""
    instances = [Instance(file) for file in series_files(path)]
    levels = _levels(instances)
    is_jpeg = bool(levels) and all(files[0].is_colour_jpeg for files in levels)
    try:
        source = _ThroughOpenSlide(path, levels)
    except openslide.OpenSlideError:
        # It tells levels apart by their width, which padding can make equal.
        if is_jpeg and _are_one_pyramid(levels):
            return _FromJpegFrames(levels, instances)
        if levels:
            _check_8_bit_colour(levels[0][0])
        raise
    if is_jpeg and any(one.holds_ycbcr() != one.label.startswith("YBR") for one, *_ in levels):
        source.close()
        return _FromJpegFrames(levels, instances)
    return source


def _check_8_bit_colour(instance: Instance) -> None:
    """Raise `SlideError` for the sound kinds of slide that OpenSlide cannot read."""
    bits = instance.header.get("BitsAllocated", 8)
    is_grey = instance.header.get("SamplesPerPixel") == 1
    if is_grey or bits != 8:
        kind = "greyscale or fluorescence" if is_grey else f"{bits}-bit"
        raise SlideError(
            f"it is a {kind} DICOM slide, and only 8-bit colour DICOM can be read; export it from "
            "the scanner's own software as OME-TIFF"
        )


class _ThroughOpenSlide(OpenSlideSource):
    """A series that OpenSlide reads, with its padding and any leftover YCbCr corrected."""

    def __init__(self, path: Path, levels: list[list[Instance]]) -> None:
        super().__init__(path)
        by_size = {files[0].size: files[0] for files in levels}
        firsts = [by_size.get(size) for size in self._handle.level_dimensions]
        self._left_as_ycbcr: list[int] = []
        self._left_as_ycbcr = [
            level
            for level, first in enumerate(firsts)
            if first and _may_stay_ycbcr(first) and looks_like_ycbcr(sample_colours(self, level))
        ]
        self.levels = without_padding(self, _stated_downsamples(firsts))

    def _tile_side(self, level: int, side: str) -> int:
        """Return the file's own tile side unless it is extreme, since padding is told by it."""
        stored = int(self._handle.properties.get(f"openslide.level[{level}].tile-{side}", 0))
        return stored if 64 <= stored <= 2048 else super()._tile_side(level, side)

    def _colours(self, level: int, picture: Image.Image) -> Rgb:
        tile = super()._colours(level, picture)
        return ycbcr_to_rgb(tile) if level in self._left_as_ycbcr else tile


class _FromJpegFrames(Source):
    """A series whose JPEG frames are decoded here, since OpenSlide would misread or refuse it."""

    format = "dicom"

    def __init__(self, levels: list[list[Instance]], instances: list[Instance]) -> None:
        full = levels[0][0]
        self._frames = [JpegFrames(files) for files in levels]
        self.levels = tuple(
            replace(frames.grid, downsample=downsample_of(full.size, files[0].size))
            for frames, files in zip(self._frames, levels, strict=True)
        )
        for level in self.levels:
            check_size(level)
        self.levels = without_padding(self, _stated_downsamples([files[0] for files in levels]))
        self.stated_pixel_size = full.pixel_size()
        for optics in full.header.get("OpticalPathSequence", [])[:1]:
            self.colour_profile = optics.get("ICCProfile")
            self.objective = float(optics.get("ObjectiveLensPower") or 0) or None
        self._side = {
            name: instance
            for kind, name in _SIDE_PICTURES.items()
            for instance in instances
            if kind in instance.kinds and instance.is_colour_jpeg
        }
        self.side_pictures = tuple(self._side)

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Rgb:
        tile = self._frames[level].read(row, column)
        return draw_by_probing(self, level, row, column, self._has_tile) if tile is None else tile

    def _has_tile(self, level: int, row: int, column: int) -> bool:
        return (row, column) in self._frames[level].index()

    def read_side_picture(self, name: str) -> Rgb:
        frames = JpegFrames([self._side[name]])
        picture = np.full((frames.grid.height, frames.grid.width, 3), 255, np.uint8)
        return paste_tiles(picture, 0, 0, frames.grid, frames.read)


def _levels(instances: list[Instance]) -> list[list[Instance]]:
    """Return the files of each level, finest first."""
    levels = defaultdict(list)
    for instance in instances:
        if "VOLUME" in instance.kinds:
            (width, height), pixel = instance.size, instance.pixel_size()
            levels[-width * height, pixel.x if pixel else 0].append(instance)
    return [levels[key] for key in sorted(levels)]


def _are_one_pyramid(levels: list[list[Instance]]) -> bool:
    """Return whether each level is one picture, and clearly coarser than the one before."""
    for files in levels:
        pictures = {one.header.get("ConcatenationUID", one.header.SOPInstanceUID) for one in files}
        if len(pictures) > 1:
            return False
    factors = _stated_downsamples([files[0] for files in levels])
    return all(finer and coarser and coarser > 1.2 * finer for finer, coarser in pairwise(factors))


def _stated_downsamples(levels: Sequence[Instance | None]) -> list[float | None]:
    """Return each level's downsample by its pixel spacing, or None where that is missing."""
    sizes = [level.pixel_size() if level else None for level in levels]
    return [size.x / sizes[0].x if size and sizes[0] else None for size in sizes]


def _may_stay_ycbcr(instance: Instance) -> bool:
    """Return whether the frames are JPEG 2000 with no colour transform for a decoder to undo."""
    if instance.syntax not in JPEG2000TransferSyntaxes:
        return False
    frame = instance.first_frame()
    coding_style = frame.find(b"\xff\x52")
    return frame[coding_style + 8 : coding_style + 9] == b"\0"
