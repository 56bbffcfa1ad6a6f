"""Gaussian naive Bayes."""

import numpy as np

from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats

_SMOOTHING = 1e-9  # scikit-learn's, for features of unit variance


def scores(folds: Folds) -> Floats:
    """Return log odds, which keep their order where a probability would round to 1."""
    result = np.zeros(folds.y.shape)
    for x, split, end, out in zip(folds.x, folds.survivors, folds.training, result, strict=True):
        for sign, group in ((-1, x[:, :split]), (1, x[:, split:end])):
            distance = x[:, end:] - group.mean(axis=1, keepdims=True)
            out[end:] -= sign * (0.5 / (group.var(axis=1) + _SMOOTHING)) @ distance**2
    return result
