"""One training set and one horizon: all that a search is allowed to see."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search.folds import Folds, held_out_masks
from napari_tsor.crc.types import Floats, Ints, Mask


@dataclass(frozen=True)
class TrainingSet:
    names: tuple[str, ...]
    seen: Floats
    scaling: Scaling
    x: Floats
    """Imputed and scaled."""
    outcome: Outcome
    horizon: float
    labelled: Mask
    """The patients whom the classifiers are tuned on."""
    held_out: Mask
    """By inner fold and patient."""
    protocol: SearchBudget
    seed: int

    @classmethod
    def pose(
        cls,
        names: tuple[str, ...],
        raw: Floats,
        outcome: Outcome,
        horizon: float,
        protocol: SearchBudget,
        seed: int,
    ) -> Self:
        rng = np.random.default_rng(seed)
        y, labelled = outcome.event_by(horizon), outcome.known_at(horizon)
        share = (protocol.most_patients or len(y)) / labelled.sum()
        groups = [np.flatnonzero(labelled & (y == label)) for label in (False, True)]
        for rows in groups:
            labelled[rng.permutation(rows)[max(50, round(share * len(rows))) :]] = False
        folds = min(protocol.folds, *map(len, groups))
        held_out = held_out_masks(y + 2 * ~labelled, folds, protocol.repeats, rng)
        scaling = Scaling.fit(raw, unskew=protocol.nested)
        filled = np.where(np.isnan(raw), scaling.median, raw)
        seen, x = np.array([filled.min(axis=0), filled.max(axis=0)]), scaling.apply(raw)
        return cls(names, seen, scaling, x, outcome, horizon, labelled, held_out, protocol, seed)

    @property
    def y(self) -> Mask:
        return self.outcome.event_by(self.horizon)

    def labelled_in(self, fold: int | None = None) -> tuple[Floats, Mask]:
        """Features and labels of one fold's training patients, or of all."""
        rows = self.labelled if fold is None else self.labelled & ~self.held_out[fold]
        return self.x[rows], self.y[rows]

    def folds(self, columns: Ints | None = None) -> Folds:
        """With all features, or with a row of `columns` for each fold."""
        x, y = self.labelled_in()
        held_out = self.held_out[:, self.labelled]
        if columns is None:
            return Folds.prepare(x, y, held_out)
        used = np.unique(columns)
        return Folds.prepare(x[:, used], y, held_out).with_features(np.searchsorted(used, columns))
