"""The first tab: open a table, say what its columns mean, and see the counts that follow."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer, Signal

from napari_tsor.crc.config import CrcFitConfig, PatientCohortConfig
from napari_tsor.crc.table.preview import Survey
from napari_tsor.errors import describe
from napari_tsor.gui.crc.column_chooser import ColumnChooser
from napari_tsor.gui.crc.control_names import in_panel_words
from napari_tsor.gui.crc.controls import ask_for_exports, ask_for_table, button
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import CAUTION, STOP, Dock, Text, row
from napari_tsor.progress import Progress
from napari_tsor.samples.crc_cohort import SETTINGS, sample_cohort

_WELCOME = (
    "Open a table with each patient's follow-up time, outcome and image features, to find out "
    "whether the features predict outcome better than pT stage."
)


class TablePage(Dock):
    """The "Table" tab, which reads the table again in the background after each change."""

    changed = Signal()
    """Emitted when another table is opened, or a choice about this one is changed."""
    readiness_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.is_ready = False
        self._files: dict[str, Any] = {}
        self._asked: PatientCohortConfig | None = None
        self.reading = JobRunner(self)
        self.name = Text(_WELCOME)
        self.exports = button(
            "Add cell data…", self._ask_for_exports, "Join exports of QuPath, HALO or inForm."
        )
        self.sample = button("Sample", self.open_sample, "Open a simulated cohort.")
        self.columns = ColumnChooser()
        self.problem = Text(style=STOP)
        self.request = Text(style=CAUTION)
        self.counts = Text()
        top = row(button("Open table…", self._ask_for_table), self.exports, self.sample)
        self.set_content(top, self.name, self.problem, self.request, self.columns, self.counts)
        self.columns.hide()
        self.exports.setEnabled(False)
        self._typing = QTimer(self, singleShot=True, interval=120, timeout=self._survey)
        self.columns.changed.connect(self._on_changed)
        self.reading.finished.connect(self._on_survey)
        self.reading.failed.connect(self._on_failed)
        self.reading.progressed.connect(self._on_progress)

    def open(self, table: Path, **settings: Any) -> None:
        """Open a table, with any settings that are known beforehand."""
        self._files = {"table": table.absolute()}
        self.columns.hide()
        self.columns.start_over(**settings)
        self.name.say(table.name)
        self.problem.say("")
        self.request.say("")
        self.counts.say("Reading the table…")
        self.exports.setEnabled(True)
        self._on_changed()

    def open_sample(self) -> None:
        """Open the simulated cohort."""
        self.open(sample_cohort(), **SETTINGS)

    def add_exports(self, paths: tuple[Path, ...]) -> None:
        """Join these files of cell data to the table."""
        self._files["measurements"] = paths
        self._on_changed()

    def config(self) -> CrcFitConfig:
        """Return the settings for an analysis of the open table."""
        return CrcFitConfig(**self._files, **self.columns.run_settings())

    def _ask_for_table(self) -> None:
        if table := ask_for_table(self):
            self.open(table)

    def _ask_for_exports(self) -> None:
        if paths := ask_for_exports(self):
            self.add_exports(paths)

    def _on_changed(self) -> None:
        self.reading.cancel()
        self._set_ready(False)
        self._typing.start()
        self.changed.emit()

    def _wanted(self) -> PatientCohortConfig | None:
        try:
            return PatientCohortConfig(**self._files, **self.columns.settings())
        except Exception as error:
            if (message := describe(error)) is None:
                raise
            self._on_failed(message)
            return None

    def _survey(self) -> None:
        if config := self._wanted():
            self._asked = config
            self.reading.start("napari_tsor.crc.table.preview:survey", config)

    def _on_progress(self, progress: Progress) -> None:
        if progress.total:
            self.counts.say(f"{progress.stage}: {progress.done / progress.total:.0%}")

    def _on_survey(self, survey: Survey) -> None:
        exports = len(self._files.get("measurements", ()))
        cell_data = f", with cell data (files: {exports})" if exports else ""
        self.name.say(survey.source + cell_data)
        self.columns.show_survey(survey)
        self.columns.show()
        self.problem.say("")
        messages = [text for text in (survey.problem, *survey.warnings) if text]
        self.request.say(in_panel_words("\n".join(messages)))
        self.counts.say("\n".join(survey.counts))
        # What is out by default depends on the outcome, so the ticks may have just changed.
        if self._wanted() != self._asked:
            self._on_changed()
        else:
            self._set_ready(not survey.problem)

    def _on_failed(self, message: str) -> None:
        self.problem.say(in_panel_words(message))
        self.request.say("")
        self.counts.say("")

    def _set_ready(self, is_ready: bool) -> None:
        self.is_ready = is_ready
        self.readiness_changed.emit()
