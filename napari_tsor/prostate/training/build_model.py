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
from napari_tsor.prostate.cohorts.splits import MIN_VALIDATION_SLIDES
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.inference.predict_map import CellHead
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.devices import open_encoder, open_readout
from napari_tsor.prostate.inference.runtime.with_torch import as_slide_readout
from napari_tsor.prostate.model_card import (
    CARD_FILE,
    ENCODER_FILE,
    HEAD_FILE,
    DistanceLimits,
    ModelCard,
    TrainingCard,
    ValidationCard,
)
from napari_tsor.prostate.presets import FROZEN
from napari_tsor.prostate.training.heads import validation
from napari_tsor.prostate.training.heads.fitting import Example, fit_readout, padded, steps_for
from napari_tsor.prostate.training.heads.half_precision import measure_drift
from napari_tsor.prostate.training.heads.map_limits import choose_limits
from napari_tsor.prostate.training.plan import Stage
from napari_tsor.prostate.training.run_folder import Run
from napari_tsor.prostate.tsor.module1 import bag_probabilities, pattern_f1, pattern_targets
from napari_tsor.prostate.tsor.readout import Readout
from napari_tsor.storage import replacing_files, sha256_of

_CURVE_POINTS = 40


@dataclass(frozen=True)
class Heads:
    """A fitted readout, and what was measured of it on held-out slides."""

    readout: Readout
    figures: ValidationCard
    limits: DistanceLimits
    confusion: list[list[int]]
    pattern_f1: float
    held_out: Sequence[tuple[Readout, Example]]
    """Each held-out slide, with a readout that was not fitted on it."""


def fit_heads(
    examples: Sequence[Example], config: TrainConfig, stage: Stage, listener: Listener
) -> Heads:
    """Fit the heads that the stage's module has not trained, and measure all on held-out slides."""
    is_trained, settings = config.trains_encoder, config.module_settings(stage.module)
    train, marked = (
        [example for example in examples if example.slide.split == split]
        for split in ("train", "validation")
    )
    keeps_own_head = is_trained and (stage.module == 1 or not config.preset_settings.refits_head)
    folds = [] if keeps_own_head else validation.folds([one.slide for one in train], config.seed)
    subsets = [[train[index] for index in fitted] for fitted, _ in folds]
    subsets.append(train)
    total, steps = sum(steps_for(len(subset)) for subset in subsets), itertools.count(1)

    def fit(subset: Sequence[Example]) -> Readout:
        losses = []

        def on_step(grade_loss: float, pattern_loss: float) -> None:
            losses.append(pattern_loss if stage.module == 1 else grade_loss)
            listener(Progress("Training the grader", next(steps), total))

        readout = fit_readout(subset, settings, config.seed, on_step)
        if not is_trained:
            stage.record.losses = _curve(losses, len(subset))
            stage.record.save(stage.folder)
        return readout

    *by_fold, whole = map(fit, subsets)
    if keeps_own_head:
        trained = safetensors.torch.load_file(stage.folder / HEAD_FILE)
        kept = "patterns." if stage.module == 1 else "head."
        own = {k.replace("head.", "heads.0."): v for k, v in trained.items() if k.startswith(kept)}
        whole.composition = None
        final = Readout.from_state(whole.state_dict() | own)
    else:
        final = Readout([one.heads[0] for one in by_fold], whole.patterns, whole.reference).eval()
        final.composition = whole.composition
    # Folds would be no test of an encoder that has learned from all of them.
    if is_trained or len(marked) >= MIN_VALIDATION_SLIDES:
        held_out = [(final, example) for example in marked]
        return _measured(final, held_out, "the validation split", settings.top_k)
    held_out = [(one, train[i]) for one, (_, out) in zip(by_fold, folds, strict=True) for i in out]
    return _measured(final, held_out, f"{len(folds)}-fold cross-validation", settings.top_k)


def _curve(losses: Sequence[float], slides: int) -> list[tuple[float, float]]:
    """Return the losses of all steps, averaged down to a few pairs of epoch and loss."""
    parts = np.array_split(losses, _CURVE_POINTS)
    epochs = np.cumsum(list(map(len, parts))) * FROZEN.batch_size / slides
    return list(zip(epochs.tolist(), (float(part.mean()) for part in parts), strict=True))


@torch.no_grad()
def _measured(
    final: Readout, held_out: Sequence[tuple[Readout, Example]], method: str, top_k: int
) -> Heads:
    """Calibrate the final readout on the held-out slides, and return it with its figures."""
    outputs, patterns = [], []
    for readout, example in held_out:
        bag = example.views[0]
        outputs.append(as_slide_readout(readout)(bag.embeddings, bag.shares))
        embeddings, shares = padded([bag])
        patterns.append(bag_probabilities(readout.patterns(embeddings), shares, top_k))
    slides = [example.slide for _, example in held_out]
    logits, truth = (
        np.stack([one[0] for one in outputs]),
        np.array([slide.isup for slide in slides]),
    )
    temperature = validation.temperature(logits, truth)
    final.temperature.fill_(temperature)
    logits /= temperature  # softening can change a grade, and the figures are of what is shipped
    return Heads(
        final,
        validation.figures(method, logits, truth),
        validation.distance_limits([output[2] for output in outputs]),
        validation.confusion(logits, truth),
        pattern_f1(torch.cat(patterns), torch.tensor(list(map(pattern_targets, slides)))),
        held_out,
    )


def _cell_head(readout: Readout) -> CellHead:
    return CellHead.of({name: value.numpy() for name, value in readout.state_dict().items()})


def write_model(
    examples: Sequence[Example],
    config: TrainConfig,
    weights: EncoderWeights,
    heads: Heads,
    seen_earlier: Sequence[str],
    device: str,
    listener: Listener,
) -> tuple[Path, ModelCard]:
    """Check half precision and choose the map's limits, then write the model's folder."""
    readout, target = heads.readout, Run(config.out).model
    drift = measure_drift(examples, config, weights, as_slide_readout(readout), device, listener)
    held_out = [(_cell_head(one), example.slide) for one, example in heads.held_out]
    limits = choose_limits(held_out, config, open_encoder(weights, device), listener)
    fitted = [example.slide for example in examples if example.slide.split == "train"]
    seen = {*seen_earlier, *(example.slide.fingerprint for example in examples)}
    listener(Progress("Saving the model"))
    with replacing_files(target, "model") as draft:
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
                patients=len({slide.group for slide in fitted}),
                slides_per_grade=[sum(slide.isup == grade for slide in fitted) for grade in GRADES],  # type: ignore[arg-type]
                fingerprints=tuple(sorted(seen)),
            ),
            validation=heads.figures,
            distance_limits=heads.limits,
            half_precision_drift=drift,
            pattern_map=limits,
        )
        (draft / CARD_FILE).write_bytes(card.model_dump_json(indent=2).encode())
    # While torch is loaded anyway, so that the first grading starts as quickly as later ones.
    open_readout(target / HEAD_FILE, card.head_sha256, device)
    return target, card
