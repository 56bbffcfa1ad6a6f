"""What a file format has to provide: a pyramid of tiles and a little metadata."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from napari_tsor.errors import SlideError
from napari_tsor.slides.mosaic import paste_tiles

Rgb = NDArray[np.uint8]
Pixels = NDArray[Any]
Box = tuple[int, int, int, int]
"""A rectangle's x, y, width and height."""

BELIEVABLE_MPP = (0.08, 10.0)
"""The pixel sizes from a 100x objective to a 1x overview. Editors' default dpi lie far outside."""

MICRONS_PER_UNIT = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0,
    "micrometer": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4,
    "m": 1e6, "meter": 1e6, "inch": 25_400.0, "micrometre": 1.0, "micrometers": 1.0,
}  # fmt: skip

SIDE_PICTURE_WORDS = ("label", "macro", "thumbnail", "overview", "preview")
"""What converters call the pictures in a file that are not scanned regions."""

MAX_SIDE = 2_000_000
_MAX_TILE_PIXELS = 250_000_000
MAX_CHANNELS = 256


@dataclass(frozen=True)
class Level:
    """One level of a pyramid. `downsample` is in level-0 pixels per pixel."""

    width: int
    height: int
    downsample: float
    tile_width: int
    tile_height: int


@dataclass(frozen=True)
class PixelSize:
    """A pixel's size in microns. Some scanners' pixels are not quite square."""

    x: float
    y: float


@dataclass(frozen=True)
class Channel:
    """What a file says about one fluorescence or greyscale channel."""

    name: str | None = None
    colour: tuple[int, int, int] | None = None


class UnsuitedError(SlideError):
    """The file is sound but is no slide; another reader may know it."""


class Source(ABC):
    """One open file's pyramid of tiles and its metadata. Each format has a subclass."""

    format: str
    levels: tuple[Level, ...]
    stated_pixel_size: PixelSize | None = None
    description: str = ""
    is_tiled: bool = True
    stains: tuple[Channel, ...] = ()
    """The fluorescence or greyscale channels. A colour image has none."""
    dtype: np.dtype[Any] = np.dtype(np.uint8)
    """The type of a decoded tile's values."""
    stated_white: float | None = None
    """The largest value that the file says a sample can have."""
    orientation: int = 1
    """How the tiles lie, as TIFF and EXIF number it. 1 is upright."""
    planes: int = 1
    """The number of focal planes and time points. The first time's middle plane is read."""
    is_stack: bool = False
    """Whether the file has planes that it does not call channels of one picture."""
    is_composite: bool = False
    """Whether ImageJ saved the channels to be shown as a composite."""
    other_regions: int = 0
    """The number of scanned regions that the file holds besides this one, which is the largest."""
    colour_profile: bytes | None = None
    objective: float | None = None
    side_pictures: tuple[str, ...] = ()
    """The names of the side pictures that the file holds: "label", "macro" or both."""

    @property
    def is_rgb(self) -> bool:
        return not self.stains

    @property
    def channels(self) -> int:
        return len(self.stains) or 3

    @abstractmethod
    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        """Return one tile: RGB with unscanned area white, or one channel.

        A tile at the edge may be cropped.
        """

    def blank(self, width: int, height: int) -> Pixels:
        """Return unscanned area: white in a colour image, and zero in a channel."""
        if self.is_rgb:
            return np.full((height, width, 3), np.iinfo(self.dtype).max, self.dtype)
        return np.zeros((height, width), self.dtype)

    def read_region(self, level: int, box: Box, channel: int = 0) -> Pixels:
        """Return a region of a level, without using the cache."""

        def tile_at(row: int, column: int) -> Pixels:
            return self.read_tile(level, row, column, channel)

        x, y, width, height = box
        return paste_tiles(self.blank(width, height), x, y, self.levels[level], tile_at)

    def max_reduction(self, level: int) -> int:
        """Return the largest factor by which a tile can be decoded smaller, and so quicker."""
        return 1

    def read_reduced(self, level: int, row: int, column: int, factor: int) -> Pixels:
        """Return one tile, decoded smaller by a factor of at most `max_reduction`."""
        raise NotImplementedError

    def read_side_picture(self, name: str) -> Rgb:
        """Return the picture that `side_pictures` lists under this name."""
        raise KeyError(name)

    def close(self) -> None:  # noqa: B027 (not every format holds a file open)
        pass


def check_sides(width: int, height: int) -> None:
    """Raise `SlideError` for an impossible size, before any work that grows with it."""
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise SlideError(
            f"it claims to be {width} x {height} pixels, and each side must be from 1 to "
            f"{MAX_SIDE:,}; copy or export the slide again"
        )


def check_size(level: Level) -> None:
    """Raise `SlideError` if a level's size, tiles or downsample are impossible."""
    check_sides(level.width, level.height)
    if min(level.tile_width, level.tile_height) < 1 or not 1 <= level.downsample <= MAX_SIDE:
        raise SlideError("its tile or level sizes are impossible; copy or export the slide again")
    if level.tile_width * level.tile_height > _MAX_TILE_PIXELS:
        raise SlideError("it has an untiled block of over 250 megapixels; save it with tiles")


def check_channels(count: int) -> None:
    """Raise `UnsuitedError` if there are more channels than can be shown."""
    if count > MAX_CHANNELS:
        raise UnsuitedError(f"it has {count} planes or channels; the limit is {MAX_CHANNELS}")


def workable(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the type itself, or float32 for one that OpenCV and OpenGL do not both take."""
    native = np.dtype(dtype).newbyteorder("=")
    if native.kind not in "buif":
        raise UnsuitedError(f"its pixels are of the type {native}")
    return native if native in (np.uint8, np.uint16) else np.dtype(np.float32)


def eight_bit(colours: Pixels) -> Rgb:
    """Return a whole palette or small picture in 8 bits. Some hold 8-bit values in 16."""
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def on_white(picture: Image.Image) -> Rgb:
    """Return a picture as RGB, with its transparent area white.

    That area was not scanned. Left black, it would look like the darkest tissue.
    """
    if not picture.has_transparency_data:
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    white = Image.new("RGB", picture.size, "white")
    white.paste(picture, mask=picture)
    return np.asarray(white)


def white_where_clear(tile: Pixels) -> Pixels:
    """Return the colours of an RGB or RGBA tile, white where it is transparent."""
    if tile.shape[2] == 3:
        return tile
    white = tile.dtype.type(np.iinfo(tile.dtype).max)
    return np.where(tile[..., 3:4] < 128, white, tile[..., :3])


def downsample_of(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """Return the factor between two levels' sizes, as a whole number where one fits.

    Sizes are rounded to whole pixels, so a true 4 looks like 4.0005, which would shift tiles.
    """
    check_sides(*full)
    check_sides(*reduced)
    measured = max(full) / max(reduced)
    whole = max(1, round(measured))
    fits = all(abs(big / whole - small) <= 1 for big, small in zip(full, reduced, strict=True))
    return float(whole) if fits else measured


def is_side_picture(name: str | None) -> bool:
    """Return whether an image's name marks it as something other than a scanned region."""
    return (name or "").casefold().removesuffix(" image") in SIDE_PICTURE_WORDS
