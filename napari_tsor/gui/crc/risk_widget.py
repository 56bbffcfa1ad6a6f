"""The "CRC risk" dock widget."""

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QSize, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication, QTabWidget, QVBoxLayout, QWidget

from napari_tsor.crc.model.files import save_model
from napari_tsor.crc.model.fit_result import CrcResult
from napari_tsor.errors import TsorError, describe
from napari_tsor.gui.crc.analyses import Analyses, was_fitted
from napari_tsor.gui.crc.apply_page import ApplyPage
from napari_tsor.gui.crc.control_names import in_panel_words
from napari_tsor.gui.crc.controls import ask_for_new_folder, button
from napari_tsor.gui.crc.images import PatientImages
from napari_tsor.gui.crc.patient_list import PatientList
from napari_tsor.gui.crc.results_page import ResultsPage
from napari_tsor.gui.crc.table_page import TablePage
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import STOP, Dock, Tabbed, Text, fill, row
from napari_tsor.gui.progress_row import ProgressRow

if TYPE_CHECKING:
    import napari

TABLE, RESULTS, PATIENTS, NEW_PATIENTS = range(4)


class RiskWidget(Tabbed, QWidget):
    """The panel that fits a risk model to a table, shows its results and applies it."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.result: CrcResult | None = None
        self._report: Path | None = None
        self.job = JobRunner(self)
        images = PatientImages(napari_viewer)
        self.table = TablePage()
        self.results = ResultsPage(napari_viewer)
        self.patients = PatientList(napari_viewer, images)
        self.new_patients = ApplyPage(napari_viewer, images)
        cohort = Dock()
        held_out = Text("Each risk comes from a model that never saw that patient.")
        cohort.set_content(self.patients, footer=(held_out,))
        self.analyses = Analyses(napari_viewer)
        self.tabs = QTabWidget()
        pages = {
            "Table": self.table,
            "Results": self.results,
            "Patients": cohort,
            "New patients": self.new_patients,
        }
        for name, page in pages.items():
            self.tabs.addTab(page, name)

        self.run_button = button("Run", self.run)
        self.run_button.setStyleSheet("font-weight: bold; padding: 6px;")
        self.status = Text()
        self.progress = ProgressRow(self.status, self.cancel)
        self.export_button = button(
            "Export all…", self._ask_to_export, "The report, figures, predictions and model."
        )
        self.save_button = button("Save model…", self._ask_to_save_model)
        self.copy_button = button(
            "Copy command", self._copy_command, "Copy the command that repeats this run."
        )
        self._saving_row = row(self.export_button, self.save_button, self.copy_button)
        self.report_button = button("Open the report", self._open_report)
        self.problem = Text(style=STOP)
        self.totals = Text()
        actions = self.totals, self.run_button, self.progress, self._saving_row, self.report_button
        notice = Text("For research use. Not a certified medical device.")
        fill(
            self,
            QVBoxLayout(),
            (self.analyses, self.tabs, self.problem, self.status, *actions, notice),
        )
        self.layout().setContentsMargins(2, 2, 2, 2)
        self.layout().setStretchFactor(self.tabs, 1)

        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.table.changed.connect(self._clear_problem)
        self.table.readiness_changed.connect(self._refresh)
        self.results.failed.connect(self._on_failed)
        self.job.progressed.connect(self.progress.show_progress)
        self.job.finished.connect(self._on_finished)
        self.job.failed.connect(self._on_failed)
        self.analyses.chosen.connect(self._show)
        self._refresh()
        if self.analyses.current:  # the panel was closed, and has been opened again
            self._show(self.analyses.current)

    def sizeHint(self) -> QSize:
        return QSize(400, 720)

    def run(self) -> None:
        """Start an analysis of the open table."""
        self._start("napari_tsor.crc.fit:crc_fit", self.table.config())

    def cancel(self) -> None:
        self.job.cancel()
        self._refresh()
        self.status.say("Cancelled.")

    def export(self, folder: Path) -> None:
        """Start writing the report, figures, predictions and model into a folder."""
        self._start("napari_tsor.crc.report.write:save_results", self.result, folder, False)

    def save_model(self, folder: Path) -> None:
        """Save the model of the analysis in view."""
        assert self.result
        try:
            save_model(self.result.model, folder)
        except (TsorError, OSError) as error:
            self._on_failed(str(describe(error)))
        else:
            self.analyses.mark_saved()
            self._clear_problem()
            self.status.say(f"Saved in {folder}")

    def _start(self, target: str, *arguments: object) -> None:
        self._report = None
        self._clear_problem()
        self.job.start(target, *arguments)
        self.progress.start()
        self._refresh()

    def _on_finished(self, outcome: CrcResult | Path) -> None:
        if isinstance(outcome, Path):
            self._report = outcome
            self.analyses.mark_saved()
            self.status.say(f"Saved in {outcome.parent}")
        elif self.result and not was_fitted(outcome):
            verdicts = (" ".join(h.verdict) for h in outcome.metrics.horizons.values())
            self._on_failed("\n".join([*verdicts, "Results still shows the earlier analysis."]))
        else:
            self.show_result(outcome)
        self._refresh()

    def show_result(self, result: CrcResult) -> None:
        """Add an analysis to the list, and show it."""
        self.analyses.add(result)
        self._show(result)

    def _show(self, result: CrcResult) -> None:
        self._report = None
        self.result = result
        self.results.show_metrics(result.metrics)
        self.patients.show_patients(result.patients, result.model)
        self.new_patients.use_model(result.model)
        self._clear_problem()
        self.status.say("")
        self._refresh()
        self.tabs.setCurrentIndex(RESULTS)

    def _on_failed(self, message: str) -> None:
        self.status.say("")
        self.problem.say(in_panel_words(message))
        self._refresh()

    def _clear_problem(self) -> None:
        self.problem.say("")

    def _on_tab_changed(self) -> None:
        if not self.job.is_busy:
            self.status.say("")
            self._report = None
        self._refresh()

    def _refresh(self) -> None:
        busy, tab = self.job.is_busy, self.tabs.currentIndex()
        for page in (RESULTS, PATIENTS):
            self.tabs.setTabEnabled(page, self.result is not None)
        self.table.widget().setEnabled(not busy)
        self.analyses.setEnabled(not busy)
        self.analyses.setVisible(self.analyses.count() > 1 and tab != TABLE)
        self.run_button.setEnabled(self.table.is_ready)
        self.run_button.setVisible(not busy and tab == TABLE)
        # On a short screen the full counts lie below the form, out of sight.
        first_count = self.table.counts.text().partition("\n")[0]
        self.totals.say(first_count if self.table.is_ready and tab == TABLE and not busy else "")
        self.progress.setVisible(busy)
        self._saving_row.setVisible(not busy and tab in (RESULTS, PATIENTS))
        self.report_button.setVisible(self._report is not None)

    def _ask_to_export(self) -> None:
        if folder := self._ask_for_folder("results"):
            self.export(folder)

    def _ask_to_save_model(self) -> None:
        if folder := self._ask_for_folder("model"):
            self.save_model(folder)

    def _ask_for_folder(self, content: str) -> Path | None:
        if self.result is None:
            return None
        return ask_for_new_folder(self, f"{self.result.config.table.stem}-{content}")

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report)))

    def _copy_command(self) -> None:
        if self.result:
            QApplication.clipboard().setText(self.result.config.command())
            self.status.say("Copied.")
