"""The dock widgets of Modules 1, 2 and 3."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import ValidationError
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QPushButton

from napari_tsor.errors import TsorError
from napari_tsor.gui.parts import GOOD, STOP, Dock, Text, open_dock, pixmap, row
from napari_tsor.gui.plot import Plot
from napari_tsor.gui.preferences import load_preferences, save_preferences
from napari_tsor.gui.training.form import COLUMNS, Field, Form
from napari_tsor.gui.training.module_results import (
    ModelSummary,
    ModuleResultView,
    PatternGallery,
    ViewPreview,
    curves,
)
from napari_tsor.gui.training.monitor import Monitor
from napari_tsor.gui.training.preview import Preview
from napari_tsor.prostate.config import NEED_A_TRAINED_ENCODER, SETTINGS_OF, TrainConfig
from napari_tsor.prostate.presets import FROZEN, MODULE_NAMES, PRESETS, Module
from napari_tsor.prostate.training.module_record import RECORD_FILE, module_folder, read_record
from napari_tsor.prostate.training.run_folder import EVALUATION_FOLDER, SPLIT_FILE, Run

if TYPE_CHECKING:
    import napari

_PRESETS = {
    "quick": "Quick: for any computer",
    "best": "Best: wants a GPU",
    "paper": "Paper: wants a GPU",
}
_SHARED = ("seed", "encoder", "encoder_weights", "encoder_mpp", "mpp", "force_mpp", "device")
_SETTLE_MS = 600


def dock_name(module: Module) -> str:
    """Return the name of a module's panel, as napari.yaml gives it."""
    return f"Module {module}: {MODULE_NAMES[module]}"


class ModuleWidget(Dock):
    """The base of the three panels, each of which starts and watches one module's training."""

    module: ClassVar[Module]
    about: ClassVar[str]
    presets: ClassVar[tuple[str, ...]]
    outcome_type: ClassVar[Any]

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._record_state: object = None
        self._offered = False
        self.form = self._new_form()
        self.preview, self.problem = Preview(self.form.in_its_words), Text(style=STOP)
        self.start_button = QPushButton("Start")
        self.start_button.setStyleSheet("font-weight: bold; padding: 6px;")
        self.copy_button = QPushButton("Copy command")
        self._start_row = row(self.start_button, self.copy_button, stretch=self.start_button)
        self.monitor = Monitor(self.form.in_its_words)
        self.done = Text(style=GOOD)
        self.next_button = QPushButton(f"Go on to Module {self.module + 1}")
        self.curves = Plot(napari_viewer, 230)
        self.outcome: ModuleResultView = self.outcome_type(napari_viewer)
        self.set_content(
            Text(self.about),
            self.form,
            self.preview,
            self.problem,
            self._start_row,
            self.monitor,
            self.done,
            self.next_button,
            self.outcome,
            self.curves,
        )

        self.preview.failed.connect(self._complain)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS, timeout=self._preview)
        self.form.changed.connect(self._on_change)
        self.monitor.polled.connect(self._on_poll)
        self.start_button.clicked.connect(self.start)
        self.copy_button.clicked.connect(self._copy_command)
        self.next_button.clicked.connect(self._go_on)
        self.open_run(_last_run())

    def open_run(self, folder: Path | None) -> None:
        """Show the settings, progress and results of the run in this folder."""
        self.form.show_values({"out": folder})
        self._on_change("out")

    def config(self) -> TrainConfig:
        """Return the settings that the form describes."""
        values = self.form.values()
        alone = not values.pop("continues", False) and self._has_previous()
        return TrainConfig(**values, module=self.module, alone=alone)

    def start(self) -> None:
        """Start training in a process of its own, or say what is wrong with the form."""
        try:
            config = self.config()
            self.monitor.start(config)
        except (ValidationError, TsorError) as error:
            self._complain(error)
            return
        self._settle.stop()
        self.preview.end()
        self.preview.clear()
        self.problem.say("")
        self.form.show_values({"overwrite": False})
        save_preferences(run=config.out)

    def _new_form(self) -> Form:
        before = {2: "Module 1's patches", 3: "Module 2's encoder"}.get(self.module)
        own = {
            "preset": Field("Preset", {_PRESETS[name]: name for name in self.presets}),
            "continues": Field(f"Start from {before}", "tick"),
        }
        basic = ["slides", "labels", "out", "preset"]
        advanced = ["name", "views"] if self.module == 3 else []
        if before:
            basic.append("continues")
            advanced.append("start_from")
        advanced += [*SETTINGS_OF[self.module], *_SHARED, "processes", "full_precision"]
        advanced += [*COLUMNS, "overwrite"]
        return Form(basic, advanced, own)

    def _on_change(self, name: str) -> None:
        self.problem.say("")
        if name == "out":
            self._show_settings_of(self.form.value("out"))
            self._offered = False
        preset = PRESETS[self.form.value("preset")].modules.get(self.module)
        usual = {n: f.default for n, f in TrainConfig.model_fields.items()} | dict(preset or FROZEN)
        for setting, field in self.form.inputs.items():
            if hasattr(field.native, "setPlaceholderText") and usual.get(setting) is not None:
                field.native.setPlaceholderText(str(usual[setting]))
        self.preview.clear()
        self._settle.start()
        self.monitor.attach(self.form.value("out"))

    def _show_settings_of(self, folder: Path | None) -> None:
        try:
            stored = Run(folder).config() if folder else None
        except TsorError as error:
            self.problem.say(str(error))
            return
        if stored:
            values = dict.fromkeys(self.form.inputs.keys() - {"out"}) | {"preset": stored.preset}
            values |= stored.model_dump(exclude_defaults=True, exclude={"out"})
            if isinstance(stored.epochs, tuple):
                values["epochs"] = stored.epochs[self.module - 1]
            if self.module not in stored.modules:  # another module's numbers would be wrong here
                values |= dict.fromkeys([*SETTINGS_OF[self.module], "start_from"])
            self.form.show_values(values)

    def _has_previous(self) -> bool:
        """Return whether the module before this one has finished."""
        if self.module == 1:
            return False
        run = self.form.value("start_from") or self.form.value("out")
        with suppress(TsorError):
            record = read_record(module_folder(run, self.module - 1)) if run else None
            return bool(record and record.finished)
        return False

    def _preview(self) -> None:
        if self.form.value("slides") is None or self.monitor.is_running or self.done.text():
            return
        values = {k: v for k, v in self.form.values().items() if k != "continues"}
        try:
            # The folder to save in may not have been chosen yet.
            self.preview.show_for(TrainConfig(**{"out": Path(), **values}, module=self.module))
        except ValidationError as error:
            self._complain(error)

    def _complain(self, error: Exception | str) -> None:
        self.problem.say(self.form.in_its_words(error))

    def _on_poll(self) -> None:
        run, is_running = self.monitor.run, self.monitor.is_running
        if run and is_running and run.has_config and self.monitor.process is None:
            self._show_settings_of(run.folder)  # it was started elsewhere, perhaps only now
        self._start_row.setVisible(not is_running)
        self._enable_fields(is_running)
        self._follow_record(module_folder(run.folder, self.module) if run else None, is_running)

    def _enable_fields(self, is_running: bool) -> None:
        applies = dict.fromkeys(NEED_A_TRAINED_ENCODER, self.form.value("preset") != "quick")
        applies["continues"] = self._has_previous()
        if not (applies["continues"] and self._offered):  # once offered, the tick is the user's
            self._offered = applies["continues"]
            self.form.show_values({"continues": self._offered})
        for name, field in self.form.inputs.items():
            field.enabled = name == "out" or (applies.get(name, True) and not is_running)

    def _follow_record(self, folder: Path | None, is_running: bool) -> None:
        """Show the module's record again if it has changed since the last poll."""
        written = None
        if folder:
            with suppress(OSError):
                written = (folder / RECORD_FILE).stat().st_mtime_ns
        state = (folder, written, is_running)
        if state != self._record_state:
            self._record_state = state
            try:
                self._show_record(folder)
            except TsorError as error:
                self.problem.say(str(error))

    def _show_record(self, folder: Path | None) -> None:
        record = read_record(folder) if folder else None
        is_done = bool(record and record.finished)
        self.done.say(f"Module {self.module} has finished." if is_done else "")
        self.next_button.setVisible(is_done and self.module < 3)
        self.curves.setVisible(bool(record and record.losses))
        if record and record.losses:
            self.curves.show_figure(partial(curves, record=record))
        # While it trains, the curves matter most; afterwards, the outcome.
        layout = self.widget().layout()
        layout.removeWidget(self.curves)
        place = layout.indexOf(self.outcome)
        layout.insertWidget(place + 1 if is_done else place, self.curves)
        self.outcome.show_record(record, folder or Path())

    def _go_on(self) -> None:
        following = dock_name(2 if self.module == 1 else 3)
        open_dock(self._viewer, following).open_run(self.form.value("out"))

    def _copy_command(self) -> None:
        try:
            QApplication.clipboard().setText(self.config().command())
        except ValidationError as error:
            self._complain(error)


class PatchLabelWidget(ModuleWidget):
    """The panel of Module 1."""

    module = 1
    about = (
        "Learns Gleason patterns from the slides' scores, and picks a balanced set of patches for "
        "Module 2. If you only want a grader, Module 3 is enough."
    )
    presets = ("paper", "best", "quick")
    outcome_type = PatternGallery


class PretrainWidget(ModuleWidget):
    """The panel of Module 2."""

    module = 2
    about = "Teaches the encoder what prostate tissue looks like, whatever its stain."
    presets = ("paper", "best")
    outcome_type = ViewPreview
    outcome: ViewPreview

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.preview.views_ready.connect(lambda views: self.outcome.show_views(pixmap(views)))


class GraderWidget(ModuleWidget):
    """The panel of Module 3."""

    module = 3
    about = "Trains a model that grades biopsies, from slides and a table of their grades."
    presets = ("quick", "best", "paper")
    outcome_type = ModelSummary
    outcome: ModelSummary

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.outcome.use_button.clicked.connect(self._use_model)
        self.outcome.evaluate_button.clicked.connect(self._evaluate)

    def _use_model(self) -> None:
        open_dock(self._viewer, "Grade biopsy").model.choose(Run(self.form.value("out")).model)

    def _evaluate(self) -> None:
        run = self.form.value("out")
        shared = {name: self.form.value(name) for name in ("slides", "mpp", "force_mpp", "device")}
        own = {"labels": run / SPLIT_FILE, "model": Run(run).model, "out": run / EVALUATION_FOLDER}
        open_dock(self._viewer, "Evaluate model").prepare(shared | own)


def _last_run() -> Path | None:
    """Return the folder of the run that was started last, if it is still there."""
    folder = load_preferences().run
    with suppress(OSError):
        if folder and folder.is_dir():
            return folder
    return None
