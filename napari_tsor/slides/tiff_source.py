"""TIFF pyramids, decoded tile by tile. Several times quicker than going through OpenSlide."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_tsor.errors import SlideError
from napari_tsor.slides.source import Level, PixelSize, Rgb, downsample_of

_MICRONS_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_MICRONS_PER_NAMED_UNIT = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0,
    "mm": 1e3, "cm": 1e4, "m": 1e6,
}  # fmt: skip
_JPEG = 7
_RGB, _YCBCR = 2, 6
_MAX_TILE_PIXELS = 250_000_000


class TiffSource:
    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        try:
            self._describe()
        except BaseException:
            self.close()
            raise

    def _describe(self) -> None:
        self._file.filehandle.set_lock(True)
        series = self._file.series[0]
        self._pages = _pyramid_pages(self._file)
        first = self._pages[0]
        self.format: str = (
            "ome-tiff" if self._file.is_ome else "aperio" if self._file.is_svs else "tiff"
        )
        self.description: str = first.description
        self.channels: int = series.size // (first.imagewidth * first.imagelength)
        self.is_tiled: bool = first.is_tiled
        self.is_jpeg: bool = first.compression == _JPEG
        self.is_rgb: bool = first.dtype in (np.uint8, np.uint16) and (
            first.photometric == _RGB or (first.photometric == _YCBCR and self.is_jpeg)
        )
        self.stated_pixel_size = _pixel_size(self._file, first)
        self.levels = tuple(_level(page, first) for page in self._pages)
        # tifffile reads the file, unlocked, when it makes a decoder; so not from a reading thread.
        self._decoders = {page.offset: page.decode for page in self._pages}
        for page in self._pages:
            if np.add(page.dataoffsets, page.databytecounts).max() > self._file.filehandle.size:
                raise SlideError("the file is cut short; it may not have been copied whole")
        if max(level.tile_width * level.tile_height for level in self.levels) > _MAX_TILE_PIXELS:
            raise SlideError("it is one untiled block of over 250 megapixels; save it with tiles")

    def read_tile(self, level: int, row: int, column: int) -> Rgb:
        page, grid = self._pages[level], self.levels[level]
        index = row * -(-grid.width // grid.tile_width) + column
        planes = page.shaped[0]
        per_plane = len(page.dataoffsets) // planes
        if not page.databytecounts[index]:
            return np.full((grid.tile_height, grid.tile_width, 3), 255, np.uint8)
        parts = [self._decode(page, index + plane * per_plane) for plane in range(planes)]
        tile = parts[0] if planes == 1 else np.concatenate(parts, axis=2)
        if tile.dtype == np.uint16:
            tile = (tile >> 8).astype(np.uint8)
        if tile.shape[2] > 3 and page.extrasamples and page.extrasamples[0]:  # alpha
            return np.where(tile[..., 3:4] < 128, np.uint8(255), tile[..., :3])
        return tile[..., :3]

    def _decode(self, page: Any, index: int) -> Any:
        handle = self._file.filehandle
        with handle.lock:
            handle.seek(page.dataoffsets[index])
            data = handle.read(page.databytecounts[index])
        return self._decoders[page.offset](data, index, jpegtables=page.jpegtables)[0][0]

    def close(self) -> None:
        self._file.close()


def _pyramid_pages(file: Any) -> list[Any]:
    pages = [level.keyframe for level in file.series[0].levels]
    if len(pages) == 1 and pages[0].is_tiled and not file.is_ome:
        # tifffile takes levels that it cannot link for separate images.
        first = pages[0]
        for page in (series.keyframe for series in file.series[1:]):
            factor = first.imagewidth / page.imagewidth
            if (
                page.is_tiled
                and page.imagewidth < pages[-1].imagewidth
                and page.photometric == first.photometric
                and abs(first.imagelength / factor - page.imagelength) <= 2
            ):
                pages.append(page)
    return pages


def _level(page: Any, first: Any) -> Level:
    size = (page.imagewidth, page.imagelength)
    tile = (page.tilewidth, page.tilelength) if page.is_tiled else (size[0], page.rowsperstrip)
    return Level(*size, downsample_of((first.imagewidth, first.imagelength), size), *tile)


def _pixel_size(file: Any, page: Any) -> PixelSize | None:
    if file.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)):
        mpp = float(stated[1].replace(",", "."))
        return PixelSize(mpp, mpp)
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and pixels.get("PhysicalSizeX") and pixels.get("PhysicalSizeY"):
            x, y = (
                float(pixels.attrib[f"PhysicalSize{axis}"])
                * _MICRONS_PER_NAMED_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
                for axis in "XY"
            )
            return PixelSize(x, y)
    unit = _MICRONS_PER_TIFF_UNIT.get(page.resolutionunit)
    if file.is_imagej:
        unit = _MICRONS_PER_NAMED_UNIT.get(file.imagej_metadata.get("unit"), unit)
    if unit is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return PixelSize(unit / page.resolution[0], unit / page.resolution[1])
