"""What chance alone would give, found by shuffling the outcomes among the patients.

Cross-validated scores are not independent: each patient's outcome has trained the others'
models, so the usual tests find too much. Repeating the whole search a thousand times is out of
reach, so each shuffle refits a quick linear model (the first step of a Cox fit) in every fold.
"""

from dataclasses import dataclass

import numpy as np

from napari_tsor.crc.arrays import Floats, Ints, Mask
from napari_tsor.crc.discrimination import auroc
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.scaling import Scaling

SHUFFLES = 1999


@dataclass(frozen=True)
class Chance:
    """For each shuffle: whose outcome each tested patient was given, and their held-out score."""

    donors: Ints
    scores: Floats

    def auroc_p(self, observed: float, y: Mask, weights: Floats) -> float:
        shuffled = zip(self.scores, y[self.donors], weights[self.donors], strict=True)
        return _p(np.array([auroc(*shuffle) for shuffle in shuffled]), observed)

    def log_rank_p(self, high: Mask, outcome: Outcome) -> float:
        """The statistic is the high group's observed less expected events."""
        excess = outcome.residuals()
        highest = np.argsort(-self.scores)[:, : high.sum()]
        shuffled = np.take_along_axis(excess[self.donors], highest, axis=1).sum(axis=1)
        return _p(np.abs(shuffled), abs(excess[high].sum()))


def shuffle(
    raw: Floats, outcome: Outcome, folds: Ints, tested: Mask, rng: np.random.Generator
) -> Chance:
    """`folds` is each patient's outer fold, or -1 for one who is never held out."""
    residuals = np.tile(outcome.residuals(), (SHUFFLES, 1))
    donors = rng.permuted(np.tile(np.arange(tested.sum()), (SHUFFLES, 1)), axis=1)
    residuals[:, ~tested] = rng.permuted(residuals[:, ~tested], axis=1)
    residuals[:, tested] = residuals[0, tested][donors]
    scores = np.zeros(residuals.shape)
    for fold in np.unique(folds[tested]):
        training = folds != fold
        x = Scaling.fit(raw[training], unskew=True).apply(raw)
        scores[:, ~training] = np.linalg.multi_dot(
            [residuals[:, training], x[training], x[~training].T]
        )
    return Chance(donors, scores[:, tested])


def _p(shuffled: Floats, observed: float) -> float:
    return float((1 + np.sum(shuffled >= observed - 1e-12)) / (1 + len(shuffled)))
