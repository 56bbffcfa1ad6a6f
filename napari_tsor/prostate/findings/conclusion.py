"""A slide's status and grade, from what the model read and what the pathologist corrected."""

from dataclasses import replace

import numpy as np

from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.measure import measure
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.types import Findings
from napari_tsor.prostate.gleason import grade_name
from napari_tsor.prostate.tsor.ordinal import most_likely_grade

_NO_NEEDLE = (
    "This is not taken for a needle biopsy, so it gets the pattern map and no score. If it is one, "
    "say so under Correct (--specimen needle on the command line)."
)
_STALE = "The excluded regions have changed since grading. Grade the slide again."


def corrected(result: SlideResult, corrections: Corrections) -> SlideResult:
    """Return a result with a pathologist's corrections applied. No model is needed.

    Parameters
    ----------
    result : SlideResult
        A result of `grade`.
    corrections : Corrections
        All corrections to the slide. They replace any that `result` already has.

    Returns
    -------
    SlideResult
        The result with its cores measured again. If the excluded regions have changed, it has no
        grade until the slide is graded again.
    """
    if (reading := result.reading) is None:
        return result
    findings = measure(reading.pattern_map, corrections, reading.specimen)
    result = replace(result, findings=findings, isup=None, probabilities=None, attention=None)
    if findings.specimen != "needle":
        return replace(result, status="refused", reason=_NO_NEEDLE)
    if needs_regrading(result, corrections):
        return replace(result, status="refused", reason=_STALE)
    isup = int(most_likely_grade(np.array(reading.probabilities)))
    doubts = [*_doubts_about(findings, isup), *reading.doubts]
    return replace(
        result,
        status="review" if doubts else "graded",
        reason=" ".join(doubts),
        isup=isup,
        probabilities=reading.probabilities,
        attention=reading.attention,
    )


def needs_regrading(result: SlideResult, corrections: Corrections) -> bool:
    """Return whether the corrections exclude other regions than the model was shown."""
    return result.reading is not None and result.reading.excluded != corrections.exclusions


def _doubts_about(findings: Findings, isup: int) -> list[str]:
    """Return the reasons for review that follow from the map and the cores."""
    doubts = []
    if (mapped := findings.totals.map_score.isup) != isup:
        slide, patterns = (grade_name(one).lower() if one else "benign" for one in (isup, mapped))
        source = "its corrected cores" if findings.corrections.lengths else "its pattern map"
        doubts.append(
            f"The slide as a whole reads as {slide} and {source} as {patterns}, so no Gleason "
            "score is given."
        )
    if (
        not isup
        and not mapped
        and any(focus.p_tumour > 0.5 for focus in findings.foci if not focus.counted)
    ):
        doubts.append("A spot looks like tumour, but is too small to be measured.")
    if not findings.cores:
        doubts.append("The tissue is in crumbs, and no core could be measured.")
    for core in findings.cores:
        if core.tangled and not core.corrected:
            doubts.append(f"Core {core.number} may be several that touch: check its length.")
        if core.tumour_mm and not any(core.patterns_mm2):
            doubts.append(f"Core {core.number} was given tumour where the map shows none.")
    return doubts
