"""Against statsmodels, SciPy, scikit-learn and cases worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight, survdiff

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search import cox
from napari_tsor.crc.search.folds import deal
from napari_tsor.crc.validation import permutation, roc, survival
from napari_tsor.crc.validation.compare_classifiers import compare
from napari_tsor.stats import weighted_auc

seeds = st.integers(0, 10**6)


def simulated(seed, patients=120, kinds=2):
    """With tied times. The first feature doubles the hazard."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, 4))
    ends = np.c_[
        rng.uniform(0, 12, patients),
        rng.exponential(6 / 2 ** x[:, 0]),
        rng.exponential(15, patients),
    ]
    return x, Outcome(np.ceil(4 * ends[:, :kinds].min(axis=1)) / 4, ends[:, :kinds].argmin(axis=1))


def test_who_has_a_label_and_how_much_they_weigh():
    outcome = Outcome(np.array([1.0, 2, 3, 5, 5, 7]), np.array([1, 0, 2, 1, 0, 1]))
    assert outcome.known_at(5).tolist() == [True, False, True, True, True, True]
    assert outcome.event_by(5).tolist() == [True, False, False, True, False, False]
    assert outcome.weights(5) == pytest.approx([1, 0, 1.25, 1.25, 1.25, 1.25])


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@given(seeds, st.sampled_from([1, 2.6, 5]))
def test_weighted_risk_is_the_cumulative_incidence(seed, horizon):
    _, outcome = simulated(seed, kinds=3)
    reference = CumIncidenceRight(outcome.years, outcome.status)
    expected = reference.cinc[0][reference.times <= horizon][-1]
    assert outcome.incidence(horizon) == pytest.approx(expected)


@given(seeds)
def test_auroc_and_its_curve(seed):
    x, outcome = simulated(seed)
    scores, y, weights = x[:, 0].round(), outcome.event_by(3), outcome.weights(3)
    expected = roc_auc_score(y, scores, sample_weight=weights)
    assert weighted_auc(scores, y, weights) == pytest.approx(expected)
    false, true = np.transpose(roc.roc_curve(scores, y, weights))
    assert np.trapezoid(true, false) == pytest.approx(expected)


def test_the_bootstrap_interval_is_about_delongs():
    x, outcome = simulated(0, 300)
    scores, y = x[:, 0], outcome.event_by(3)
    pairs = scores[y, None] > scores[~y]
    error = np.sqrt(pairs.mean(axis=1).var() / y.sum() + pairs.mean(axis=0).var() / (~y).sum())
    counts = roc.sample_counts(300, np.random.default_rng(0))
    found = roc.estimate(weighted_auc(scores, y, counts))
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_concordance_by_hand():
    # Usable pairs: the first with three others (2 right, 1 tied), the third with one (wrong).
    outcome = Outcome(np.array([1.0, 2, 3, 3]), np.array([1, 0, 1, 0]))
    found = roc.concordance(np.array([5.0, 5, 1, 2]), outcome, np.ones((1, 4)))
    assert found == pytest.approx([2.5 / 4])


def test_kaplan_meier_log_rank_and_hazard_ratio():
    x, outcome = simulated(1, 600)
    high, shown = x[:, 0] > 0, outcome.until(5)
    split = survival.split("", ("low", "high"), high, outcome, 5)
    reference = SurvfuncRight(shown.years[high], shown.event[high])
    steps = {time: rest for time, *rest in split.curves[1].steps}
    for time, free, error in zip(
        reference.surv_times, reference.surv_prob, reference.surv_prob_se, strict=True
    ):
        power = np.exp(1.959964 * error / (free * np.log(free)))
        assert steps[time] == pytest.approx([free, free ** (1 / power), free**power])
    assert dict(split.curves[1].at_risk)[2] == np.sum(outcome.years[high] >= 2)
    weak = survival.split("", ("low", "high"), x[:, 1] > 0, outcome, 5)
    assert weak.log_rank_p == pytest.approx(survdiff(shown.years, shown.event, x[:, 1] > 0)[1])
    assert split.hazard_ratio.low > 2
    # Adjusted for its cause, the group adds nothing; a repeated factor changes nothing.
    adjusted = survival.hazard_ratio(high, [x[:, :1], 2 * x[:, :1]], shown)
    assert adjusted.low < 1 < adjusted.high


def test_a_group_without_events_has_no_hazard_ratio():
    _, outcome = simulated(1)
    assert survival.hazard_ratio(outcome.event | (outcome.years > 6), [], outcome) is None


@pytest.mark.parametrize(("penalty", "l1_share"), [("lasso", 1), ("ridge", 0)])
def test_penalised_cox(penalty, l1_share):
    x, outcome = simulated(2)
    reference = PHReg(outcome.years, x, outcome.event, ties="breslow")
    expected = reference.fit_regularized(alpha=0.06, L1_wt=l1_share).params
    found = cox.path(x, outcome, penalty, np.array([0.2, 0.06]))[-1]
    assert found == pytest.approx(expected, abs=2e-3)
    assert cox.log_likelihoods(x @ found[:, None], outcome) == pytest.approx(
        [reference.loglike(found)]
    )


def test_classifier_comparison():
    rng = np.random.default_rng(0)
    shared = rng.normal(0.8, 0.05, 200)
    scores = {
        name: shared + rng.normal(gain, 0.05, 200)
        for name, gain in zip("abc", (0, 0.02, 0.2), strict=True)
    }
    found = compare(scores, 0.1, selected=True, tuned=True)
    assert found.anova_p == pytest.approx(stats.f_oneway(*scores.values()).pvalue, rel=1e-6, abs=0)
    pair, gap = found.pairs[0], scores["a"] - scores["b"]
    assert pair.tukey_p == pytest.approx(stats.tukey_hsd(*scores.values()).pvalue[0, 1], rel=1e-4)
    t = stats.ttest_1samp(gap, 0).statistic / np.sqrt(1 + 200 / 9)
    assert pair.corrected_p == pytest.approx(2 * stats.t.sf(abs(t), 199))
    assert pair.tukey_p < 0.05 < pair.corrected_p


@pytest.mark.parametrize("folds", [3, 10])
def test_tukeys_test_on_few_folds(folds):
    table = np.random.default_rng(0).normal(np.c_[[0, 1, 3]], size=(3, folds))
    found = compare(dict(zip("abc", table, strict=True)), 0.2, selected=True, tuned=True)
    expected = stats.tukey_hsd(*table).pvalue[np.triu_indices(3, 1)]
    assert [pair.tukey_p for pair in found.pairs] == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("error")
def test_tukeys_test_on_scores_that_never_vary():
    scores = {"a": np.ones(10), "b": np.ones(10), "c": np.full(10, 0.5)}
    found = compare(scores, 0.2, selected=True, tuned=True)
    assert [pair.tukey_p for pair in found.pairs] == pytest.approx([1, 0, 0], abs=1e-6)


def test_shuffles_allow_for_cross_validation_where_the_usual_test_does_not():
    x, outcome = simulated(3)
    rng = np.random.default_rng(0)
    folds, high = deal(outcome.status, 10, rng), x[:, 0] + 4 * x[:, 1] > 0
    usual = survdiff(outcome.years, outcome.event, high)[1]
    noise = rng.normal(size=(120, 50))
    crossed, split = (
        permutation.shuffle(
            np.vstack([noise] * n), outcome[np.tile(np.arange(120), n)], own, own >= 0, rng
        )
        for n, own in ((1, folds), (2, np.repeat([0, -1], 120)))
    )
    assert split.log_rank_p(high, outcome) == pytest.approx(usual, abs=0.05)
    assert crossed.log_rank_p(high, outcome) > usual + 0.1


@given(st.lists(st.integers(0, 2), min_size=1, max_size=60), st.integers(2, 10))
def test_folds_are_stratified(strata, folds):
    dealt = deal(np.array(strata), folds, np.random.default_rng(0))
    for rows in (np.array(strata) == 0, np.array(strata) == 1, np.array(strata) >= 0):
        assert np.ptp(np.bincount(dealt[rows], minlength=folds)) <= 1


def test_ridge_with_more_features_than_patients_is_at_its_optimum():
    _, outcome = simulated(2, patients=30)
    x = np.random.default_rng(0).normal(size=(30, 50))
    found = cox.path(x, outcome, "ridge", np.array([1.0]))[0]
    slope = PHReg(outcome.years, x, outcome.event, ties="breslow").score(found)
    assert found == pytest.approx(slope / 30, abs=2e-3)
