"""From a final encoder to a model folder: heads, calibration, limits and the card."""

import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from napari_tsor import __version__
from napari_tsor.progress import Listener, Progress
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
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.half_precision import measure_drift
from napari_tsor.prostate.head_fitting import Example, fit_readout, padded, steps_for
from napari_tsor.prostate.network import Readout
from napari_tsor.prostate.patterns import bag_probabilities, pattern_f1, pattern_targets
from napari_tsor.prostate.planning import Stage
from napari_tsor.prostate.recipes import FROZEN
from napari_tsor.prostate.runs import Run
from napari_tsor.prostate.runtime.base import EncoderWeights
from napari_tsor.prostate.runtime.devices import open_readout
from napari_tsor.prostate.runtime.with_torch import as_slide_readout
from napari_tsor.storage import atomic, sha256_of

_STEPS_PER_POINT = 10


@dataclass(frozen=True)
class Heads:
    readout: Readout
    figures: ValidationCard
    limits: DistanceLimits
    confusion: list[list[int]]
    pattern_f1: float


def fit_heads(
    examples: Sequence[Example], config: TrainConfig, stage: Stage, listener: Listener
) -> Heads:
    """Fits what the stage's module has not trained, and measures it all on held-out slides."""
    is_trained = bool(config.recipe.modules)
    cases, settings = [example.case for example in examples], config.module_settings(stage.module)
    plan = validation.plan_validation(cases, config.seed, encoder_is_trained=is_trained)
    subsets = sorted({tuple(fitted) for fitted, _ in plan.rounds} | {tuple(plan.final)}, key=len)
    total, steps = sum(steps_for(len(subset)) for subset in subsets), itertools.count(1)
    losses: list[float] = []

    def on_step(grade_loss: float, pattern_loss: float) -> None:
        losses.append(pattern_loss if stage.module == 1 else grade_loss)
        listener(Progress("Training the grader", next(steps), total))

    readouts = {}
    for subset in subsets:
        losses.clear()
        readouts[subset] = fit_readout(
            [examples[i] for i in subset], settings, config.seed, on_step
        )
        if not is_trained:
            points = np.mean(
                np.resize(losses, (len(losses) // _STEPS_PER_POINT, _STEPS_PER_POINT)), 1
            )
            epochs = (
                (1 + np.arange(len(points))) * _STEPS_PER_POINT * FROZEN.batch_size / len(subset)
            )
            stage.record.losses = list(zip(epochs.tolist(), points.tolist(), strict=True))
            stage.record.save(stage.folder)
    final = tuple(plan.final)
    if is_trained and (stage.module == 1 or not config.recipe.refits_head):
        trained = safetensors.torch.load_file(stage.folder / HEAD_FILE)
        own = {k: v for k, v in trained.items() if stage.module == 1 or k.startswith("head.")}
        readouts[final] = Readout.from_state(readouts[final].state_dict() | own)
    held_out = [(readouts[tuple(fitted)], examples[i]) for fitted, out in plan.rounds for i in out]
    return _measured(readouts[final], held_out, plan.method, settings.top_k)


@torch.no_grad()
def _measured(
    final: Readout, held_out: Sequence[tuple[Readout, Example]], method: str, top_k: int
) -> Heads:
    outputs, patterns = [], []
    for readout, example in held_out:
        bag = example.views[0]
        outputs.append(as_slide_readout(readout)(bag.embeddings, bag.shares))
        embeddings, shares = padded([bag])
        patterns.append(bag_probabilities(readout.patterns(embeddings), shares, top_k))
    cases = [example.case for _, example in held_out]
    logits, truth = np.stack([one[0] for one in outputs]), np.array([case.isup for case in cases])
    final.temperature.fill_(validation.temperature(logits, truth))
    return Heads(
        final,
        validation.figures(method, logits, truth),
        validation.distance_limits([output[2] for output in outputs]),
        validation.confusion(logits, truth),
        pattern_f1(torch.cat(patterns), torch.tensor(list(map(pattern_targets, cases)))),
    )


def write_model(
    examples: Sequence[Example],
    config: TrainConfig,
    weights: EncoderWeights,
    heads: Heads,
    seen_earlier: Sequence[str],
    device: str,
    listener: Listener,
) -> tuple[Path, ModelCard]:
    readout, target = heads.readout, Run(config.out).model
    drift = measure_drift(examples, config, weights, as_slide_readout(readout), device, listener)
    fitted = [example.case for example in examples if example.case.split == "train"]
    seen = {*seen_earlier, *(example.case.fingerprint for example in examples)}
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
                views=max(len(example.views) for example in examples),
                labels=config.labels.name if config.labels else "",
                patients=len({case.group for case in fitted}),
                slides_per_grade=[sum(case.isup == grade for case in fitted) for grade in GRADES],  # type: ignore[arg-type]
                fingerprints=tuple(sorted(seen)),
            ),
            validation=heads.figures,
            distance_limits=heads.limits,
            half_precision_drift=drift,
        )
        (draft / CARD_FILE).write_bytes(card.model_dump_json(indent=2).encode())
    # While torch is loaded anyway, so that the first grading starts as quickly as later ones.
    open_readout(target / HEAD_FILE, card.head_sha256, device)
    return target, card
