"""Agreement with the labels, including the paper's equation 12 (quadratic weighted kappa)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_tsor.prostate.evaluation.results import MetricEstimate, Scores
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.stats import Floats, bootstrap, weighted_auc

_MIN_DEFINED = 0.9
"""A metric gets an interval only if this share of the bootstrap samples define it."""


@dataclass(frozen=True)
class Predictions:
    """One model's grades beside the labels, with an entry for each slide."""

    labels: NDArray[np.int64]
    grades: NDArray[np.int64]
    p_cancer: Floats
    groups: NDArray[Any]
    """Slides of one patient or core share a group, and are resampled together."""

    def where(self, chosen: Sequence[bool]) -> "Predictions":
        """Return the predictions of the chosen slides."""
        return Predictions(*(column[list(chosen)] for column in vars(self).values()))

    @property
    def confusion(self) -> list[list[int]]:
        """The number of slides with each label (rows) and each grade given (columns)."""
        return _confusions(self, np.ones((1, len(self.labels))))[0].astype(int).tolist()


def score(predictions: Predictions) -> Scores:
    """Return every metric, with an interval from bootstrap samples of whole patients."""
    groups, group_of = np.unique(predictions.groups, return_inverse=True)
    observed = weighted_metrics(predictions, np.ones((1, len(group_of))))
    batches = [
        weighted_metrics(predictions, counts[:, group_of])
        for counts in bootstrap(len(groups), np.random.default_rng(0))
    ]
    metrics = {
        name: _estimate(value, np.concatenate([batch[name] for batch in batches]))
        for name, (value,) in observed.items()
    }
    return Scores(slides=len(group_of), metrics=metrics)


def _estimate(value: float, resampled: Floats) -> MetricEstimate:
    if not np.isfinite(value):
        return MetricEstimate(value=None, low=None, high=None)
    defined = resampled[np.isfinite(resampled)]
    # With no error to resample, "1.00 to 1.00" would claim a certainty that is not there.
    if len(defined) / len(resampled) < _MIN_DEFINED or defined.min() == defined.max():
        return MetricEstimate(value=value, low=None, high=None)
    return MetricEstimate.from_bootstrap(value, defined)


@np.errstate(invalid="ignore", divide="ignore")
def weighted_metrics(predictions: Predictions, weights: Floats) -> dict[str, Floats]:
    """Return each metric for each row of `weights`, which says how often each slide was drawn."""
    observed = _confusions(predictions, weights)
    total, labelled, given = observed.sum(axis=(1, 2)), observed.sum(2), observed.sum(1)
    right = np.diagonal(observed, axis1=1, axis2=2)
    found, cleared = observed[:, 1:, 1:].sum(axis=(1, 2)), observed[:, 0, 0]
    cancers = total - labelled[:, 0]
    return {
        "kappa": np.array([_kappa(matrix) for matrix in observed]),
        "accuracy": right.sum(axis=1) / total,
        "f1": np.nanmean(2 * right / (labelled + given), axis=1),
        "detection_accuracy": (found + cleared) / total,
        "detection_f1": 2 * found / (cancers + total - given[:, 0]),
        "detection_auc": weighted_auc(predictions.p_cancer, predictions.labels > 0, weights),
        "sensitivity": found / cancers,
        "specificity": cleared / labelled[:, 0],
    }


def _kappa(confusion: Floats) -> float:
    """Return equation 12 for a confusion matrix, or NaN if all labels are the same."""
    # scikit-learn's takes many times as long, which a bootstrap would feel.
    from statsmodels.stats.inter_rater import cohens_kappa  # slow to load

    if np.count_nonzero(confusion.sum(axis=1)) < 2:
        return np.nan
    return cohens_kappa(confusion, wt="quadratic", return_results=False)


def _confusions(predictions: Predictions, weights: Floats) -> Floats:
    """Return a confusion matrix for each row of `weights`."""
    side = len(GRADES)
    in_cell = np.eye(side * side)[side * predictions.labels + predictions.grades]
    return (weights @ in_cell).reshape(-1, side, side)
