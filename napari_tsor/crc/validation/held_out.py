"""The paper's test step: each patient is predicted by the model that never saw them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_tsor.crc.model.patient_risk import PatientResult, assess
from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.table.clinical import ROMAN
from napari_tsor.crc.table.cohort import PatientCohort
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.crc.validation.outer_split import Design


class HeldOut:
    """The held-out predictions for the cohort's own patients.

    `models` has, for each horizon, a model for each outer fold. The arrays that are returned
    cover the tested patients alone.
    """

    def __init__(
        self, cohort: PatientCohort, design: Design, models: Mapping[str, Sequence[RiskModel]]
    ) -> None:
        self._cohort, self._design, self._models = cohort, design, models
        self._folds = [design.folds == fold for fold in range(design.folds.max() + 1)]
        self.patients = [self._patient(place) for place in range(len(cohort.ids))]
        self._tested = self._among(design.tested)
        self.percentiles = {key: self._ask(key, RiskModel.percentiles) for key in models}
        for key, percentiles in self.percentiles.items():
            for patient, percentile in zip(self._tested, percentiles.tolist(), strict=True):
                patient.percentiles[key] = percentile

    def give_risks(self, keys: Sequence[str]) -> None:
        """Fill in the risks of `patients` at these horizons."""
        for fold, rows in enumerate(self._folds):
            models = {key: self._models[key][fold] for key in keys}
            assess(self._among(rows), models, partial(self._cohort.values, rows))

    def risks(self, key: str) -> tuple[Floats, Mask]:
        """Return the risks as they were given, and who is at high risk.

        A patient who was refused a risk is still counted.
        """
        risks = self._ask(key, RiskModel.risks)
        for place, patient in enumerate(self._tested):
            if key in patient.risks:
                risks[place] = patient.risks[key].risk
        return risks, risks > self._ask(key, lambda model, _: model.cutoff) + 1e-9

    def _ask(self, key: str, question: Callable[[RiskModel, Floats], Any]) -> Floats:
        """Return what `question` gives for each tested patient, from their own fold's model."""
        answers = np.zeros(len(self.patients))
        for rows, model in zip(self._folds, self._models[key], strict=False):
            answers[rows] = question(model, self._cohort.values(rows, model.features))
        return answers[self._design.tested]

    def _among(self, rows: Mask) -> list[PatientResult]:
        return [self.patients[place] for place in np.flatnonzero(rows)]

    def _patient(self, place: int) -> PatientResult:
        cohort = self._cohort
        facts: dict[str, str | float] = {
            "years": round(float(cohort.outcome.years[place]), 4),
            "outcome": ("censored", "event", "competing")[cohort.outcome.status[place]],
        }
        if "stage" in cohort.clinical and cohort.clinical["stage"][place] >= 0:
            facts["stage"] = ROMAN[int(cohort.clinical["stage"][place])]
        fold = int(self._design.folds[place])
        if fold >= 0:
            facts["fold"] = fold + 1
        reason = "The model was trained on this patient, so it can give no fair risk."
        image = cohort.images[place]
        return PatientResult(cohort.ids[place], reason=reason, image=image, facts=facts)
