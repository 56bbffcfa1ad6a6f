"""Penalised Cox regression, which learns from censored patients too. It is not in the paper."""

import numpy as np

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search.fast.auroc import fold_aurocs
from napari_tsor.crc.search.fast.compiler import compiled
from napari_tsor.crc.search.fast.descent import newton_step
from napari_tsor.crc.search.run_tasks import checkpoint
from napari_tsor.crc.search.tpe import Tuned
from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.types import Floats, Ints, Mask

PENALTIES = ("lasso", "ridge")
_STEPS = 16


def tune(training: TrainingSet) -> Tuned:
    """Choose the penalty by cross-validated partial likelihood, which is steadier than AUROC."""
    x, outcome, held_out = training.x, training.outcome, training.held_out
    grid = {penalty: strengths(x, outcome, penalty) for penalty in PENALTIES}
    settings = [
        {"penalty": penalty, "strength": float(strength)}
        for penalty, steps in grid.items()
        for strength in steps
    ]
    likelihood, aurocs = np.zeros(len(settings)), []
    for fold, test in enumerate(held_out):
        checkpoint(fold / len(held_out))
        paths = [path(x[~test], outcome[~test], penalty, steps) for penalty, steps in grid.items()]
        scores = x @ np.vstack(paths).T
        likelihood += log_likelihoods(scores, outcome)
        likelihood -= log_likelihoods(scores[~test], outcome[~test])
        rows = test & training.labelled
        y = np.tile(training.y[rows], (len(settings), 1))
        aurocs.append(fold_aurocs(scores[rows].T.copy(), y, np.zeros(len(y), np.int64)))
    best = int(likelihood.argmax())
    return Tuned(settings[best], np.array(aurocs)[:, best])


def coefficients(training: TrainingSet, rows: Mask, penalty: str, strength: float) -> Floats:
    """Fit the patients in `rows` with the settings from `tune`, and return the coefficients."""
    steps = strengths(training.x, training.outcome, penalty)
    return path(training.x[rows], training.outcome[rows], penalty, steps[steps >= strength])[-1]


def strengths(x: Floats, outcome: Outcome, penalty: str) -> Floats:
    """Return the penalties to try, per patient, from one that leaves almost no model down."""
    if penalty == "ridge":
        return np.geomspace(30, 0.01, _STEPS // 2)
    strongest = max(np.abs(outcome.residuals() @ x).max() / len(x), 1e-6)
    lightest = 0.1 if len(x) < 5 * x.shape[1] else 0.03
    return strongest * np.geomspace(0.9, lightest, _STEPS)


def path(x: Floats, outcome: Outcome, penalty: str, strengths: Floats) -> Floats:
    """Return a row of coefficients for each strength. `x` is standardised; ties follow Breslow."""
    if penalty == "ridge" and x.shape[1] > len(x):
        # Ridge is the same after a rotation, and the patients span only so many directions.
        left, lengths, right = np.linalg.svd(x, full_matrices=False)
        return path(left * lengths, outcome, penalty, strengths) @ right
    order, first = _in_time_order(outcome)
    rows = np.ascontiguousarray((x - x.mean(axis=0))[order].T)
    weights = [np.zeros(len(rows))]
    for strength in strengths * len(x):
        l1, l2 = (0.0, strength) if penalty == "ridge" else (strength, 0.0)
        weights.append(_fit(rows, outcome.event[order], first, weights[-1], l1, l2))
    return np.array(weights[1:])


def log_likelihoods(scores: Floats, outcome: Outcome) -> Floats:
    """Return the partial log likelihood of each column of `scores`."""
    order, first = _in_time_order(outcome)
    at_risk = np.logaddexp.accumulate(scores[order][::-1])[::-1][first]
    return (scores[order] - at_risk)[outcome.event[order]].sum(axis=0)


def _in_time_order(outcome: Outcome) -> tuple[Ints, Ints]:
    """Return the order by time, and for each patient in it the first one with the same time."""
    order = np.argsort(outcome.years, kind="stable")
    return order, np.searchsorted(outcome.years[order], outcome.years[order])


@compiled
def _fit(x: Floats, event: Mask, first: Ints, start: Floats, l1: float, l2: float) -> Floats:
    """Return the coefficients, found by Newton steps from `start`. `x` has a row per feature."""
    n, weights = len(event), start.copy()
    fitted, hazard, at_risk = np.zeros(n), np.empty(n), np.zeros(n + 1)
    slope, curve = np.empty(n), np.empty(n)
    for feature in range(len(x)):
        for i in range(n):
            fitted[i] += weights[feature] * x[feature, i]
    for _ in range(200):
        jumps = np.zeros(n)
        for i in range(n - 1, -1, -1):
            hazard[i] = np.exp(fitted[i])
            at_risk[i] = at_risk[i + 1] + hazard[i]
            jumps[first[i]] += event[i]
        cumulative = 0.0
        for i in range(n):
            cumulative += jumps[i] / at_risk[i]
            curve[i] = hazard[i] * cumulative  # an upper bound, so steps do not overshoot
            slope[i] = curve[i] - event[i]
        step, moved, gain = newton_step(x, slope, curve, weights, l1, l2)
        largest = 0.0
        for i in range(n):
            largest = max(largest, abs(moved[i]))
        share = min(1.0, 2 / largest)
        for i in range(n):
            fitted[i] += share * moved[i]
        for feature in range(len(x)):
            weights[feature] += share * step[feature]
        if gain < 1e-4:
            break
    return weights
