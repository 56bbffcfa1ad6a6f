"""What a file format has to provide: a pyramid of tiles and a little metadata."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]

BELIEVABLE_MPP = (0.08, 10.0)
"""From a 100x objective to a 1x overview. Image editors' dpi defaults lie far outside."""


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
    """Microns per pixel. Some scanners' pixels are not quite square."""

    x: float
    y: float


class Source(Protocol):
    format: str
    levels: tuple[Level, ...]
    stated_pixel_size: PixelSize | None
    description: str
    channels: int
    is_rgb: bool
    is_tiled: bool

    def read_tile(self, level: int, row: int, column: int) -> Rgb:
        """A tile, with unscanned area white. At the edge it may be cropped or padded."""

    def close(self) -> None: ...


def downsample_of(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """The factor between two levels' sizes.

    Sizes are rounded to whole pixels, so a true 4 looks like 4.0005, which would shift tiles.
    """
    measured = max(full) / max(reduced)
    whole = max(1, round(measured))
    fits = all(abs(big / whole - small) <= 1 for big, small in zip(full, reduced, strict=True))
    return float(whole) if fits else measured
