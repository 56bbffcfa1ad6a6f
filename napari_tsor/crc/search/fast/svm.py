"""Support vector machines, by sequential minimal optimisation (Fan, Chen and Lin, 2005)."""

import math

import numpy as np

from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats, Ints

_TOLERANCE = 1e-3  # scikit-learn's
_MOST_STEPS = 1_000_000


def scores(folds: Folds, C: float, balanced: bool, gamma: float | None = None) -> Floats:
    """Return decision values, with a radial kernel if `gamma` is given and else a linear one."""
    kernels = folds.x.transpose(0, 2, 1) @ folds.x
    if gamma is not None:
        halves = np.einsum("fii->fi", kernels) / 2
        kernels -= halves[:, :, None]
        kernels -= halves[:, None, :]
        kernels *= 2 * gamma
        # Numbers too small to matter are very slow to compute with.
        np.exp(np.maximum(kernels, -200, out=kernels), out=kernels)
    # With a large C a linear machine settles far sooner from the solution for a smaller one.
    doublings = 0 if gamma else max(0, math.ceil(math.log2(C)))
    limits = C * folds.class_weights(balanced) / 2**doublings
    return _scores(kernels, folds.survivors, folds.training, limits, doublings)


@compiled
def _scores(
    kernels: Floats, survivors: Ints, training: Ints, limits: Floats, doublings: int
) -> Floats:
    result = np.zeros(kernels.shape[:2])
    for fold, kernel in enumerate(kernels):
        n = training[fold]
        low, high, slack, own = np.zeros(n), np.zeros(n), np.ones(n), np.empty(n)
        for i in range(n):
            own[i] = kernel[i, i]
            if i < survivors[fold]:
                high[i] = limits[fold, 0]
            else:
                low[i], slack[i] = -limits[fold, 1], -1
        dual = np.zeros(n)
        offset = _solve(kernel, own, low, high, dual, slack)
        for _ in range(doublings):
            at_limit = 0
            for i in range(n):
                if dual[i] != 0 and (dual[i] == low[i] or dual[i] == high[i]):
                    at_limit += 1
            if not at_limit:
                break
            for i in range(n):
                low[i], high[i], dual[i] = 2 * low[i], 2 * high[i], 2 * dual[i]
                slack[i] = 2 * slack[i] - (1 if i < survivors[fold] else -1)
            offset = _solve(kernel, own, low, high, dual, slack)
        for patient in range(n, len(kernel)):
            total = 0.0
            for i in range(n):
                total += dual[i] * kernel[patient, i]
            result[fold, patient] = -total - offset
    return result


@compiled
def _solve(
    kernel: Floats, own: Floats, low: Floats, high: Floats, dual: Floats, slack: Floats
) -> float:
    """Optimise the signed `dual` weights in place, and return the intercept.

    `slack` is each label less its fitted value.
    """
    n = len(own)
    gains = np.empty(n)
    for _ in range(_MOST_STEPS):
        for t in range(n):
            gains[t] = slack[t] if dual[t] < high[t] else -np.inf
        i = _last_largest(gains)
        top, row, unsettled = slack[i], kernel[i], 0
        for t in range(n):
            gap = top - slack[t] if dual[t] > low[t] else 0.0
            gains[t] = gap * abs(gap) / max(own[i] + own[t] - 2 * row[t], 1e-12)
            if gap >= _TOLERANCE:
                unsettled += 1
        if not unsettled:
            break
        j = _last_largest(gains)
        step = (top - slack[j]) / max(own[i] + own[j] - 2 * row[j], 1e-12)
        step = min(step, high[i] - dual[i], dual[j] - low[j])
        dual[i] = high[i] if step == high[i] - dual[i] else dual[i] + step
        dual[j] = low[j] if step == dual[j] - low[j] else dual[j] - step
        other = kernel[j]
        for t in range(n):
            slack[t] -= step * (row[t] - other[t])
    free, total, bottom = 0, 0.0, np.inf
    for t in range(n):
        if dual[t] > low[t]:
            bottom = min(bottom, slack[t])
            if dual[t] < high[t]:
                free += 1
                total += slack[t]
    return total / free if free else (top + bottom) / 2


@compiled
def _last_largest(values: Floats) -> int:
    """Return the last place of the largest value.

    The floats are compared as integers of the same order, which the processor does in bulk.
    """
    bits = values.view(np.int64)
    largest, place = -(2**63), 0
    for t in range(len(bits)):
        largest = max(largest, bits[t] ^ (bits[t] >> 63 & 2**63 - 1))
    for t in range(len(bits)):
        place = max(place, t if bits[t] ^ (bits[t] >> 63 & 2**63 - 1) == largest else 0)
    return place
