"""Cross-validation folds, prepared once so that thousands of trials can share them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.types import Floats, Ints, Mask


def deal(strata: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """Return each patient's fold.

    Every stratum, and every run of neighbouring strata, is spread evenly over the folds.
    """
    order = np.lexsort((rng.random(len(strata)), strata))
    return np.argsort(order) % folds


def held_out_masks(strata: Ints, folds: int, repeats: int, rng: np.random.Generator) -> Mask:
    """Return a row for each fold of each repeat, true for the patients that it holds out."""
    return np.vstack([deal(strata, folds, rng) == np.c_[:folds] for _ in range(repeats)])


@dataclass(frozen=True)
class Folds:
    """The patients' values and labels, arranged for each fold.

    In each fold the training survivors come first, then the training events, then the held-out.
    """

    x: Floats
    """The values by fold, feature and patient, scaled with each fold's training patients alone."""
    y: Mask
    survivors: Ints
    """The number of training survivors in each fold."""
    training: Ints
    """The number of training patients in each fold."""

    @classmethod
    def prepare(cls, x: Floats, y: Mask, held_out: Mask) -> Self:
        """Impute, scale and order the patients for each row of `held_out`."""
        orders = np.argsort(np.where(held_out, 2, y), axis=1, kind="stable")
        scaled = np.empty((len(held_out), *x.T.shape))
        for fold, order in enumerate(orders):
            scaled[fold] = Scaling.fit(x[~held_out[fold]]).apply(x[order]).T
        return cls(scaled, y[orders], (~held_out & ~y).sum(axis=1), (~held_out).sum(axis=1))

    def __len__(self) -> int:
        return len(self.x)

    def with_features(self, columns: Ints) -> Self:
        """Return the folds with only these columns: one list for all folds, or a row for each."""
        chosen = self.x[np.c_[: len(self)], columns]
        return type(self)(np.ascontiguousarray(chosen), self.y, self.survivors, self.training)

    def batches(self, size: int) -> Iterator[Self]:
        """Yield the folds `size` at a time."""
        for start in range(0, len(self), size):
            part = slice(start, start + size)
            yield type(self)(self.x[part], self.y[part], self.survivors[part], self.training[part])

    def class_weights(self, balanced: bool) -> Floats:
        """Return the weight of a survivor and of an event in each fold."""
        counts = np.c_[self.survivors, self.training - self.survivors]
        return self.training[:, None] / (2 * counts) if balanced else np.ones(counts.shape)
