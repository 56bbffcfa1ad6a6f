"""The paper's Table 6: its six classifiers and the search space of each."""

import math
from typing import Any

from optuna import Trial
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from napari_tsor.crc.search.fast import bayes, forest, logistic, neighbours, svm
from napari_tsor.crc.search.fast.auroc import fold_aurocs
from napari_tsor.crc.search.folds import Folds
from napari_tsor.crc.types import Floats

Settings = dict[str, Any]

_SCORERS: dict[str, Any] = {
    "LSVM": svm.scores,
    "RSVM": svm.scores,
    "LR": logistic.scores,
    "RF": forest.scores,
    "KNN": neighbours.scores,
    "NB": bayes.scores,
}
CLASSIFIERS = tuple(_SCORERS)


def untuned(classifier: str, features: int) -> Settings:
    """Return scikit-learn's default settings for a classifier."""
    plain = {"C": 1.0, "balanced": False}
    trees = {"n_estimators": 100, "criterion": "gini", "max_depth": None, "bootstrap": True}
    settings: dict[str, Settings] = {
        "LSVM": plain,
        "RSVM": {**plain, "gamma": 1 / features},
        "LR": {**plain, "l1_ratio": 0.0},
        "RF": {**trees, "max_features": math.isqrt(features), "balanced": False},
        "KNN": {"n_neighbors": 5, "weights": "uniform", "p": 2},
        "NB": {},
    }
    return settings[classifier]


def suggest(classifier: str, trial: Trial, features: int, patients: int, trees: int) -> Settings:
    """Draw settings from Table 6, for folds that train on `patients`, with up to `trees` trees."""
    if classifier == "NB":
        return {}
    if classifier == "KNN":
        return {
            "n_neighbors": trial.suggest_int("k", 1, min(50, patients - 1), log=True),
            "weights": trial.suggest_categorical("weights", ["uniform", "distance"]),
            "p": trial.suggest_int("p", 1, 5),
        }
    settings: Settings = {"balanced": trial.suggest_categorical("balanced", [False, True])}
    if classifier == "RF":
        return settings | _suggest_forest(trial, features, trees)
    settings["C"] = trial.suggest_float("C", 1e-5, 1e2, log=True)
    if classifier == "RSVM":
        settings["gamma"] = trial.suggest_float("gamma", 1e-3, 1e3, log=True)
    if classifier == "LR":
        settings["l1_ratio"] = trial.suggest_categorical("l1_ratio", [0.0, 1.0])
    return settings


def _suggest_forest(trial: Trial, features: int, trees: int) -> Settings:
    # Optuna has no weighted choice, so each option takes its share of a uniform draw.
    tenth = int(trial.suggest_float("features", 0, 9.999))
    if tenth == 0:
        tried = math.log(features)
    elif tenth in (1, 2):
        tried = math.sqrt(features)
    elif tenth == 3:
        tried = features
    else:
        tried = trial.suggest_float("share", 0, 1) * features
    depth = 2 + int(trial.suggest_float("depth", 0, 9.999))
    return {
        "n_estimators": trial.suggest_int("trees", 10, trees, log=True),
        "criterion": trial.suggest_categorical("criterion", ["gini", "entropy"]),
        "max_features": max(1, int(tried)),
        "max_depth": depth if depth <= 4 else None,
        "bootstrap": trial.suggest_categorical("bootstrap", [True, False]),
    }


def fold_scores(classifier: str, settings: Settings, folds: Folds) -> Floats:
    """Return each fold's AUROC, as `cross_val_score` gives it for `estimator` behind a scaler."""
    return fold_aurocs(_SCORERS[classifier](folds, **settings), folds.y, folds.training)


def estimator(classifier: str, settings: Settings, seed: int = 0) -> Any:
    """Return the scikit-learn classifier with these settings, not yet fitted."""
    options = dict(settings)
    if options.pop("balanced", False):
        options["class_weight"] = "balanced"
    match classifier:
        case "LSVM" | "RSVM":
            return SVC(kernel="rbf" if "gamma" in options else "linear", **options)
        case "LR":
            return LogisticRegression(solver="liblinear", random_state=seed, **options)
        case "RF":
            return RandomForestClassifier(random_state=seed, **options)
        case "KNN":
            return KNeighborsClassifier(**options)
    return GaussianNB()
