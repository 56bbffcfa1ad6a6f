"""What each module has to show, read from its folder."""

from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel, QPushButton, QVBoxLayout, QWidget

from napari_tsor.gui.parts import CAUTION, Text, fill, row
from napari_tsor.gui.plot import Plot
from napari_tsor.prostate.evaluation.figures import confusion_matrix
from napari_tsor.prostate.gleason import PATTERNS, pattern_name
from napari_tsor.prostate.model_card import read_card
from napari_tsor.prostate.training.module_record import VIEWS_FILE, ModuleRecord, gallery_file
from napari_tsor.prostate.training.run_folder import Run

_PICTURE_WIDTH = 320


def curves(figure: Figure, record: ModuleRecord) -> None:
    """Draw a module's losses and, below them, any scores from its validation."""
    names = list(record.epochs[0]) if record.epochs else []
    scores = [name for name in names if name != "validation loss"]
    plots = figure.subplots(2 if scores else 1, sharex=True, squeeze=False)[:, 0]
    plots[0].plot(*zip(*record.losses, strict=True), label="training loss", linewidth=1)
    for name in names:
        axes = plots[1] if name in scores else plots[0]
        label = f"validation {name}" if name in scores[:1] else name
        values = [epoch[name] for epoch in record.epochs]
        axes.plot(range(1, len(values) + 1), values, marker="o", markersize=3, label=label)
    for axes in plots:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 0.95), ncols=2, borderaxespad=0)
    plots[-1].set(xlabel="Epoch", xlim=(0, None))


class Picture(QLabel):
    """A picture at the panel's width, which is hidden while there is none."""

    def show_picture(self, picture: QPixmap | Path | None) -> None:
        pixmap = QPixmap()
        if isinstance(picture, QPixmap):
            pixmap = picture
        elif picture and picture.is_file():
            pixmap.loadFromData(picture.read_bytes())  # by name, Qt would serve an old one again
        self.setVisible(not pixmap.isNull())
        if not pixmap.isNull():
            smooth = Qt.TransformationMode.SmoothTransformation
            self.setPixmap(pixmap.scaledToWidth(_PICTURE_WIDTH, smooth))


class ModuleResultView(QWidget):
    """The base of the views that show what a module has made."""

    def show_record(self, record: ModuleRecord | None, folder: Path) -> None:
        """Show what the module in this folder has made so far."""
        raise NotImplementedError


class PatternGallery(ModuleResultView):
    """Module 1's result: examples of the patches that it gave each pattern."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.titles = {pattern: Text(style="font-weight: bold;") for pattern in PATTERNS}
        self.pictures = {pattern: Picture() for pattern in PATTERNS}
        note = Text("Model-labelled patches. They only balance Module 2's training set.")
        pairs = (part for p in PATTERNS for part in (self.titles[p], self.pictures[p]))
        fill(self, QVBoxLayout(), (note, *pairs))

    def show_record(self, record: ModuleRecord | None, folder: Path) -> None:
        counts = record.patch_counts if record else None
        self.setVisible(counts is not None)
        for pattern, count in (counts or {}).items():
            self.titles[pattern].say(f"{pattern_name(pattern)}: {count:,} patches")
            self.pictures[pattern].show_picture(gallery_file(folder, pattern) if count else None)


class ViewPreview(ModuleResultView):
    """Module 2's result: examples of the views that it trains on."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.picture = Picture()
        note = Text("Each row: a patch, two augmented views of it, and two with another stain.")
        fill(self, QVBoxLayout(), (note, self.picture))

    def show_record(self, record: ModuleRecord | None, folder: Path) -> None:
        self.show_views(folder / VIEWS_FILE if record else None)

    def show_views(self, views: QPixmap | Path | None) -> None:
        self.picture.show_picture(views)
        self.setVisible(not self.picture.isHidden())


class ModelSummary(ModuleResultView):
    """Module 3's result: the model's figures on the validation slides."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.figures = Text()
        self.caveats = Text(style=CAUTION)
        self.use_button = QPushButton("Use this model")
        self.use_button.setStyleSheet("font-weight: bold;")
        self.evaluate_button = QPushButton("Evaluate…")
        self._buttons = row(self.use_button, self.evaluate_button)
        self.confusion = Plot(viewer, 240)
        fill(self, QVBoxLayout(), (self.figures, self.caveats, self._buttons, self.confusion))

    def show_record(self, record: ModuleRecord | None, folder: Path) -> None:
        self.setVisible(bool(record and record.confusion))
        if record is None or not record.confusion:
            return
        title = "Validation slides"
        self.confusion.show_figure(partial(confusion_matrix, counts=record.confusion, title=title))
        model = Run(folder.parent).model
        card = read_card(model) if record.finished and model.exists() else None
        self._buttons.setVisible(card is not None)
        self.figures.say(card.describe_validation() if card else "")
        self.caveats.say("\n".join(card.caveats() if card else ()))
