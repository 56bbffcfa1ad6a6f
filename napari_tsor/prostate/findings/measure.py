"""From a pattern map to cores, their lengths, and the foci to look at."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_tsor.prostate.config import Specimen
from napari_tsor.prostate.findings.cores import (
    Piece,
    find_cores,
    linked,
    nearest,
    shape_of,
    specimen_of,
    tissue_shapes,
)
from napari_tsor.prostate.findings.corrections import Corrections, Length, Point, area_of
from napari_tsor.prostate.findings.pattern_map import PatternMap, touching
from napari_tsor.prostate.findings.repeated_sections import repeated
from napari_tsor.prostate.findings.types import Core, Findings, Focus
from napari_tsor.prostate.gleason import PATTERNS

_SLICE_UM = 10
_FRONT_UM = 300  # a slanted edge of tumour is measured at its middle, within this distance
_OFF_LINE_UM = 900
_BRANCHED = 0.1  # the share of a core's tissue beyond _OFF_LINE_UM that makes it tangled
_WIDEST_UM, _LONGEST_UM = 1350, 26_000  # the most that a needle cuts
_HAIRPIN_STEPS = 10
_SAME_CORE = 0.05
_WORTH_A_LOOK = 0.3
_MOST_UNCOUNTED = 10


def without_exclusions(found: PatternMap, corrections: Corrections) -> PatternMap:
    """Return the map without the cells in excluded regions."""
    if not corrections.exclusions:
        return found
    return found.only(~shapely.contains_xy(area_of(*corrections.exclusions), found.centres))


def measure(
    found: PatternMap, corrections: Corrections, specimen: Specimen | None = None
) -> Findings:
    """Find and measure a slide's cores and foci, with the corrections applied."""
    found = without_exclusions(found, corrections)
    shapes = tissue_shapes(found, corrections)
    specimen = corrections.specimen or specimen or specimen_of(shapes)
    groups = find_cores(found, shapes, corrections) if specimen == "needle" else []
    cores = [_measured(number, pieces, found) for number, pieces in enumerate(groups, 1)]
    outlines = [shape_of(pieces) for pieces in groups]
    lapsed = 0
    for length in corrections.lengths:
        index = nearest(outlines, length.at)
        if index is not None and _is_meant(cores[index], length):
            cores[index] = _with_lengths(cores[index], length.length_mm, length.tumour_mm)
        else:
            lapsed += 1

    links: list[tuple[int | None, int | None]] = [*repeated(found, groups)]
    for mark in corrections.repeats:
        index = nearest(outlines, mark.at)
        if mark.of is None:
            rest = ([one for one in group if one != index] for group in linked(len(cores), links))
            links = [(group[0], one) for group in rest for one in group]
        else:
            links.append((index, nearest(outlines, mark.of)))
    for sections in linked(len(cores), links):
        worst = max((cores[index] for index in sections), key=_severity)
        for index in set(sections) - {worst.number - 1}:
            cores[index] = replace(cores[index], repeat_of=worst.number)

    owners = np.zeros(len(found.cells), int)
    for number, pieces in enumerate(groups, 1):
        owners[np.concatenate([piece.cells for piece in pieces])] = number
    return Findings(found, specimen, tuple(cores), _foci(found, owners), corrections, lapsed)


def _severity(core: Core) -> tuple[int, float, float]:
    return core.map_score.isup, core.tumour_mm, core.length_mm


def _measured(number: int, pieces: Sequence[Piece], found: PatternMap) -> Core:
    cells = np.concatenate([piece.cells for piece in pieces])
    areas = found.areas_mm2[cells]
    places = [piece.line.locate(found.centres[piece.cells]) for piece in pieces]
    slices = [
        _tumour_slices(piece, along, found)
        for piece, (along, _) in zip(pieces, places, strict=True)
    ]
    is_tumour = np.concatenate(slices)
    involved = np.flatnonzero(is_tumour)
    off_line = np.abs(np.concatenate([aside for _, aside in places])) > _OFF_LINE_UM
    is_branched = areas[off_line].sum() > _BRANCHED * areas.sum()
    largest = max(pieces, key=lambda piece: piece.shape.area)
    return Core(
        length_mm=len(is_tumour) * _SLICE_UM / 1000,
        tumour_mm=len(involved) * _SLICE_UM / 1000,
        patterns_mm2=found.only(cells).patterns_mm2,
        measured_mm=len(is_tumour) * _SLICE_UM / 1000,
        number=number,
        anchor=largest.shape.point_on_surface().coords[0],
        outlines=tuple(_points(part.exterior.coords) for part in shape_of(pieces).geoms),
        centre_lines=tuple(_points(piece.line.points) for piece in pieces),
        tumour_span_mm=float(np.ptp(involved) + 1) * _SLICE_UM / 1000 if len(involved) else 0.0,
        tangled=bool(is_branched) or any(map(_looks_double, pieces)),
    )


def _looks_double(piece: Piece) -> bool:
    """Return whether a piece looks like two cores that touch: side by side, in line or in a V."""
    length, steps = piece.line.length, np.diff(piece.line.points, axis=0)
    turns_back = ((steps[_HAIRPIN_STEPS:] * steps[:-_HAIRPIN_STEPS]).sum(axis=1) < 0).any()
    return bool(piece.shape.area > _WIDEST_UM * length or length > _LONGEST_UM or turns_back)


def _tumour_slices(piece: Piece, along: NDArray[Any], found: PatternMap) -> NDArray[np.bool_]:
    """Return whether each thin slice across the piece has tumour, however narrow."""
    count = max(1, round(piece.line.length / _SLICE_UM))
    slices = np.clip(along / _SLICE_UM, 0, count - 1).astype(int)
    amounts = found.areas_mm2[piece.cells]
    sigma = 0.6 * found.cell_um / _SLICE_UM
    tissue, tumour = (
        cv2.GaussianBlur(np.bincount(slices, one, count)[:, None], (1, 0), 0, sigmaY=sigma)
        for one in (amounts, amounts * (found.patterns[piece.cells] > 0))
    )
    share = tumour / (tissue + 1e-12)
    nearby = cv2.dilate(share, np.ones((2 * _FRONT_UM // _SLICE_UM + 1, 1)))
    return (share > nearby / 2).ravel()


def _is_meant(core: Core, length: Length) -> bool:
    """Return whether a core is still the one whose length was corrected."""
    return length.of_mm is None or abs(core.measured_mm / length.of_mm - 1) <= _SAME_CORE


def _with_lengths(core: Core, length_mm: float | None, tumour_mm: float | None) -> Core:
    length = length_mm or max(core.length_mm, tumour_mm or 0)
    tumour = min(length, core.tumour_mm if tumour_mm is None else tumour_mm)
    return replace(
        core,
        length_mm=length,
        tumour_mm=tumour,
        tumour_span_mm=min(length, core.tumour_span_mm) if tumour_mm is None else tumour,
        patterns_mm2=core.patterns_mm2 if tumour else (0.0, 0.0, 0.0),
        corrected=True,
    )


def _points(points: Any) -> tuple[Point, ...]:
    return tuple(map(tuple, np.round(points, 1).tolist()))


def _foci(found: PatternMap, owners: NDArray[Any]) -> tuple[Focus, ...]:
    """Return the counted foci, the worst first, and then the faint spots that are worth a look."""
    p_tumour = found.p_tumour

    def focus(cells: NDArray[np.intp], pattern: int) -> Focus:
        areas, points = found.areas_mm2[cells], found.centres[cells]
        likely = found.probabilities[cells].T @ areas
        column = PATTERNS.index(pattern) if pattern else 1 + int(likely[1:].argmax())
        fit = found.probabilities[cells, column] * areas
        best = np.flatnonzero(fit >= 0.98 * fit.max())
        spot = best[np.square(points[best] - points.mean(axis=0)).sum(axis=1).argmin()]
        (left, top), (right, bottom), centre = _points(
            [points.min(0) - found.cell_um / 2, points.max(0) + found.cell_um / 2, points[spot]]
        )
        return Focus(
            PATTERNS[column],
            float(areas.sum()),
            float(p_tumour[cells] @ areas / areas.sum()),
            centre,
            (left, top, right, bottom),
            int(owners[cells[spot]]) or None,
            counted=pattern > 0,
        )

    counted = []
    for pattern in PATTERNS[1:]:
        cells = np.flatnonzero(found.patterns == pattern)
        counted += [focus(cells[group], pattern) for group in touching(found.cells[cells])]
    # The fringe of a counted focus is seen with it.
    cells = np.flatnonzero((found.patterns > 0) | (p_tumour > _WORTH_A_LOOK))
    groups = (cells[group] for group in touching(found.cells[cells]))
    faint = [group for group in groups if not found.patterns[group].any()]
    faint.sort(key=lambda group: -p_tumour[group] @ found.areas_mm2[group])
    counted.sort(key=lambda one: (-one.pattern, -one.area_mm2))
    return (*counted, *(focus(group, 0) for group in faint[:_MOST_UNCOUNTED]))
