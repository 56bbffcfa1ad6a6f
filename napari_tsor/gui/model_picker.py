"""Choosing a model, and showing what its card says."""

import html
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_tsor.errors import ModelError
from napari_tsor.gui.parts import STOP, Text, fill, row
from napari_tsor.gui.preferences import load_preferences, save_preferences
from napari_tsor.prostate.model_card import ModelCard, model_folder, read_card

_NO_MODEL = (
    "No clinical model comes with this plugin. Choose a folder made by `tsor train`, or try the "
    "demo on synthetic tissue."
)


class ModelPicker(QWidget):
    """Shows the chosen model, and lets the user choose another.

    With `brief`, the model's validation figures and the Demo button are left out.
    """

    changed = Signal()

    def __init__(self, *, brief: bool = False) -> None:
        super().__init__()
        self.folder: Path | None = None
        self.name = Text("None chosen", "font-weight: bold;")
        self.figures = Text(_NO_MODEL)
        self.problem = Text(style=STOP)
        self.browse = QPushButton("Choose…")
        self.browse.clicked.connect(self._ask)
        self.demo = QPushButton("Demo")
        self.demo.setToolTip("Grade a synthetic biopsy. The first time, this trains a demo model.")
        if brief:
            top = row(QLabel("Model"), self.name, self.browse, stretch=self.name)
            fill(self, QVBoxLayout(), (top, self.problem))
        else:
            top = row(QLabel("Model"), self.name, self.browse, self.demo, stretch=self.name)
            fill(self, QVBoxLayout(), (top, self.figures, self.problem))
        if remembered := load_preferences().model:
            with suppress(OSError, ValueError, ModelError):  # it has been moved or damaged since
                self._use(remembered)

    def choose(self, path: Path, *, remember: bool = True) -> None:
        """Use the model at `path`, or say why not. With `remember`, later windows start with it."""
        try:
            self._use(path)
        except ModelError as error:
            self.problem.say(str(error))
            return
        self.problem.say("")
        if remember:
            save_preferences(model=self.folder)
        self.changed.emit()

    def _use(self, path: Path) -> None:
        self.show_card(read_card(path))
        self.folder = model_folder(path).absolute()

    def show_card(self, card: ModelCard) -> None:
        """Show a model's name and validation figures."""
        self.name.say(card.name)
        self.name.setToolTip(html.escape(card.describe_validation()))
        self.figures.say(card.describe_validation())

    def _ask(self) -> None:
        start = str(self.folder.parent) if self.folder else ""
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model folder", start):
            self.choose(Path(folder))
