"""Turning a scanner's colours into the screen's (sRGB). Only for display."""

import hashlib
import io
import threading

import cv2
import numpy as np
from PIL import Image, ImageCms

from napari_tsor.slides.cache import TILES
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.source import Pixels, Rgb

_TABLE_BYTES = 4 << 24
_TABLE_AFTER_PIXELS = 4_000_000


class ToScreen:
    """A conversion of tiles from a scanner's colours to sRGB.

    It calls Little CMS at first. Once the slide is being explored, it uses a table of every colour.
    """

    def __init__(self, profile: bytes) -> None:
        scanner = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(scanner))
        screen = ImageCms.createProfile("sRGB")
        self._transform = ImageCms.buildTransform(scanner, screen, "RGB", "RGB", intent)
        self._key = ("profile", hashlib.sha256(profile).digest())  # a scanner's slides share one
        self._converted = 0

    def __call__(self, tile: Rgb) -> Rgb:
        table = TILES.get(self._key)
        if table is not None:
            packed = cv2.cvtColor(tile, cv2.COLOR_RGB2RGBA).view("<u4") & 0xFFFFFF
            return cv2.cvtColor(table.take(packed, mode="wrap").view(np.uint8), cv2.COLOR_RGBA2RGB)
        before = self._converted
        self._converted += tile.size // 3
        if before < _TABLE_AFTER_PIXELS <= self._converted and TILES.budget >= 4 * _TABLE_BYTES:
            threading.Thread(target=self.prepare_table, daemon=True).start()
        return self.convert(tile)

    def convert(self, tile: Rgb) -> Rgb:
        """Return a tile converted by Little CMS."""
        return np.asarray(self._transform.apply(Image.fromarray(tile)))

    def prepare_table(self) -> None:
        """Make the table of every colour, and keep it in the tile cache."""
        TILES.fetch(self._key, self._table, costly=True)
        self._converted = 0  # so that it is made again if the cache drops it

    def _table(self) -> Pixels:
        table = np.zeros((256, 256, 256, 4), np.uint8)
        colours = np.empty((256, 256, 3), np.uint8)
        colours[..., 1], colours[..., 0] = np.indices((256, 256))
        for blue in range(256):
            colours[..., 2] = blue
            table[blue] = cv2.cvtColor(self.convert(colours), cv2.COLOR_RGB2RGBA)
        return table.view("<u4").ravel()


def to_screen(profile: bytes | None) -> ToScreen | None:
    """Return the conversion for a profile, or None if it would change nothing.

    Raises `ValueError` if the profile is unusable.
    """
    if not profile:
        return None
    probe = (np.indices((6, 6, 6), np.uint8) * 51).T.reshape(36, 6, 3).copy()
    try:
        with first_use("littlecms"):
            conversion = ToScreen(profile)
            converted = conversion.convert(probe)
    except (OSError, ImageCms.PyCMSError) as error:
        raise ValueError(str(error)) from error
    return conversion if cv2.absdiff(converted, probe).max() > 1 else None
