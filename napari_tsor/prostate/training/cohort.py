"""The cohort as a training run uses it: grouped, split, and written into the run."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Notice
from napari_tsor.prostate.cohorts import splits
from napari_tsor.prostate.cohorts.cohort import Cohort, LabelledSlide, load_cohort
from napari_tsor.prostate.cohorts.label_table import LeftOutRow
from napari_tsor.prostate.cohorts.near_duplicates import near_duplicates
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.training.run_folder import LEFT_OUT_FILE, SPLIT_FILE
from napari_tsor.tables import write_csv

MIN_SLIDES = 6
MIN_PATIENTS = 3
_SPLIT_COLUMNS = ("slide", "isup", "gleason", "patient", "centre", "split", "format_version")


def training_cohort(config: TrainConfig, listener: Listener, problems_per_kind: int = 20) -> Cohort:
    """Load the cohort, keep each patient and each core on one side, and draw missing splits.

    The listener hears of faulty rows first, since looking at every slide takes a while.
    """
    labelled = load_cohort(config.slides, config.labels, config.columns, listener)
    listener(Notice(labelled.report(problems_per_kind)))
    require_enough(labelled.slides)
    sections = near_duplicates(labelled.slides, listener)
    slides, left_out = splits.without_overlaps(splits.with_groups(labelled.slides, sections))
    require_enough(slides)
    if config.preset_settings.draws_test_split and "split" not in labelled.columns:
        slides, surplus = splits.draw_paper_split(slides)
        left_out += surplus
    if config.trains_encoder and sum(slide.split == "validation" for slide in slides) < 2:
        slides = splits.draw_validation(slides)
    cohort = replace(labelled, slides=tuple(slides), left_out=(*labelled.left_out, *left_out))
    if sections:
        listener(Notice(f"Pairs of slides kept together as sections of one core: {len(sections)}"))
    if cohort.summary() != labelled.summary():
        listener(Notice(f"After splitting:\n{cohort.counts()}"))
    require_enough(slides)
    return cohort


def require_enough(slides: Sequence[LabelledSlide]) -> None:
    """Raise an error unless there are enough training slides, patients and grades."""
    training = [slide for slide in slides if slide.split == "train"]
    patients = len({slide.group or slide.patient or slide.fingerprint for slide in training})
    grades = len({slide.isup for slide in training})
    if len(training) < MIN_SLIDES or patients < MIN_PATIENTS or grades < 2:
        raise TsorError(
            f"Training needs at least {MIN_SLIDES} usable slides, {MIN_PATIENTS} patients and 2 "
            f"different grades. Found: slides {len(training)}, patients {patients}, grades "
            f"{grades}."
        )


def cohort_hash(slides: Sequence[LabelledSlide]) -> str:
    """Return a hash of the slides' content, labels and splits."""
    facts = sorted(
        (slide.fingerprint, slide.isup, str(slide.gleason), slide.split) for slide in slides
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def write_split(config: TrainConfig, cohort: Cohort) -> None:
    """Write the run's split as a label table, which `tsor train` and `tsor evaluate` accept."""
    file = config.out / SPLIT_FILE
    if not (file.exists() and file.samefile(cohort.table)):
        rows = [
            {**vars(slide), "slide": slide.name, "format_version": 1} for slide in cohort.slides
        ]
        write_csv(file, _SPLIT_COLUMNS, rows)


def write_left_out(config: TrainConfig, left_out: Sequence[LeftOutRow], listener: Listener) -> None:
    """Write the table of rows that the run does not use, with their reasons."""
    rows = [{**asdict(row), "format_version": 1} for row in left_out]
    write_csv(config.out / LEFT_OUT_FILE, ["slide", "kind", "detail", "format_version"], rows)
    if left_out:
        listener(Notice(f"All that is left out is listed in {config.out / LEFT_OUT_FILE}."))
