"""The grading job. The command and the Python call both run this function."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

from napari_tsor.errors import SlideError, TsorError, slide_fault
from napari_tsor.progress import Event, Listener, Notice, Progress, ignore
from napari_tsor.prostate.batch.folder import open_results
from napari_tsor.prostate.cohorts.case_table import CaseSlide, read_cases, without_table
from napari_tsor.prostate.cohorts.sicap import whole_slides
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.inference.many_slides import GradedSlide, Request, failure, grade_requests
from napari_tsor.prostate.inference.result_key import grading_key
from napari_tsor.prostate.model_card import check_files, model_folder, read_card
from napari_tsor.prostate.outputs.tables import Cells
from napari_tsor.slides.files import find_slides, is_annotation_mask

_STAGE = "Grading slides"


def grade(config: GradeConfig, listener: Listener = ignore) -> list[SlideResult]:
    """Grade slides, and write their tables, heatmaps and annotations.

    A slide that is refused or cannot be read does not stop the others. Results that `config.out`
    already holds for the same slide, model and settings are used again.

    Parameters
    ----------
    config : GradeConfig
        The slides, the model, the output folder and the settings.
    listener : callable, optional
        Called with each `Progress` and `Notice`. It may raise `CancelledError` to stop the job.

    Returns
    -------
    list of SlideResult
        One result for each slide, in order.

    Raises
    ------
    TsorError
        If the model or the folder cannot be used, or earlier results would be replaced unasked.
    """
    return list(grade_each(config, listener))


def grade_each(config: GradeConfig, listener: Listener = ignore) -> Iterator[SlideResult]:
    """Grade slides as `grade` does, but yield the results one at a time.

    Use it for runs whose results would not all fit in memory.

    Parameters
    ----------
    config : GradeConfig
        The slides, the model, the output folder and the settings.
    listener : callable, optional
        Called with each `Progress` and `Notice`. It may raise `CancelledError` to stop the job.

    Yields
    ------
    SlideResult
        One result for each slide, in order.
    """
    slides = _listed(config, listener)
    card = read_card(config.model)
    if config.scheduler or config.overwrite:
        check_files(model_folder(config.model))  # before waiting for workers, or dropping results
    done = 0

    def overall(event: Event) -> None:
        is_ours = isinstance(event, Progress) and event.stage == _STAGE
        listener(Progress(_STAGE, done, len(slides)) if is_ours else event)

    with ExitStack() as stack:
        results = None
        if config.out:
            paths, key = [slide.path for slide in slides], grading_key(card, config)
            opening = open_results(config.out, paths, key, config.overwrite, listener)
            results = stack.enter_context(opening)
        requests = [
            Request(slide.path, with_files=bool(results))
            for slide in slides
            if not (slide.problem or (results and slide.path in results.standing))
        ]
        outcomes = grade_requests(requests, config.model, card, config, _STAGE, overall)
        stack.enter_context(closing(outcomes))
        for slide in slides:
            case: Cells = {"case": slide.case, "site": slide.site} if config.cases else {}
            if results and slide.path in results.standing:
                yield results.reuse(slide.path, case)
            else:
                if slide.problem:
                    outcome = GradedSlide(failure(slide.path, card, slide.problem))
                else:
                    outcome = next(outcomes)
                if results:
                    try:
                        results.add(outcome, case)
                    except (TsorError, OSError):
                        raise  # the folder is at fault, and not the slide
                    except Exception as error:
                        outcome = GradedSlide(failure(slide.path, card, slide_fault(error)))
                        results.add(outcome, case)
                yield outcome.result
            done += 1
            if done < len(slides):
                listener(Progress(_STAGE, done, len(slides)))
        if results and config.cases:
            results.detach_unlisted(slides, listener)
        if results and (config.reports or config.cases):
            outcomes.close()  # lets a cluster go
            results.write_reports(slides, card, listener)


def _listed(config: GradeConfig, listener: Listener) -> tuple[CaseSlide, ...]:
    """Return the slides to grade: those of the case table, or else the named files and folders."""
    if config.cases:
        table = read_cases(config.cases, next(iter(config.slides), None))
        for notice in table.notices:
            listener(Notice(notice))
        return table.slides
    paths = []
    for place in config.slides:
        found = [place]
        if place.is_dir():
            files = find_slides(whole_slides(place, listener))
            found = [path for path in files if not is_annotation_mask(path)]
            if not found:
                raise SlideError(f"There are no slide files in {place}.")
        paths += [path.absolute() for path in found]
    return without_table(list(dict.fromkeys(paths)))
