"""The training job: from slides and slide-level labels to a model folder."""

import itertools
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path

import numpy as np
import safetensors.torch

from napari_tsor import __version__
from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Notice, Progress, ignore
from napari_tsor.prostate import validation
from napari_tsor.prostate.card import (
    CARD_FILE,
    ENCODER_FILE,
    HEAD_FILE,
    DistanceLimits,
    ModelCard,
    TrainingCard,
    ValidationCard,
)
from napari_tsor.prostate.cohort import Case, Problem, load_cohort
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.examples import embed_cases, view_count
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.half_precision import measure_drift
from napari_tsor.prostate.head_fitting import Example, fit_readout, steps_for
from napari_tsor.prostate.network import Readout
from napari_tsor.prostate.pretrained import pretrained_encoder
from napari_tsor.prostate.runtime.devices import choose_device, open_encoder, open_readout
from napari_tsor.prostate.runtime.with_torch import as_slide_readout
from napari_tsor.storage import atomic, prepare_output, sha256_of
from napari_tsor.tables import write_csv

MIN_SLIDES = 6
MIN_PATIENTS = 3
LEFT_OUT_FILE = "left-out.csv"


@dataclass(frozen=True)
class TrainResult:
    model: Path
    card: ModelCard
    left_out: tuple[Problem, ...]


def train(config: TrainConfig, listener: Listener = ignore) -> TrainResult:
    """Train a grader and write it to `config.out / "model"`. Rows marked `test` are never used."""
    target = config.out / "model"
    if target.exists() and not (target / CARD_FILE).is_file():
        raise TsorError(f"{target} exists and is not a model. Choose another output folder.")
    cohort = load_cohort(config.slides, config.labels, config.columns)
    listener(Notice(cohort.report()))
    cases = [case for case in cohort.cases if case.split != "test"]
    _require_enough(cases)
    device = choose_device(config.device)
    prepare_output(target, overwrite=config.overwrite)
    _list_left_out(config, cohort.problems, listener)

    weights = pretrained_encoder(config.encoder, config.encoder_weights, listener)
    encoder = open_encoder(weights, device, listener=listener)
    examples, skipped = embed_cases(cases, config, weights.card, encoder, listener)
    unusable = [Problem(name, "unusable slide", reason) for name, reason in skipped.items()]
    left_out = (*cohort.problems, *unusable)
    if unusable:
        _list_left_out(config, left_out, listener)
    _require_enough([example.case for example in examples])

    plan = validation.plan_validation([example.case for example in examples], config.seed)
    readout, figures, limits = _fit_and_validate(examples, plan, config.seed, listener)
    drift = measure_drift(examples, config, weights, as_slide_readout(readout), device, listener)
    fitted = [examples[index].case for index in plan.final]

    listener(Progress("Saving the model"))
    with atomic(target) as draft:
        draft.mkdir()
        shutil.copyfile(weights.file, draft / ENCODER_FILE)
        (draft / HEAD_FILE).write_bytes(safetensors.torch.save(readout.state_dict()))
        card = ModelCard(
            name=config.name or config.out.resolve().name,
            created=date.today(),
            created_with=f"napari-tsor {__version__}",
            synthetic=any(example.synthetic for example in examples),
            encoder=weights.card,
            head_sha256=sha256_of(draft / HEAD_FILE),
            training=TrainingCard(
                preset=config.preset,
                seed=config.seed,
                views=view_count(config, len(cases)),
                labels=config.labels.name,
                patients=len(set(map(validation.patient_of, fitted))),
                slides_per_grade=[sum(case.isup == grade for case in fitted) for grade in GRADES],  # type: ignore[arg-type]
                fingerprints=tuple(sorted(example.case.fingerprint for example in examples)),
            ),
            validation=figures,
            distance_limits=limits,
            half_precision_drift=drift,
        )
        (draft / CARD_FILE).write_bytes(card.model_dump_json(indent=2).encode())
    # While torch is loaded anyway, so that the first grading starts as quickly as later ones.
    open_readout(target / HEAD_FILE, card.head_sha256, device)
    return TrainResult(target, card, left_out)


def _require_enough(cases: Sequence[Case]) -> None:
    training = [case for case in cases if case.split == "train"]
    patients = len(set(map(validation.patient_of, training)))
    grades = len({case.isup for case in training})
    if len(training) < MIN_SLIDES or patients < MIN_PATIENTS or grades < 2:
        raise TsorError(
            f"Training needs at least {MIN_SLIDES} usable slides, {MIN_PATIENTS} patients and 2 "
            f"different grades. Found: slides {len(training)}, patients {patients}, grades "
            f"{grades}."
        )


def _list_left_out(config: TrainConfig, problems: Sequence[Problem], listener: Listener) -> None:
    rows = [{**asdict(problem), "format_version": 1} for problem in problems]
    write_csv(config.out / LEFT_OUT_FILE, ["slide", "kind", "detail", "format_version"], rows)
    if problems:
        listener(Notice(f"All that is left out is listed in {config.out / LEFT_OUT_FILE}."))


def _fit_and_validate(
    examples: Sequence[Example], plan: validation.Plan, seed: int, listener: Listener
) -> tuple[Readout, ValidationCard, DistanceLimits]:
    subsets = {tuple(fitted) for fitted, _ in plan.rounds} | {tuple(plan.final)}
    total = sum(steps_for(len(subset)) for subset in subsets)
    steps = itertools.count(1)
    readouts = {
        subset: fit_readout(
            [examples[index] for index in subset],
            seed,
            lambda: listener(Progress("Training the grader", next(steps), total)),
        )
        for subset in sorted(subsets)
    }
    outputs, grades = [], []
    for fitted, held_out in plan.rounds:
        read = as_slide_readout(readouts[tuple(fitted)])
        for example in (examples[index] for index in held_out):
            outputs.append(read(example.views[0].embeddings, example.views[0].shares))
            grades.append(example.case.isup)
    logits, truth = np.stack([output[0] for output in outputs]), np.array(grades)

    readout = readouts[tuple(plan.final)]
    temperature = validation.temperature(logits, truth)
    for parameter in readout.head.ordinal.parameters():
        parameter.data /= temperature
    limits = validation.distance_limits([output[2] for output in outputs])
    return readout, validation.figures(plan.method, logits, truth), limits
