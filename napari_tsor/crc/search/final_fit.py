"""Fitting the chosen model with scikit-learn, and turning its scores into risks."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from napari_tsor.crc.model.predictor import Predictor
from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.search import cox
from napari_tsor.crc.search.classifiers import Settings, estimator
from napari_tsor.crc.search.run_tasks import checkpoint
from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.types import Floats, Ints, Mask

_CALIBRATION_FOLDS = 10


def fit_risk_model(
    problem: TrainingSet, classifier: str, settings: Settings, features: Ints, by_fold: Ints
) -> RiskModel:
    def fit(rows: Mask, columns: Ints) -> tuple[Predictor, Ints, float, float]:
        if classifier == "Cox":
            weights = _cox_weights(problem, rows, **settings)
            # A model that keeps no feature still needs a column to count its patients by.
            columns = np.flatnonzero(weights) if weights.any() else columns[:1]
            predictor = Predictor.linear(weights[columns])
        else:
            rows = rows & problem.outcome.known_at(problem.horizon)
            x, y = problem.x[rows][:, columns], problem.y[rows]
            predictor = Predictor.of(estimator(classifier, settings, problem.seed).fit(x, y), x, y)
        if classifier in ("KNN", "RF"):  # their scores are shares of votes in every fold
            return predictor, columns, 0, 1
        own = predictor.scores(problem.x[rows][:, columns])
        return predictor, columns, own.mean(), own.std() or 1

    held_out = problem.held_out[:_CALIBRATION_FOLDS]
    parts = []
    for fold, test in enumerate(held_out):
        checkpoint(fold / len(held_out))
        predictor, columns, centre, spread = fit(~test, by_fold[fold])
        parts.append((predictor.scores(problem.x[test][:, columns]) - centre) / spread)
    scores, patients = np.concatenate(parts), np.nonzero(held_out)[1]
    weights = problem.outcome.weights(problem.horizon)[patients] * len(problem.x) / len(patients)
    cutoff = problem.outcome.incidence(problem.horizon)
    intercept, slope = _calibrate(scores, problem.y[patients], weights, cutoff)
    predictor, columns, centre, spread = fit(np.ones(len(problem.x), bool), features)
    return RiskModel(
        features=tuple(problem.names[column] for column in columns),
        scaling=problem.scaling.of(columns),
        predictor=predictor,
        centre=float(centre),
        spread=float(spread),
        reference=np.sort(scores),
        intercept=intercept,
        slope=slope,
        cutoff=cutoff,
        seen=problem.seen[:, columns],
    )


def _cox_weights(problem: TrainingSet, rows: Mask, penalty: str, strength: float) -> Floats:
    steps = cox.strengths(problem.x, problem.outcome, penalty)
    return cox.path(problem.x[rows], problem.outcome[rows], penalty, steps[steps >= strength])[-1]


def _calibrate(scores: Floats, y: Mask, weights: Floats, average: float) -> tuple[float, float]:
    """A logistic curve through held-out scores, weighted for censoring. It never slopes down."""
    spread = scores.std() or 1
    curve = LogisticRegression(C=4).fit((scores / spread)[:, None], y, sample_weight=weights)
    if curve.coef_[0, 0] <= 0:
        return float(np.log(average / (1 - average))), 0.0
    return float(curve.intercept_[0]), float(curve.coef_[0, 0] / spread)
