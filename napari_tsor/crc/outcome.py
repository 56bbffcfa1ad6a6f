"""The outcome at a horizon, from follow-up times and how they ended.

The paper had complete follow-up, so the weights for censoring are not in it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_tsor.crc.types import Floats, Ints, Mask

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True)
class Outcome:
    """How long each patient was followed, and how their follow-up ended."""

    years: Floats
    status: Ints
    """How follow-up ended: `CENSORED`, `EVENT` or `COMPETING`."""

    def __len__(self) -> int:
        return len(self.years)

    def __getitem__(self, rows: Mask | Ints) -> Self:
        return type(self)(self.years[rows], self.status[rows])

    @property
    def event(self) -> Mask:
        return self.status == EVENT

    def event_by(self, horizon: float) -> Mask:
        """Return who had the event by the horizon."""
        return self.event & (self.years <= horizon)

    def known_at(self, horizon: float) -> Mask:
        """Return whose outcome at the horizon is known.

        A patient who was censored before the horizon is not a survivor, and has no label.
        """
        return (self.status != CENSORED) | (self.years >= horizon)

    def weights(self, horizon: float) -> Floats:
        """Return each patient's inverse probability of censoring weight.

        Each known outcome stands in for some lost ones. The weighted share of events is the
        Aalen-Johansen cumulative incidence, which is one minus Kaplan-Meier when nothing competes.
        """
        times, where = np.unique(self.years, return_inverse=True)
        lost = np.bincount(where, self.status == CENSORED)
        later = len(self) - np.cumsum(np.bincount(where))
        # Where an event and a loss share a time, the event came first.
        followed = np.r_[1, np.cumprod(1 - lost / np.maximum(later + lost, 1))]
        chance = followed[np.searchsorted(times, np.minimum(self.years, horizon))]
        return self.known_at(horizon) / chance

    def incidence(self, horizon: float) -> float:
        """Return the cumulative incidence of the event by the horizon."""
        return float(np.mean(self.weights(horizon) * self.event_by(horizon)))

    def until(self, horizon: float) -> Self:
        """Return the outcome with all follow-up censored at the horizon."""
        status = np.where(self.years <= horizon, self.status, CENSORED)
        return type(self)(np.minimum(self.years, horizon), status)

    def residuals(self) -> Floats:
        """Return each patient's events, less those expected of an average one followed as long."""
        _, where = np.unique(self.years, return_inverse=True)
        at_risk = np.cumsum(np.bincount(where)[::-1])[::-1]
        return self.event - np.cumsum(np.bincount(where, self.event) / at_risk)[where]
