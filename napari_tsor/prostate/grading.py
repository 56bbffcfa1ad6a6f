"""The grading job. The command, the widget and the Python call all run this function."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_tsor.errors import SlideError
from napari_tsor.progress import Listener, Progress, ignore, steady
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.grader import warm_grader
from napari_tsor.prostate.outputs import GradeWriter
from napari_tsor.prostate.result import SlideResult
from napari_tsor.prostate.sicap import whole_slides
from napari_tsor.slides.files import find_slides, is_annotation_mask


def grade(config: GradeConfig, listener: Listener = ignore) -> list[SlideResult]:
    """Grade every slide. One that is refused or unreadable does not stop the others."""
    return list(grade_each(config, listener))


def grade_each(config: GradeConfig, listener: Listener = ignore) -> Iterator[SlideResult]:
    """`grade`, one result at a time, for runs too long to hold in memory."""
    paths = _slide_files(config.slides, listener)
    grader = warm_grader(config.model, config.device, config.full_precision, listener)
    writer = GradeWriter(config.out, overwrite=config.overwrite) if config.out else None
    try:
        for done, path in enumerate(paths):
            overall = steady(listener, Progress("Grading slides", done, len(paths)))
            result = grader.grade(path, config, overall if len(paths) > 1 else listener)
            if writer:
                writer.add(result)
            yield result
    finally:
        if writer:
            writer.save()


def _slide_files(places: Sequence[Path], listener: Listener) -> list[Path]:
    paths = []
    for place in places:
        found = [place]
        if place.is_dir():
            files = find_slides(whole_slides(place, listener))
            found = [path for path in files if not is_annotation_mask(path)]
            if not found:
                raise SlideError(f"There are no slide files in {place}.")
        paths += [path.absolute() for path in found]
    return list(dict.fromkeys(paths))
