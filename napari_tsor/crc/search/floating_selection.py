"""The paper's feature selection (Figures 2 and 3, Table 2): SFFS and SFBS.

These are the sequential floating forward and backward searches of Pudil, Novovicova and Kittler
(1994). The paper does not say which classifier scores a subset; here it is KNN.
"""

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
"""The best score of each subset size, and the features that gave it."""


def neighbours_for(folds: Folds) -> int:
    """Return KNN's k. A wide neighbourhood, like the paper's 28 and 36, gives a steady score."""
    return int(np.clip(folds.training.min() // 5, 3, 50))


def floating_search(folds: Folds, k: int, backward: bool, until: int) -> Scored:
    """Return the best subset of each size, searching until `until` features are left or chosen.

    Each step adds (or removes) the best feature, then undoes earlier steps for as long as that
    gains.
    """
    chosen = np.full(folds.x.shape[1], backward)
    best: Scored = {}

    def best_change(adding: bool, but: int = -1) -> tuple[float, int]:
        changes = np.flatnonzero((chosen != adding) & (np.arange(len(chosen)) != but))
        sign = 1 if adding else -1
        scores = scores_of_changes(folds, np.flatnonzero(chosen), changes, sign, k).round(12)
        return float(scores.max()), int(changes[scores.argmax()])

    def keep(value: float) -> None:
        size = int(chosen.sum())
        if size not in best or value > best[size][0]:
            best[size] = value, tuple(np.flatnonzero(chosen).tolist())

    if backward:
        keep(round(_knn(folds, k), 12))
    while chosen.sum() != until:
        checkpoint(len(best) / len(chosen))
        value, last = best_change(adding=not backward)
        chosen[last] = not backward
        keep(value)
        while np.sum(chosen != backward) > 2:
            undone, feature = best_change(adding=backward, but=last)
            size_after = int(chosen.sum()) + (1 if backward else -1)
            if undone <= max(value, best[size_after][0]):
                break
            chosen[feature], value = backward, undone
            keep(value)
    return best


def select(x: Floats, y: Mask, backward: bool, budget: SearchBudget, seed: Sequence[int]) -> Ints:
    """Run one search on random folds of its own, and return the best subset's columns.

    Among subsets that score the same, the smallest wins.
    """
    shortlist = np.sort(np.argsort(-strength(x, y), kind="stable")[: budget.shortlist])
    count = min(budget.folds, int(y.sum()), int((~y).sum()))
    held_out = held_out_masks(y.astype(int), count, 1, np.random.default_rng(seed))
    folds = Folds.prepare(x[:, shortlist], y, held_out)
    most = min(len(shortlist), budget.most_features or len(shortlist))
    best = floating_search(folds, neighbours_for(folds), backward, 1 if backward else most)
    size = max(range(1, most + 1), key=lambda size: best[size][0])
    return shortlist[list(best[size][1])]


def strength(x: Floats, y: Mask) -> Floats:
    """Return how far each feature's own AUROC lies from one half."""
    return np.abs(rankdata(x, axis=0)[y].mean(axis=0) - (len(y) + 1) / 2) / (~y).sum()


def ranking(subsets: Sequence[Ints], x: Floats, y: Mask) -> Ints:
    """Return all columns, the most often selected first. The stronger wins a tie."""
    frequencies = np.bincount(np.concatenate(subsets), minlength=x.shape[1])
    return np.lexsort((-strength(x, y), -frequencies))


def best_size(ranked: Folds) -> int:
    """Return how many features score best when they are added in the order given."""
    k, sizes = neighbours_for(ranked), range(1, ranked.x.shape[1] + 1)
    scores = [_knn(ranked.with_features(np.arange(size)), k) for size in sizes]
    return int(np.argmax(scores)) + 1


def _knn(folds: Folds, k: int) -> float:
    return float(fold_scores("KNN", {"n_neighbors": k, "weights": "uniform", "p": 2}, folds).mean())
