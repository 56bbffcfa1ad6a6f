"""A slide's cores and pattern map as annotations that QuPath opens.

Coordinates are level-0 pixels from the corner of the scanned area. QuPath crops a MIRAX or Leica
canvas to that area just as `Slide` does, so the canvas offset must not be added.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import shapely

from napari_tsor.errors import TsorError
from napari_tsor.prostate.findings.pattern_map import COLOURS, in_pixels
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import CoreStatement, Ruling, Statement, statement
from napari_tsor.prostate.gleason import PATTERNS, grade_name, pattern_name
from napari_tsor.storage import write_file

FORMAT_VERSION = 1
_CORE = {"name": "Core", "color": (0, 0, 0)}
_EXCLUDED = {"name": "Ignore*", "color": (180, 180, 180)}  # QuPath's own class for artefacts
_MARKED = {"name": "Marked by the model", "color": (128, 128, 128)}
_GRID_PX = 1 / 8


def write_geojson(path: Path, result: SlideResult, ruling: Ruling | None = None) -> None:
    write_file(path, geojson(result, ruling))


def geojson(result: SlideResult, ruling: Ruling | None = None) -> bytes:
    """Return the annotations, without any score or pattern that `ruling` contradicts."""
    features = [one for one in _features(result, ruling) if one["geometry"]["coordinates"]]
    content = {"type": "FeatureCollection", "format_version": FORMAT_VERSION, "features": features}
    return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def _features(result: SlideResult, ruling: Ruling | None) -> Iterator[dict[str, Any]]:
    findings, size = result.findings, result.pixel_size
    if findings is None or size is None:
        raise TsorError(f"{result.slide} has no pattern map to export. {result.reason}")
    said = statement(result, ruling)
    doubt = "" if said.ruling else result.reason
    about = {
        "slide": result.slide,
        "status": result.status,
        "model": result.model,
        "notes": " ".join(filter(None, [doubt, *result.notes, "For research use only."])),
    }
    if ruling:
        about["decision"] = ruling.text

    def feature(shape: Any, kind: Mapping[str, Any], **properties: Any) -> dict[str, Any]:
        # QuPath rejects an outline that crosses itself; this rounding keeps each one valid.
        valid = shapely.set_precision(shapely.buffer(shape, 0), _GRID_PX)
        shared = {"objectType": "annotation", "classification": kind, "metadata": about}
        geometry = shapely.geometry.mapping(valid)
        return {"type": "Feature", "geometry": geometry, "properties": shared | properties}

    for one in said.cores:
        shape = in_pixels(one.core.shape, size)
        yield feature(shape, _CORE, name=_title(one), measurements=_measurements(one))
    regions = list(findings.pattern_map.polygons(size))
    for patterns, kind in _classes(said):
        # One object for each class, since hundreds would bury the cores in QuPath's list.
        polygons = [polygon for own, polygon in regions if own in patterns]
        is_one_pattern = len(patterns) == 1
        yield feature(shapely.MultiPolygon(polygons) if is_one_pattern else _joined(polygons), kind)
    for ring in findings.corrections.exclusions:
        shape = shapely.make_valid(in_pixels(shapely.Polygon(ring), size))
        yield feature(shape, _EXCLUDED, name="Excluded")


def _classes(said: Statement) -> list[tuple[Sequence[int], Mapping[str, Any]]]:
    """Return each class of annotation, with the patterns of the map that it covers."""
    kinds = {one: {"name": pattern_name(one), "color": COLOURS[one]} for one in PATTERNS}
    if said.has_patterns:
        return [([pattern], kind) for pattern, kind in kinds.items()]
    if said.isup == 0:
        return [(PATTERNS, kinds[0])]
    return [(PATTERNS[1:], _MARKED)]


def _joined(polygons: Sequence[Any]) -> Any:
    return shapely.union_all(shapely.buffer(polygons, 0)) if polygons else shapely.MultiPolygon()


def _title(one: CoreStatement) -> str:
    if one.isup is None:
        score = "no grade of its own" if one.ruling else "review"
    elif one.isup == 0:
        score = "benign"
    else:
        score = f"Gleason {one.gleason}" if one.gleason else grade_name(one.isup)
    repeat = f" (repeats core {one.core.repeat_of})" if one.core.repeat_of else ""
    return f"Core {one.core.number}{repeat}: {score}"


def _measurements(one: CoreStatement) -> dict[str, float]:
    core = one.core
    numbers = {"Length mm": core.length_mm, "Grade group": one.isup}
    if one.is_tumour_known:
        numbers |= {"Tumour mm": core.tumour_mm, "Tumour %": 100 * core.tumour_share}
    if core.tumour_mm and any(core.patterns_mm2):
        numbers |= {f"Pattern {p} %": 100 * (core.pattern_share(p) or 0) for p in (4, 5)}
    return {name: round(value, 2) for name, value in numbers.items() if value is not None}
