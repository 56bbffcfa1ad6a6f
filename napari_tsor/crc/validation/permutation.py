"""What chance alone would give, found by shuffling the outcomes among the patients.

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
    donors: Ints
    """By shuffle and tested patient: whose outcome they were given."""
    scores: Floats
    """By quick model, shuffle and tested patient."""

    def auroc_p(self, observed: float, y: Mask, weights: Floats) -> float:
        ranked = np.take_along_axis(self.donors[None], np.argsort(self.scores), axis=2)
        events, survivors = weights * y, weights * ~y
        won = (events[ranked] * survivors[ranked].cumsum(axis=2)).sum(axis=2)
        return _p(won / events.sum() / survivors.sum(), observed)

    def log_rank_p(self, high: Mask, outcome: Outcome) -> float:
        """The statistic is the high group's observed less expected events."""
        excess = outcome.residuals()
        highest = np.argsort(-self.scores)[..., : high.sum()]
        shuffled = np.take_along_axis(excess[self.donors][None], highest, axis=2).sum(axis=2)
        return _p(np.abs(shuffled), abs(excess[high].sum()))


def shuffle(
    raw: Floats, outcome: Outcome, folds: Ints, tested: Mask, rng: np.random.Generator
) -> Chance:
    """`folds` is each patient's outer fold, or -1 for one who is never held out."""
    residuals = np.tile(outcome.residuals(), (SHUFFLES, 1))
    donors = rng.permuted(np.tile(np.arange(tested.sum()), (SHUFFLES, 1)), axis=1)
    residuals[:, ~tested] = rng.permuted(residuals[:, ~tested], axis=1)
    residuals[:, tested] = residuals[0, tested][donors]
    scores = np.zeros((2, *residuals.shape))
    for fold in np.unique(folds[tested]):
        held_out = folds == fold
        x = Scaling.fit(raw[~held_out], unskew=True).apply(raw)
        slopes = residuals[:, ~held_out] @ x[~held_out]  # the first step of a Cox fit
        best = np.abs(slopes).argmax(axis=1)
        scores[0][:, held_out] = slopes @ x[held_out].T
        scores[1][:, held_out] = np.sign(slopes[range(SHUFFLES), best, None]) * x[held_out].T[best]
    # Where one split is made, the scores owe nothing to the tested outcomes and one model will do.
    return Chance(donors, scores[: 1 if folds.min() < 0 else 2, :, tested])


def _p(shuffled: Floats, observed: float) -> float:
    return float((1 + np.sum(shuffled.max(axis=0) >= observed - 1e-12)) / (1 + SHUFFLES))
