"""Grading a list of slides, here or on a cluster."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from napari_tsor.errors import ModelError, slide_fault
from napari_tsor.parallel import run_each
from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.per_slide import place_for
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.inference.result_key import grading_key
from napari_tsor.prostate.model_card import ModelCard
from napari_tsor.prostate.outputs.slide_files import files_of
from napari_tsor.prostate.tsor.stain import PLAIN, View
from napari_tsor.slides.files import slide_name

if TYPE_CHECKING:
    from napari_tsor.prostate.inference.loaded_model import LoadedModel


@dataclass(frozen=True)
class Request:
    """A slide to grade, the view of it to use, and whether to make its output files."""

    path: Path
    view: View = PLAIN
    with_files: bool = False


@dataclass(frozen=True)
class GradedSlide:
    """A slide's result, and the content of its output files."""

    result: SlideResult
    files: dict[str, bytes] = field(default_factory=dict)
    """The files by their column in `grades.csv`. The caller writes them, so workers only read."""


def grade_requests(
    requests: Sequence[Request],
    model: Path,
    card: ModelCard,
    config: JobConfig,
    stage: str,
    listener: Listener,
) -> Generator[GradedSlide]:
    """Grade the slides and yield their results. A slide that fails does not stop the others."""
    # Without the list of slides, which would travel with each of them.
    settings = JobConfig(**config.model_dump(include=set(JobConfig.model_fields)))
    work = _GradingWork(model.absolute(), settings, grading_key(card, settings))
    if requests and not config.scheduler:
        work.grader(listener)
        if len(requests) == 1:
            yield work(requests[0], listener)
            return
    yield from run_each(
        work,
        requests,
        place_for(config, [request.path for request in requests], model),
        stage,
        listener,
        instead=lambda request, error: GradedSlide(failure(request.path, card, str(error))),
    )


def failure(path: Path, card: ModelCard, reason: str) -> SlideResult:
    """Return the result of a slide that could not be graded."""
    notes = tuple(card.caveats())
    return SlideResult(
        slide_name(path), path, "failed", reason, card.name, notes, synthetic=card.synthetic
    )


@dataclass
class _GradingWork:
    """The work of grading one slide, which can be sent to another process."""

    model: Path
    settings: JobConfig
    key: str
    _grader: "LoadedModel | None" = None

    def __call__(self, request: Request, listener: Listener) -> GradedSlide:
        grader = self.grader(listener)
        try:
            result = grader.grade(request.path, self.settings, listener, request.view)
            return GradedSlide(result, files_of(result) if request.with_files else {})
        except Exception as error:
            return GradedSlide(failure(request.path, grader.card, slide_fault(error)))

    def grader(self, listener: Listener) -> "LoadedModel":
        """Return the loaded model, after checking that it is the one that the run began with."""
        # A run that only hands out work, or has none left, need not load a runtime.
        from napari_tsor.prostate.inference.loaded_model import warm_loaded_model

        settings = self.settings
        if self._grader is None:
            grader = warm_loaded_model(
                self.model, settings.device, settings.full_precision, listener
            )
            if grading_key(grader.card, settings) != self.key:
                raise ModelError(f"{self.model} is no longer the model that this run began with.")
            self._grader = grader
        return self._grader
