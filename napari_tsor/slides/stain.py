"""Telling H&E tissue from glass, ink and other stains, by colour and texture.

Colours are optical densities against the slide's own glass. Both haematoxylin and eosin absorb
green most, at any strength, so pale tissue passes the same test as dark tissue. Window sizes
are in pixels of about 8 microns.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_tsor.slides.source import Rgb

Mask = NDArray[np.bool_]
Colour = tuple[int, int, int]

STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""The optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001)."""

_WHITE = (255, 255, 255)
_EOSIN = np.linalg.inv(STAINS)[:, 1].tolist()
_SMALLEST_FRAGMENT = 120  # pixels: about 85 microns square
_WIDEST_LINE = 13  # pixels: about 100 microns, with the rim that marks are grown by
_SMALLEST_PEN_STROKE = 1200  # larger than corpora amylacea, which are as smooth as ink
_SMALLEST_REMNANT = 30  # pixels
_SHORTEST_CUT = 25  # pixels: about 200 microns
_WIDEST_PALE_COVER = 264  # pixels: about 2 mm; a wider pale shadow is uneven lighting
_PALEST_COVER = 0.05  # optical density: about 12 grey levels below the glass
_DARKEST_SHADING = 0.17  # optical density
_DARKEST_LUMEN = 0.22  # optical density, against white
_BRIGHTEST_GREY_GLASS = 251


@dataclass(frozen=True)
class Regions:
    """The masks that `find_regions` makes of one picture."""

    tissue: Mask
    marks: Mask
    """Ink, pen, black unscanned area, and stains that are not H&E."""
    hidden: Mask
    """Marks that seem to lie on tissue."""
    unseen: Mask
    """Every cover, blur or gap in the scan that touches tissue or lets some show through."""
    eosin: Mask
    """Tissue that is pinker than haematoxylin and an immunostain's brown could make it."""


def glass_colour(overview: Rgb) -> Colour:
    """Return the colour of empty glass, or white if the picture shows none."""
    darkest, brightest = _channel_range(overview)
    flat = cv2.morphologyEx(overview[..., 1], cv2.MORPH_GRADIENT, _box(3)) <= 2
    # Pure white is what scanners and readers fill unscanned area with.
    glass = flat & (darkest >= 160) & (darkest < 254) & (brightest - darkest <= 45)
    if np.count_nonzero(glass) < 0.03 * glass.size:
        return _WHITE
    red, green, blue = (int(value) for value in np.median(overview[glass][::7], axis=0))
    return red, green, blue


def has_dark_background(overview: Rgb) -> bool:
    """Return whether a picture is dark as fluorescence is. Black unscanned area does not count."""
    darkest, brightest = _channel_range(overview)
    if np.count_nonzero(brightest < 60) < 0.1 * brightest.size:
        return False
    lit = brightest >= 16
    return bool(lit.any() and np.median(darkest[lit]) < 60)


def find_regions(picture: Rgb, glass: Colour, on_slide: tuple[slice, slice]) -> Regions:
    """Return the masks of a picture's tissue, marks and covered areas.

    `on_slide` holds the rows and columns that lie within the slide; the rest is white filling.
    """
    red, green, blue = (
        cv2.LUT(channel, _density_table(white))
        for channel, white in zip(cv2.split(picture), glass, strict=True)
    )
    high, low = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    coloured = (high - low > 0.015 + 0.22 * high) & (low < 2.2)
    dense = green > 1.3
    # Blue and red pens are near the two stains in hue, but no section is both so dense and pure.
    beyond_haematoxylin = (blue < 0.33 * green) | (red > 2)
    pen = dense & (((green < 1.12 * red) & beyond_haematoxylin) | (blue > 0.85 * green))
    stained = coloured & (green > 0.95 * red) & (blue < 1.12 * green) & (green > 0.03) & ~pen

    mean = cv2.blur(green, (5, 5))
    variance = cv2.blur(green * green, (5, 5)) - mean * mean
    smooth = _large(stained & (variance < (0.004 + 0.025 * mean) ** 2), _SMALLEST_PEN_STROKE)
    smooth = _grow(smooth, 9)

    foreign = ~stained & ((coloured & (high > 0.12)) | (high > 0.3))
    # Single blue nuclei and specks of pigment belong to the tissue around them.
    marks = _grow(_large(_share(foreign, 3) > 0.5, 12), 3) | (smooth & (high > 0.12))
    # JPEG smears a tint over the glass beside tissue; it is far paler than its surroundings.
    stained &= ~(marks | smooth) & (green > 0.3 * mean)
    tissue = _close(stained, 7) & (_share(stained, 7) > 0.2) & ~marks
    tissue = _large(tissue, _SMALLEST_FRAGMENT)

    hidden, seen_through = marks, np.zeros_like(marks)
    if marks.any():
        shows_texture = ~_grow(~marks, 7) & (variance > (0.06 * mean) ** 2)
        seen_through = _large(shows_texture & (variance > (0.1 * mean) ** 2), _SMALLEST_FRAGMENT)
        across = marks & (_close(tissue, 63) | (_grow(shows_texture, 5) & _grow(tissue, 63)))
        # The thin line of ink on a core's margin hides nothing.
        hidden = _open(across, 9) | (marks & _close(tissue, 15))
    eosin = sum(weight * band for weight, band in zip(_EOSIN, (red, green, blue), strict=True))
    left_out = marks | smooth | (~stained & ~tissue & _darker_than_glass(high, glass))
    unseen = _covers(left_out, stained, tissue, seen_through)
    unseen = unseen | _white_gaps(picture, glass, tissue, on_slide)
    return Regions(tissue, marks, hidden, unseen, eosin=tissue & (eosin > 0.05 * green))


def _darker_than_glass(density: NDArray[np.float32], glass: Colour) -> Mask:
    """Return the pixels that are darker than the glass around them, which may be lit unevenly."""
    if glass == _WHITE:  # the glass was whitened, and shows its own grey only in the lumina
        return density > _DARKEST_LUMEN
    coarse = cv2.blur(density[::8, ::8], (3, 3))
    shading = cv2.morphologyEx(coarse, cv2.MORPH_OPEN, _box(_WIDEST_PALE_COVER // 8))
    limit = np.minimum(shading + _PALEST_COVER, _DARKEST_SHADING)
    return density > cv2.resize(limit, density.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _white_gaps(picture: Rgb, glass: Colour, tissue: Mask, on_slide: tuple[slice, slice]) -> Mask:
    """Return the unscanned white area beside tissue that it cuts off along a straight edge."""
    white = np.zeros_like(tissue)
    if min(glass) > _BRIGHTEST_GREY_GLASS:  # the two cannot be told apart
        return white
    white[on_slide] = cv2.inRange(picture, (254, 254, 254), _WHITE)[on_slide] > 0
    if np.count_nonzero(white) < _WIDEST_LINE**2:
        return np.zeros_like(white)
    white = _open(white, _WIDEST_LINE)
    near = _grow(tissue, 5)
    edge = (white & near & _grow(~white, 3)).view(np.uint8)
    if not edge.any():
        return np.zeros_like(white)
    grey_glass = _open(~white & ~tissue, _WIDEST_LINE)
    if np.count_nonzero(white & near) > np.count_nonzero(grey_glass & near):
        return np.zeros_like(white)  # white is this slide's usual background
    across, down = (
        cv2.erode(edge, np.ones(shape, np.uint8), borderValue=(0,))
        for shape in ((1, _SHORTEST_CUT), (_SHORTEST_CUT, 1))
    )
    return white & _grow((across | down).view(np.bool_), 63)


def _covers(left_out: Mask, stained: Mask, tissue: Mask, seen_through: Mask) -> Mask:
    """Return the left-out areas that are wide enough to hide glands, and may lie on some."""
    wide = _open(left_out, _WIDEST_LINE)
    if not wide.any():
        return wide
    # What a dot leaves of a small fragment may be too little to count as tissue.
    tissue = tissue | _large(_open(stained, 3), _SMALLEST_REMNANT)
    _, labels = cv2.connectedComponents(wide.view(np.uint8))
    on_tissue = np.unique(labels[wide & (_grow(tissue, 9) | seen_through)])
    return np.isin(labels, on_tissue)


def _density_table(white: int) -> NDArray[np.float32]:
    """Return the optical density of each 8-bit value, against the given white."""
    return np.log(white / np.clip(np.arange(256), 1, white)).astype(np.float32)


def _channel_range(picture: Rgb) -> tuple[Rgb, Rgb]:
    """Return each pixel's darkest and brightest channel."""
    red, green, blue = cv2.split(picture)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)


def _box(side: int) -> Any:
    return np.ones((side, side), np.uint8)


def _grow(mask: Mask, side: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _box(side)).view(np.bool_)


def _open(mask: Mask, side: int) -> Mask:
    """Return the parts of a mask that a square of this side fits into."""
    return _grow(~_grow(~mask, side), side)


def _close(mask: Mask, side: int) -> Mask:
    """Return a mask with the gaps filled that a square of this side does not fit into."""
    return ~_grow(~_grow(mask, side), side)


def _share(mask: Mask, side: int) -> NDArray[np.float32]:
    """Return the share of the square around each pixel that the mask covers."""
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (side, side))


def _large(mask: Mask, pixels: int) -> Mask:
    """Return the connected parts of a mask that have at least this many pixels."""
    if np.count_nonzero(mask) < pixels:
        return np.zeros_like(mask)
    _, labels = cv2.connectedComponents(mask.view(np.uint8))
    inside = labels[mask]
    large = np.zeros_like(mask)
    large[mask] = (np.bincount(inside) >= pixels)[inside]
    return large
