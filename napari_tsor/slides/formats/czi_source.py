"""Zeiss CZI files, through Zeiss's own library."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import openslide
from pylibCZIrw import czi

from napari_tsor.errors import SlideError
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.source import (
    MAX_SIDE,
    Channel,
    Level,
    Pixels,
    PixelSize,
    Rgb,
    Source,
    check_channels,
    check_sides,
    on_white,
    workable,
)

_TILE = 1024
# A camera frame is several of our tiles, and would otherwise be decoded for each.
_FRAME_CACHE_BYTES = 128 << 20
_READABLE_COMPRESSIONS = {0, 4, 5, 6}  # none, JPEG XR and two kinds of zstd
_DTYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4", "Bgr24": "u1", "Bgr48": "u2"}
_EXPORT = "export it from ZEN as OME-TIFF"


class CziSource(Source):
    """A CZI file. All its scenes make one picture, in their places on the glass."""

    format = "zeiss"

    def __init__(self, path: Path) -> None:
        self._path = path
        with first_use("pylibCZIrw", "open"):
            self._reader = czi.CziReader(
                str(path),
                cache_options=czi.CacheOptions(max_memory_usage=_FRAME_CACHE_BYTES),
                reader_options=czi.ReaderOptions(enable_mask_awareness=True),
            )
            try:
                self._describe()
            except BaseException:
                self.close()
                raise

    def _describe(self) -> None:
        positions, factors = self._survey()
        self._channels = sorted(positions.pop("C", {0}))
        check_channels(len(self._channels))
        self._plane = {axis: min(values) for axis, values in positions.items()}
        if focus := sorted(positions.get("Z", ())):
            self._plane["Z"] = focus[len(focus) // 2]
        self.planes = math.prod(len(values) for axis, values in positions.items() if axis != "S")

        kinds = [self._reader.get_channel_pixel_type(channel) for channel in self._channels]
        if unknown := set(kinds) - set(_DTYPES):
            raise SlideError(f"it is a Zeiss CZI file with {unknown.pop()} pixels; {_EXPORT}")
        is_colour = kinds[0].startswith("Bgr")
        metadata = self._metadata()
        if is_colour:
            self.planes *= len(kinds)
            self.dtype = np.dtype(_DTYPES[kinds[0]])
        else:
            self.dtype = workable(np.result_type(*(_DTYPES[kind] for kind in kinds)))
            self.stains = tuple(_channel(metadata, number) for number in self._channels)
        self.stated_pixel_size, self.objective = _pixel_size(metadata), _objective(metadata)
        if bits := _number(metadata, "Information/Image/ComponentBitCount"):
            self.stated_white = 2 ** min(bits, 32) - 1

        self._scene, (self._left, self._top, width, height) = self._choose_area()
        check_sides(width, height)
        self.levels = tuple(
            Level(max(1, width // factor), max(1, height // factor), float(factor), _TILE, _TILE)
            for factor in factors
        )
        # Zeiss's library does not hand out the label and the macro picture.
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(self._path) as slide:
            held = list(slide.associated_images)
            self.side_pictures = tuple(name for name in ("label", "macro") if name in held)

    def _survey(self) -> tuple[dict[str, set[int]], list[int]]:
        """Return the positions in use along each axis, and the stored pyramid's downsamples."""
        positions: dict[str, set[int]] = defaultdict(set)
        zooms, compressions = set(), set()

        def note(_: int, block: Any) -> bool:
            for axis, position in block.coordinate.to_dict().items():
                positions[axis].add(position)
            zooms.add(block.get_zoom())
            compressions.add(block.compressionModeRaw)
            return True

        self._reader.enumerate_subblocks(note)
        if not zooms:
            raise SlideError("it is a Zeiss CZI file that holds no picture")
        if compressions - _READABLE_COMPRESSIONS:
            raise SlideError(f"it is a Zeiss CZI file with an unsupported compression; {_EXPORT}")
        # Blocks at an edge are rounded, so a level's factor is the nearest power of the step.
        factors = {round(1 / zoom) for zoom in zooms if 0 < zoom < 0.6}
        step = 3 if min(factors, default=2) == 3 else 2
        return positions, sorted({1} | {step ** round(math.log(one, step)) for one in factors})

    def _metadata(self) -> ElementTree.Element:
        with suppress(RuntimeError, ElementTree.ParseError, IndexError):  # it is optional
            return ElementTree.fromstring(self._reader.raw_metadata).findall("Metadata")[0]
        return ElementTree.Element("Metadata")

    def _choose_area(self) -> tuple[int | None, czi.Rectangle]:
        """Return every scene's area, or the largest scene where they do not share one glass."""
        whole = self._reader.total_bounding_rectangle_no_pyramid
        try:
            scenes = self._reader.scenes_bounding_rectangle_no_pyramid
        except ValueError:  # scenes were taken out, and the numbers of the rest have gaps
            return None, whole
        are_stacked = len({(scene.x, scene.y) for scene in scenes.values()}) < len(scenes)
        if not scenes or not (are_stacked or max(whole.w, whole.h) > MAX_SIDE):
            return None, whole
        self.other_regions = len(scenes) - 1
        return max(scenes.items(), key=lambda item: item[1].w * item[1].h)

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        grid = self.levels[level]
        factor = int(grid.downsample)
        width = min(_TILE, grid.width - column * _TILE)
        height = min(_TILE, grid.height - row * _TILE)
        # The library rounds the result's size down, and only halvings are exact.
        spare = 0 if factor.bit_count() == 1 else 1
        area = (
            self._left + column * _TILE * factor,
            self._top + row * _TILE * factor,
            (width + spare) * factor,
            (height + spare) * factor,
        )
        with first_use("pylibCZIrw", "read"):
            tile = self._reader.read(
                area,
                plane=self._plane | {"C": self._channels[channel]},
                scene=self._scene,
                zoom=1 / factor,
                background_pixel=(1, 1, 1) if self.is_rgb else (0, 0, 0),
            )[:height, :width]
        return tile[..., ::-1] if self.is_rgb else tile[..., 0].astype(self.dtype, copy=False)

    def read_side_picture(self, name: str) -> Rgb:
        with openslide.OpenSlide(self._path) as slide:
            return on_white(slide.associated_images[name])

    def close(self) -> None:
        self._reader.close()


def _number(metadata: ElementTree.Element, path: str) -> float | None:
    """Return the number at a path of the metadata, or None if it is absent or zero."""
    try:
        return float((metadata.findtext(path) or "").replace(",", ".")) or None
    except ValueError:
        return None


def _pixel_size(metadata: ElementTree.Element) -> PixelSize | None:
    x, y = (_number(metadata, f"Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    return PixelSize(round(x * 1e6, 9), round((y or x) * 1e6, 9)) if x else None


def _objective(metadata: ElementTree.Element) -> float | None:
    lenses = metadata.findall("Information/Instrument/Objectives/Objective")
    used = metadata.find("Information/Image/ObjectiveSettings/ObjectiveRef")
    if used is not None:
        lenses = [lens for lens in lenses if lens.get("Id") == used.get("Id")]
    return _number(lenses[0], "NominalMagnification") if len(lenses) == 1 else None


def _channel(metadata: ElementTree.Element, number: int) -> Channel:
    """Return a channel's name and colour, from the display settings or the image's own facts."""
    stated = [
        element
        for path in ("DisplaySetting", "Information/Image/Dimensions")
        for element in metadata.findall(f"{path}/Channels/Channel[{number + 1}]")
    ]
    name = next((one.get("Name") for one in reversed(stated) if one.get("Name")), None)
    for element in stated:
        with suppress(ValueError):
            red, green, blue = bytes.fromhex((element.findtext("Color") or "")[-6:])
            return Channel(name, (red, green, blue))
    return Channel(name)
