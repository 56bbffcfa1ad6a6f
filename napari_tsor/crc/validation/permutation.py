"""The permutation test: what chance alone gives when outcomes are shuffled among patients.

Cross-validated scores are not independent: each patient's outcome has trained the others'
models, so the usual tests find too much. Repeating the whole search a thousand times is out of
reach, so each shuffle refits two quick models in every fold, one on all features and one on the
strongest alone, and counts whichever did better.
"""

from dataclasses import dataclass

import numpy as np

from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.types import Floats, Ints, Mask

SHUFFLES = 1999


@dataclass(frozen=True)
class Chance:
    """The results of all shuffles, against which an observed figure is tested."""

    donors: Ints
    """The patient whose outcome was given, by shuffle and tested patient."""
    scores: Floats
    """The held-out scores, by quick model, shuffle and tested patient."""

    def auroc_p(self, observed: float, y: Mask, weights: Floats) -> float:
        """Return the p value of an observed AUROC."""
        ranked = np.take_along_axis(self.donors[None], np.argsort(self.scores), axis=2)
        events, survivors = weights * y, weights * ~y
        won = (events[ranked] * survivors[ranked].cumsum(axis=2)).sum(axis=2)
        return _p(won / events.sum() / survivors.sum(), observed)

    def log_rank_p(self, high: Mask, outcome: Outcome) -> float:
        """Return the p value of the high-risk group's observed less expected events."""
        excess = outcome.residuals()
        highest = np.argsort(-self.scores)[..., : high.sum()]
        shuffled = np.take_along_axis(excess[self.donors][None], highest, axis=2).sum(axis=2)
        return _p(np.abs(shuffled), abs(excess[high].sum()))


def shuffle(
    raw: Floats,
    outcome: Outcome,
    folds: Ints,
    tested: Mask,
    rng: np.random.Generator,
    groups: Ints | None = None,
) -> Chance:
    """Shuffle the outcomes, and score the held-out patients with the quick models each time.

    `folds` is each patient's outer fold, or -1 for one who is never held out. Rows in one of
    the `groups` may be one patient, so they are given like outcomes.
    """
    if groups is None:
        groups = np.arange(len(outcome))
    actual = outcome.residuals()
    donors = _draw_donors(outcome[tested], groups[tested], rng)
    residuals = np.empty((SHUFFLES, len(outcome)))
    residuals[:, tested] = actual[tested][donors]
    residuals[:, ~tested] = actual[~tested][_draw_donors(outcome[~tested], groups[~tested], rng)]
    scores = np.zeros((2, *residuals.shape))
    for fold in np.unique(folds[tested]):
        held_out = folds == fold
        x = Scaling.fit(raw[~held_out], unskew=True).apply(raw)
        slopes = residuals[:, ~held_out] @ x[~held_out]  # the first step of a Cox fit
        best = np.abs(slopes).argmax(axis=1)
        scores[0][:, held_out] = slopes @ x[held_out].T
        scores[1][:, held_out] = np.sign(slopes[range(SHUFFLES), best, None]) * x[held_out].T[best]
    # Where one split is made, the scores owe nothing to the tested outcomes and one model will do.
    if folds.min() < 0:
        scores = scores[:1]
    return Chance(donors, scores[:, :, tested])


def _draw_donors(outcome: Outcome, groups: Ints, rng: np.random.Generator) -> Ints:
    """Return, by shuffle and row, the row whose outcome it is given."""
    names, members = np.unique(groups, return_inverse=True)
    turns = rng.permuted(np.tile(np.arange(len(names)), (SHUFFLES, 1)), axis=1)
    if len(names) == len(groups):
        return turns
    # The groups take turns at the sorted outcomes, so each gets a run of equal or close ones.
    places = np.argsort(np.argsort(turns[:, members], axis=1), axis=1)
    return np.lexsort((outcome.years, ~outcome.event))[places]


def _p(shuffled: Floats, observed: float) -> float:
    """Return the share of shuffles in which the better quick model did as well as observed."""
    return float((1 + np.sum(shuffled.max(axis=0) >= observed - 1e-12)) / (1 + SHUFFLES))
