"""Turning and mirroring a picture as its Orientation tag says, in TIFF or in EXIF."""

from napari_tsor.slides.formats.derived import Derived, read_cached
from napari_tsor.slides.mosaic import tile_box
from napari_tsor.slides.source import Level, Pixels, PixelSize, Source


class Upright(Derived):
    """A source turned and mirrored so that it stands upright."""

    def __init__(self, stored: Source) -> None:
        super().__init__(stored)
        self.orientation = 1
        self._reverses_columns = stored.orientation in (2, 3, 7, 8)
        self._reverses_rows = stored.orientation in (3, 4, 6, 7)
        self._swaps_axes = stored.orientation >= 5
        if self._swaps_axes:
            self.levels = tuple(
                Level(at.height, at.width, at.downsample, at.tile_height, at.tile_width)
                for at in stored.levels
            )
            if size := stored.stated_pixel_size:
                self.stated_pixel_size = PixelSize(size.y, size.x)

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Pixels:
        x, y, width, height = tile_box(self.levels[level], row, column)
        if self._swaps_axes:
            x, y, width, height = y, x, height, width
        grid = self._stored.levels[level]
        if self._reverses_columns:
            x = grid.width - x - width
        if self._reverses_rows:
            y = grid.height - y - height
        tile = read_cached(self._stored, level, (x, y, width, height), channel)
        if self._reverses_columns:
            tile = tile[:, ::-1]
        if self._reverses_rows:
            tile = tile[::-1]
        return tile.swapaxes(0, 1) if self._swaps_axes else tile


def upright(source: Source) -> Source:
    """Return the source, turned and mirrored if its orientation asks for it."""
    return Upright(source) if source.orientation in range(2, 9) else source
