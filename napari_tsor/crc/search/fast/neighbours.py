"""K nearest neighbours. Patients who tie for the last place share it."""

import numpy as np

from napari_tsor.crc.search.fast.auroc import fold_aurocs
from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats, Ints


def scores(folds: Folds, n_neighbors: int, weights: str, p: int) -> Floats:
    """Return the share of events among each held-out patient's neighbours."""
    decay = 1 / p if weights == "distance" else 0.0  # the distances are kept as p-th powers
    return _scores(folds.x, folds.survivors, folds.training, n_neighbors, decay, p)


def scores_of_changes(folds: Folds, subset: Ints, changes: Ints, sign: int, k: int) -> Floats:
    """Return the mean AUROC after adding (sign 1) or removing (-1) each feature in `changes`."""
    votes = _votes_after(folds.x, folds.survivors, folds.training, subset, changes, sign, k)
    y, training = np.tile(folds.y, (len(changes), 1)), np.tile(folds.training, len(changes))
    return fold_aurocs(votes.reshape(y.shape), y, training).reshape(len(changes), -1).mean(axis=1)


@compiled
def _votes_after(
    x: Floats, survivors: Ints, training: Ints, subset: Ints, changes: Ints, sign: int, k: int
) -> Floats:
    folds, _, patients = x.shape
    votes = np.zeros((len(changes), folds, patients))
    for fold in range(folds):
        base, changed = np.empty(training[fold]), np.empty(training[fold])
        for patient in range(training[fold], patients):
            base[:] = 0
            for feature in subset:
                _add_powers(base, x[fold, feature], patient, 1.0, 2)
            for number, feature in enumerate(changes):
                for other in range(len(base)):
                    changed[other] = base[other]
                _add_powers(changed, x[fold, feature], patient, float(sign), 2)
                votes[number, fold, patient] = _vote(changed, survivors[fold], k, 0.0)
    return votes


@compiled
def _scores(x: Floats, survivors: Ints, training: Ints, k: int, decay: float, p: int) -> Floats:
    folds, features, patients = x.shape
    votes = np.zeros((folds, patients))
    for fold in range(folds):
        for patient in range(training[fold], patients):
            powers = np.zeros(training[fold])
            for feature in range(features):
                _add_powers(powers, x[fold, feature], patient, 1.0, p)
            votes[fold, patient] = _vote(powers, survivors[fold], k, decay)
    return votes


@compiled
def _add_powers(out: Floats, x: Floats, patient: int, sign: float, p: int) -> None:
    """Add `sign` times the p-th power of each patient's distance from `patient` to `out`."""
    own = x[patient]
    for other in range(len(out)):
        gap = abs(x[other] - own)
        square = gap * gap
        if p >= 4:
            even = square * square
        elif p >= 2:
            even = square
        else:
            even = 1.0
        out[other] += sign * even * (gap if p % 2 else 1.0)


@compiled
def _vote(distances: Floats, survivors: int, k: int, decay: float) -> float:
    """Return the share of events among the k nearest, each weighed by distance ** -`decay`."""
    # Counting is far faster than sorting, so bisect for a radius that holds exactly k.
    total = 0.0
    for other in range(len(distances)):
        total += abs(distances[other])
    inner, outer, radius = -1e-9, total + 1, total / len(distances) / 2
    inside, within = 0, len(distances)
    while inside < k < within and outer - inner > 1e-12 * (1 + outer):
        count = _count(distances, radius)
        if count <= k:
            inner, inside = radius, count
        else:
            outer, within = radius, count
        radius = (inner + outer) / 2
    tied_share = (k - inside) / (within - inside)
    if not decay:
        events = _count(distances[survivors:], inner)
        return (events + tied_share * (_count(distances[survivors:], outer) - events)) / k
    twins = _count(distances, 0.0)
    if twins:
        return _count(distances[survivors:], 0.0) / twins
    for_event = for_all = 0.0
    reach = outer if tied_share else inner
    for other, distance in enumerate(distances):
        if distance <= reach:
            weight = distance**-decay
            if distance > inner:
                weight *= tied_share
            for_all += weight
            if other >= survivors:
                for_event += weight
    return for_event / for_all


@compiled
def _count(distances: Floats, radius: float) -> int:
    count = 0
    for other in range(len(distances)):
        if distances[other] <= radius:
            count += 1
    return count
