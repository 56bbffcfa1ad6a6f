"""The "Evaluate model" dock widget."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QListWidget, QPushButton

from napari_tsor.errors import TsorError
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.parts import STOP, Dock, Text, column, open_dock
from napari_tsor.gui.plot import Plot
from napari_tsor.gui.progress_row import ProgressRow
from napari_tsor.gui.training.form import COLUMNS, Form
from napari_tsor.prostate.config import EvaluateConfig
from napari_tsor.prostate.evaluation.figures import confusion_matrix
from napari_tsor.prostate.evaluation.results import (
    METRICS_FILE,
    REPORT_FILE,
    Evaluation,
    read_evaluation,
)

if TYPE_CHECKING:
    import napari


class EvaluateWidget(Dock):
    """The panel that scores a model on labelled slides, and lists its worst errors."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.evaluation: Evaluation | None = None
        advanced = ["randomise_stain", "mpp", "force_mpp", "device", *COLUMNS, "overwrite"]
        self.form = Form(["model", "slides", "labels", "out"], advanced)
        self.start_button = QPushButton("Evaluate")
        self.start_button.setStyleSheet("font-weight: bold; padding: 6px;")
        self.stage, self.problem, self.summary = Text(), Text(style=STOP), Text()
        self.progress = ProgressRow(self.stage, self._cancel)
        self.report_button = QPushButton("Open the report")
        self.errors = QListWidget()
        self.errors.setFixedHeight(130)
        self.confusion = Plot(napari_viewer, 240)
        hint = Text("Worst errors. Click one to see the slide.", "font-weight: bold;")
        self._results = column(self.summary, self.report_button, hint, self.errors, self.confusion)
        self.set_content(
            Text("Scores a model on labelled slides that it has not seen."),
            self.form,
            self.start_button,
            self.progress,
            self.stage,
            self.problem,
            self._results,
        )

        self.job = JobRunner(self)
        self.job.progressed.connect(self.progress.show_progress)
        self.job.finished.connect(lambda _: self._refresh())
        self.job.failed.connect(self._refresh)
        self.form.changed.connect(lambda name: self._refresh() if name == "out" else None)
        self.start_button.clicked.connect(self.start)
        self.report_button.clicked.connect(self._open_report)
        self.errors.itemClicked.connect(self._open_error)
        self._refresh()

    def prepare(self, values: Mapping[str, Any]) -> None:
        """Fill the form in, and show the evaluation that its folder holds, if any."""
        self.form.show_values(values)
        self._refresh()

    def start(self) -> None:
        """Start the evaluation, or say what is wrong with the form."""
        values = self.form.values()
        if "model" not in values:
            self._refresh("Choose a model.")
            return
        try:
            config = EvaluateConfig(models=[values.pop("model")], **values)
        except ValidationError as error:
            self._refresh(self.form.in_its_words(error))
            return
        self.job.start("napari_tsor.prostate.evaluation.job:evaluate", config)
        self._refresh()
        self.progress.start()

    def _cancel(self) -> None:
        self.job.cancel()
        self._refresh()

    def _refresh(self, problem: str = "") -> None:
        busy, out = self.job.is_busy, self.form.value("out")
        self.form.setEnabled(not busy)
        self.start_button.setVisible(not busy)
        self.progress.setVisible(busy)
        self.stage.say("")
        self.evaluation = None
        try:
            if out and (out / METRICS_FILE).exists() and not busy:
                self.evaluation = read_evaluation(out)
        except TsorError as error:
            problem = problem or str(error)
        self.problem.say(self.form.in_its_words(problem))
        self._results.setVisible(self.evaluation is not None)
        if self.evaluation:
            self._show(self.evaluation)

    def _show(self, evaluation: Evaluation) -> None:
        self.summary.say(evaluation.summary())
        first = evaluation.models[0]
        self.confusion.show_figure(
            partial(confusion_matrix, counts=first.confusion, title=first.name)
        )
        self._errors = [(model, e) for model in evaluation.models for e in model.worst_errors]
        self.errors.clear()
        for model, error in self._errors:
            who = model.name if len(evaluation.models) > 1 else "model"
            self.errors.addItem(f"Labelled {error.label}, {who} {error.isup}: {error.slide}")

    def _open_error(self) -> None:
        assert self.evaluation
        model, error = self._errors[self.errors.currentRow()]
        panel = open_dock(self._viewer, "Grade biopsy")
        if panel.model.folder != model.model:
            panel.model.choose(model.model, remember=False)
        panel.slide.open(error.path)
        if panel.model.folder == model.model and not panel.slide.problem.text():
            panel.slide.mpp.setText(str(error.mpp or ""))
            panel.grade()

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.form.value("out") / REPORT_FILE)))
