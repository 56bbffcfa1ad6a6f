"""The "Grade biopsy" dock widget."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QPushButton,
)

from napari_tsor.errors import TsorError
from napari_tsor.gui.grading.attention_panel import AttentionPanel
from napari_tsor.gui.grading.cores_panel import CoresPanel
from napari_tsor.gui.grading.correction_history import history_of, set_history
from napari_tsor.gui.grading.drawing import Drawing
from napari_tsor.gui.grading.drawing_tools import DrawingTools
from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.gui.grading.result_panel import ResultPanel
from napari_tsor.gui.grading.result_tabs import ResultTabs
from napari_tsor.gui.grading.slide_picker import SlidePicker
from napari_tsor.gui.job_runner import JobRunner
from napari_tsor.gui.model_picker import ModelPicker
from napari_tsor.gui.parts import DEVICES, STOP, Dock, Text, row
from napari_tsor.gui.progress_row import ProgressRow
from napari_tsor.gui.viewing import layers
from napari_tsor.jobs.demo import Demo
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.config import GradeConfig
from napari_tsor.prostate.findings.conclusion import corrected, needs_regrading
from napari_tsor.prostate.findings.corrections import Corrections, Ring
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.findings.statement import Ruling
from napari_tsor.prostate.review.exposure import Exposures
from napari_tsor.prostate.review.store import reviews_of

if TYPE_CHECKING:
    import napari


_HIDDEN = "The model’s answer is hidden until you give yours."


class GradeWidget(Dock):
    """The panel that grades the slide in view, and shows the result with its corrections."""

    result_changed = Signal(object)
    """Emitted with a `Graded` after grading and after each correction, but not after `present`."""
    map_changed = Signal(object)
    """Emitted with the layer of the map in view, or with None."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self._overlays = Overlays(napari_viewer, self._on_map_restyled)
        self.reviewer: str | None = None
        """The name of the person who is looking, while a worklist is open."""
        self._exposures = Exposures()
        self._rulings: dict[str | None, Ruling | None] = {}
        self._is_blind = False
        self._on_result: Callable[[Graded], None] = self._on_graded
        self.drawing = Drawing(napari_viewer)
        self.grading = JobRunner(self)
        self.demo_job = JobRunner(self)  # training has a process of its own

        self.slide = SlidePicker(napari_viewer)
        self.model = ModelPicker()
        self.grade_button = QPushButton("Grade")
        self.grade_button.setStyleSheet("font-weight: bold; padding: 4px;")
        self.stage = Text()
        self.progress = ProgressRow(self.stage, self.cancel)
        self.problem = Text(style=STOP)
        self.result = ResultPanel()
        self.attention = AttentionPanel(napari_viewer, self._overlays)
        self.cores = CoresPanel(self._overlays, keys_of=self)
        self.tabs = ResultTabs(self.cores, self.result.probabilities, self.attention)
        self._tools = DrawingTools(self.drawing, self._overlays, self.slide)
        self.device = QComboBox()
        self.device.addItems(list(DEVICES))
        self.copy_button = QPushButton("Copy command")
        self.copy_button.setToolTip(
            "Copy the command that repeats this run, without corrections, and saves its results."
        )
        self.device.setToolTip("Where the model runs.")
        self._idle_row = row(
            self.grade_button, self.device, self.copy_button, stretch=self.grade_button
        )
        self.set_content(
            self.slide,
            self.model,
            self._idle_row,
            self.progress,
            self.stage,
            self.problem,
            self.result,
            self.tabs,
            footer=(Text("For research use. Not a certified medical device."),),
        )
        # napari is still at work on its layer list when it tells of a change to it.
        self._after_change = QTimer(self, singleShot=True, timeout=self._follow_slide)
        self._after_removal = QTimer(self, singleShot=True, timeout=self._prune)
        napari_viewer.layers.events.removed.connect(self._on_layer_removed)
        self._connect_parts()
        self._on_slide_changed()
        self._warm_up()

    def _connect_parts(self) -> None:
        self.slide.changed.connect(self._on_slide_changed)
        self.model.changed.connect(self._on_model_changed)
        self.model.demo.clicked.connect(self.start_demo)
        self.grade_button.clicked.connect(self.grade)
        self.copy_button.clicked.connect(self._copy_command)
        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.cores.table.corrected.connect(self.correct)
        self.cores.table.undo_wanted.connect(self._undo)
        self.cores.table.split_wanted.connect(self._tools.ask_for_split)
        self.cores.region_button.clicked.connect(self._tools.ask_for_region)
        self.cores.exclude_button.clicked.connect(self._tools.ask_for_exclusion)
        self._tools.starting.connect(self._interrupt)
        self._tools.waiting.connect(self._wait_for_drawing)
        self._tools.corrected.connect(self.correct)
        self._tools.region_drawn.connect(self.grade_region)
        self._tools.failed.connect(self._reject_drawing)
        self.grading.finished.connect(self._on_finished)
        self.demo_job.finished.connect(self._on_demo_ready)
        for runner in (self.grading, self.demo_job):
            runner.progressed.connect(self.progress.show_progress)
            runner.failed.connect(self._refresh)

    @property
    def graded(self) -> Graded | None:
        """The result of the slide in view."""
        return self._overlays.get(self.slide.layer)

    @property
    def map_in_view(self) -> Any:
        """The layer of the pattern map or the heatmap, or None if neither is shown."""
        return self._overlays.in_view()

    @property
    def corrections(self) -> Corrections:
        """The corrections of the slide in view. They outlast regrading and a change of model."""
        return history_of(self.slide.layer)[-1]

    def present(self, graded: Graded) -> None:
        """Show a stored result of the slide in view, as it is."""
        layer = self.slide.layer
        if layer is None or layers.slide_path(layer) != graded.result.path:
            raise ValueError(f"{graded.result.path} is not the slide in view.")
        findings = graded.result.findings
        self._forget(findings.corrections if findings else self.corrections)
        self._overlays.add(layer, graded)
        self._refresh()

    def clear(self, corrections: Corrections | None = None) -> None:
        """Remove the result. `corrections` are those that the next grading is to apply."""
        self._forget(self.corrections if corrections is None else corrections)
        self._refresh()

    def set_ruling(self, fingerprint: str | None, ruling: Ruling | None) -> None:
        """Show the reviewers' decision on a slide in place of the model's score."""
        before = self._rulings.get(fingerprint)
        self._rulings[fingerprint] = ruling
        if ruling != before and self.graded and self.graded.result.fingerprint == fingerprint:
            self._refresh(self.problem.text(), draw=False)

    def set_blind(self, is_blind: bool) -> None:
        """Hide or show the model's answer. While it is hidden, nothing can be graded."""
        self._is_blind = is_blind
        if is_blind:
            self._interrupt()
            self._overlays.remove_layers()
        self._refresh()

    def grade(self) -> None:
        """Start grading the slide in view, or say what is missing."""
        if self._is_blind:
            return
        path = None if self.slide.layer is None else layers.slide_path(self.slide.layer)
        try:
            if path is None:
                raise TsorError(
                    "Open a slide first: press Open…, or drag its file onto the window."
                )
            if self.model.folder is None:
                raise TsorError("Choose a model first.")
            mpp = self.slide.entered_mpp()
        except TsorError as error:
            self._refresh(str(error))
            return
        config = GradeConfig(
            slides=(path,), model=self.model.folder, mpp=mpp, device=self._device()
        )
        self._forget(self.corrections)
        self._submit(config, self.corrections, self._on_graded)

    def correct(self, corrections: Corrections) -> None:
        """Replace the corrections of the slide in view. New exclusions have it graded again."""
        self._change_history([*history_of(self.slide.layer), corrections])

    def grade_region(self, region: Ring) -> None:
        """Grade one region alone. The slide's own result stays as it is."""

        def show(part: Graded) -> None:
            self._refresh()
            self.cores.show_region(part.result)

        corrections = Corrections(specimen="needle", exclusions=self.corrections.exclusions)
        self._submit(self._config(), corrections, show, region)

    def start_demo(self) -> None:
        """Train the demo model if there is none yet, and grade a synthetic biopsy with it."""
        self.grading.cancel()
        self._start(self.demo_job, "napari_tsor.jobs.demo:prepare_demo")

    def cancel(self) -> None:
        """Stop any grading, drawing or training that is under way."""
        self._interrupt()
        self.demo_job.cancel()
        self._refresh()
        self.stage.say("Cancelled.")

    def _undo(self) -> None:
        self._change_history(history_of(self.slide.layer)[:-1])

    def _change_history(self, history: list[Corrections]) -> None:
        graded, layer = self.graded, self.slide.layer
        assert graded
        assert layer is not None

        def adopt(graded: Graded) -> None:
            if graded.result.findings is None:  # there would be nothing left to undo it from
                self._refresh(f"Nothing was changed. {graded.result.reason}")
                return
            set_history(layer, history)
            self._on_graded(graded)

        self._interrupt()
        if needs_regrading(graded.result, history[-1]):
            self._submit(self._config(), history[-1], adopt)
        else:
            adopt(replace(graded, result=corrected(graded.result, history[-1])))

    def _wait_for_drawing(self, hint: str) -> None:
        self._refresh()
        self.stage.say(hint)

    def _reject_drawing(self, problem: str) -> None:
        self._interrupt()
        self._refresh(problem)

    def _config(self) -> GradeConfig:
        """Return the settings of the result in view, whose model may not be the chosen one."""
        assert self.graded
        update = {"slides": (self.graded.result.path,), "device": self._device()}
        return self.graded.config.model_copy(update=update)

    def _interrupt(self) -> None:
        """Stop any grading or drawing that is under way."""
        self.grading.cancel()
        self.drawing.clear()
        self.cores.region.say("")

    def _forget(self, corrections: Corrections) -> None:
        """Drop the result of the slide in view, and keep `corrections` for its next grading."""
        self._interrupt()
        self._overlays.discard(self.slide.layer)
        if self.slide.layer is not None and corrections != self.corrections:
            set_history(self.slide.layer, [corrections])

    def _submit(
        self,
        config: GradeConfig,
        corrections: Corrections,
        on_result: Callable[[Graded], None],
        region: Ring | None = None,
    ) -> None:
        self._on_result = on_result
        target = "napari_tsor.jobs.display:grade_for_display"
        self._start(self.grading, target, config, corrections, region)

    def _start(self, runner: JobRunner, target: str, *arguments: object) -> None:
        runner.start(target, *arguments)
        self._refresh()
        self.progress.start()

    def _device(self) -> str:
        return DEVICES[self.device.currentText()]

    def _warm_up(self) -> None:
        """Load the model while the user looks at the slide. Grading reports any error."""
        if self.model.folder:
            arguments = ("napari_tsor.jobs.display:warm_up", self.model.folder, self._device())
            self.grading.worker.submit(*arguments, on_reply=lambda _: None)

    def _on_finished(self, graded: Graded) -> None:
        self._on_result(graded)

    def _look_up_ruling(self, result: SlideResult) -> None:
        if result.fingerprint:
            with suppress(TsorError):  # the Worklist says what is wrong with a review file
                reviews = reviews_of(result.path, result.fingerprint)
                self._rulings[result.fingerprint] = reviews.ruling

    def _on_map_restyled(self) -> None:
        # Each map's legend is on its tab, so the tab follows the layer.
        if kind := self._overlays.switched_on():
            self.tabs.turn_to(kind)
        self.map_changed.emit(self.map_in_view)

    def _on_graded(self, graded: Graded) -> None:
        self._look_up_ruling(graded.result)
        self._overlays.add(self.slide.layer, graded)
        self._refresh()
        self.result_changed.emit(graded)

    def _on_demo_ready(self, demo: Demo) -> None:
        self.demo_job.worker.close()
        self.slide.open(demo.slide)
        self.model.choose(demo.model, remember=False)
        self.grade()

    def _on_slide_changed(self) -> None:
        self.grading.cancel()
        if self.slide.layer is not None:
            self._overlays.show_only(self.slide.layer)
        self._overlays.show(None, "Pattern map")
        self._refresh(draw=False)
        self._after_change.start()

    def _on_tab_changed(self) -> None:
        self._refresh()

    def _on_model_changed(self) -> None:
        # A result must never stand under another model's name and figures.
        self._interrupt()
        self._overlays.discard_all()
        self._warm_up()
        self._refresh()

    def _on_layer_removed(self) -> None:
        self._after_removal.start()

    def _follow_slide(self) -> None:
        self.drawing.clear()
        self.cores.region.say("")
        self._refresh(self.problem.text())

    def _prune(self) -> None:
        self._overlays.prune()
        self._refresh(self.problem.text(), draw=False)

    def _refresh(self, problem: str = "", *, draw: bool = True) -> None:
        """Bring the whole panel up to date.

        Without `draw`, the layers are left alone, so that one which the user deleted stays deleted.
        """
        self.problem.say(problem)
        self._show_activity()
        self._show_result(None if self._is_blind else self.graded, draw=draw)

    def _show_activity(self) -> None:
        is_working = self.grading.is_busy or self.demo_job.is_busy
        is_busy = is_working or self.drawing.is_waiting
        self._idle_row.setVisible(not is_busy)
        self.grade_button.setEnabled(not self._is_blind)
        self.progress.setVisible(is_busy)
        self.progress.bar.setVisible(is_working)
        self.model.setEnabled(not self.demo_job.is_busy and not self._is_blind)
        self.tabs.setEnabled(not is_working)
        if not is_busy:
            self.stage.say(_HIDDEN if self._is_blind else "")

    def _show_result(self, graded: Graded | None, *, draw: bool) -> None:
        result = graded.result if graded else None
        ruling = self._rulings.get(result.fingerprint) if result else None
        self.copy_button.setEnabled(graded is not None)
        self.result.setVisible(graded is not None)
        self.tabs.offer_for(result)
        if draw:
            self._overlays.show(self.slide.layer if graded else None, self.tabs.map_kind)
        self.map_changed.emit(self.map_in_view)
        self.cores.show_result(result, ruling)
        self.cores.table.undo.setEnabled(len(history_of(self.slide.layer)) > 1)
        self.attention.clear()
        if graded is None:
            return
        if graded.result.status != "failed":
            self._exposures.add([graded.result.fingerprint], self.reviewer)
        self.model.show_card(graded.card)
        self.result.show_result(graded, ruling)
        heatmap = self._overlays.layer("Attention")
        if self.tabs.map_kind == "Attention" and heatmap is not None:
            self.attention.show_attention(graded, heatmap)

    def _copy_command(self) -> None:
        if self.graded:
            QApplication.clipboard().setText(self._config().command())
