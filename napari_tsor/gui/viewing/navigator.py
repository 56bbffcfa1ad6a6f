"""The dock that shows where on the slide the view is, and at what magnification."""

from typing import Any

from napari.layers import Layer
from napari.viewer import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_tsor.gui.parts import ShortTitled, Text, fill
from napari_tsor.gui.viewing import layers
from napari_tsor.gui.viewing.information import InformationDialog
from napari_tsor.gui.viewing.magnification import MagnificationBar
from napari_tsor.gui.viewing.opening import keeper_of
from napari_tsor.gui.viewing.overview_map import OverviewMap

_FOLLOW_MS = 60
_LOOKS = ("visible", "contrast_limits", "colormap", "scale")


class NavigatorWidget(ShortTitled, QWidget):
    """The Slide navigator panel: an overview, the magnification and the slide's facts."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer = napari_viewer
        self.layer: Layer | None = None
        self.dialog: InformationDialog | None = None
        self.empty = Text("Open a slide to see its overview.")
        self.overview = OverviewMap(viewer)
        self.magnification = MagnificationBar(viewer)
        self.information = QPushButton("Slide information…")
        self.information.clicked.connect(self._inform)
        fill(self, QVBoxLayout(), (self.empty, self.overview, self.magnification, self.information))
        self.layout().setContentsMargins(6, 4, 6, 4)

        # The map is redrawn a few times a second, which leaves most of each frame to the slide.
        self._moved = QTimer(self, singleShot=True, interval=_FOLLOW_MS, timeout=self._mark)
        self._canvas_size = viewer.canvas.size
        viewer.scene.camera.events.connect(self._mark_soon)
        viewer.canvas.events.size.connect(self._keep_fitted)
        for event in (viewer.layers.events, viewer.layers.selection.events.active):
            event.connect(self._layers_changed)
        keeper_of(viewer).sharper.connect(self._choose)
        self._choose()

    def _mark_soon(self) -> None:
        if not self._moved.isActive():
            self._moved.start()

    def _keep_fitted(self) -> None:
        """Keep a slide wholly in view when a panel takes some of the canvas."""
        before, self._canvas_size = self._canvas_size, self._viewer.canvas.size
        shows_all = self.magnification.shows_all
        if shows_all(before) and not shows_all(self._canvas_size):
            QTimer.singleShot(0, self.magnification.fit.click)
        self._mark_soon()

    def _mark(self) -> None:
        self.overview.update()
        self.magnification.refresh()

    def _layers_changed(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "moved", "active", *_LOOKS):
            self._choose()

    def _choose(self, *_: object) -> None:
        before, self.layer = self.layer, self._slide_in_view()
        if self.dialog is not None and before != self.layer:
            self.dialog.close()  # one patient's label must not stay beside another's slide
        self.empty.setVisible(self.layer is None)
        self.information.setEnabled(self.layer is not None)
        self.overview.follow(self.layer)
        self.magnification.follow(self.layer)

    def _slide_in_view(self) -> Layer | None:
        """Return the selected slide if it is visible, and otherwise the topmost one that is."""
        present = self._viewer.layers
        for layer in (present.selection.active, *reversed(present)):
            if layer in present and layers.slide_view(layer) and layer.visible:
                return layer
        return None

    def _inform(self) -> None:
        if self.dialog is not None:
            self.dialog.close()
        if self.layer is not None and (view := layers.slide_view(self.layer)):
            self.dialog = InformationDialog(view, self)
            self.dialog.finished.connect(self._forget_dialog)
            self.dialog.show()

    def _forget_dialog(self) -> None:
        self.dialog = None
