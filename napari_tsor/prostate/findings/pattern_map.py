"""The Gleason pattern of each small cell of tissue."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.slides.source import PixelSize

DOTS = 8
"""The number of tissue-mask pixels along a cell's side."""

COLOURS = {0: (86, 180, 233), 3: (240, 228, 66), 4: (213, 94, 0), 5: (25, 20, 70)}
"""Each pattern's colour. They darken with the pattern, and none relies on red against green."""

MAP_OPACITY = 0.5
GLASS, BENIGN_TISSUE = 0, 1
"""Two values of a rendered map. Its other values are the patterns 3 to 5."""

Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class PatternMap:
    """The pattern of each cell of tissue. Glass has no cells, so it takes no memory."""

    cell_um: float
    cells: NDArray[np.int32]
    """Each cell's (row, column), counted from the slide's top left corner."""
    masks: Bytes
    """(cells, DOTS): each cell's tissue, a row of bits to a byte."""
    probabilities: Bytes
    """(cells, 4): of benign, 3, 4 and 5, out of 255."""
    patterns: Bytes
    """Each cell's pattern: 0, 3, 4 or 5. Areas too small to count have been removed."""
    texture: Bytes
    """(cells, 2, 2): the stain's density, by which sections of one core are recognised."""

    @cached_property
    def dots(self) -> Bytes:
        return np.unpackbits(self.masks[..., None], axis=2)

    @cached_property
    def areas_mm2(self) -> NDArray[np.float64]:
        return np.bitwise_count(self.masks).sum(axis=1) * (self.cell_um / DOTS / 1000) ** 2

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        """The centre of each cell's tissue, as (x, y) in microns."""
        steps = (np.arange(DOTS) + 0.5) / DOTS
        across, down = self.dots.sum(axis=1), np.bitwise_count(self.masks)
        within = np.column_stack([across @ steps, down @ steps]) / down.sum(axis=1)[:, None]
        return (self.cells[:, ::-1] + within) * self.cell_um

    @property
    def patterns_mm2(self) -> tuple[float, float, float]:
        """The areas of patterns 3, 4 and 5."""
        three, four, five = np.bincount(self.patterns, self.areas_mm2, 6)[3:].tolist()
        return three, four, five

    @property
    def p_tumour(self) -> NDArray[np.float64]:
        return 1 - self.probabilities[:, 0] / 255

    def only(self, kept: NDArray[Any]) -> Self:
        """Return a map of only the chosen cells."""
        arrays = {part.name: getattr(self, part.name)[kept] for part in fields(self)[1:]}
        return replace(self, **arrays)

    def render(self, longest_side: int = 4096) -> tuple[Bytes, float]:
        """Return a picture of the map from the slide's corner on, and its microns per pixel."""
        shape, side = self.cells.max(axis=0, initial=0) + 1, DOTS
        while side > 1 and side * shape.max() > longest_side:
            side //= 2
        values = self._coarse_dots(side) * np.maximum(self.patterns, BENIGN_TISSUE)[:, None, None]
        return paint(self.cells, values), self.cell_um / side

    def polygons(self, size: PixelSize) -> Iterator[tuple[int, Any]]:
        """Yield each region's pattern, with its outline as a polygon in level-0 pixels."""
        for pattern in PATTERNS:
            for outline in self.only(self.patterns == pattern).outlines():
                yield pattern, in_pixels(outline, size)

    def outlines(self, closing_um: float = 0, smallest_hole_mm2: float = 0) -> list[Any]:
        """Return the polygons around the tissue, with gaps under `closing_um` bridged."""
        side = DOTS // 2
        step, found = self.cell_um / side, []
        reach = round(closing_um / step / 2)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
        dots = self._coarse_dots(side)
        for group in touching(self.cells, gap=reach // side + 1 if reach else 0):
            corner = self.cells[group].min(axis=0)
            mask = np.pad(paint(self.cells[group] - corner, dots[group]), reach + 1)
            mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc, borderValue=0)
            origin = corner[::-1] * self.cell_um - (reach + 1) * step
            found += _traced(mask, origin, step, smallest_hole_mm2 * 1e6)
        return found

    def _coarse_dots(self, side: int) -> Bytes:
        dots = self.dots
        while dots.shape[1] > side:
            dots = dots[:, ::2] | dots[:, 1::2]
            dots = dots[:, :, ::2] | dots[:, :, 1::2]
        return dots


def in_pixels(shape: Any, size: PixelSize) -> Any:
    """Convert a shapely geometry from microns to level-0 pixels."""
    return shapely.transform(shape, lambda points: points / (size.x, size.y))


def paint(cells: NDArray[Any], blocks: Bytes) -> Bytes:
    """Return one picture of the square blocks, each placed in its cell."""
    (rows, columns), side = cells.max(axis=0, initial=0) + 1, blocks.shape[1]
    picture = np.zeros((rows, side, columns, side), np.uint8)
    picture[cells[:, 0], :, cells[:, 1]] = blocks
    return picture.reshape(rows * side, columns * side)


def touching(cells: NDArray[Any], gap: int = 0) -> list[NDArray[np.intp]]:
    """Return the positions in each group of cells that have at most `gap` cells between them."""
    if not len(cells):
        return []
    local = cells - cells.min(axis=0)
    grid = paint(local, np.ones((len(cells), 1, 1), np.uint8))
    labels = cv2.connectedComponents(cv2.dilate(grid, np.ones((gap + 1,) * 2, np.uint8)))[1]
    return grouped(labels[local[:, 0], local[:, 1]])


def grouped(labels: NDArray[Any]) -> list[NDArray[np.intp]]:
    """Return the positions of each distinct label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _traced(mask: Bytes, origin: NDArray[Any], step: float, smallest_hole: float) -> list[Any]:
    # A contour joins pixel centres. At twice the size, it rounds to the pixels' own corners.
    doubled = cv2.resize(mask, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, links = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 * step + origin for contour in contours]
    holes: dict[int, list[Any]] = {}
    for contour, ring, parent in zip(contours, rings, links[0, :, 3].tolist(), strict=True):
        if parent >= 0 and cv2.contourArea(contour) * (step / 2) ** 2 > smallest_hole:
            holes.setdefault(parent, []).append(ring)
    outer = np.flatnonzero(links[0, :, 3] < 0).tolist()
    shapes = [shapely.Polygon(rings[index], holes.get(index)) for index in outer]
    simple = shapely.simplify(shapes, 0.75 * step, preserve_topology=False)
    return [part for part in shapely.get_parts(shapely.buffer(simple, 0)) if part.area]
