"""A random forest that grows only the branches that a held-out patient goes down.

It follows scikit-learn's rules but draws its own random numbers, so it differs from scikit-learn
as one seed does from another.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats, Ints, Mask


def scores(
    folds: Folds,
    n_estimators: int,
    criterion: str,
    max_features: int,
    max_depth: int | None,
    bootstrap: bool,
    balanced: bool,
) -> Floats:
    """Return each held-out patient's votes for the event, summed over the trees."""
    result = np.zeros(folds.y.shape)
    rng = np.random.default_rng(0)
    for fold, (x, weights) in enumerate(zip(folds.x, folds.class_weights(balanced), strict=True)):
        n = int(folds.training[fold])
        is_event = folds.y[fold, :n]
        counts: Ints = np.ones((n_estimators, n), np.int64)
        if bootstrap:  # class weights then act on the draw
            chances = weights[is_event.astype(int)]
            drawn = rng.choice(n, counts.shape, p=chances / chances.sum())
            drawn += n * np.c_[:n_estimators]
            counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
            weights = np.ones(2)
        # Both counts of a group of patients are packed into one number, which indexes these.
        events = np.arange(counts[:, is_event].sum(axis=1).max() + 1) * weights[1]
        survivors = np.c_[: counts[:, ~is_event].sum(axis=1).max() + 1] * weights[0]
        total = np.maximum(survivors + events, 1e-12)
        if criterion == "gini":
            impurity = survivors * events / total
        else:
            impurity = -xlogy(events, events / total) - xlogy(survivors, survivors / total)
        impurity[0, 0] = np.inf  # no split may leave one side empty
        order = np.argsort(x[:, :n]).astype(np.uint32)
        may_cut = np.diff(np.take_along_axis(x, order, axis=1)) > 1e-7
        packed = (counts * np.where(is_event, 1, len(events))).astype(np.uint32)
        tables = impurity.ravel(), (events / total).ravel()
        result[fold] = _grow(x, order, may_cut, packed, *tables, max_features, max_depth or n, rng)
    return result


@compiled
def _grow(
    x: Floats,
    order: NDArray[np.uint32],
    may_cut: Mask,
    trees: NDArray[np.uint32],
    impurity: Floats,
    event_share: Floats,
    max_features: int,
    max_depth: int,
    rng: np.random.Generator,
) -> Floats:
    """Grow a tree for each row of `trees`, and return the held-out patients' summed votes."""
    n, patients = trees.shape[1], x.shape[1]
    votes, features, here = np.zeros(patients), np.arange(len(x)), np.empty(n, np.uint32)
    depths = np.zeros(2 * n + 1, np.int64)
    for packed in trees:
        node_of, node, nodes = np.zeros(patients, np.int64), -1, 1
        while node + 1 < nodes:
            node += 1
            waiting, total = 0, np.uint32(0)
            for i in range(n, patients):
                if node_of[i] == node:
                    waiting += 1
            if not waiting:
                continue
            for i in range(n):
                here[i] = packed[i] if node_of[i] == node else np.uint32(0)
                total = np.uint32(total + here[i])
            best, feature, place = np.inf, 0, 0
            may_split = impurity[total] != 0 and depths[node] < max_depth
            for tried in range(len(x)):
                if not may_split or best == 0 or (tried >= max_features and best < np.inf):
                    break
                pick = tried + int(rng.random() * (len(x) - tried))
                features[tried], features[pick] = features[pick], features[tried]
                rows, cuts, left = order[features[tried]], may_cut[features[tried]], np.uint32(0)
                for at in range(n - 1):
                    left = np.uint32(left + here[rows[at]])
                    cost = impurity[left] + impurity[np.uint32(total - left)]
                    if cost < best and cuts[at]:
                        best, feature, place = cost, features[tried], at
            if best == np.inf:
                for i in range(n, patients):
                    if node_of[i] == node:
                        votes[i] += event_share[total]
                continue
            values, rows, below, above = x[feature], order[feature], place, place + 1
            while not here[rows[below]]:
                below -= 1
            while not here[rows[above]]:
                above += 1
            threshold = (values[rows[below]] + values[rows[above]]) / 2
            for i in range(patients):
                child = nodes + 1 if values[i] > threshold else nodes
                node_of[i] = child if node_of[i] == node else node_of[i]
            depths[nodes] = depths[nodes + 1] = depths[node] + 1
            nodes += 2
    return votes
