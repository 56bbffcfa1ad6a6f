"""Agreement with the labels, and bootstrap intervals that resample whole patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_tsor.prostate.evaluation.results import Estimate, Scores
from napari_tsor.prostate.gleason import GRADES

RESAMPLES = 2000
_AT_ONCE = 100
_MIN_DEFINED = 0.9  # of the resamples, for an interval to mean anything


@dataclass(frozen=True)
class Predictions:
    labels: NDArray[np.int64]
    grades: NDArray[np.int64]
    p_cancer: NDArray[np.float64]
    groups: NDArray[Any]

    def where(self, chosen: Sequence[bool]) -> "Predictions":
        return Predictions(*(column[list(chosen)] for column in vars(self).values()))

    @property
    def confusion(self) -> list[list[int]]:
        return _confusions(self, np.ones((1, len(self.labels))))[0].astype(int).tolist()


def score(predictions: Predictions) -> Scores:
    names, group_of = np.unique(predictions.groups, return_inverse=True)
    random, count = np.random.default_rng(0), len(names)
    draws = (
        random.multinomial(count, np.full(count, 1 / count), _AT_ONCE)[:, group_of]
        for _ in range(RESAMPLES // _AT_ONCE)
    )
    resampled = [weighted_metrics(predictions, weights) for weights in draws]
    metrics = {}
    for name, (value,) in weighted_metrics(predictions, np.ones((1, len(group_of)))).items():
        values = np.concatenate([batch[name] for batch in resampled])
        low = high = None
        # With no error to resample, "1.00 to 1.00" would claim a certainty that is not there.
        if np.isfinite(values).mean() >= _MIN_DEFINED and np.nanmin(values) < np.nanmax(values):
            low, high = np.nanpercentile(values, [2.5, 97.5]).tolist()
        metrics[name] = Estimate(value=value if np.isfinite(value) else None, low=low, high=high)
    return Scores(slides=len(group_of), metrics=metrics)


@np.errstate(invalid="ignore", divide="ignore")
def weighted_metrics(predictions: Predictions, weights: Any) -> dict[str, NDArray[np.float64]]:
    """One value for each row of `weights`, which says how often each slide was drawn."""
    observed = _confusions(predictions, weights)
    total, labelled, given = observed.sum(axis=(1, 2)), observed.sum(2), observed.sum(1)
    right = np.diagonal(observed, axis1=1, axis2=2)
    penalty = np.square(np.subtract.outer(GRADES, GRADES))  # equation 12
    by_chance = np.einsum("bi,ij,bj->b", labelled, penalty, given) / total
    kappa = 1 - (observed * penalty).sum(axis=(1, 2)) / by_chance
    found, cleared = observed[:, 1:, 1:].sum(axis=(1, 2)), observed[:, 0, 0]
    cancers = total - labelled[:, 0]
    return {
        "kappa": np.where((labelled > 0).sum(axis=1) > 1, kappa, np.nan),
        "accuracy": right.sum(axis=1) / total,
        "f1": np.nanmean(2 * right / (labelled + given), axis=1),
        "detection_accuracy": (found + cleared) / total,
        "detection_f1": 2 * found / (cancers + total - given[:, 0]),
        "detection_auc": weighted_auc(predictions.labels > 0, predictions.p_cancer, weights),
        "sensitivity": found / cancers,
        "specificity": cleared / labelled[:, 0],
    }


@np.errstate(invalid="ignore")
def weighted_auc(is_positive: Any, scores: Any, weights: Any) -> NDArray[np.float64]:
    values, ranks = np.unique(scores, return_inverse=True)
    positive, negative = (
        _totals(ranks, len(values), weights * side) for side in (is_positive, ~is_positive)
    )
    below = negative.cumsum(axis=1) - negative / 2  # a tie counts half
    return (positive * below).sum(axis=1) / (positive.sum(axis=1) * negative.sum(axis=1))


def _confusions(predictions: Predictions, weights: Any) -> NDArray[np.float64]:
    side = len(GRADES)
    cells = side * predictions.labels + predictions.grades
    return _totals(cells, side * side, weights).reshape(-1, side, side)


def _totals(bins: Any, count: int, weights: Any) -> NDArray[np.float64]:
    members = (np.ones(len(bins)), (np.arange(len(bins)), bins))
    return weights @ sparse.csr_array(members, shape=(len(bins), count))
