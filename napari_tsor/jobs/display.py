"""The grading jobs of a window. The model is imported inside them, so only the worker loads it."""

from dataclasses import dataclass
from pathlib import Path

from napari_tsor.progress import Listener
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.findings.corrections import Corrections, Ring
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.model_card import ModelCard


@dataclass(frozen=True)
class Graded:
    """A slide's result, with the settings and the model that gave it."""

    config: GradeConfig
    card: ModelCard
    result: SlideResult


def warm_up(model: Path, device: str, listener: Listener) -> None:
    """Load a model ahead of time, so that the first slide is graded sooner."""
    from napari_tsor.prostate.inference.loaded_model import warm_loaded_model

    warm_loaded_model(model, device, False, listener)


def grade_for_display(
    config: GradeConfig, corrections: Corrections, region: Ring | None, listener: Listener
) -> Graded:
    """Grade the one slide in `config`, or a region of it."""
    from napari_tsor.prostate.inference.loaded_model import warm_loaded_model

    grader = warm_loaded_model(config.model, config.device, config.full_precision, listener)
    (path,) = config.slides
    result = grader.grade(path, config, listener, corrections=corrections, region=region)
    return Graded(config, grader.card, result)
