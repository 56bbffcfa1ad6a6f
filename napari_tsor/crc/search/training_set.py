"""One training set and one horizon: all that a search is allowed to see."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.outcome import Outcome
from napari_tsor.crc.search.folds import Folds, held_out_masks
from napari_tsor.crc.types import Floats, Ints, Mask

_FEWEST_SAMPLED = 50
_SURVIVOR, _EVENT, _UNLABELLED = 0, 1, 2


@dataclass(frozen=True)
class TrainingSet:
    """The training patients of one outer fold, with their inner folds."""

    names: tuple[str, ...]
    seen: Floats
    """Each feature's lowest and highest value, before scaling."""
    scaling: Scaling
    x: Floats
    """The imputed and scaled values, by patient and feature."""
    outcome: Outcome
    horizon: float
    labelled: Mask
    """The patients whom the classifiers are tuned on."""
    held_out: Mask
    """Whether a patient is held out, by inner fold and patient."""
    budget: SearchBudget
    seed: int

    @classmethod
    def pose(
        cls,
        names: tuple[str, ...],
        raw: Floats,
        outcome: Outcome,
        horizon: float,
        budget: SearchBudget,
        seed: int,
        groups: Ints,
    ) -> Self:
        """Scale the features and draw the inner folds, none of which divides one of `groups`."""
        rng = np.random.default_rng(seed)
        y, labelled = outcome.event_by(horizon), outcome.known_at(horizon)
        share = (budget.most_patients or len(y)) / labelled.sum()
        for label in (False, True):
            rows = rng.permutation(np.flatnonzero(labelled & (y == label)))
            labelled[rows[max(_FEWEST_SAMPLED, round(share * len(rows))) :]] = False
        held_out = _inner_folds(np.where(labelled, y, _UNLABELLED), groups, budget, rng)
        scaling = Scaling.fit(raw, unskew=budget.nested)
        filled = np.where(np.isnan(raw), scaling.median, raw)
        seen, x = np.array([filled.min(axis=0), filled.max(axis=0)]), scaling.apply(raw)
        return cls(names, seen, scaling, x, outcome, horizon, labelled, held_out, budget, seed)

    @property
    def y(self) -> Mask:
        """Return whether each patient had the event by the horizon."""
        return self.outcome.event_by(self.horizon)

    def labelled_in(self, fold: int | None = None) -> tuple[Floats, Mask]:
        """Return the features and labels of one fold's training patients, or of all."""
        rows = self.labelled if fold is None else self.labelled & ~self.held_out[fold]
        return self.x[rows], self.y[rows]

    def folds(self, columns: Ints | None = None) -> Folds:
        """Return the inner folds with all features, or with a row of `columns` for each fold."""
        x, y = self.labelled_in()
        held_out = self.held_out[:, self.labelled]
        if columns is None:
            return Folds.prepare(x, y, held_out)
        used = np.unique(columns)
        return Folds.prepare(x[:, used], y, held_out).with_features(np.searchsorted(used, columns))


def _inner_folds(
    strata: Ints, groups: Ints, budget: SearchBudget, rng: np.random.Generator
) -> Mask:
    """Return who is held out in each inner fold. Each fold has a survivor and an event."""
    names, members = np.unique(groups, return_inverse=True)
    group_strata = np.full(len(names), _UNLABELLED)
    np.minimum.at(group_strata, members, strata)
    fewest = int(min(np.sum(group_strata == _SURVIVOR), np.sum(group_strata == _EVENT)))
    if fewest < 2 and len(names) < len(groups):
        # One group cannot fill two folds. Dividing it affects the tuning, but not the outer test.
        return _inner_folds(strata, np.arange(len(groups)), budget, rng)
    folds = min(budget.folds, fewest)
    return held_out_masks(group_strata, folds, budget.repeats, rng).take(members, axis=1)
