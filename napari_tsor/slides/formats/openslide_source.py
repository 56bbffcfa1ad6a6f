"""Scanner formats, through OpenSlide."""

from pathlib import Path

import openslide
from PIL import Image

from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.formats.empty_tiles import draw_by_probing
from napari_tsor.slides.mosaic import tile_box
from napari_tsor.slides.source import (
    Box,
    Level,
    PixelSize,
    Rgb,
    Source,
    check_sides,
    downsample_of,
    on_white,
)

_TILE = 512
_SPARSE_FORMATS = ("philips", "dicom")  # OpenSlide leaves their missing tiles transparent
# Each handle would otherwise keep a cache of this size to itself.
_SHARED_CACHE = openslide.OpenSlideCache(32 << 20)


class OpenSlideSource(Source):
    """A slide that OpenSlide reads, cut to its scanned area."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = self._open()
        try:
            self._describe()
        except BaseException:
            self.close()
            raise

    def _describe(self) -> None:
        properties = self._handle.properties
        self.format = properties["openslide.vendor"]
        self.description = properties.get("openslide.comment", "")
        self.stated_pixel_size = _pixel_size(self._handle)
        self.objective = float(properties.get("openslide.objective-power", 0)) or None
        profile = self._handle.color_profile
        self.colour_profile = None if profile is None else profile.tobytes()
        self.side_pictures = tuple(
            name for name in ("label", "macro") if name in list(self._handle.associated_images)
        )
        self._downsamples = self._handle.level_downsamples

        # MIRAX and Leica files place the scanned area somewhere on a much larger canvas.
        full_width, full_height = self._handle.dimensions
        self._left = int(properties.get("openslide.bounds-x", 0))
        self._top = int(properties.get("openslide.bounds-y", 0))
        width = int(properties.get("openslide.bounds-width", full_width))
        height = int(properties.get("openslide.bounds-height", full_height))
        check_sides(full_width, full_height)
        check_sides(width, height)
        self.levels = tuple(
            Level(
                max(1, round(width * size[0] / full_width)),
                max(1, round(height * size[1] / full_height)),
                downsample_of(self._handle.dimensions, size),
                *(self._tile_side(number, side) for side in ("width", "height")),
            )
            for number, size in enumerate(self._handle.level_dimensions)
        )

    def _open(self) -> openslide.OpenSlide:
        with first_use("openslide", self._path.suffix):
            handle = openslide.OpenSlide(self._path)
        handle.set_cache(_SHARED_CACHE)
        return handle

    def _tile_side(self, level: int, side: str) -> int:
        """Return the file's own tile side where it suits, so that no tile is decoded twice."""
        stored = int(self._handle.properties.get(f"openslide.level[{level}].tile-{side}", 0))
        return stored if 200 <= stored <= 1024 and not self._left and not self._top else _TILE

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Rgb:
        grid = self.levels[level]
        x, y, width, height = tile_box(grid, row, column)
        picture = self._read(level, (x, y, grid.tile_width, grid.tile_height))
        if self.format in _SPARSE_FORMATS and _is_clear(picture, width // 2, height // 2):
            # The rim is left out, since OpenSlide's rounding lets a neighbour bleed into it.
            inside = picture.crop((1, 1, max(1, width - 1), max(1, height - 1)))
            if inside.getbbox() is None:
                return draw_by_probing(self, level, row, column, self._has_tile)
        return self._colours(level, picture)

    def _colours(self, level: int, picture: Image.Image) -> Rgb:
        """Return the RGB pixels of what OpenSlide has read from a level."""
        return on_white(picture)

    def _has_tile(self, level: int, row: int, column: int) -> bool:
        x, y, width, height = tile_box(self.levels[level], row, column)
        return not _is_clear(self._read(level, (x + width // 2, y + height // 2, 1, 1)), 0, 0)

    def _read(self, level: int, box: Box) -> Image.Image:
        """Return a region of a level as RGBA, transparent where nothing is stored."""
        # OpenSlide divides by its own unrounded factor, so that is the one to multiply by.
        factor, handle, size = self._downsamples[level], self._handle, box[2:]
        origin = (self._left + round(box[0] * factor), self._top + round(box[1] * factor))
        try:
            with first_use("openslide", self.format):
                return handle.read_region(origin, level, size)
        except openslide.OpenSlideError:
            # After one bad tile, every read on the same handle fails, another thread's too.
            self._handle = self._open()
            with self._open() as private:
                return private.read_region(origin, level, size)

    def read_side_picture(self, name: str) -> Rgb:
        with self._open() as private:
            return on_white(private.associated_images[name])

    def close(self) -> None:
        self._handle.close()


def _is_clear(picture: Image.Image, x: int, y: int) -> bool:
    return picture.getpixel((x, y)) == (0, 0, 0, 0)


def _pixel_size(handle: openslide.OpenSlide) -> PixelSize | None:
    x, y = (handle.properties.get(f"openslide.mpp-{axis}") for axis in "xy")
    return PixelSize(float(x), float(y or x)) if x else None
