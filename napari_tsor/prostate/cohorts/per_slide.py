"""Run a piece of work on each slide of a cohort."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from napari_tsor.errors import slide_fault
from napari_tsor.parallel import Place, run_each
from napari_tsor.progress import Listener, Notice
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.cohorts.label_table import LeftOutRow
from napari_tsor.prostate.config import JobConfig
from napari_tsor.read_ahead import THREADS

# While one slide is in the encoder, which takes every core, the others are read and drawn.
SLIDES_AT_ONCE = min(4, THREADS + 1)
_FOLDERS_CHECKED = 4
_Made = TypeVar("_Made")


def place_for(
    config: JobConfig, slides: Sequence[Path], *files: Path, threads: int = SLIDES_AT_ONCE
) -> Place:
    """Return where a job's work runs, with the files and folders that every worker must see.

    A worker that lacks the shared disk then gives one error, not a run of unreadable slides.
    """
    folders = [folder for folder in dict.fromkeys(s.parent for s in slides) if folder.is_dir()]
    return Place(threads, config.scheduler, [*files, *folders[:_FOLDERS_CHECKED]])


def each_usable(
    work: Callable[[LabelledSlide, Listener], _Made],
    slides: Sequence[LabelledSlide],
    place: Place,
    stage: str,
    listener: Listener,
) -> tuple[dict[LabelledSlide, _Made], list[LeftOutRow]]:
    """Return what `work` makes of each slide, and the reason for each slide that it cannot use."""
    made: dict[LabelledSlide, _Made] = {}
    left_out: list[LeftOutRow] = []
    portable = [replace(slide, path=slide.path.absolute()) for slide in slides]
    outcomes = run_each(
        partial(_attempt, work), portable, place, stage, listener, instead=_unusable
    )
    with closing(outcomes):
        for slide, outcome in zip(slides, outcomes, strict=True):
            if isinstance(outcome, LeftOutRow):
                left_out.append(outcome)
                listener(Notice(f"Left out {slide.name}: {outcome.detail}"))
            else:
                made[slide] = outcome
    return made, left_out


def _attempt(
    work: Callable[[LabelledSlide, Listener], _Made], slide: LabelledSlide, listener: Listener
) -> _Made | LeftOutRow:
    try:
        return work(slide, listener)
    except Exception as error:
        return _unusable(slide, error)


def _unusable(slide: LabelledSlide, error: Exception) -> LeftOutRow:
    return LeftOutRow(slide.name, "unusable slide", slide_fault(error))
