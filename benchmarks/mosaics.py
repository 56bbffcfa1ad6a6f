"""Each preset's accuracy on a cohort's test rows, as they are and with the stain randomised.

    python benchmarks/mosaics.py FOLDER --out DIR [--train-only]

FOLDER holds `slides/`, `labels.csv` with a split column, and `patch_truth.csv` (image_id, x, y,
pattern), which is used for scoring alone. Finished runs in DIR are kept.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from common import print_row
from sklearn.metrics import balanced_accuracy_score

from napari_tsor import EvaluateConfig, TrainConfig, evaluate, train
from napari_tsor.progress import ignore
from napari_tsor.prostate.cohorts.cohort import load_cohort
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.inference.embedding import embed
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.runtime.devices import choose_device, open_encoder
from napari_tsor.prostate.model_card import ENCODER_FILE, HEAD_FILE
from napari_tsor.prostate.training.module_record import read_record
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.prostate.tsor.module1 import PatternHead
from napari_tsor.prostate.tsor.stain import PLAIN, Restained
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.storage import sha256_of


def grading(config, randomise_stain):
    out = config.out / f"evaluation-{'restained' if randomise_stain else 'plain'}"
    places = {"slides": config.slides, "labels": config.labels, "models": [config.out], "out": out}
    (model,) = evaluate(
        EvaluateConfig(**places, randomise_stain=randomise_stain, overwrite=True)
    ).models
    return model.metrics["kappa"].value, model.metrics["detection_auc"].value, model.slides


@torch.no_grad()
def patch_labels(config, randomise_stain):
    """The balanced accuracy of the run's pattern head, which is not told any slide's score."""
    folder = config.out / "module1" if config.module == 1 else config.out / "model"
    weights = pretrained_encoder(config, ignore)
    if (file := folder / ENCODER_FILE).exists():
        weights = EncoderWeights(weights.card.model_copy(update={"sha256": sha256_of(file)}), file)
    state = safetensors.torch.load_file(folder / HEAD_FILE)
    head = PatternHead(len(state["patterns.centre"]))
    head.load_state_dict({name: state[f"patterns.{name}"] for name in head.state_dict()})
    encoder, side = open_encoder(weights, choose_device("auto")), weights.card.patch_px
    with config.labels.with_name("patch_truth.csv").open() as rows:
        truth = {
            (row["image_id"], int(row["y"]) // side, int(row["x"]) // side): int(row["pattern"])
            for row in csv.DictReader(rows)
        }
    pairs = []
    for case in load_cohort(config.slides, config.labels).slides:
        if case.split == "test":
            with Slide(case.path) as slide:
                view = Restained(case.fingerprint, 0) if randomise_stain else PLAIN
                bag = embed(screen(slide, slide.pixel_size, weights.card.grid), encoder, view=view)
            found = head(torch.tensor(bag.embeddings)).argmax(dim=1)
            labels = [truth[case.name, row, column] for row, column in bag.cells.tolist()]
            pairs += zip(labels, np.take(PATTERNS, found), strict=True)
    return balanced_accuracy_score(*np.transpose(pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--presets", nargs="+", default=["quick", "best"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--module", type=int, choices=[1], help="score Module 1 alone")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--train-only", action="store_true")
    options = parser.parse_args()
    shared = {"slides": options.folder / "slides", "labels": options.folder / "labels.csv"}
    shared |= {"module": options.module, "epochs": options.epochs}
    names = ["patch labels"]
    if not options.module:
        names += ["kappa", "detection AUC", "graded"]
    print_row("preset", "stain", *names)
    for preset in options.presets:
        runs = [
            TrainConfig(**shared, preset=preset, seed=seed, out=options.out / f"{preset}-{seed}")
            for seed in options.seeds
        ]
        for config in runs:
            record = read_record(config.out / f"module{config.modules[-1]}")
            if not (record and record.finished):
                train(config)
        for restained in () if options.train_only else (False, True):
            figures = [
                (patch_labels(run, restained), *(() if run.module else grading(run, restained)))
                for run in runs
            ]
            cells = (
                f"{np.mean(seeds):.3g} ({', '.join(f'{one:.2g}' for one in seeds)})"
                for seeds in zip(*figures, strict=True)
            )
            print_row(preset, "randomised" if restained else "as it is", *cells)


if __name__ == "__main__":
    main()
