"""Brightfield scans that a converter has stored as three separate channels."""

import re

import numpy as np

from napari_tsor.slides.formats.colour_depth import (
    sample_colours,
    scaled_to_8_bits,
    white_if_bright,
)
from napari_tsor.slides.formats.derived import Derived
from napari_tsor.slides.source import Channel, Pixels, Rgb, Source

_PRIMARIES = {(255, 0, 0): 0, (0, 255, 0): 1, (0, 0, 255): 2}
_COLOUR_WORDS = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}
_NO_STAIN = re.compile(r"(c|ch|channel)?[\s:_\d-]*|(tl )?brightfield|rgb|h&?e", re.IGNORECASE)
# Under 12 bits a camera's dark offset could pass for glass, so such a depth has to be stated.
_WHITES = {"uint8": (255,), "uint16": (4095, 16_383, 65_535), "float32": (1, 4095, 65_535)}
_FULL_RANGES = (255, 65_535)
_PALE = 0.6  # as a share of white
_GLASS_SHARE = 0.02


class JoinedColour(Derived):
    """Three channels joined into 8-bit colour. `order` numbers the red, green and blue one."""

    def __init__(self, parts: Source, order: list[int], white: float) -> None:
        super().__init__(parts)
        self.stains, self.dtype, self.is_stack = (), np.dtype(np.uint8), parts.planes > 1
        self._order, self._white = order, white

    def read_tile(self, level: int, row: int, column: int, channel: int = 0) -> Rgb:
        planes = [self._stored.read_tile(level, row, column, index) for index in self._order]
        tile = scaled_to_8_bits(np.dstack(planes), self._white)
        return tile if tile.any() else np.full_like(tile, 255)  # what was never written reads 0


def join_if_brightfield(source: Source) -> Source:
    """Return the source as colour if its three channels are a brightfield scan.

    No format has a flag for it. The signs are that the channels name no stain, and that the
    background is at the bright end.
    """
    if len(source.stains) != 3:
        return source
    primaries = list(map(_primary, source.stains))
    if set(primaries) == {0, 1, 2}:
        order = [primaries.index(primary) for primary in range(3)]
    else:
        order = [0, 1, 2]
    names = [(stain.name or "").casefold() for stain in source.stains]
    if not all(name in _COLOUR_WORDS or _NO_STAIN.fullmatch(name) for name in names):
        return source
    stated = None if source.dtype == np.uint8 else source.stated_white
    samples = sample_colours(source)
    white = white_if_bright(samples, stated, _WHITES[source.dtype.name])
    if white is None:
        return source
    if source.is_composite:  # ImageJ also makes one of a colour picture that it splits
        is_brightfield = white in _FULL_RANGES and _shows_glass(samples, white)
    else:
        is_brightfield = _shows_glass(samples, white) or _is_filled_with_tissue(samples, white)
    return JoinedColour(source, order, white) if is_brightfield else source


def _shows_glass(samples: Pixels, white: float) -> bool:
    """Return whether the bright end is a flat background, which all three channels share."""
    tops = np.quantile(samples, 0.99, axis=0)
    is_glass = (samples >= 0.94 * tops).all(axis=1)
    return bool(tops.min() > _PALE * white and is_glass.mean() > _GLASS_SHARE)


def _is_filled_with_tissue(samples: Pixels, white: float) -> bool:
    """Return whether a bright picture with no glass is tissue, and not cells on a background."""
    darkest, middle, brightest = np.quantile(samples.mean(axis=1), (0.001, 0.5, 0.999))
    if brightest - middle > 2.5 * (middle - darkest):
        return False
    # A narrower range was chosen to fit the pixels, so half of it is not yet bright.
    return white in _FULL_RANGES or bool(middle > _PALE * white)


def _primary(channel: Channel) -> int | None:
    """Return 0, 1 or 2 for a channel that is named or tinted red, green or blue, or else None."""
    name = (channel.name or "").casefold()
    if name in _COLOUR_WORDS:
        return _COLOUR_WORDS[name]
    return _PRIMARIES.get(channel.colour) if channel.colour else None
