"""A field saved as PNG or JPEG, which can only be decoded whole."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.source import (
    MICRONS_PER_UNIT,
    Channel,
    Level,
    Pixels,
    PixelSize,
    Source,
    on_white,
    white_where_clear,
)

# Not `Image.open`, whose own size limit lies below ours.
PICTURE_KINDS = {
    b"\x89PN": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
}
_GREY = {"L": np.uint8, "I;16": np.uint16}
_DEEP_COLOUR = ("RGB;16B", "RGBA;16B")


class PictureSource(Source):
    """A PNG or JPEG file, as one level of one tile."""

    is_tiled = False

    def __init__(self, path: Path, magic: bytes) -> None:
        self._path, self._kind = path, PICTURE_KINDS[magic]
        with first_use(self._kind, "open"), self._kind(path) as picture:
            self.format = str(picture.format).lower()
            # The base class's method, since a PNG's own would decode the whole picture.
            self.orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
            width, height = picture.size
            self.levels = (Level(width, height, 1.0, width, height),)
            self.colour_profile = picture.info.get("icc_profile")
            dpi = picture.info.get("dpi")
            if dpi and all(dpi):
                x, y = (MICRONS_PER_UNIT["inch"] / float(along) for along in dpi)
                self.stated_pixel_size = PixelSize(x, y)
            if picture.mode in _GREY:
                self.stains, self.dtype = (Channel(),), np.dtype(_GREY[picture.mode])
            elif picture.tile[0].args in _DEEP_COLOUR:
                self.dtype = np.dtype(np.uint16)

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        with first_use(self._kind, self.dtype):
            if self.is_rgb and self.dtype == np.uint16:  # Pillow would drop the low 8 bits
                return white_where_clear(imagecodecs.png_decode(self._path.read_bytes()))
            with self._kind(self._path) as picture:
                return on_white(picture) if self.is_rgb else np.asarray(picture)
