"""A sortable list of patients, and what the model says about the chosen one."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_tsor.crc import wording
from napari_tsor.crc.model.files import CrcModel
from napari_tsor.crc.model.patient_risk import PatientResult
from napari_tsor.crc.report.figures import draw_patient
from napari_tsor.errors import TsorError
from napari_tsor.gui.crc.controls import Choice, ReadOnlyTable
from napari_tsor.gui.crc.images import PatientImages
from napari_tsor.gui.parts import CAUTION, GOOD, Text, column, fill, row
from napari_tsor.gui.plot import Plot

_WHY_NONE = {"signal": "", "no_signal": " (no reliable signal)", "too_few": " (too few patients)"}


class PatientList(QWidget):
    """A table of patients above the chosen patient's risks."""

    def __init__(self, viewer: Any, images: PatientImages) -> None:
        super().__init__()
        self._images = images
        self._patients: Sequence[PatientResult] = ()
        self._model: CrcModel | None = None
        self._chosen: PatientResult | None = None
        self.caveats = Text(style=CAUTION)
        self.grid = ReadOnlyTable(5)
        self.headline = Text(style=GOOD)
        self.reason = Text(style=CAUTION)
        self.horizon = Choice()
        self.horizon.setFixedWidth(95)
        self.plot = Plot(viewer, height=270)
        self._figure = column(row(Text("What drove the risk at"), self.horizon), self.plot)
        fill(
            self, QVBoxLayout(), (self.caveats, self.grid, self.headline, self.reason, self._figure)
        )
        self.grid.chosen.connect(self._choose)
        self.horizon.activated.connect(self._draw)

    def show_patients(self, patients: Sequence[PatientResult], model: CrcModel) -> None:
        """List these patients, with none of them chosen."""
        self._patients, self._model, self._chosen = patients, model, None
        self.caveats.say("\n".join(model.card.caveats()))
        last = "Outcome" if any(patient.facts for patient in patients) else "Status"
        header = ["Patient", *(f"{key} y" for key in model.horizons), last]
        rows = [_cells(patient, list(model.horizons)) for patient in patients]
        texts = [[text for text, _ in cells] for cells in rows]
        keys = [[key for _, key in cells] for cells in rows]
        self.grid.show_rows([header, *texts], keys)
        self.horizon.offer({key: wording.years(float(key)) for key in model.horizons})
        self.headline.say("Choose a patient in the list.")
        self.reason.say("")
        self._images.clear()
        self._draw()

    def _choose(self, number: int) -> None:
        assert self._model
        patient = self._chosen = self._patients[number]
        lines = [f"{patient.patient}: risk of {self._model.card.endpoint}"]
        for key, horizon in self._model.card.horizons.items():
            text = f"none given{_WHY_NONE[horizon.status]}"
            if risk := patient.risks.get(key):
                text = f"{wording.percent(risk.risk)}, {risk.group.upper()} risk"
                text += f", percentile {min(99, max(1, patient.percentiles[key])):.0f}"
            lines.append(f"{wording.years(horizon.years)}: {text}")
        self.headline.say("\n".join(lines))
        self.reason.say(patient.reason)
        self._draw()
        try:
            self._images.show(patient.patient, patient.image)
        except TsorError as error:
            self.reason.say(f"{patient.reason} {error}".strip())

    def _draw(self) -> None:
        key = self.horizon.value
        risk = self._chosen.risks.get(key) if self._chosen else None
        self._figure.setVisible(risk is not None)
        if risk and self._model:
            subject = f"{self._model.card.endpoint} by {wording.years(float(key))}"
            cohort = self._model.horizons[key].reference_risks()
            self.plot.show_figure(partial(draw_patient, risk, cohort, subject))


def _cells(patient: PatientResult, horizons: list[str]) -> list[tuple[str, Any]]:
    """Return the text and the sort key of each cell in a patient's row."""
    natural = re.sub(r"\d+", lambda digits: digits[0].zfill(20), patient.patient.casefold())
    cells: list[tuple[str, Any]] = [(patient.patient, natural)]
    doubt = " ?" if patient.status == "review" else ""
    for risk in map(patient.risks.get, horizons):
        if risk:
            cells.append((f"{wording.percent(risk.risk)} {risk.group}{doubt}", risk.risk))
        else:
            cells.append(("–", None))
    if not patient.facts:
        return [*cells, (patient.status, patient.status)]
    outcome, years = patient.facts["outcome"], patient.facts["years"]
    return [*cells, (f"{outcome}, {years:.1f} y", (outcome, years))]
