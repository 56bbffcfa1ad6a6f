"""Statistics that the prostate and colorectal results share: a weighted AUC and a bootstrap.

A bootstrap sample is held as a row of weights, which say how often each unit was drawn. Given
several rows of weights, a function here returns one value for each row.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
_Reals = NDArray[np.floating]

RESAMPLES = 2000
_BATCH = 100


class Estimate(BaseModel):
    """A measured value with its 95% confidence interval.

    Attributes
    ----------
    value : float or None
        The value, or None if the data leave it undefined.
    low, high : float or None
        The ends of the interval, or None if the data give none.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    decimals: ClassVar[int] = 2
    """How many decimals of the value are printed."""

    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def from_bootstrap(cls, value: float, resampled: Floats) -> Self:
        """Return `value` with the percentile interval of `resampled`, in which NaN is ignored."""
        low, high = np.nanquantile(resampled, [0.025, 0.975])
        return cls(value=value, low=low, high=high)

    def is_above(self, limit: float) -> bool:
        """Return whether the whole interval lies above `limit`."""
        return self.low is not None and self.low > limit

    def is_below(self, limit: float) -> bool:
        """Return whether the whole interval lies below `limit`."""
        return self.high is not None and self.high < limit

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        value = f"{self.value:.{self.decimals}f}"
        if self.low is None or self.high is None:
            return value
        return f"{value} ({self.low:.2f} to {self.high:.2f})"


def bootstrap(units: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield `RESAMPLES` rows of how often each unit is drawn, in batches to spare memory."""
    chances = np.full(units, 1 / units)
    for _ in range(RESAMPLES // _BATCH):
        yield rng.multinomial(units, chances, _BATCH).astype(float)


def weighted_auc(scores: _Reals, is_positive: Mask, weights: _Reals) -> Floats:
    """Return the area under the ROC curve. It is NaN where a class has no weight."""
    return ratio(*ordered_pairs(scores, is_positive, weights))


def ordered_pairs(scores: _Reals, is_positive: Mask, weights: _Reals) -> tuple[Floats, Floats]:
    """Return the weight of the pairs in which the positive scores higher, and that of all pairs.

    A pair is one positive and one negative. A tie counts half.
    """
    positive, negative = weights_by_score(scores, is_positive, weights)
    beaten = negative.cumsum(axis=-1) - negative / 2
    return (positive * beaten).sum(axis=-1), positive.sum(axis=-1) * negative.sum(axis=-1)


def weights_by_score(scores: _Reals, is_positive: Mask, weights: _Reals) -> tuple[Floats, Floats]:
    """Return the weight of the positives, and of the negatives, at each score from the lowest."""
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]

    def totals(chosen: Mask) -> Floats:
        return np.add.reduceat((weights * chosen)[..., order], starts, axis=-1, dtype=float)

    return totals(is_positive), totals(~is_positive)


def ratio(above: Floats, below: Floats) -> Floats:
    """Return `above / below`, with NaN where `below` is zero."""
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)
