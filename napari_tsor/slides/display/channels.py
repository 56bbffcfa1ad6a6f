"""Names, colours and contrast for fluorescence channels."""

import itertools
import re

import numpy as np

from napari_tsor.slides.source import Pixels, Source
from napari_tsor.slides.stain import Colour

_BLUE, _WHITE = (0, 0, 255), (255, 255, 255)
# Green and magenta come first, since readers with a red-green deficiency can tell them apart.
_SPARE = ((0, 255, 0), (255, 0, 255), (0, 255, 255), (255, 255, 0), (255, 128, 0), (255, 0, 0))
_NUCLEAR = re.compile(r"dapi|hoechst|\bdna", re.IGNORECASE)


def channel_names(source: Source) -> tuple[str, ...]:
    """Return the name of each channel, numbering those that the file does not name."""
    return tuple(
        (stain.name or "").strip() or f"channel {number}"
        for number, stain in enumerate(source.stains, 1)
    )


def channel_colours(source: Source) -> list[Colour]:
    """Return each channel's colour, which is the file's own if it states one.

    Otherwise nuclei are blue, and the rest take colours not yet in use.
    """
    # Black is how inForm hides its autofluorescence channel, which would then never show.
    stated = [_WHITE if stain.colour == (0, 0, 0) else stain.colour for stain in source.stains]
    if len(stated) == 1:
        return [stated[0] or _WHITE]
    nuclear = [bool(_NUCLEAR.search(name)) for name in channel_names(source)]
    palette = _SPARE if any(nuclear) else (*_SPARE[:2], _BLUE, *_SPARE[2:])
    spare = [colour for colour in palette if colour not in stated] or palette
    spares = itertools.cycle(spare)
    colours = []
    for colour, is_nuclear in zip(stated, nuclear, strict=True):
        if colour is None:
            colour = _BLUE if is_nuclear else next(spares)
        colours.append(colour)
    return colours


def contrast_limits(overview: Pixels, detail: Pixels) -> tuple[float, float]:
    """Return display limits from the background to the brightest cells.

    Hot pixels and unscanned area are left out. An overview averages cells with what lies between
    them, so the top comes from `detail` too.
    """
    lows, highs = [], []
    for picture in (overview, detail):
        values = picture[:: 1 + len(picture) // 512, :: 1 + picture.shape[1] // 512].ravel()
        lit = values[np.isfinite(values) & (values != 0)]
        if lit.size:
            low, high = np.quantile(lit, (0.02, 0.998)).tolist()
            lows.append(low)
            highs.append(high)
    if not lows:
        return 0.0, 1.0
    low, high = min(lows), max(highs)
    if low < 0.9 * high:
        return low, high
    # A channel of one flat value, such as a mask, has no background among its lit pixels.
    return min(low, 0.0), max(high, low + 1e-6, 1e-6)
