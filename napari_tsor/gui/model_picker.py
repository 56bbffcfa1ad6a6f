"""Choosing a model, and showing what its card says."""

import html
import json
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_tsor.errors import ModelError
from napari_tsor.gui.parts import STOP, Text, fill, row
from napari_tsor.prostate.model_card import ModelCard, model_folder, read_card
from napari_tsor.storage import atomic, data_dir

_NO_MODEL = (
    "No clinical model comes with this plugin. Choose a folder made by `tsor train`, or try the "
    "demo on synthetic tissue."
)


class ModelPicker(QWidget):
    changed = Signal()

    def __init__(self, *, brief: bool = False) -> None:
        """`brief` leaves the figures and the demo to the panel that has room for them."""
        super().__init__()
        self.folder: Path | None = None
        self.name = Text("None chosen", "font-weight: bold;")
        self.figures = Text(_NO_MODEL)
        self.problem = Text(style=STOP)
        self.browse = QPushButton("Choose…")
        self.browse.clicked.connect(self._ask)
        self.demo = QPushButton("Demo")
        self.demo.setToolTip("Grade a synthetic biopsy. The first time, this trains a demo model.")
        buttons = (self.browse,) if brief else (self.browse, self.demo)
        top = row(QLabel("Model"), self.name, *buttons, stretch=self.name)
        fill(self, QVBoxLayout(), (top, *[self.figures] * (not brief), self.problem))
        with suppress(OSError, ValueError, KeyError, TypeError, ModelError):
            self._use(Path(json.loads(_settings_file().read_bytes())["model"]))

    def choose(self, path: Path, *, remember: bool = True) -> None:
        try:
            self._use(path)
        except ModelError as error:
            self.problem.say(str(error))
            return
        self.problem.say("")
        if remember:
            with suppress(OSError), atomic(_settings_file()) as draft:
                draft.write_text(json.dumps({"format_version": 1, "model": str(self.folder)}))
        self.changed.emit()

    def _use(self, path: Path) -> None:
        self.show_card(read_card(path))
        self.folder = model_folder(path).absolute()

    def show_card(self, card: ModelCard) -> None:
        self.name.say(card.name)
        self.name.setToolTip(html.escape(card.describe_validation()))
        self.figures.say(card.describe_validation())

    def _ask(self) -> None:
        start = str(self.folder.parent) if self.folder else ""
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model folder", start):
            self.choose(Path(folder))


def _settings_file() -> Path:
    return data_dir() / "settings.json"
