"""Held-out predictions, and what is learned from them: figures, calibration and limits."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.inference.runtime.base import Floats
from napari_tsor.prostate.model_card import DistanceLimits, ValidationCard
from napari_tsor.prostate.tsor.module3 import ordinal_loss
from napari_tsor.prostate.tsor.ordinal import grade_probabilities, most_likely_grade

_FOLDS = 5


def folds(slides: Sequence[LabelledSlide], seed: int) -> list[tuple[list[int], list[int]]]:
    """Return, for each fold, the positions of the slides to fit on and of those to hold out.

    The folds are stratified by grade, and each patient is on one side only.
    """
    grades, patients = [slide.isup for slide in slides], [slide.group for slide in slides]
    count = min(_FOLDS, len(set(patients)))
    splitter = StratifiedGroupKFold if np.bincount(grades).max() >= count else GroupKFold
    with warnings.catch_warnings(action="ignore"):  # a rare grade cannot be in every fold
        found = splitter(count, shuffle=True, random_state=seed).split(grades, grades, patients)
        return [(a.tolist(), b.tolist()) for a, b in found if len(a) and len(b)]


def figures(method: str, logits: Floats, truth: NDArray[np.int64]) -> ValidationCard:
    """Return kappa, accuracy and the detection AUC of held-out logits."""
    probabilities = grade_probabilities(logits)
    predicted = most_likely_grade(probabilities)
    kappa = auc = None
    if len(set(truth)) > 1:
        kappa = cohen_kappa_score(truth, predicted, labels=list(GRADES), weights="quadratic")
    if len(set(truth > 0)) > 1:
        auc = roc_auc_score(truth > 0, 1 - probabilities[:, 0])
    return ValidationCard(
        method=method,
        slides=len(truth),
        kappa=kappa,
        accuracy=float(np.mean(predicted == truth)),
        detection_auc=auc,
    )


def confusion(logits: Floats, truth: NDArray[np.int64]) -> list[list[int]]:
    """Return the counts of slides, by label and then by the grade given."""
    predicted = most_likely_grade(grade_probabilities(logits))
    return confusion_matrix(truth, predicted, labels=list(GRADES)).tolist()


def temperature(logits: Floats, truth: NDArray[np.int64]) -> float:
    """Return the number by which to divide the logits so that they fit the labels best.

    It is at least 1. Sharper outputs would be too sure of themselves on another lab's slides.
    """
    return min(
        np.geomspace(1, 8, 25).tolist(),
        key=lambda value: ordinal_loss(torch.tensor(logits / value), torch.tensor(truth)).item(),
    )


def distance_limits(held_out: Sequence[float]) -> DistanceLimits:
    """Return limits for review, beyond nearly all held-out slides, and for refusal, further out."""
    typical, high = np.percentile(held_out, [50, 99]).tolist()
    return DistanceLimits(
        typical=typical,
        review=max(1.1 * typical, high),
        refuse=max(1.25 * typical, 1.1 * high),
    )
