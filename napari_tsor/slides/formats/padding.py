"""Finding the true scale of pyramid levels that are padded to whole tiles.

The ratio of two such levels' sizes is not their downsample: 1100 pixels, halved, are stored as
1280 and 768.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from napari_tsor.slides.source import Level, Pixels, Source

_USUAL_STEPS = (2, 4, 3, 8, 16)  # from one level to the next, the likeliest first
_MAX_STEP = 32
_SAME_FACTOR = 0.005
# The size of a larger level leaves no real doubt about its scale.
_MAX_COMPARED_PIXELS = 2048**2
_MAX_DETAIL_SIDE = 4096
_CODEC_NOISE = 0.02  # as a share of the picture's mean value


def without_padding(source: Source, stated: Sequence[float | None] = ()) -> tuple[Level, ...]:
    """Return a source's levels with their true downsamples, and with the padding cut off.

    `stated` holds each level's downsample by the file's metadata, which may be absent or wrong.
    """
    if not source.is_tiled:
        return source.levels
    full = source.levels[0]
    levels = [full]
    for number, level in enumerate(source.levels[1:], 1):
        factors = _possible_factors(full, levels[-1], level, stated[number] if stated else None)
        factor = _best_match(source, number, levels[-1], factors)
        if factor != level.downsample or could_be_padded(full, level, factor):
            level = replace(
                level,
                width=min(level.width, math.ceil(full.width / factor)),
                height=min(level.height, math.ceil(full.height / factor)),
                downsample=factor,
            )
        levels.append(level)
    return tuple(levels)


def could_be_padded(full: Level, level: Level, factor: float) -> bool:
    """Return whether reducing `full` by this factor and filling its last tiles gives the level."""
    for side, stored, tile in (
        (full.width, level.width, level.tile_width),
        (full.height, level.height, level.tile_height),
    ):
        own_padding = tile if side % tile == 0 else 0  # the most that `full` itself can have
        if stored % tile or not (side - own_padding) / factor - 1 < stored <= side / factor + tile:
            return False
    return True


def shows_another_picture(source: Source, number: int) -> bool:
    """Return whether a small level is plainly not the finer level, reduced."""
    finer, level = source.levels[number - 1 : number + 1]
    pictures = _read_pair(source, number, finer)
    if pictures is None:
        return False
    reduced, stored = _side_by_side(*pictures, finer.downsample / level.downsample)
    contrast = _difference(reduced, np.zeros_like(reduced) + reduced.mean(axis=(0, 1)))
    return _difference(reduced, stored) > 0.7 * contrast + _CODEC_NOISE * float(reduced.mean())


def _possible_factors(full: Level, finer: Level, level: Level, stated: float | None) -> list[float]:
    """Return the downsamples that the level's size allows, the likeliest first."""
    ratio = level.downsample
    is_exact = (
        ratio > finer.downsample
        and float(ratio).is_integer()
        and abs(full.width / ratio - level.width) <= 1
        and abs(full.height / ratio - level.height) <= 1
    )
    if stated and 1 < stated / finer.downsample <= _MAX_STEP:
        if math.isclose(stated, round(stated), rel_tol=_SAME_FACTOR):
            stated = float(round(stated))
        if stated > finer.downsample and could_be_padded(full, level, stated):
            return [ratio, stated] if is_exact and stated != ratio else [stated]
    usual = [finer.downsample * step for step in _USUAL_STEPS]
    padded = [factor for factor in usual if could_be_padded(full, level, factor)]
    likeliest_first = [ratio, *padded] if is_exact else [*padded, ratio]
    return list(dict.fromkeys(likeliest_first))


def _best_match(source: Source, number: int, finer: Level, factors: list[float]) -> float:
    """Return the factor by which the finer level, reduced, looks most like this one."""
    pictures = _read_pair(source, number, finer) if len(factors) > 1 else None
    if pictures is None:
        return factors[0]
    differences = [
        _difference(*_side_by_side(*pictures, finer.downsample / factor)) for factor in factors
    ]
    # Only a clearly better match overrules the likeliest; blank glass matches at any scale.
    best = int(np.argmin(differences))
    return factors[best] if differences[best] < differences[0] / 2 else factors[0]


def _read_pair(source: Source, number: int, finer: Level) -> tuple[Pixels, Pixels] | None:
    """Return the finer level's top left part and the whole level, unless large or damaged."""
    level = source.levels[number]
    if level.width * level.height > _MAX_COMPARED_PIXELS:
        return None
    corner = (0, 0, min(finer.width, _MAX_DETAIL_SIDE), min(finer.height, _MAX_DETAIL_SIDE))
    try:
        detail = source.read_region(number - 1, corner)
        return detail, source.read_region(number, (0, 0, level.width, level.height))
    except Exception:  # whoever needs the damaged tile will report it
        return None


def _side_by_side(detail: Pixels, stored: Pixels, scale: float) -> tuple[Pixels, Pixels]:
    """Return `detail` scaled and `stored`, as floats and cut to the area that they share."""
    # By the scale and not to a rounded size, which would shift a small level's content.
    down, across = (max(scale, 1 / side) for side in detail.shape[:2])
    reduced = cv2.resize(detail, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)
    stored = stored[: reduced.shape[0], : reduced.shape[1]]
    reduced = reduced[: stored.shape[0], : stored.shape[1]]
    return np.nan_to_num(reduced.astype(np.float32)), np.nan_to_num(stored.astype(np.float32))


def _difference(first: Pixels, second: Pixels) -> float:
    """Return the root mean square difference, in which a little tissue outweighs much glass."""
    return cv2.norm(first, second) / math.sqrt(first.size)
