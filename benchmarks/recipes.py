"""Which additions help, by cross-validation on the training slides with the encoder frozen.

    python benchmarks/recipes.py --labels TABLE FOLDER

It scores the attention head alone, and trains on no test row. Figures are means of three seeds.
"""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import torch
from common import argument_parser, print_row

from napari_tsor import TrainConfig
from napari_tsor.progress import ignore
from napari_tsor.prostate.presets import FROZEN
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.data.embed_cohort import embed_slides
from napari_tsor.prostate.training.heads import validation
from napari_tsor.prostate.training.heads.fitting import fit_readout, padded
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.prostate.tsor.module1 import bag_probabilities, pattern_f1, pattern_targets
from napari_tsor.prostate.tsor.ordinal import grade_probabilities

SEEDS = range(3)
NOISY_BEYOND = 1.5  # grades between a label and the out-of-fold mean


def rounds(examples, seed):
    for fitted, held_out in validation.folds([e.slide for e in examples], seed):
        yield [examples[i] for i in fitted], [examples[i] for i in held_out]


def single(examples, seed, views=None, top_k=FROZEN.top_k):
    if views:
        examples = [dataclasses.replace(e, views=[e.views[n] for n in views]) for e in examples]
    settings = FROZEN.model_copy(update={"top_k": top_k})
    return [fit_readout(examples, settings, seed, lambda *_: None)]


def fold_ensemble(examples, seed):
    return [single(fitted, seed)[0] for fitted, _ in rounds(examples, seed)]


def without_noisy_labels(examples, seed):
    kept = []
    for fitted, held_out in rounds(examples, seed):
        means = grade_probabilities(predict(single(fitted, seed), held_out)[0]) @ np.arange(6)
        pairs = zip(held_out, means, strict=True)
        kept += [
            example for example, mean in pairs if abs(mean - example.slide.isup) < NOISY_BEYOND
        ]
    return single(kept, seed)


def with_wrong_labels(fit):
    """Gives 15% of the slides that are fitted on a random grade."""

    def fit_on_noise(examples, seed):
        random, changed = np.random.default_rng(seed), list(examples)
        for index in random.choice(len(examples), round(0.15 * len(examples)), replace=False):
            case = examples[random.integers(len(examples))].slide
            wrong = dataclasses.replace(examples[index].slide, isup=case.isup, gleason=case.gleason)
            changed[index] = dataclasses.replace(examples[index], case=wrong)
        return fit(changed, seed)

    return fit_on_noise


@torch.no_grad()
def predict(readouts, examples, top_k=FROZEN.top_k):
    embeddings, shares = padded([example.views[0] for example in examples])
    logits = np.mean([readout.heads[0](embeddings, shares)[0] for readout in readouts], axis=0)
    return logits, bag_probabilities(readouts[0].patterns(embeddings), shares, top_k)


def cross_validate(examples, fit, seed):
    top_k = getattr(fit, "keywords", {}).get("top_k", FROZEN.top_k)
    parts = [(predict(fit(a, seed), b, top_k), b) for a, b in rounds(examples, seed)]
    cases = [example.slide for _, held_out in parts for example in held_out]
    logits, patterns = (np.concatenate([part[n] for part, _ in parts]) for n in (0, 1))
    figures = validation.figures("", logits, np.array([case.isup for case in cases]))
    f1 = pattern_f1(torch.tensor(patterns), torch.tensor(list(map(pattern_targets, cases))))
    return figures.kappa, figures.detection_auc, f1


def training_examples(slides, labels):
    config = TrainConfig(slides=slides, labels=labels, out=Path(), views=8)
    cases = [case for case in training_cohort(config, ignore).slides if case.split == "train"]
    weights = pretrained_encoder(config, ignore)
    return embed_slides(cases, config, weights, ignore)[0]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--only", default="", help="the recipes whose name has this text")
    options = parser.parse_args()
    examples = training_examples(options.slides[0], options.labels)
    recipes = {
        "one head: 8 views, half on shifted grids": single,
        "4 views, plain grid": functools.partial(single, views=(0, 2, 4, 6)),
        "4 views, half on shifted grids": functools.partial(single, views=(0, 1, 2, 3)),
        **{
            f"top k = {k}": functools.partial(single, top_k=k)
            for k in (1, 2, 3, 5)
            if k != FROZEN.top_k
        },
        "fold ensemble": fold_ensemble,
        "noisy labels removed": without_noisy_labels,
        "15% random labels": with_wrong_labels(single),
        "15% random labels, fold ensemble": with_wrong_labels(fold_ensemble),
        "15% random labels, noisy ones removed": with_wrong_labels(without_noisy_labels),
    }
    print_row("recipe", "kappa", "detection AUC", "pattern F1")
    for name, fit in recipes.items():
        if options.only in name:
            figures = np.mean([cross_validate(examples, fit, seed) for seed in SEEDS], axis=0)
            print_row(name, *(f"{value:.3f}" for value in figures))


if __name__ == "__main__":
    main()
