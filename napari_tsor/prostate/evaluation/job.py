"""The job that scores models on labelled slides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_tsor.errors import TsorError, slide_fault
from napari_tsor.progress import Listener, Notice, Progress, ignore
from napari_tsor.prostate.cohorts.cohort import Cohort, LabelledSlide, load_cohort
from napari_tsor.prostate.cohorts.label_table import id_key
from napari_tsor.prostate.cohorts.near_duplicates import near_duplicates
from napari_tsor.prostate.cohorts.splits import with_groups
from napari_tsor.prostate.config import EvaluateConfig
from napari_tsor.prostate.evaluation import attention_overlap, metrics
from napari_tsor.prostate.evaluation.report import figure_files, write_report
from napari_tsor.prostate.evaluation.results import (
    JOB_NAME,
    METRICS_FILE,
    REPORT_FILE,
    Evaluation,
    ModelScores,
    WorstError,
)
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.inference.many_slides import Request, grade_requests
from napari_tsor.prostate.model_card import ModelCard, check_files, model_folder
from napari_tsor.prostate.outputs import tables
from napari_tsor.prostate.tsor.stain import PLAIN, Restained
from napari_tsor.storage import prepare_output, replacing_files, write_file
from napari_tsor.tables import write_csv

PREDICTIONS_FILE = "predictions.csv"
_WORST_ERRORS = 20
_STATUSES = ("graded", "review", "refused", "failed")
_PICTURES_KEPT = 8


@dataclass(frozen=True)
class _Graded:
    """One model's results on the unseen slides."""

    name: str
    model: Path
    card: ModelCard
    results: dict[LabelledSlide, SlideResult]
    overlaps: dict[str, attention_overlap.Overlap]

    def predictions(self, slides: Sequence[LabelledSlide]) -> metrics.Predictions:
        return metrics.Predictions(
            labels=np.array([slide.isup for slide in slides]),
            grades=np.array([self.results[slide].isup for slide in slides]),
            p_cancer=np.array([self.results[slide].p_cancer for slide in slides]),
            groups=np.array([slide.group for slide in slides]),
        )


def evaluate(config: EvaluateConfig, listener: Listener = ignore) -> Evaluation:
    """Score models on labelled slides that they have not seen, and write a report.

    The label table's test rows are scored, or all of its rows if it marks none. A slide is never
    scored if a model learned from it, from its patient or from a section of its core.

    Parameters
    ----------
    config : EvaluateConfig
        The slides, their labels, the models and the output folder.
    listener : callable, optional
        Receives each `Progress` and `Notice`. It may raise `CancelledError` to stop the job.

    Returns
    -------
    Evaluation
        Each model's metrics. `config.out` then holds `report.html`, `metrics.json`,
        `predictions.csv` and the figures.

    Raises
    ------
    TsorError
        If no slide can be scored, or if results exist and `config.overwrite` is not set.
    """
    cards = [check_files(model_folder(model)) for model in config.models]
    cohort = load_cohort(config.slides, config.labels, config.columns, listener)
    listener(Notice(cohort.report()))
    slides = with_groups(cohort.slides, near_duplicates(cohort.slides, listener))
    tests = [slide for slide in slides if slide.split == "test"]
    unseen = _unseen(tests or slides, slides, cohort, cards)
    for name in (METRICS_FILE, REPORT_FILE, PREDICTIONS_FILE, *figure_files(len(cards))):
        prepare_output(config.out / name, overwrite=config.overwrite)

    mask_files = attention_overlap.find_masks(cohort.folder)
    graded = []
    for number, (model, card) in enumerate(zip(config.models, cards, strict=True), 1):
        is_shared = sum(other.name == card.name for other in cards) > 1
        name = f"{card.name} ({number})" if is_shared else card.name
        one = _Graded(name, model_folder(model), card, {}, {})
        _grade(one, unseen, mask_files, config, listener)
        graded.append(one)
    # Models are compared on the same slides, or refusing the hard ones would raise a score.
    scored = [
        slide for slide in unseen if all(one.results[slide].isup is not None for one in graded)
    ]
    if not scored:
        # The table gives each slide's reason, but must not stand beside an earlier report.
        if not (config.out / METRICS_FILE).exists():
            _write_predictions(config.out / PREDICTIONS_FILE, graded)
        reasons = Counter(
            r.reason for one in graded for r in one.results.values() if r.isup is None
        )
        commonest, _ = reasons.most_common(1)[0]
        raise TsorError(f"No slide got a grade. The commonest reason: {commonest}")

    listener(Progress("Writing the report"))
    evaluation = Evaluation(
        labels=cohort.table.name,
        rows="test" if tests else "all",
        unseen=len(unseen),
        seen=len(tests or slides) - len(unseen),
        left_out=len(cohort.left_out),
        stain_randomised=config.randomise_stain,
        synthetic=any(one.results[slide].synthetic for one in graded for slide in scored),
        models=[_scores(one, scored, config.mpp) for one in graded],
    )
    predictions = {one.name: one.predictions(scored) for one in graded}
    overlaps = {one.name: one.overlaps for one in graded}
    with replacing_files(config.out, JOB_NAME, overwrite=config.overwrite) as draft:
        _write_predictions(draft / PREDICTIONS_FILE, graded)
        write_report(draft, config.out, evaluation, predictions, overlaps)
        write_file(draft / METRICS_FILE, evaluation.model_dump_json(indent=2).encode())
    return evaluation


def _unseen(
    wanted: Sequence[LabelledSlide],
    slides: Sequence[LabelledSlide],
    cohort: Cohort,
    cards: Sequence[ModelCard],
) -> list[LabelledSlide]:
    """Return the `wanted` slides that share no patient or core with any training slide."""
    learned = {fingerprint for card in cards for fingerprint in card.training.fingerprints}
    patients = {patient for known, patient in cohort.patients.items() if known in learned}
    groups = {
        slide.group
        for slide in slides
        if slide.fingerprint in learned or (slide.patient and id_key(slide.patient) in patients)
    }
    if not wanted:
        raise TsorError(f"No row of {cohort.table.name} can be used, so there is nothing to score.")
    unseen = [slide for slide in wanted if slide.group not in groups]
    if unseen:
        return unseen
    raise TsorError(
        f"All {len(wanted):,} slides were used in training, or share a patient or a core with one "
        "that was, so they cannot test the model. Use other slides, or mark some rows as test and "
        "train again."
    )


def _grade(
    graded: _Graded,
    slides: Sequence[LabelledSlide],
    mask_files: dict[str, Path],
    config: EvaluateConfig,
    listener: Listener,
) -> None:
    """Grade the slides with one model, and add the results and overlaps to `graded`."""
    requests = []
    for slide in slides:
        view = Restained(slide.fingerprint, 0) if config.randomise_stain else PLAIN
        requests.append(Request(slide.path.absolute(), view))
    stage = f"Grading with {graded.name}"
    outcomes = grade_requests(requests, graded.model, graded.card, config, stage, listener)
    for slide, outcome in zip(slides, outcomes, strict=True):
        result = outcome.result
        graded.results[slide] = replace(result, attention=None, findings=None, reading=None)
        mask_file = mask_files.get(result.slide.casefold())
        # Masks go by name alone, so slides that share a name get none.
        if not mask_file or slide.name != result.slide:
            continue
        try:
            found = attention_overlap.overlap(slide, result, mask_file)
        except Exception as error:
            listener(Notice(f"The mask of {slide.name} is not used: {slide_fault(error)}"))
            continue
        if found:
            if len(graded.overlaps) >= _PICTURES_KEPT:
                found = replace(found, examples=[])
            graded.overlaps[slide.name] = found


def _write_predictions(file: Path, graded: Sequence[_Graded]) -> None:
    rows = [
        tables.row(result)
        | {"model": one.name, "label": slide.isup, "patient": slide.patient, "centre": slide.centre}
        for one in graded
        for slide, result in one.results.items()
    ]
    shared = [column for column in tables.VERDICT_COLUMNS[1:] if column != "heatmap"]
    write_csv(file, ["slide", "label", "patient", "centre", *shared], rows)


def _scores(graded: _Graded, slides: Sequence[LabelledSlide], mpp: float | None) -> ModelScores:
    predictions = graded.predictions(slides)
    statuses = Counter(result.status for result in graded.results.values())
    errors = [
        WorstError(
            slide=slide.name,
            path=result.path,
            label=slide.isup,
            isup=result.isup,
            probability=result.probabilities[result.isup],
            status=result.status,
            mpp=mpp,
        )
        for slide, result in graded.results.items()
        if result.isup is not None and result.probabilities and result.isup != slide.isup
    ]
    errors.sort(key=lambda error: (-abs(error.isup - error.label), -error.probability))
    return ModelScores(
        **dict(metrics.score(predictions)),
        name=graded.name,
        model=graded.model.absolute(),
        caveats=graded.card.caveats(),
        statuses={status: statuses[status] for status in _STATUSES},  # type: ignore[index]
        confusion=predictions.confusion,
        brier=float(np.square(predictions.p_cancer - (predictions.labels > 0)).mean()),
        centres={
            centre: metrics.score(predictions.where([slide.centre == centre for slide in slides]))
            for centre in sorted({slide.centre for slide in slides if slide.centre})
        },
        attention=attention_overlap.summarise(list(graded.overlaps.values())),
        worst_errors=errors[:_WORST_ERRORS],
    )
