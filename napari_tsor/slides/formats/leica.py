"""Leica SCN files that OpenSlide refuses.

It knows an overview only if that covers the glass exactly, and reads no fluorescence.
"""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from napari_tsor.slides.formats.stitched import Stitched, StitchedPiece
from napari_tsor.slides.formats.tiff_source import TiffSource
from napari_tsor.slides.source import Channel, PixelSize, Rgb, Source

_OVERVIEW_POWER = 2.0
_OVERVIEW_SHARE = 0.8
_SAME_SCALE = 0.02


@dataclass(frozen=True)
class _Image:
    """One picture of the file. Lengths are in nanometres on the glass."""

    series: int
    x: int
    y: int
    area: int
    pixel: float
    objective: float | None
    channels: tuple[str | None, ...]

    def open(self, path: Path) -> Source:
        return TiffSource(path, lambda file: file.series[self.series])


class LeicaSource(Stitched):
    """The scanned regions of an SCN file as one picture, in their places on the glass."""

    def __init__(self, path: Path) -> None:
        with tifffile.TiffFile(path) as file:
            root = ElementTree.fromstring(file.pages.first.description)
        images, glass_area = _images(root)
        finest = min(image.pixel for image in images)
        overviews = [image for image in images if _is_overview(image, finest, glass_area)]
        regions = [image for image in images if image not in overviews]
        main = max(regions, key=lambda image: image.area)
        alike = [
            image
            for image in regions
            if math.isclose(image.pixel, main.pixel, rel_tol=_SAME_SCALE)
            and image.channels == main.channels
        ]
        with ExitStack() as on_failure:
            parts = [on_failure.enter_context(closing(image.open(path))) for image in alike]
            pieces = []
            for image, part in zip(alike, parts, strict=True):
                full, x, y = part.levels[0], image.x / main.pixel, image.y / main.pixel
                pieces.append(StitchedPiece(part, 0, 0, full.width, full.height, x, y))
            super().__init__(pieces, _shared_downsamples(parts))
            on_failure.pop_all()
        self.format, self.objective = "leica", main.objective
        self.stated_pixel_size = PixelSize(main.pixel / 1000, main.pixel / 1000)
        self.other_regions = len(regions) - len(alike)
        if len(main.channels) == len(self.stains):
            self.stains = tuple(map(Channel, main.channels))
        self._path, self._overviews = path, overviews
        self.side_pictures = ("macro",) if overviews else ()

    def read_side_picture(self, name: str) -> Rgb:
        with closing(self._overviews[0].open(self._path)) as overview:
            grid = overview.levels[0]
            return overview.read_region(0, (0, 0, grid.width, grid.height))


def _images(root: ElementTree.Element) -> tuple[list[_Image], int]:
    """Return the pictures in the order of tifffile's series, and the area of the glass."""
    images = []
    for series, image in enumerate(root.findall("{*}collection/{*}image")):
        view = {key: int(float(value)) for key, value in image.findall("{*}view")[0].items()}
        columns = max(int(one.attrib["sizeX"]) for one in image.findall(".//{*}dimension"))
        images.append(
            _Image(
                series,
                view["offsetX"],
                view["offsetY"],
                view["sizeX"] * view["sizeY"],
                view["sizeX"] / columns,
                float(image.findtext(".//{*}objective") or 0) or None,
                tuple(channel.get("name") for channel in image.findall(".//{*}channel")),
            )
        )
    glass = root.findall("{*}collection")[0].attrib
    return images, int(glass["sizeX"]) * int(glass["sizeY"])


def _is_overview(image: _Image, finest: float, glass_area: int) -> bool:
    """Return whether an image is the low-power picture of the glass, and no scanned region."""
    is_low_power = image.objective is not None and image.objective < _OVERVIEW_POWER
    return image.pixel > 2 * finest and (is_low_power or image.area > _OVERVIEW_SHARE * glass_area)


def _shared_downsamples(parts: list[Source]) -> list[float]:
    """Return the downsamples of the first levels, as far as all parts agree on them."""
    shared = []
    for levels in zip(*(part.levels for part in parts), strict=False):
        factors = [level.downsample for level in levels]
        if not math.isclose(min(factors), max(factors), rel_tol=_SAME_SCALE):
            break
        shared.append(factors[0])
    return shared
