"""The search's own scorers against scikit-learn and mlxtend."""

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.model.predictor import Predictor
from napari_tsor.crc.search.classifiers import CLASSIFIERS, estimator, fold_scores, suggest, untuned
from napari_tsor.crc.search.fast import forest, neighbours
from napari_tsor.crc.search.floating_selection import floating_search
from napari_tsor.crc.search.folds import Folds, held_out_masks
from napari_tsor.crc.search.tpe import tune


def patients(features, seed=0, folds=4, repeats=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(90, features))
    y = x[:, :3].sum(axis=1) + rng.normal(size=90) > 0.8
    x *= rng.uniform(0.1, 100, features)
    held_out = held_out_masks(y.astype(int), folds, repeats, rng)
    return x, y, held_out, [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]


def draws(classifier, features, count):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [suggest(classifier, study.ask(), features, 60, 1000) for _ in range(count)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("features", [6, 100])
@pytest.mark.parametrize("classifier", ["LSVM", "RSVM", "LR", "KNN", "NB"])
def test_fold_scores_are_scikit_learns(classifier, features):
    x, y, held_out, splits = patients(features)
    x[::11, 1] = np.nan
    folds = Folds.prepare(x, y, held_out)
    gaps = []
    count = 0 if classifier == "NB" else 9
    for drawn in [untuned(classifier, features), *draws(classifier, features, count)]:
        steps = SimpleImputer(strategy="median"), StandardScaler(), estimator(classifier, drawn)
        expected = cross_val_score(make_pipeline(*steps), x, y, cv=splits, scoring="roc_auc")
        gaps += list(abs(fold_scores(classifier, drawn, folds) - expected))
    # Both solvers stop at a tolerance, which now and then swaps two nearly equal patients.
    assert np.mean(np.array(gaps) < 1e-12) >= (0.9 if classifier in ("LSVM", "RSVM", "LR") else 1)
    assert max(gaps) < 0.03


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("balanced", [False, True])
def test_a_forest_with_nothing_left_to_chance_is_scikit_learns(criterion, balanced):
    x, y, held_out, _ = patients(1)
    folds, test = Folds.prepare(x, y, held_out), held_out[0]
    drawn = untuned("RF", 1) | {"bootstrap": False, "n_estimators": 1, "max_depth": 3}
    drawn |= {"criterion": criterion, "balanced": balanced}
    expected = estimator("RF", drawn).fit(x[~test], y[~test]).predict_proba(x[test])[:, 1]
    assert forest.scores(folds, **drawn)[0, folds.training[0] :] == pytest.approx(expected)


@pytest.mark.parametrize(
    "changes",
    [{}, {"balanced": True, "max_depth": 2}, {"bootstrap": False, "criterion": "entropy"}],
)
def test_a_random_forest_differs_from_scikit_learns_as_two_seeds_do(changes):
    x, y, held_out, _ = patients(12, folds=2)
    folds, drawn = Folds.prepare(x, y, held_out[:1]), untuned("RF", 12) | changes
    drawn["n_estimators"], n = 300, folds.training[0]
    first, second = (
        estimator("RF", drawn, seed)
        .fit(folds.x[0].T[:n], folds.y[0, :n])
        .predict_proba(folds.x[0].T[n:])[:, 1]
        for seed in (1, 2)
    )
    ours = forest.scores(folds, **drawn)[0, n:] / 300
    assert np.abs(ours - first).mean() < 1.5 * np.abs(second - first).mean()


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 5), st.booleans())
def test_tied_neighbours_share_a_place_in_the_search_as_in_the_final_model(seed, k, p, by_distance):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 4, (1, 2, 50)).astype(float), np.arange(50) >= 25
    folds = Folds(x, y[None], np.array([25]), np.array([40]))
    weights = "distance" if by_distance else "uniform"
    fitted = KNeighborsClassifier(k, weights=weights, p=p)
    expected = Predictor.of(fitted, x[0].T[:40], y[:40]).scores(x[0].T[40:])
    assert neighbours.scores(folds, k, weights, p)[0, 40:] == pytest.approx(expected)


@pytest.mark.parametrize("backward", [False, True])
def test_floating_selection_takes_mlxtends_path(backward):
    x, y, held_out, splits = patients(7, seed=3, folds=3)
    until, pipeline = 1 if backward else 7, make_pipeline(StandardScaler(), KNeighborsClassifier(9))
    selector = SequentialFeatureSelector(
        pipeline, until, not backward, floating=True, scoring="roc_auc", cv=splits
    ).fit(x, y)
    found = floating_search(Folds.prepare(x, y, held_out), 9, backward, until)
    assert found == {
        size: (pytest.approx(step["avg_score"]), tuple(step["feature_idx"]))
        for size, step in selector.subsets_.items()
    }


def test_floating_selection_drops_a_feature_that_later_ones_make_useless():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6))
    y = x[:, :2].sum(axis=1) > 0
    x[:, 2] = x[:, :2].sum(axis=1) + rng.normal(size=200)
    folds = Folds.prepare(x, y, held_out_masks(y.astype(int), 5, 1, rng))
    found = floating_search(folds, 9, backward=False, until=4)
    assert (found[1][1], found[2][1]) == ((2,), (0, 1))


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_plain_arrays_score_as_the_fitted_classifier_does(classifier):
    x, y, *_ = patients(5)
    x = StandardScaler().fit_transform(x)
    changes = {"KNN": {"weights": "distance", "p": 3}, "RF": {"n_estimators": 20}}
    fitted = estimator(classifier, untuned(classifier, 5) | changes.get(classifier, {}))
    ours = Predictor.of(fitted.fit(x[:60], y[:60]), x[:60], y[:60]).scores(x[60:])
    if hasattr(fitted, "decision_function"):
        expected = fitted.decision_function(x[60:])
    elif classifier == "NB":
        expected, ours = np.diff(fitted.predict_joint_log_proba(x[60:]))[:, 0], np.sinh(ours)
    else:
        expected = fitted.predict_proba(x[60:])[:, 1]
    assert ours - ours[0] == pytest.approx(expected - expected[0])
    assert roc_auc_score(y[60:], ours) > 0.7


def test_draws_follow_table_6():
    drawn = draws("RF", 100, 1000)
    depths, tried = ([d[name] for d in drawn] for name in ("max_depth", "max_features"))
    shares = [depths.count(depth) / 1000 for depth in (2, 3, 4, None)]
    assert shares == pytest.approx([0.1, 0.1, 0.1, 0.7], abs=0.04)
    assert [tried.count(n) / 1000 for n in (10, 4, 100)] == pytest.approx([0.2, 0.1, 0.1], abs=0.04)
    assert 80 < np.median([d["n_estimators"] for d in drawn]) < 125


def test_tuning_beats_the_default_and_reports_a_trial_that_ran_on_every_fold():
    x, y, held_out, _ = patients(30, folds=10, repeats=4)
    folds = Folds.prepare(x, y, held_out)
    tuned = tune("KNN", folds, SearchBudget(False, 10, 4, trials=30, runs=1, most_trees=10), seed=0)
    assert 0 < tuned.stopped < tuned.trials == 30
    assert tuned.scores == pytest.approx(fold_scores("KNN", tuned.settings, folds))
    assert tuned.scores.mean() > fold_scores("KNN", untuned("KNN", 30), folds).mean() + 0.03
