"""Sequential floating selection (Pudil, Novovicova and Kittler, 1994), scored with KNN."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.search.classifiers import fold_scores
from napari_tsor.crc.search.fast.neighbours import scores_of_changes
from napari_tsor.crc.search.folds import Folds, held_out_masks
from napari_tsor.crc.search.run_tasks import checkpoint
from napari_tsor.crc.types import Floats, Ints, Mask

Scored = dict[int, tuple[float, tuple[int, ...]]]
"""For each size, the best score and the features that gave it."""


def neighbours_for(folds: Folds) -> int:
    """A wide neighbourhood, like the paper's 28 and 36, gives a steady score."""
    return int(np.clip(folds.training.min() // 5, 3, 50))


def floating_search(folds: Folds, k: int, backward: bool, until: int) -> Scored:
    """Add (or remove) the best feature, then undo earlier steps for as long as that gains."""
    chosen = np.full(folds.x.shape[1], backward)
    best: Scored = {}

    def best_change(adding: bool, but: int = -1) -> tuple[float, int]:
        changes = np.flatnonzero((chosen != adding) & (np.arange(len(chosen)) != but))
        sign = 1 if adding else -1
        scores = scores_of_changes(folds, np.flatnonzero(chosen), changes, sign, k).round(12)
        return float(scores.max()), int(changes[scores.argmax()])

    def keep(value: float) -> None:
        if value > best.get(int(chosen.sum()), (-1.0,))[0]:
            best[int(chosen.sum())] = value, tuple(np.flatnonzero(chosen).tolist())

    if backward:
        keep(round(_knn(folds, k), 12))
    while chosen.sum() != until:
        checkpoint(len(best) / len(chosen))
        value, last = best_change(adding=not backward)
        chosen[last] = not backward
        keep(value)
        while np.sum(chosen != backward) > 2:
            undone, feature = best_change(adding=backward, but=last)
            if undone <= max(value, best[int(chosen.sum()) + (1 if backward else -1)][0]):
                break
            chosen[feature], value = backward, undone
            keep(value)
    return best


def select(x: Floats, y: Mask, backward: bool, protocol: SearchBudget, seed: Sequence[int]) -> Ints:
    """One run on a random partition of its own: the best subset, the smallest among equals."""
    shortlist = np.sort(np.argsort(-strength(x, y), kind="stable")[: protocol.shortlist])
    count = min(protocol.folds, int(y.sum()), int((~y).sum()))
    held_out = held_out_masks(y.astype(int), count, 1, np.random.default_rng(seed))
    folds = Folds.prepare(x[:, shortlist], y, held_out)
    most = min(len(shortlist), protocol.most_features or len(shortlist))
    best = floating_search(folds, neighbours_for(folds), backward, 1 if backward else most)
    size = max(range(1, most + 1), key=lambda size: best[size][0])
    return shortlist[list(best[size][1])]


def strength(x: Floats, y: Mask) -> Floats:
    """How far each feature's own AUROC lies from one half."""
    return np.abs(rankdata(x, axis=0)[y].mean(axis=0) - (len(y) + 1) / 2) / (~y).sum()


def frequencies(subsets: Sequence[Ints], features: int) -> Ints:
    return np.bincount(np.concatenate(subsets), minlength=features)


def ranking(subsets: Sequence[Ints], x: Floats, y: Mask) -> Ints:
    """All features, the most often selected first."""
    return np.lexsort((-strength(x, y), -frequencies(subsets, x.shape[1])))


def best_size(ranked: Folds) -> int:
    """How many features score best when they are added in the order in which they stand."""
    k, sizes = neighbours_for(ranked), range(1, ranked.x.shape[1] + 1)
    scores = [_knn(ranked.with_features(np.arange(size)), k) for size in sizes]
    return int(np.argmax(scores)) + 1


def _knn(folds: Folds, k: int) -> float:
    return float(fold_scores("KNN", {"n_neighbors": k, "weights": "uniform", "p": 2}, folds).mean())
