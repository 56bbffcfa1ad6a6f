"""From the encoder's spatial features to the pattern map, in the pass that gives the grade."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from napari_tsor.prostate.findings.pattern_map import DOTS, Bytes, PatternMap, touching
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.inference.runtime.base import Floats
from napari_tsor.prostate.inference.trim_glass import Window
from napari_tsor.prostate.model_card import MapCard
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.tissue import MASK_SIDE, Tissue

_LARGEST_CELL_UM = 64
_FINEST = 16  # cells along a patch's side


@dataclass(frozen=True)
class CellHead:
    """The pattern head, which is linear, with its standardising folded in."""

    weights: Floats
    biases: Floats

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls.of(safetensors.numpy.load_file(file))

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        """Build the head from a readout's weights."""
        weights = state["patterns.classify.weight"] / state["patterns.spread"]
        return cls(weights, state["patterns.classify.bias"] - weights @ state["patterns.centre"])

    def __call__(self, features: NDArray[Any]) -> Floats:
        """Turn (channels, rows, columns) features into (rows, columns, 4) logits."""
        own = features[: self.weights.shape[1]]
        # Not a BLAS call, whose threads would contend with the encoder's.
        return np.einsum("crk,pc->rkp", own, self.weights) + self.biases


class MapBuilder:
    """A collector of each cell's four logits, since a slide's features would not fit in memory."""

    def __init__(self, tissue: Tissue, head: CellHead) -> None:
        self._tissue, self._head = tissue, head
        halvings = math.ceil(math.log2(tissue.grid.patch_um / _LARGEST_CELL_UM))
        self._side = side = min(_FINEST, 2 ** max(0, halvings))
        self._logits = np.zeros((len(tissue.cells), side, side, len(PATTERNS)), np.float32)
        self._green = np.zeros((len(tissue.cells), 2 * side, 2 * side), np.uint8)

    def add_pixels(self, index: int, patch: Rgb) -> None:
        """Keep a small copy of a patch's green channel, by which sections are matched."""
        green = cv2.extractChannel(patch, 1)
        self._green[index] = cv2.resize(green, self._green.shape[1:], interpolation=cv2.INTER_AREA)

    def add_features(self, index: int, features: NDArray[Any], window: Window) -> None:
        """Keep the logits of a patch's cells."""
        logits = window.restore(self._head(features), _FINEST)
        self._logits[index] = cv2.resize(logits, (self._side,) * 2, interpolation=cv2.INTER_AREA)

    def pattern_map(self, card: MapCard) -> PatternMap:
        """Return the finished map, smoothed and without specks."""
        found, logits = self.cells()
        return cleaned(labelled(found, logits, card), card)

    def cells(self) -> tuple[PatternMap, Floats]:
        """Return a map of the tissue that has no patterns yet, and each cell's own logits."""
        tissue, side = self._tissue, self._side
        picks = ((np.arange(side * DOTS) + 0.5) * MASK_SIDE / (side * DOTS)).astype(int)
        dots = tissue.masks if len(picks) == MASK_SIDE else tissue.masks[:, picks][:, :, picks]
        masks = np.packbits(dots, axis=2).reshape(-1, side, DOTS, side).swapaxes(2, 3)
        patch, row, column = kept = np.nonzero(masks.any(axis=3))
        cells = tissue.cells[patch] * side + np.column_stack([row, column])
        green = self._green.reshape(-1, side, 2, side, 2).swapaxes(2, 3)[kept]
        density = 100 * np.log(tissue.glass[1] / np.maximum(green, 1, dtype=np.float32))
        found = PatternMap(
            tissue.grid.patch_um / side,
            cells.astype(np.int32),
            masks[kept],
            np.zeros((len(cells), len(PATTERNS)), np.uint8),
            np.zeros(len(cells), np.uint8),
            np.clip(density, 1, 255).astype(np.uint8),
        )
        return found, self._logits[kept]


def labelled(found: PatternMap, logits: Floats, card: MapCard) -> PatternMap:
    """Return the map with a pattern and probabilities for each cell.

    One cell shows less than a gland, so each is read together with its neighbours.
    """
    logits = _smoothed(found, logits, card.smoothing_um)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    likeliest = np.take(PATTERNS[1:], odds[:, 1:].argmax(axis=1))
    patterns = np.where(probabilities[:, 0] < 0.5, likeliest, 0)
    return replace(
        found,
        probabilities=np.rint(255 * probabilities).astype(np.uint8),
        patterns=patterns.astype(np.uint8),
    )


def _smoothed(found: PatternMap, values: Floats, sigma_um: float) -> Floats:
    """Return the Gaussian-weighted mean of the values over the tissue around each cell."""
    sigma, weights = sigma_um / found.cell_um, found.areas_mm2[:, None]
    weighted = np.hstack([values * weights, weights])
    smooth = np.empty_like(values)
    for group in touching(found.cells, gap=2):
        rows, columns = (found.cells[group] - found.cells[group].min(axis=0)).T
        grid = np.zeros((rows.max() + 1, columns.max() + 1, weighted.shape[1]), np.float32)
        grid[rows, columns] = weighted[group]
        sums = cv2.GaussianBlur(grid, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)[rows, columns]
        smooth[group] = sums[:, :-1] / sums[:, -1:]
    return smooth


def cleaned(found: PatternMap, card: MapCard) -> PatternMap:
    """Return the map without the foci and the patterns that are too small to count.

    One false cell would otherwise change the score.
    """
    patterns = np.zeros_like(found.patterns)
    tumour = np.flatnonzero(found.patterns)
    for group in touching(found.cells[tumour]):
        if found.areas_mm2[tumour[group]].sum() >= card.smallest_focus_mm2:
            patterns[tumour[group]] = _settled(found.only(tumour[group]), card)
    return replace(found, patterns=patterns)


def _settled(focus: PatternMap, card: MapCard) -> Bytes:
    """Return a focus's patterns, with each speck given the nearest pattern that is large enough."""
    is_speck = np.ones(len(focus.cells), bool)
    for pattern in PATTERNS[1:]:
        cells = np.flatnonzero(focus.patterns == pattern)
        for group in touching(focus.cells[cells]):
            is_speck[cells[group]] = focus.areas_mm2[cells[group]].sum() < card.smallest_pattern_mm2
    if is_speck.all():
        return np.full_like(focus.patterns, np.bincount(focus.patterns, focus.areas_mm2).argmax())
    patterns = focus.patterns.copy()
    local = focus.cells - focus.cells.min(axis=0)
    grid = np.zeros(local.max(axis=0) + 1, np.uint8)
    grid[tuple(local[~is_speck].T)] = patterns[~is_speck]
    _, nearest = cv2.distanceTransformWithLabels(
        (grid == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    patterns[is_speck] = grid[grid > 0][nearest[tuple(local[is_speck].T)] - 1]
    return patterns
