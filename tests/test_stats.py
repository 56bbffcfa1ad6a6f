import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from napari_tsor.stats import RESAMPLES, Estimate, bootstrap, weighted_auc


def test_each_bootstrap_samples_auc_is_that_of_the_drawn_units():
    rng = np.random.default_rng(0)
    scores, is_positive = rng.integers(0, 5, 40) / 4, rng.random(40) < 0.5
    counts = np.vstack(list(bootstrap(40, rng)))
    assert counts.shape == (RESAMPLES, 40)
    assert (counts.sum(axis=1) == 40).all()
    draws = [np.repeat(np.arange(40), row.astype(int)) for row in counts[:5]]
    expected = [roc_auc_score(is_positive[drawn], scores[drawn]) for drawn in draws]
    assert weighted_auc(scores, is_positive, counts[:5]) == pytest.approx(expected)


def test_the_auc_of_one_class_is_undefined():
    assert np.isnan(weighted_auc(np.arange(3.0), np.ones(3, bool), np.ones(3)))


def test_an_estimate_and_its_interval():
    found = Estimate.from_bootstrap(0.5, np.r_[np.linspace(0.1, 0.9, 41), np.nan])
    assert str(found) == "0.50 (0.12 to 0.88)"
    assert (found.is_above(0.11), found.is_above(0.13)) == (True, False)
    assert (found.is_below(0.89), found.is_below(0.87)) == (True, False)
    bare = Estimate(value=1, low=None, high=None)
    assert (str(bare), bare.is_above(0), bare.is_below(2)) == ("1.00", False, False)
