"""OME-Zarr folders, versions 0.1 to 0.5, alone or as bioformats2raw lays them out."""

import math
from pathlib import Path
from typing import Any

import zarr

from napari_tsor.errors import SlideError
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.formats.padding import without_padding
from napari_tsor.slides.source import (
    MICRONS_PER_UNIT,
    Channel,
    Level,
    Pixels,
    PixelSize,
    Source,
    UnsuitedError,
    check_channels,
    downsample_of,
    is_side_picture,
    workable,
)


class ZarrSource(Source):
    """The largest image of an OME-Zarr folder."""

    format = "ome-zarr"

    def __init__(self, path: Path) -> None:
        root = zarr.open_group(path.absolute(), mode="r")
        members = [root] if "multiscales" in _ome(root) else root.group_values()
        regions = [
            group
            for group in members
            if "multiscales" in _ome(group) and not is_side_picture(_pyramid(group).get("name"))
        ]
        if not regions:
            raise UnsuitedError("the Zarr folder holds no OME image")
        group = max(regions, key=lambda one: math.prod(_arrays(one)[0].shape[-2:]))
        self.other_regions = len(regions) - 1
        self._arrays, pyramid = _arrays(group), _pyramid(group)
        full = self._arrays[0]
        # Before version 0.4, axes were bare names, or always these five.
        axes = [
            axis if isinstance(axis, dict) else {"name": axis}
            for axis in pyramid.get("axes", "tczyx"[-full.ndim :])
        ]
        names = ["c" if a.get("type") == "channel" else a["name"].lower() for a in axes]
        if names[-2:] != ["y", "x"] or len(names) != full.ndim:
            raise UnsuitedError(f"its axes are {', '.join(names)}, where the last must be y and x")
        self._across = names[:-2]
        count = dict(zip(names, full.shape, strict=True)).get("c", 1)
        check_channels(count)
        self.planes = math.prod(full.shape[:-2]) // count
        self.is_stack = self.planes > 1
        self.dtype = workable(full.dtype)
        stated = _ome(group).get("omero", {}).get("channels", [])
        self.stains = tuple(map(_channel, stated if len(stated) == count else [{}] * count))
        self.stated_pixel_size = _pixel_size(pyramid, axes)
        self.levels = tuple(
            Level(
                array.shape[-1],
                array.shape[-2],
                downsample_of(_size(full), _size(array)),
                min(array.chunks[-1], array.shape[-1]),
                min(array.chunks[-2], array.shape[-2]),
            )
            for array in self._arrays
        )
        scales = [math.prod(scale[-1] for scale in _scales(one)) for one in pyramid["datasets"]]
        self.levels = without_padding(self, [scale / (scales[0] or 1) for scale in scales])

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        array, grid = self._arrays[level], self.levels[level]
        plane = []
        for axis, length in zip(self._across, array.shape, strict=False):
            if axis == "c":
                plane.append(channel)
            elif axis == "z":
                plane.append(length // 2)
            else:
                plane.append(0)
        top, left = row * grid.tile_height, column * grid.tile_width
        with first_use("zarr", *map(type, array.compressors)):
            tile = array[*plane, top : top + grid.tile_height, left : left + grid.tile_width]
        return tile.astype(self.dtype, copy=False)


def _size(array: Any) -> tuple[int, int]:
    return array.shape[-1], array.shape[-2]


def _ome(group: Any) -> Any:
    """Return a group's OME attributes, which version 0.5 keeps under a key of their own."""
    return group.attrs.get("ome", group.attrs)


def _pyramid(group: Any) -> Any:
    return _ome(group)["multiscales"][0]


def _arrays(group: Any) -> list[Any]:
    try:
        return [group[level["path"]] for level in _pyramid(group)["datasets"]]
    except KeyError as error:
        raise SlideError(
            f"its level {error} is missing; it may not have been copied whole"
        ) from None


def _channel(stated: dict[str, Any]) -> Channel:
    colour = bytes.fromhex((stated.get("color") or "").removeprefix("#"))
    return Channel(stated.get("label"), (colour[0], colour[1], colour[2]) if colour else None)


def _scales(holder: Any) -> list[Any]:
    steps = holder.get("coordinateTransformations", [])
    return [step["scale"] for step in steps if "scale" in step]


def _pixel_size(pyramid: Any, axes: list[Any]) -> PixelSize | None:
    scales = _scales(pyramid["datasets"][0]) + _scales(pyramid)
    x, y = (
        math.prod(scale[axis] for scale in scales) * MICRONS_PER_UNIT.get(axes[axis].get("unit"), 0)
        for axis in (-1, -2)
    )
    return PixelSize(x, y) if scales and x and y else None
