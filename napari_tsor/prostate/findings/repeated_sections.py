"""Recognise repeated sections of one core on a slide, by the texture that they share."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from napari_tsor.prostate.cohorts.texture import FLIPS, texture, without_rim
from napari_tsor.prostate.findings.cores import Piece
from napari_tsor.prostate.findings.pattern_map import PatternMap, paint

SAME_TEXTURE = 0.4

_STEP_UM = 31
_HALF_WIDTH = 16  # steps, as are the next three
_WINDOW = 64
_SLIP_ALONG, _SLIP_ACROSS = 12, 3
_SAME_LENGTH = 0.7


def repeated(found: PatternMap, cores: Sequence[Sequence[Piece]]) -> list[tuple[int, int]]:
    """Return the positions of each two cores that are sections of the same tissue."""
    if len(cores) < 2:
        return []
    strips = [straightened(found, core) for core in cores]
    pairs = itertools.combinations(range(len(cores)), 2)
    return [(a, b) for a, b in pairs if likeness(strips[a], strips[b]) > SAME_TEXTURE]


def straightened(found: PatternMap, core: Sequence[Piece]) -> Any:
    """Return a core's texture as a strip along its centre line, which is 0 off the tissue."""
    parts = []
    for piece in core:
        cells = found.cells[piece.cells]
        corner = cells.min(axis=0)
        density = paint(cells - corner, found.texture[piece.cells]).astype(np.float32)
        points, heading = piece.line.place(np.arange(0, piece.line.length, _STEP_UM))
        sideways = np.arange(-_HALF_WIDTH, _HALF_WIDTH + 1)[:, None, None] * _STEP_UM
        places = points + sideways * heading[:, ::-1] * (-1, 1)
        pixels = 2 * (places / found.cell_um - corner[::-1]) - 0.5
        parts.append(cv2.remap(_detail(density), pixels.astype(np.float32), None, cv2.INTER_LINEAR))
    return np.hstack(parts)


def _detail(density: Any) -> Any:
    solid = cv2.morphologyEx((density > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    return texture(density, without_rim(solid), 0.7)


def likeness(first: Any, second: Any) -> float:
    """Return the correlation of two strips. Each stretch may slip a little, as sections do."""
    short, long = sorted((first, second), key=lambda strip: strip.shape[1])
    if short.shape[1] < max(_WINDOW / 2, _SAME_LENGTH * long.shape[1]):
        return 0.0
    spare = long.shape[1] - short.shape[1]
    padded = np.pad(long, ((_SLIP_ACROSS,) * 2, (_SLIP_ALONG,) * 2))
    windows = math.ceil(short.shape[1] / _WINDOW)
    best = 0.0
    for flip in FLIPS:
        start, fits = 0, []
        for window in np.array_split(np.flip(short, flip), windows, axis=1):
            around = padded[:, start : start + window.shape[1] + spare + 2 * _SLIP_ALONG]
            fits.append(cv2.matchTemplate(around, window, cv2.TM_CCORR_NORMED).max(axis=0))
            start += window.shape[1]
        slipped = cv2.dilate(np.array(fits), np.ones((1, _SLIP_ALONG + 1)))
        best = max(best, float(slipped.mean(axis=0).max()))
    return best
