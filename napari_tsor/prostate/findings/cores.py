"""From tissue to cores: its pieces, and which of them belong together."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_tsor.prostate.config import Specimen
from napari_tsor.prostate.findings.centre_line import CentreLine, Values
from napari_tsor.prostate.findings.corrections import Corrections, Point, area_of
from napari_tsor.prostate.findings.pattern_map import PatternMap

_CRACK_UM = 90
_LUMEN_MM2 = 0.5
_SPECK_MM2 = 0.02
_CRUMB_MM2 = 0.15  # alone and without tumour, less than this is no core
_BREAK_UM = 1000  # the widest gap between the fragments of one core
_IN_LINE = 0.6  # the cosine within which two fragments point at each other
_NEEDLE_UM = 2000  # twice the bore of the usual needles, since cores can lie side by side
_STUBBY = 2  # a piece that is not this many times longer than wide has no direction of its own
_SNAP_UM = 300
_ROW_UM = 500


@dataclass(frozen=True, eq=False)
class Piece:
    """One connected piece of tissue: a whole core, or a fragment of one."""

    shape: Any
    line: CentreLine
    cells: NDArray[np.intp]
    """The positions of its cells in the pattern map."""

    @property
    def is_crumb(self) -> bool:
        return self.shape.area < _CRUMB_MM2 * 1e6

    @property
    def is_stubby(self) -> bool:
        return self.is_crumb or self.line.length**2 < _STUBBY * self.shape.area

    @property
    def centre(self) -> Values:
        return np.array(self.shape.centroid.coords[0])


def shape_of(core: Sequence[Piece]) -> Any:
    """Return a core's pieces as one shapely geometry."""
    return shapely.multipolygons(shapely.get_parts([piece.shape for piece in core]))


def tissue_shapes(found: PatternMap, corrections: Corrections) -> list[Any]:
    """Return the outline of each piece of tissue, after the pathologist's cuts."""
    shapes = found.outlines(_CRACK_UM, _LUMEN_MM2)
    for cut in corrections.cuts:
        blade = shapely.LineString(cut).buffer(1)
        shapes = list(shapely.get_parts(shapely.difference(shapes, blade)))
    return [shape for shape in shapes if shape.area >= _SPECK_MM2 * 1e6]


def specimen_of(shapes: Sequence[Any]) -> Specimen:
    """Return "other" if most of the tissue is wider than needles are, and else "needle"."""
    radius = _NEEDLE_UM / 2
    plain = shapely.simplify(shapes, radius / 10)
    wide = shapely.buffer(shapely.buffer(plain, -radius, quad_segs=2), radius, quad_segs=4)
    return "other" if shapely.area(wide).sum() > shapely.area(shapes).sum() / 2 else "needle"


def find_cores(
    found: PatternMap, shapes: Sequence[Any], corrections: Corrections
) -> list[list[Piece]]:
    """Return the cores in reading order, each as its fragments from end to end."""
    pieces = [Piece(shape, CentreLine.of(shape), _cells_in(shape, found)) for shape in shapes]
    cuts = shapely.MultiLineString(corrections.cuts)
    pieces = _with_crumbs_beside([piece for piece in pieces if len(piece.cells)], cuts)
    shapes = [piece.shape for piece in pieces]
    merged = [(nearest(shapes, a), nearest(shapes, b)) for a, b in corrections.merges]
    links = [*_breaks(pieces, cuts, area_of(*corrections.exclusions)), *merged]
    cores = [
        _end_to_end([pieces[index] for index in group]) for group in linked(len(pieces), links)
    ]
    cores = [
        core
        for core in cores
        if sum(piece.shape.area for piece in core) >= _CRUMB_MM2 * 1e6
        or any(found.patterns[piece.cells].any() for piece in core)
    ]
    return _in_reading_order(cores)


def nearest(shapes: Sequence[Any], point: Point) -> int | None:
    """Return the index of the shape that a correction's point lies on or near, if any."""
    distances = shapely.distance(shapes, shapely.Point(point))
    return int(distances.argmin()) if len(shapes) and distances.min() <= _SNAP_UM else None


def linked(count: int, links: Iterable[tuple[int | None, int | None]]) -> list[list[int]]:
    """Return the groups into which the links join the numbers below `count`."""
    labels = np.arange(count)
    for first, second in links:
        if first is not None and second is not None:
            labels[labels == labels[second]] = labels[first]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _cells_in(shape: Any, found: PatternMap) -> NDArray[np.intp]:
    points = found.centres
    near = np.flatnonzero(((points >= shape.bounds[:2]) & (points <= shape.bounds[2:])).all(axis=1))
    shapely.prepare(shape)
    return near[shapely.contains_xy(shape, points[near])]


def _with_crumbs_beside(pieces: Sequence[Piece], cuts: Any) -> list[Piece]:
    """Return the pieces, with each crumb joined to the piece beside it, adding no length."""
    kept = [piece for piece in pieces if not piece.is_crumb]
    tree = shapely.STRtree([piece.shape for piece in kept])
    for crumb in (piece for piece in pieces if piece.is_crumb):
        for index in tree.query_nearest(crumb.shape, _BREAK_UM, all_matches=False):
            host = kept[index]
            is_beside = 0 < host.line.locate(crumb.centre[None])[0][0] < host.line.length
            if is_beside and not shapely.shortest_line(host.shape, crumb.shape).intersects(cuts):
                kept[index] = Piece(
                    shape_of([host, crumb]), host.line, np.r_[host.cells, crumb.cells]
                )
                break
        else:
            kept.append(crumb)
    return kept


def _breaks(pieces: Sequence[Piece], cuts: Any, hidden: Any) -> list[tuple[int, int]]:
    """Return the pairs of pieces that are fragments of one core.

    Each end is paired with the nearest end that faces it.
    """
    if len(pieces) < 2:
        return []
    shapes = np.array([piece.shape for piece in pieces])
    # Tissue that was excluded does not part a core.
    reach = _BREAK_UM + (0 if hidden.is_empty else 2 * shapely.minimum_bounding_radius(hidden))
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", reach)
    pairs = pairs[:, pairs[0] < pairs[1]]
    bridges = shapely.shortest_line(*shapes[pairs])
    gaps = shapely.length(bridges if hidden.is_empty else shapely.difference(bridges, hidden))
    links = []
    joints: list[list[Values]] = [[] for _ in pieces]
    for at in np.argsort(gaps):
        if gaps[at] > _BREAK_UM or bridges[at].intersects(cuts):
            continue
        one, other = pairs[:, at].tolist()
        if (headings := _facing(pieces[one], pieces[other], bridges[at].length)) is None:
            continue
        ends = list(zip((one, other), headings, strict=True))
        if all(heading @ taken < _IN_LINE for index, heading in ends for taken in joints[index]):
            for index, heading in ends:
                joints[index].append(heading)
            links.append((one, other))
    return links


def _facing(first: Piece, second: Piece, gap: float) -> tuple[Values, Values] | None:
    """Return the directions of two ends that point at each other, if there are such ends."""
    for (tip, ahead), (to, back) in itertools.product(_ends(first, second), _ends(second, first)):
        # From a little inside each, so that the direction holds where the tips overlap.
        across = _unit((to - back * _SNAP_UM) - (tip - ahead * _SNAP_UM))
        is_close = np.linalg.norm(to - tip) <= gap + 2 * _SNAP_UM
        if is_close and min(ahead @ across, -back @ across) > _IN_LINE:
            return ahead, back
    return None


def _ends(piece: Piece, neighbour: Piece) -> list[tuple[Values, Values]]:
    if not piece.is_stubby:
        return [_tip(piece.line, end) for end in (0, -1)]
    nearest_point = shapely.get_coordinates(shapely.shortest_line(neighbour.shape, piece.shape))[0]
    return [_tip(CentreLine.straight(piece.shape, _unit(nearest_point - piece.centre)), -1)]


def _unit(vector: Values) -> Values:
    return (vector + 1e-9) / np.linalg.norm(vector + 1e-9)


def _tip(line: CentreLine, end: int) -> tuple[Values, Values]:
    """Return one end of a line, and the direction in which it points."""
    return line.points[end], _unit(line.points[end] - line.points[-2 if end else 1])


def _end_to_end(pieces: list[Piece]) -> list[Piece]:
    """Return a core's pieces in order, with their centre lines all running one way.

    It starts from the longest piece, and adds each other one to whichever end is nearer.
    """
    rest = sorted(pieces, key=lambda piece: piece.line.length)
    chain = [rest.pop()]
    while rest:
        tips = np.array([chain[0].line.points[0], chain[-1].line.points[-1]])
        ends = np.array([piece.line.points[[0, -1]] for piece in rest])
        gaps = np.linalg.norm(ends[:, :, None] - tips, axis=-1)
        index, end, side = np.unravel_index(gaps.argmin(), gaps.shape)
        piece = rest.pop(index)
        if piece.is_stubby:
            heading = _unit(piece.centre - tips[side]) * (1 if side else -1)
            piece = replace(piece, line=CentreLine.straight(piece.shape, heading))
        elif end == side:
            piece = replace(piece, line=CentreLine(piece.line.points[::-1]))
        if side:
            chain.append(piece)
        else:
            chain.insert(0, piece)
    return chain


def _in_reading_order(cores: list[list[Piece]]) -> list[list[Piece]]:
    """Return the cores sorted row by row, from the top or from the left.

    A row runs in the direction of the longest piece.
    """
    if not cores:
        return []
    line = max((piece.line for core in cores for piece in core), key=lambda line: line.length)
    x, y = _unit(line.points[-1] - line.points[0])
    axes = [axis * np.sign(max(axis, key=abs)) for axis in np.array([(x, y), (-y, x)])]
    along, across = axes @ np.array([shape_of(core).centroid.coords[0] for core in cores]).T
    order = np.argsort(across)
    rows = np.r_[0, np.diff(across[order]) > _ROW_UM].cumsum()
    return [cores[index] for index in order[np.lexsort((along[order], rows))]]
