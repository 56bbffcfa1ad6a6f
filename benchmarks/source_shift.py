"""Which head holds up on tissue from other slides, judged on the training mosaics alone.

    python benchmarks/source_shift.py FOLDER

Training mosaics share their source slides, so plain cross-validation flatters. Here, patches that
share a tile are taken for one source, and each of four folds holds sources out: a mosaic's patches
are swapped for others of the same class from the right side. The heads see slide labels alone.
"""

import csv
import dataclasses
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import torch
from common import print_row
from recipes import single, training_examples
from scipy.sparse.csgraph import connected_components

from napari_tsor.prostate.inference.embedding import Bag
from napari_tsor.prostate.training.heads import validation
from napari_tsor.slides.slide import Slide

FOLDS, PLAIN_GRID_VIEWS = 4, (0, 2, 4, 6)


def sources(examples):
    small = []
    for example in examples:
        with Slide(example.slide.path) as slide:
            for row, column in example.views[0].cells.tolist():
                green = slide.read(0, 256 * column, 256 * row, 256, 256)[..., 1].astype(np.float32)
                small.append(cv2.resize(green, (16, 16), interpolation=cv2.INTER_AREA))
    tiles = np.reshape(small, (-1, 2, 8, 2, 8)).swapaxes(2, 3).reshape(-1, 8, 8)
    tiles -= tiles.mean(axis=(1, 2), keepdims=True)
    tiles /= np.linalg.norm(tiles, axis=(1, 2), keepdims=True)
    turned = [np.rot90(side, turn, (1, 2)) for side in (tiles, tiles[:, ::-1]) for turn in range(4)]
    same = np.max([np.tensordot(tiles, one, ((1, 2), (1, 2))) for one in turned], axis=0) > 0.995
    return connected_components(same.reshape(len(small), 4, -1, 4).any(axis=(1, 3)))[1]


def main(folder):
    examples = training_examples(folder / "slides", folder / "labels.csv")
    with (folder / "patch_truth.csv").open() as file:
        rows = list(csv.DictReader(file))
    truth = {(r["image_id"], int(r["y"]) // 256, int(r["x"]) // 256): r["pattern"] for r in rows}
    classes = np.array(
        [truth[e.slide.name, *c] for e in examples for c in e.views[0].cells.tolist()]
    )
    views = [np.concatenate([e.views[n].embeddings for e in examples]) for n in PLAIN_GRID_VIEWS]
    source, fold = sources(examples), np.zeros(len(classes), int)
    for name in set(classes):
        for rank, (one, _) in enumerate(Counter(source[classes == name]).most_common()):
            fold[(source == one) & (classes == name)] = (0, 1, 2, 3, 3, 2, 1, 0)[rank % 8]

    def cohort(allowed, random):
        places = [random.choice(np.flatnonzero(allowed & (classes == name))) for name in classes]
        places = np.where(allowed, np.arange(len(classes)), places).reshape(len(examples), -1)
        shares = np.ones(places.shape[1], np.float32)
        return [
            dataclasses.replace(example, views=[Bag(view[bag], shares, None) for view in views])
            for example, bag in zip(examples, places, strict=True)
        ]

    figures = {"attention head alone": [], "with the composition head": []}
    for seed in range(2 * FOLDS):
        random, is_held_out = np.random.default_rng(seed), fold == seed % FOLDS
        (readout,) = single(cohort(~is_held_out, random), seed)
        bags = [(bag, e.slide.isup) for e in cohort(is_held_out, random) for bag in e.views]
        inputs = [(torch.tensor(b.embeddings).float(), torch.tensor(b.shares)) for b, _ in bags]
        for found, head in zip(figures.values(), (None, readout.composition), strict=True):
            readout.composition = head
            logits = np.stack([readout(*bag)[0].detach() for bag in inputs])
            card = validation.figures("", logits, np.array([grade for _, grade in bags]))
            found.append((card.kappa, card.detection_auc))
    print_row("heads", "kappa", "detection AUC")
    for name, found in figures.items():
        print_row(name, *(f"{value:.3f}" for value in np.mean(found, axis=0)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
