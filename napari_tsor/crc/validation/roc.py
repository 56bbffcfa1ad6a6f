"""ROC figures and concordance. Each takes rows of patient weights, and gives a value per row."""

import numpy as np

from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.results import Estimate
from napari_tsor.crc.types import Floats, Mask

RESAMPLES = 2000


def bootstrap(patients: int, rng: np.random.Generator) -> Floats:
    """How often each patient is drawn. The first row is the cohort as it is."""
    draws = rng.multinomial(patients, np.full(patients, 1 / patients), RESAMPLES)
    return np.vstack([np.ones(patients), draws])


def estimate(values: Floats) -> Estimate:
    low, high = np.nanquantile(values, [0.025, 0.975])
    return Estimate(value=values[0], low=low, high=high)


def share(of: Mask, among: Mask, weights: Floats) -> Floats:
    return ratio(weights @ (of & among), weights @ among)


def ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def wins(scores: Floats, y: Mask, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of the pairs in which the event has the higher score, and that of all pairs."""
    events, survivors = _by_score(scores, y, weights)
    beaten = survivors.cumsum(axis=-1) - survivors / 2
    return (events * beaten).sum(axis=-1), events.sum(axis=-1) * survivors.sum(axis=-1)


def auroc(scores: Floats, y: Mask, weights: Floats) -> Floats:
    return ratio(*wins(scores, y, weights))


def roc(scores: Floats, y: Mask, weights: Floats) -> list[tuple[float, float]]:
    true, false = (
        np.r_[0, side[::-1].cumsum() / side.sum()] for side in _by_score(scores, y, weights)
    )
    return np.c_[false, true].tolist()


def concordance(scores: Floats, outcome: Outcome, counts: Floats) -> Floats:
    """Harrell's index: how often the patient with the earlier event has the higher score."""
    event, years = outcome.event, outcome.years
    outlived = (years > years[event, None]) | ((years == years[event, None]) & ~event)
    credit = outlived * (np.sign(scores[event, None] - scores) + 1) / 2
    above, below = (
        ((counts[:, event] @ pairs) * counts).sum(axis=1) for pairs in (credit, outlived)
    )
    return ratio(above, below)


def _by_score(scores: Floats, y: Mask, weights: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    events, survivors = (
        np.add.reduceat((weights * side)[..., order], starts, -1) for side in (y, ~y)
    )
    return events, survivors
