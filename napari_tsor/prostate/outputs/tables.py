"""Results as the rows of `grades.csv` and `cores.csv`."""

from collections.abc import Mapping, Sequence

from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import CoreStatement, Ruling, statement
from napari_tsor.prostate.findings.types import Amounts
from napari_tsor.prostate.gleason import GRADES

GRADES_FILE = "grades.csv"
CORES_FILE = "cores.csv"
FORMAT_VERSION = 1
VERDICT_COLUMNS: Sequence[str] = (
    "slide", "path", "status", "reason", "isup", "grade", "p_cancer",
    *(f"p_isup{grade}" for grade in GRADES),
    "notes", "model", "synthetic", "mpp", "tissue_mm2", "distance", "heatmap", "runtime",
    "fingerprint", "format_version",
)  # fmt: skip
_AMOUNTS = ("length_mm", "tumour_mm", "tumour_share", "pattern4_share", "pattern5_share")
# Columns are added at the end, for scripts that go by position.
COLUMNS: Sequence[str] = (
    *VERDICT_COLUMNS, "gleason", "cores", "positive_cores", *_AMOUNTS, "annotations",
)  # fmt: skip
CORE_COLUMNS: Sequence[str] = (
    "slide", "core", *_AMOUNTS, "tumour_span_mm", "gleason", "isup", "repeat_of", "remark",
    "status", "path", "model", "synthetic", "format_version",
)  # fmt: skip

Cells = dict[str, object]


def row(result: SlideResult) -> Cells:
    """Return a slide's row of `grades.csv`."""
    numbers = {
        "p_cancer": result.p_cancer,
        **{f"p_isup{grade}": p for grade, p in enumerate(result.probabilities or ())},
        "mpp": result.pixel_size.x if result.pixel_size else None,
        "tissue_mm2": result.tissue_mm2,
        "distance": result.distance,
    }
    cells = _about(result) | _rounded(numbers, 6)
    cells |= {name: getattr(result, name) for name in ("reason", "isup", "runtime", "fingerprint")}
    cells["grade"] = None if result.isup is None else result.headline
    cells["notes"] = " ".join(result.notes)
    said = statement(result)
    # Beside a grade that the map contradicts, its amounts would read as a second result.
    if said.totals and said.gleason:
        counts = {"cores": said.totals.cores, "positive_cores": said.totals.positive_cores}
        cells |= {"gleason": str(said.gleason), **counts, **_amounts(said.totals)}
    return cells


def core_rows(result: SlideResult, ruling: Ruling | None = None) -> list[Cells]:
    """Return a slide's rows of `cores.csv`, following the reviewers' ruling if there is one."""
    return [
        {
            **_about(result),
            **_core_amounts(one),
            "core": one.core.number,
            "gleason": None if one.gleason is None else str(one.gleason),
            "isup": one.isup,
            "repeat_of": one.core.repeat_of,
            "remark": one.remark,
        }
        for one in statement(result, ruling).cores
    ]


def _core_amounts(one: CoreStatement) -> Cells:
    cells = _amounts(one.core) | {"tumour_span_mm": round(one.core.tumour_span_mm, 3)}
    if one.is_tumour_known:
        return cells
    return dict.fromkeys(cells) | {"length_mm": cells["length_mm"]}


def _about(result: SlideResult) -> Cells:
    return {
        "slide": result.slide,
        "path": str(result.path),
        "status": result.status,
        "model": result.model,
        "synthetic": "yes" if result.synthetic else "no",
        "format_version": FORMAT_VERSION,
    }


def _amounts(amounts: Amounts) -> Cells:
    lengths = (amounts.length_mm, amounts.tumour_mm, amounts.tumour_share)
    values = (*lengths, amounts.pattern_share(4), amounts.pattern_share(5))
    return _rounded(dict(zip(_AMOUNTS, values, strict=True)), 3)


def _rounded(numbers: Mapping[str, float | None], digits: int) -> Cells:
    return {name: None if x is None else round(float(x), digits) for name, x in numbers.items()}
