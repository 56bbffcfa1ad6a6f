"""The last tab: a model applied to new patients."""

from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog

from napari_tsor.crc.config import TablesConfig
from napari_tsor.crc.model.files import CrcModel, load_model
from napari_tsor.crc.model.patient_risk import write_predictions
from napari_tsor.crc.predict import CrcPredictions
from napari_tsor.errors import TsorError
from napari_tsor.gui.crc.controls import ask_for_exports, ask_for_table, button
from napari_tsor.gui.crc.images import PatientImages
from napari_tsor.gui.crc.patient_list import PatientList
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import STOP, Dock, Text, row


class ApplyPage(Dock):
    """The "New patients" tab, which predicts as soon as it has a model and a table."""

    def __init__(self, viewer: Any, images: PatientImages) -> None:
        super().__init__()
        self._images = images
        self._model: CrcModel | None = None
        self._tables: TablesConfig | None = None
        self._predictions: CrcPredictions | None = None
        self.job = JobRunner(self)
        self.about = Text(
            "Run an analysis, or open a saved model. Then open a table of new patients."
        )
        self.evidence = Text()
        self.problem = Text(style=STOP)
        self.notes = Text()
        self.patients = PatientList(viewer, images)
        self.exports = button("Add cell data…", self._ask_for_exports)
        self.saver = button("Save these predictions…", self._ask_to_save)
        top = row(
            button("Open model…", self._ask_for_model),
            button("Open table…", self._ask_for_table),
            self.exports,
        )
        self.set_content(
            top, self.about, self.problem, self.notes, self.patients, self.saver, self.evidence
        )
        self.job.finished.connect(self._on_predicted)
        self.job.failed.connect(self._on_failed)
        self._apply()

    def use_model(self, model: CrcModel) -> None:
        """Predict with this model from now on."""
        self._model = model
        name, *verdicts = model.card.describe()
        self.about.say(name)
        self.evidence.say("\n".join(verdicts))
        self._apply()

    def open_model(self, folder: Path) -> None:
        """Predict with the model that is saved in this folder."""
        try:
            self.use_model(load_model(folder))
        except TsorError as error:
            self.problem.say(str(error))

    def open_table(self, table: Path, exports: tuple[Path, ...] = ()) -> None:
        """Predict for the patients of this table, joined to any exports of cell data."""
        self._tables = TablesConfig(table=table, measurements=exports)
        self._apply()

    def save(self, path: Path) -> None:
        """Write the predictions to a CSV file."""
        assert self._predictions
        card = self._predictions.model.card
        try:
            write_predictions(path, self._predictions.patients, list(card.horizons), card.simulated)
            self.notes.say(f"Saved in {path}")
        except TsorError as error:
            self.problem.say(str(error))

    def _apply(self) -> None:
        # A risk must never stand under another model's or table's name.
        self.job.cancel()
        self._predictions = None
        self._images.clear()
        for widget in (self.patients, self.saver, self.problem):
            widget.hide()
        self.exports.setEnabled(self._tables is not None)
        if self._tables:
            self.notes.say("Reading the table…" if self._model else "Now open a model.")
        if self._model and self._tables:
            self.job.start("napari_tsor.crc.predict:apply_model", self._model, self._tables)

    def _on_predicted(self, predictions: CrcPredictions) -> None:
        assert self._tables
        self._predictions = predictions
        self.notes.say(
            " ".join([f"New patients from {self._tables.table.name}.", *predictions.notes])
        )
        self.patients.show()
        self.patients.show_patients(predictions.patients, predictions.model)
        self.patients.grid.selectRow(0)
        self.saver.show()

    def _on_failed(self, message: str) -> None:
        self.notes.say("")
        self.problem.say(message)

    def _ask_for_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model folder"):
            self.open_model(Path(folder))

    def _ask_for_table(self) -> None:
        if table := ask_for_table(self):
            self.open_table(table)

    def _ask_for_exports(self) -> None:
        if self._tables and (exports := ask_for_exports(self)):
            self.open_table(self._tables.table, exports)

    def _ask_to_save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self, "Save", "crc-predictions.csv", "CSV (*.csv)")
        if name:
            self.save(Path(name))
