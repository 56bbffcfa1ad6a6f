"""Choosing which open slide is in view, and its pixel size if the file has none."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_tsor.errors import SlideError, TsorError
from napari_tsor.gui.parts import CAUTION, STOP, Text, fill, row
from napari_tsor.gui.viewing import layers
from napari_tsor.gui.viewing.opening import open_slide
from napari_tsor.slides.files import SLIDE_SUFFIXES
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import BELIEVABLE_MPP

_ASK_FOR_SIZE = (
    "This file states no believable pixel size. Enter it from the scanner's records: a wrong "
    "size gives a wrong grade."
)
_ENTERED = "tsor_entered_mpp"


class SlidePicker(QWidget):
    """A list of the open slides, which follows the selection in napari's layer list."""

    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Layer] = []
        self.layer: Layer | None = None
        self.choices = QComboBox()
        self.choices.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.choices.activated.connect(self._choose)
        self.browse = QPushButton("Open…")
        self.browse.clicked.connect(self._ask)
        self.problem = Text(style=STOP)
        self.size_request = Text(style=CAUTION)
        self.mpp = QLineEdit()
        self.mpp.textEdited.connect(self._keep_entry)
        self._size_row = row(QLabel("Microns per pixel"), self.mpp)
        top = row(QLabel("Slide"), self.choices, self.browse, stretch=self.choices)
        fill(self, QVBoxLayout(), (top, self.problem, self.size_request, self._size_row))
        events = viewer.layers.events
        for event in (events.inserted, events.removed, viewer.layers.selection.events.active):
            event.connect(self._follow_viewer)
        self._follow_viewer()

    def open(self, path: Path) -> None:
        """Show a slide, which is opened unless it is open already."""
        self.problem.say("")
        for layer in self._layers:
            if layers.slide_path(layer) == path.absolute():
                self._viewer.layers.selection.active = layer
                return
        try:
            open_slide(self._viewer, path)
        except SlideError as error:
            self.problem.say(str(error))

    def entered_mpp(self) -> float | None:
        """Return the pixel size that the user typed, or None if the slide needs none.

        Raises `TsorError` if the slide needs one and the text is not a believable size.
        """
        text = self.mpp.text().strip()
        if not text and self._size_row.isHidden():
            return None
        low, high = BELIEVABLE_MPP
        with suppress(ValueError):
            if low <= (mpp := float(text.replace(",", "."))) <= high:
                return mpp
        self.mpp.setFocus()
        raise TsorError(f"Enter the microns per pixel above, as a number from {low} to {high:g}.")

    def _follow_viewer(self) -> None:
        self._layers = []  # a fluorescence slide's first channel stands for it
        for layer in filter(layers.slide_path, self._viewer.layers):
            if not self._layers or not layers.same_slide(layer, self._layers[-1]):
                self._layers.append(layer)
        wanted = (self._viewer.layers.selection.active, self.layer, *reversed(self._layers))
        matches = (
            layer
            for wish in wanted
            for layer in self._layers
            if wish is not None and layers.same_slide(layer, wish)
        )
        chosen = next(matches, None)
        self.choices.clear()
        self.choices.addItems([_title(layer) for layer in self._layers])
        if chosen is not None:
            self.choices.setCurrentIndex(self._layers.index(chosen))
        needs_size = chosen is not None and _needs_size(chosen)
        self.size_request.say(_ASK_FOR_SIZE if needs_size else "")
        self._size_row.setVisible(needs_size)
        if chosen != self.layer:
            self.layer = chosen
            # One slide's size must never carry over to the next.
            self.mpp.setText("" if chosen is None else chosen.metadata.get(_ENTERED, ""))
            self.changed.emit()

    def _keep_entry(self, text: str) -> None:
        if self.layer is not None:
            self.layer.metadata[_ENTERED] = text

    def _choose(self, index: int) -> None:
        self._viewer.layers.selection.active = self._layers[index]

    def _ask(self) -> None:
        current = None if self.layer is None else layers.slide_path(self.layer)
        kinds = f"Slides ({' '.join(f'*{suffix}' for suffix in SLIDE_SUFFIXES)});;All files (*)"
        start = str(current.parent) if current else ""
        for file in QFileDialog.getOpenFileNames(self, "Open slides", start, kinds)[0]:
            self.open(Path(file))


def _title(layer: Layer) -> str:
    view = None if layer.rgb else layers.slide_view(layer)
    return view.slide.name if view else layer.name


def _needs_size(layer: Layer) -> bool:
    """Return whether to ask for a layer's pixel size. Fluorescence is refused at any size."""
    if not layer.rgb:
        return False
    if layers.is_slide(layer):
        return not layers.stated_pixel_size(layer)
    with suppress(SlideError), Slide(str(layers.slide_path(layer))) as slide:
        return slide.pixel_size is None
    return False
