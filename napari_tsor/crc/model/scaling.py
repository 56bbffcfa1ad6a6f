"""Imputation and scaling, learned from training patients alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.types import Floats, Ints

_SKEWED = 1.0


@dataclass(frozen=True)
class Scaling:
    """Fills each missing value with its feature's median, and standardises each feature."""

    median: Floats
    knee: Floats
    """The value above which a skewed feature is on a log scale, and zero for other features."""
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, x: Floats, *, unskew: bool = False) -> Self:
        """Learn the scaling from `x`. With `unskew`, skewed features go on a log scale."""
        x = np.where(np.isnan(x).all(axis=0), 0, x)
        median = np.nanmedian(x, axis=0) if np.isnan(x).any() else np.median(x, axis=0)
        filled = np.where(np.isnan(x), median, x)
        knee = np.zeros(len(median))
        if unskew:
            centred = filled - filled.mean(axis=0)
            is_skewed = (centred**3).mean(axis=0) > _SKEWED * centred.std(axis=0) ** 3
            can_bend = (filled.min(axis=0) >= 0) & filled.any(axis=0)
            for column in np.flatnonzero(is_skewed & can_bend):
                knee[column] = np.quantile(filled[filled[:, column] > 0, column], 0.1)
        bent = _bend(filled, knee)
        spread = np.where(np.ptp(bent, axis=0) > 0, bent.std(axis=0), 1)
        return cls(median, knee, bent.mean(axis=0), spread)

    def apply(self, x: Floats) -> Floats:
        """Return the values imputed and scaled."""
        return (_bend(np.where(np.isnan(x), self.median, x), self.knee) - self.mean) / self.spread

    def of(self, columns: Ints) -> Self:
        """Return the scaling of some features only."""
        return type(self)(*(values[columns] for values in vars(self).values()))


def _bend(x: Floats, knee: Floats) -> Floats:
    if not knee.any():
        return x
    return np.where(knee > 0, np.arcsinh(x / np.where(knee > 0, knee, 1)), x)
