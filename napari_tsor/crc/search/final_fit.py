"""The last step of the search: fit the chosen model, and turn its scores into risks.

The paper's classifiers give a class. The absolute risk and its cut-off are not in the paper.
"""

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
    training: TrainingSet, classifier: str, settings: Settings, features: Ints, by_fold: Ints
) -> RiskModel:
    """Fit the model to all training patients, and calibrate it on the inner folds' scores.

    `features` are the final model's columns, and `by_fold` those of each inner fold.
    """

    def fit(rows: Mask, columns: Ints) -> tuple[Predictor, Ints, float, float]:
        """Return the predictor, its columns, and the centre and spread of its scores."""
        if classifier == "Cox":
            weights = cox.coefficients(training, rows, **settings)
            # A model that keeps no feature still needs a column to count its patients by.
            columns = np.flatnonzero(weights) if weights.any() else columns[:1]
            predictor = Predictor.linear(weights[columns])
        else:
            rows = rows & training.outcome.known_at(training.horizon)
            x, y = training.x[rows][:, columns], training.y[rows]
            predictor = Predictor.of(estimator(classifier, settings, training.seed).fit(x, y), x, y)
        if classifier in ("KNN", "RF"):  # their scores are shares of votes in every fold
            return predictor, columns, 0, 1
        own = predictor.scores(training.x[rows][:, columns])
        return predictor, columns, own.mean(), own.std() or 1

    held_out = training.held_out[:_CALIBRATION_FOLDS]
    parts = []
    for fold, test in enumerate(held_out):
        checkpoint(fold / len(held_out))
        predictor, columns, centre, spread = fit(~test, by_fold[fold])
        parts.append((predictor.scores(training.x[test][:, columns]) - centre) / spread)
    scores, patients = np.concatenate(parts), np.nonzero(held_out)[1]
    weights = training.outcome.weights(training.horizon)[patients] * len(training.x) / len(patients)
    cutoff = training.outcome.incidence(training.horizon)
    intercept, slope = _calibrate(scores, training.y[patients], weights, cutoff)
    predictor, columns, centre, spread = fit(np.ones(len(training.x), bool), features)
    return RiskModel(
        features=tuple(training.names[column] for column in columns),
        scaling=training.scaling.of(columns),
        predictor=predictor,
        centre=float(centre),
        spread=float(spread),
        reference=np.sort(scores),
        intercept=intercept,
        slope=slope,
        cutoff=cutoff,
        seen=training.seen[:, columns],
    )


def _calibrate(scores: Floats, y: Mask, weights: Floats, average: float) -> tuple[float, float]:
    """Return the intercept and slope of a logistic curve through the held-out scores.

    The curve is weighted for censoring, and never slopes down.
    """
    spread = scores.std() or 1
    curve = LogisticRegression(C=4).fit((scores / spread)[:, None], y, sample_weight=weights)
    if curve.coef_[0, 0] <= 0:
        return float(np.log(average / (1 - average))), 0.0
    return float(curve.intercept_[0]), float(curve.coef_[0, 0] / spread)
