"""One horizon's model: from a patient's raw features to an absolute risk."""

from dataclasses import dataclass

import numpy as np

from napari_tsor.crc.model.predictor import Predictor
from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.types import Floats, Mask


@dataclass(frozen=True)
class RiskModel:
    """A predictor with its scaling, and the logistic curve that turns a score into a risk."""

    features: tuple[str, ...]
    scaling: Scaling
    predictor: Predictor
    centre: float
    """What is subtracted from the predictor's scores to put them on the scale of `reference`."""
    spread: float
    """What the centred scores are then divided by."""
    reference: Floats
    """The training patients' scores, each from a fold that held them out, in rising order."""
    intercept: float
    slope: float
    cutoff: float
    """The training cohort's own risk. A patient above it is at high risk."""
    seen: Floats
    """Each feature's lowest and highest training value."""

    def scores(self, x: Floats) -> Floats:
        """Return each patient's score, on the scale of `reference`."""
        return (self.predictor.scores(self.scaling.apply(x)) - self.centre) / self.spread

    def percentiles(self, x: Floats) -> Floats:
        """Return each patient's percentile among the training patients.

        On this scale, patients from different folds and classifiers can be compared.
        """
        scores = self.scores(x)
        below = np.searchsorted(self.reference, scores - 1e-9)
        up_to = np.searchsorted(self.reference, scores + 1e-9)
        return 50 * (below + up_to) / len(self.reference)

    def risks(self, x: Floats) -> Floats:
        """Return each patient's chance of the event by the horizon."""
        # No outcome was ever seen beyond the reference scores.
        return self._risks(np.clip(self.scores(x), self.reference[0], self.reference[-1]))

    def reference_risks(self) -> Floats:
        """Return the training patients' held-out risks, in rising order."""
        return self._risks(self.reference)

    def effects(self, x: Floats) -> Floats:
        """Return, by patient and feature, the risk less what a typical value would give."""
        effects, actual = np.zeros(x.shape), self._risks(self.scores(x))
        for column, median in enumerate(self.scaling.median):
            typical = x.copy()
            typical[:, column] = median
            effects[:, column] = actual - self._risks(self.scores(typical))
        return effects

    def far_out(self, x: Floats) -> Mask:
        """Mark values that lie outside the training range by more than half its width."""
        low, high = self.scaling.apply(self.seen)
        return np.abs(self.scaling.apply(x) - (low + high) / 2) > high - low + 1e-9

    def _risks(self, scores: Floats) -> Floats:
        return (1 + np.tanh((self.intercept + self.slope * scores) / 2)) / 2
