"""The form in which the user says what each column of a table means."""

import re
from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QLineEdit, QVBoxLayout, QWidget

from napari_tsor.crc.config import DEFAULT_HORIZONS
from napari_tsor.crc.table.feature_screen import ESSENTIAL
from napari_tsor.crc.table.preview import Survey
from napari_tsor.errors import TsorError
from napari_tsor.gui.crc.controls import Checklist, Choice, ReadOnlyTable, button
from napari_tsor.gui.crc.event_values import EventValues
from napari_tsor.gui.parts import column, fill

ROLE_LABELS = {
    "patient": "Patient",
    "time": "Follow-up time",
    "event": "Outcome",
    "stage": "Stage",
    "pt": "pT",
    "differentiation": "Differentiation",
    "metastasis": "M stage",
    "treated": "Pre-treated",
    "image": "IF image",
}
_CLINICAL = ("stage", "pt", "differentiation")
_RARE = ("metastasis", "treated", "image")
_UNITS = {None: "Choose…", "days": "days", "months": "months", "years": "years"}


class ColumnChooser(QWidget):
    """A preview of the table, with a list of its columns for each role."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._given: dict[str, Any] = {}
        self._starting_event: str | None = None
        self.preview = ReadOnlyTable(3)
        self.roles = {role: Choice() for role in ROLE_LABELS}
        rows = {role: (ROLE_LABELS[role], choice) for role, choice in self.roles.items()}
        self.unit = Choice(_UNITS)
        self.values = EventValues()
        self.horizons = QLineEdit(", ".join(f"{years:g}" for years in DEFAULT_HORIZONS))
        self.horizons.setToolTip("One or more, such as: 2.5, 5")
        self.features, self.adjust = Checklist(), Checklist()
        self.endpoint = QLineEdit(placeholderText="such as: death from CRC")
        self.test_on = Choice(
            {None: "As the method has it", "all": "All patients", "stage-ii": "Stage II only"}
        )
        self.preset = Choice({"default": "Default", "paper": "The paper's (slow)"})
        self._more = column(
            _form(
                *(rows[role] for role in _RARE),
                ("Name of event", self.endpoint),
                ("Method", self.preset),
                ("Test on", self.test_on),
            ),
            self.adjust,
        )
        self.more = button("More options…", lambda: self._more.setVisible(self._more.isHidden()))
        form = _form(
            rows["patient"],
            rows["time"],
            ("Its unit", self.unit),
            rows["event"],
            (self.values,),
            *(rows[role] for role in _CLINICAL),
            ("Predict at (years)", self.horizons),
        )
        fill(self, QVBoxLayout(), (self.preview, form, self.features, self.more, self._more))
        self._more.hide()
        for name, choice in (*self.roles.items(), ("time_unit", self.unit)):
            choice.activated.connect(partial(self._on_chosen, name, choice))
        for signal in (
            self.values.changed,
            self.features.changed,
            self.adjust.changed,
            self.horizons.textChanged,
        ):
            signal.connect(lambda *_: self.changed.emit())

    def start_over(self, event_value: str | None = None, endpoint: str = "", **given: Any) -> None:
        """Forget the choices about the last table, and start from these settings."""
        self._given, self._starting_event = given, event_value
        self.endpoint.setText(endpoint)
        self.values.offer(None, {})
        for checklist in (self.features, self.adjust):
            checklist.changes.clear()

    def show_survey(self, survey: Survey) -> None:
        """Offer a table's columns, with the proposed ones chosen."""
        self.preview.show_rows([list(survey.preview), *zip(*survey.preview.values(), strict=True)])
        columns = {"": "None"} | {name: name for name in survey.preview}
        for role, choice in self.roles.items():
            choice.offer(columns, survey.roles[role])
        self.unit.offer(_UNITS, survey.time_unit)
        self.values.offer(survey.roles["event"], survey.values)
        free = {name: why for name, why in survey.reasons.items() if why not in ESSENTIAL.values()}
        self.features.offer("Features", free, (name for name, why in free.items() if not why))
        others = {name: "" for name in free if name in survey.preview}
        clinical = {survey.roles[role] for role in _CLINICAL}
        usual = [name for name in others if name in clinical]
        self.adjust.offer("Adjust the hazard ratio for", others, usual)
        if (value := self._starting_event) is not None:
            self._starting_event = None
            self.values.choices[value].pick("event_value")

    def settings(self) -> dict[str, Any]:
        """Return what the user has said so far about the cohort."""
        settings = self._given | self.values.settings() | {"horizons": self._horizons()}
        if not self.features.is_usual:
            if not self.features.ticked:
                raise TsorError("Tick at least one feature.")
            settings["features"] = self.features.ticked
        if not self.adjust.is_usual:
            settings["adjust"] = self.adjust.ticked
        return settings

    def run_settings(self) -> dict[str, Any]:
        """Return the settings for a run, including the proposals that the user left alone."""
        shown = {"time": self.roles["time"], "event": self.roles["event"], "time_unit": self.unit}
        shown |= {"preset": self.preset, "test_on": self.test_on}
        values = {name: choice.value for name, choice in shown.items()}
        return self.settings() | values | {"endpoint": self.endpoint.text().strip() or None}

    def _horizons(self) -> list[float]:
        # "2,5" could be one horizon or two, and is refused.
        words = re.split(r"[;\s]+|,\s+|,(?=\d\d)", self.horizons.text().strip(" ,;"))
        try:
            return [float(word) for word in words]
        except ValueError:
            raise TsorError("Write the years to predict at like this: 2.5, 5") from None

    def _on_chosen(self, name: str, choice: Choice, _: int = 0) -> None:
        self._given[name] = choice.value
        if name == "time":  # another column may be in another unit
            self._given.pop("time_unit", None)
        if name in ("time", "event"):  # the proposed event follows the time, and codings differ
            self.values.offer(None, {})
        self.changed.emit()


def _form(*rows: tuple[Any, ...]) -> QWidget:
    layout = QFormLayout()
    holder = fill(QWidget(), layout, ())
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for cells in rows:
        layout.addRow(*cells)
    return holder
