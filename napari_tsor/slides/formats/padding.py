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

_MAX_COMPARED_PIXELS = 8_000_000
_SAME_FACTOR = 0.005


def without_padding(source: Source, stated: Sequence[float | None] = ()) -> tuple[Level, ...]:
    """Return a source's levels with their true downsamples, and with the padding cut off.

    `stated` holds each level's downsample by the file's metadata, which may be absent or wrong.
    """
    full = source.levels[0]
    levels = [full]
    for number, level in enumerate(source.levels[1:], 1):
        factors = _possible_factors(full, levels[-1], level, stated[number] if stated else None)
        factor = factors[0]
        if len(factors) > 1 and levels[-1].width * levels[-1].height <= _MAX_COMPARED_PIXELS:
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
    """Whether reducing `full` by this factor and filling up its last tiles gives the level."""
    return all(
        stored % tile == 0 and -1 < stored - side / factor <= tile
        for side, stored, tile in (
            (full.width, level.width, level.tile_width),
            (full.height, level.height, level.tile_height),
        )
    )


def _possible_factors(full: Level, finer: Level, level: Level, stated: float | None) -> list[float]:
    """Return the downsamples that the level's size allows, the likeliest first."""
    if stated and math.isclose(stated, round(stated), rel_tol=_SAME_FACTOR):
        stated = float(round(stated))
    if stated and stated > finer.downsample and could_be_padded(full, level, stated):
        return [stated]
    usual = [finer.downsample * step for step in (2, 4, 8, 16)]
    padded = [factor for factor in usual if could_be_padded(full, level, factor)]
    if level.downsample in padded or not padded:
        return list(dict.fromkeys([level.downsample, *padded]))
    return [*padded, level.downsample]


def _best_match(source: Source, number: int, finer: Level, factors: list[float]) -> float:
    """Return the factor by which the finer level, reduced, looks most like this one."""
    try:
        detail = _whole(source, number - 1)[: finer.height, : finer.width]
        picture = _whole(source, number)
    except Exception:  # whoever needs the damaged tile will report it
        return factors[0]

    def mismatch(factor: float) -> float:
        scale = finer.downsample / factor
        size = (max(1, round(finer.width * scale)), max(1, round(finer.height * scale)))
        reduced = cv2.resize(detail, size, interpolation=cv2.INTER_AREA)
        stored = picture[: size[1], : size[0]]
        reduced = reduced[: stored.shape[0], : stored.shape[1]]
        return float(np.nan_to_num(cv2.absdiff(reduced, stored)).mean())

    mismatches = [mismatch(factor) for factor in factors]
    # Only a clearly better match overrules the likeliest; blank glass matches at any scale.
    best = int(np.argmin(mismatches))
    return factors[best] if mismatches[best] < mismatches[0] / 2 else factors[0]


def _whole(source: Source, number: int) -> Pixels:
    grid = source.levels[number]
    return source.read_region(number, (0, 0, grid.width, grid.height))
