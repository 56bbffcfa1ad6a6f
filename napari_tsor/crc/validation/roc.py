"""The paper's Figure 5 and the rates of its Table 4, with a concordance index beside them.

`weights` and `counts` have a row for the cohort as it is, and then one for each bootstrap sample.
"""

import numpy as np

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.stats import Estimate, bootstrap, ratio, weights_by_score


def sample_counts(patients: int, rng: np.random.Generator) -> Floats:
    """Return how often each patient counts: once in the first row, and as drawn in the others."""
    return np.vstack([np.ones(patients), *bootstrap(patients, rng)])


def estimate(values: Floats) -> Estimate:
    """Return the first row's value, with the interval that the rows give."""
    return Estimate.from_bootstrap(values[0], values)


def share(of: Mask, among: Mask, weights: Floats) -> Floats:
    """Return the weighted share of the patients `among` for whom `of` is true."""
    return ratio(weights @ (of & among), weights @ among)


def roc_curve(scores: Floats, y: Mask, weights: Floats) -> list[tuple[float, float]]:
    """Return the false and true positive rates at each threshold, for one row of weights."""
    events, survivors = weights_by_score(scores, y, weights)
    true = np.r_[0, events[::-1].cumsum() / events.sum()]
    false = np.r_[0, survivors[::-1].cumsum() / survivors.sum()]
    return np.c_[false, true].tolist()


def concordance(scores: Floats, outcome: Outcome, counts: Floats) -> Floats:
    """Return Harrell's index: how often the patient with the earlier event scores higher."""
    event, years = outcome.event, outcome.years
    outlived = (years > years[event, None]) | ((years == years[event, None]) & ~event)
    credit = outlived * (np.sign(scores[event, None] - scores) + 1) / 2

    def total(pairs: Floats | Mask) -> Floats:
        return ((counts[:, event] @ pairs) * counts).sum(axis=1)

    return ratio(total(credit), total(outlived))
