"""Grading for a worklist, in the worker process."""

from napari_tsor.jobs.display import Graded, grade_for_display
from napari_tsor.progress import Listener
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.inference.result_cache import remember_result
from napari_tsor.prostate.inference.result_key import grading_key


def grade_and_keep(
    config: GradeConfig, corrections: Corrections, listener: Listener
) -> tuple[Graded, bool]:
    """Grade a slide and cache the result. Return it, and False if the caching failed."""
    graded = grade_for_display(config, corrections, None, listener)
    return graded, keep(graded, corrections)


def keep(graded: Graded, corrections: Corrections) -> bool:
    """Cache a result, unless it is a failure or has no checksum. Return False if that fails."""
    result = graded.result
    if result.status == "failed" or result.checksum is None:
        return True
    key = grading_key(graded.card, graded.config)
    return remember_result(key, corrections, result)
