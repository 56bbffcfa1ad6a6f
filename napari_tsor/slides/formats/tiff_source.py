"""TIFF pyramids, decoded tile by tile. Several times quicker than going through OpenSlide."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.formats.colour_depth import sample_colours
from napari_tsor.slides.formats.empty_tiles import EmptyTiles
from napari_tsor.slides.formats.padding import (
    could_be_padded,
    shows_another_picture,
    without_padding,
)
from napari_tsor.slides.formats.tiff_channels import page_names, ramp_colour, stated_channels
from napari_tsor.slides.formats.tiff_metadata import TiffMetadata
from napari_tsor.slides.formats.tiff_tiles import JPEG, PALETTE, RGB, YCBCR, PageTiles, tile_size
from napari_tsor.slides.formats.ycbcr import looks_like_ycbcr, ycbcr_to_rgb
from napari_tsor.slides.source import (
    SIDE_PICTURE_WORDS,
    Level,
    Pixels,
    Rgb,
    Source,
    UnsuitedError,
    check_channels,
    check_size,
    downsample_of,
    eight_bit,
    is_side_picture,
    white_where_clear,
    workable,
)

_WHITE_IS_ZERO, _BLACK_IS_ZERO = 0, 1
_APERIO_JPEG_2000 = (33003, 33005)
_JPEG_2000 = (*_APERIO_JPEG_2000, 33004, 34712)


class TiffSource(Source):
    """One series of a TIFF file, and its reduced levels."""

    def __init__(self, path: Path, choose: Callable[[Any], Any] | None = None) -> None:
        """Open the file. `choose` picks the series of the `tifffile.TiffFile`, if given."""
        with first_use("tifffile"):
            self._file = tifffile.TiffFile(path)
            try:
                check_size(_level(self._file.pages.first, self._file.pages.first))
                if _has_a_series_for_each_channel(self._file):
                    self._file.close()
                    self._file = tifffile.TiffFile(path, is_shaped=False)
                self._describe(choose(self._file) if choose else self._largest_region())
            except BaseException:
                self.close()
                raise

    def _largest_region(self) -> Any:
        if not self._file.is_ome:
            return self._file.series[0]
        regions = [one for one in self._file.series if not is_side_picture(one.name)]
        self.other_regions = max(0, len(regions) - 1)
        return max(regions, key=lambda one: one.keyframe.size, default=self._file.series[0])

    def _describe(self, series: Any) -> None:
        file, first = self._file, series.keyframe
        metadata = TiffMetadata(file, series)
        self.format, self.description = metadata.format(), file.pages.first.description
        self.stated_pixel_size, self.objective = metadata.pixel_size(), metadata.objective()
        self.stated_white, self.orientation = metadata.white(), first.tags.valueof("Orientation", 1)
        self.is_tiled = first.is_tiled
        self.is_composite = file.is_imagej and file.imagej_metadata.get("mode") == "composite"
        self.is_jpeg_2000: bool = first.compression in _APERIO_JPEG_2000
        self.colour_profile = first.iccprofile
        is_colour = _is_colour(file, series)
        has_palette = is_colour and first.photometric == PALETTE
        self._palette = eight_bit(first.colormap.T) if has_palette else None
        if not has_palette:
            self.dtype = workable(first.dtype)

        pages = self._choose_planes(series, is_colour)
        if not is_colour:
            check_channels(len(pages) * first.samplesperpixel)
            self.stains = stated_channels(file, series, pages, metadata.ome_pixels)
        levels = _pyramid(file, series)
        self.levels = tuple(_level(level.keyframe, first) for level in levels)
        for level in self.levels:
            check_size(level)
        self._pages = [[PageTiles(level[index]) for index in pages] for level in levels]
        self._is_left_as_ycbcr = False
        self._empty_tiles: list[EmptyTiles] = []  # they need the true downsamples
        is_8_bit_colour = self.is_rgb and self.dtype == np.uint8
        is_for_openslide = file.is_svs and self.is_jpeg_2000
        if first.compression in _JPEG_2000 and is_8_bit_colour and not is_for_openslide:
            self._detect_ycbcr()
        self._scale_levels(metadata)
        self._empty_tiles = [
            EmptyTiles(self, [page.is_empty for page in plane], self._read_stored)
            for plane in zip(*self._pages, strict=True)
        ]
        rest = (one for one in file.series if not any(one is level for level in levels))
        named = {(one.name or "").casefold().removesuffix(" image"): one for one in rest}
        self._side = {name: named[name] for name in ("label", "macro") if name in named}
        self.side_pictures = tuple(self._side)

    def _scale_levels(self, metadata: TiffMetadata) -> None:
        """Give each level its true downsample, and drop a page that only has a level's size."""
        stored = self.levels
        layouts = [pages[0].layout for pages in self._pages]
        self.levels = without_padding(self, [metadata.downsample(page) for page in layouts])
        for number, page in enumerate(layouts[1:], 1):
            is_in_doubt = not page.is_subifd and not _has_same_shape(page, layouts[0])
            if is_in_doubt and shows_another_picture(self, number):
                self.levels = stored[:number] + stored[number + 1 :]
                del self._pages[number]
                self._scale_levels(metadata)
                return

    def _detect_ycbcr(self) -> None:
        """Note whether JPEG 2000 tiles decode to YCbCr, which no tag says."""
        if looks_like_ycbcr(sample_colours(self)):
            self._is_left_as_ycbcr = True
        elif len(self.levels) > 1 and looks_like_ycbcr(sample_colours(self, 0)):
            # Some releases of libvips convert again at each level, which spoils all but the first.
            self._is_left_as_ycbcr = True
            self.levels, self._pages = self.levels[:1], self._pages[:1]

    def _choose_planes(self, series: Any, is_colour: bool) -> list[int]:
        """Return the pages of the series that make one picture."""
        across = len(series.axes) - len(series.keyframe.axes)
        axes, shape = series.axes[:across], series.shape[:across]
        pages = np.arange(len(series.pages))
        if pages.size != np.prod(shape):
            raise UnsuitedError("it is a stack whose planes are not stored as pages")
        # Some exporters call their channels time points, and name each in its page.
        named = not is_colour and axes in ("I", "Q", "T") and bool(page_names(series, pages))
        unnamed = axes in ("I", "Q") and not named
        channel_axis = axes if named or unnamed else "C"
        choice: list[slice | int] = []
        for axis, length in zip(axes, shape, strict=True):
            if axis == channel_axis and not is_colour:
                choice.append(slice(None))
            elif axis == "Z":
                choice.append(length // 2)
            else:
                choice.append(0)
        chosen = np.ravel(pages.reshape(shape)[tuple(choice)]).tolist()
        self.planes = pages.size // len(chosen)
        self.is_stack = unnamed or self.planes > 1
        return chosen

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        if self._empty_tiles:
            empty = self._empty_tiles[self._page_and_sample(channel)[0]]
            if empty.includes(level, row, column):
                return empty.draw(level, row, column, channel)
        tile = self._read_stored(level, row, column, channel)
        grid = self.levels[level]
        return self.blank(grid.tile_width, grid.tile_height) if tile is None else tile

    def _page_and_sample(self, channel: int) -> tuple[int, int]:
        """Return which of the chosen pages holds a channel, and which of its samples."""
        return divmod(channel, self.channels // len(self._pages[0]))

    def _read_stored(self, level: int, row: int, column: int, channel: int) -> Pixels | None:
        index, sample = self._page_and_sample(channel)
        page = self._pages[level][index]
        if self.is_rgb:
            return self._read_colour(page, row, column)
        plane, sample = (sample, 0) if page.sample_planes > 1 else (0, sample)
        tile = page.read(row, column, plane)
        return None if tile is None else tile[..., sample].astype(self.dtype, copy=False)

    def _read_colour(self, page: PageTiles, row: int, column: int) -> Pixels | None:
        parts = [page.read(row, column, plane) for plane in range(page.sample_planes)]
        scanned = [part for part in parts if part is not None]
        if len(scanned) < len(parts):
            return None
        tile = scanned[0] if len(scanned) == 1 else np.concatenate(scanned, axis=2)
        if self._palette is not None:
            return self._palette[tile[..., 0].astype(np.intp)]
        tile = tile.astype(self.dtype, copy=False)
        has_alpha = any(page.layout.extrasamples[:1])
        tile = white_where_clear(tile) if has_alpha else tile[..., :3]
        return ycbcr_to_rgb(tile) if self._is_left_as_ycbcr else tile

    def max_reduction(self, level: int) -> int:
        return self._pages[level][0].max_reduction() if self.is_rgb else 1

    def read_reduced(self, level: int, row: int, column: int, factor: int) -> Pixels:
        if not self._empty_tiles[0].includes(level, row, column):
            tile = self._pages[level][0].read(row, column, reduction=factor)
            if tile is not None:
                return tile
        whole = self.read_tile(level, row, column)
        return cv2.resize(whole, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)

    def read_side_picture(self, name: str) -> Rgb:
        series = self._side[name]
        with self._file.filehandle.lock:
            pixels = eight_bit(series.asarray(maxworkers=1))
        pixels = np.moveaxis(pixels, 0, -1) if series.axes[0] in "CS" else np.atleast_3d(pixels)
        return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))

    def close(self) -> None:
        self._file.close()


def _has_a_series_for_each_channel(file: Any) -> bool:
    """Return whether grey planes were written one by one, which tifffile takes for images."""
    if not file.is_shaped or len(file.series) < 2:
        return False
    shapes = {series.shape for series in file.series}
    return len(shapes) == 1 and file.series[0].keyframe.shape == shapes.pop()[-2:]


def _is_colour(file: Any, series: Any) -> bool:
    """Return whether the pixels are colours, and not the values of channels."""
    page = series.keyframe
    if page.photometric == PALETTE:
        # ImageJ and others store the tint of a file's first channel as its palette.
        return "C" not in series.get_axes(squeeze=True) and ramp_colour(page.colormap) is None
    is_jpeg = page.compression in (JPEG, *_JPEG_2000)
    if page.photometric == RGB or (page.photometric == YCBCR and is_jpeg):
        return page.dtype in (np.uint8, np.uint16)
    if page.photometric == _BLACK_IS_ZERO or (
        page.photometric == _WHITE_IS_ZERO and file.is_imagej
    ):
        return False
    kind = getattr(page.photometric, "name", page.photometric)
    raise UnsuitedError(f"its colours are stored as {kind}; save it as RGB")


def _pyramid(file: Any, series: Any) -> list[Any]:
    """Return the series' levels, finest first."""
    levels, first = list(series.levels), series.keyframe
    if first.is_tiled and not file.is_ome and not file.is_scn:
        # tifffile takes levels that it cannot link for separate images, and the second page of an
        # SVS for its thumbnail even where it has none.
        for other in (level for one in file.series[1:] for level in one.levels):
            page = other.keyframe
            if (
                page.is_tiled
                and page.shape not in [level.keyframe.shape for level in levels]
                and page.photometric == first.photometric
                and len(other.pages) == len(series.pages)
                and _is_reduction(page, first)
            ):
                levels.append(other)
        levels = [level for level in levels if not _is_called_side_picture(level.keyframe, first)]
    return sorted(levels, key=lambda level: -level.keyframe.size)


def _is_reduction(page: Any, first: Any) -> bool:
    """Return whether a page has the size of the first page reduced, with or without padding."""
    if page.imagewidth < first.imagewidth and _has_same_shape(page, first):
        return True
    full, level = _level(first, first), _level(page, first)
    factors = {2**halvings * 3**thirds for halvings in range(12) for thirds in range(7)} - {1}
    return any(could_be_padded(full, level, factor) for factor in factors)


def _has_same_shape(page: Any, first: Any) -> bool:
    """Return whether two pages have the same ratio of width to height, up to rounding."""
    factor = first.imagewidth / page.imagewidth
    return abs(first.imagelength / factor - page.imagelength) <= 2


def _is_called_side_picture(page: Any, first: Any) -> bool:
    """Return whether a page's description or name, unlike the first's, marks a side picture."""
    own, shared = (
        f"{one.description} {one.tags.valueof('PageName', '')}".casefold() for one in (page, first)
    )
    # A thumbnail shows the scanned area, so it can serve as a level.
    words = set(SIDE_PICTURE_WORDS) - {"thumbnail"}
    return any(word in own and word not in shared for word in words)


def _level(page: Any, first: Any) -> Level:
    size = (page.imagewidth, page.imagelength)
    downsample = downsample_of((first.imagewidth, first.imagelength), size)
    return Level(*size, downsample, *tile_size(page))
