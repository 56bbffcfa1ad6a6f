"""Logistic regression with an L1 or L2 penalty, which covers the intercept as in liblinear."""

import numpy as np

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.search.fast.descent import newton_step
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats, Ints


def scores(folds: Folds, C: float, balanced: bool, l1_ratio: float) -> Floats:
    """Return each patient's log odds."""
    count, features, patients = folds.x.shape
    # Rows of a round length are added up much faster.
    x = np.zeros((count, features + 1, patients + -patients % 32))
    x[:, :-1, :patients], x[:, -1] = folds.x, 1
    costs = C * folds.class_weights(balanced)
    weights = _fit(x, folds.survivors, folds.training, costs, float(l1_ratio))
    return (weights[:, None] @ x)[:, 0, :patients].copy()


@compiled
def _fit(x: Floats, survivors: Ints, training: Ints, costs: Floats, l1_ratio: float) -> Floats:
    weights = np.zeros(x.shape[:2])
    for fold in range(len(x)):
        n, w = training[fold], weights[fold]
        fitted, slope, curve = np.zeros(n), np.zeros(x.shape[2]), np.zeros(x.shape[2])
        first_gain = 0.0
        for _ in range(100):
            for i in range(n):
                is_event = int(i >= survivors[fold])
                chance = 1 / (1 + np.exp(-fitted[i]))
                slope[i] = costs[fold, is_event] * (chance - is_event)
                curve[i] = costs[fold, is_event] * chance * (1 - chance)
            step, moved, gain = newton_step(x[fold], slope, curve, w, l1_ratio, 1 - l1_ratio)
            largest = 0.0
            for i in range(n):
                largest = max(largest, abs(moved[i]))
            share = min(1.0, 4 / largest)  # the curvature holds only nearby
            for i in range(n):
                fitted[i] += share * moved[i]
            for feature in range(len(w)):
                w[feature] += share * step[feature]
            first_gain = first_gain or gain
            if gain <= 1e-7 * first_gain:
                break
    return weights
