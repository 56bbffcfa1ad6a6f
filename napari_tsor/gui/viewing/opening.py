"""Putting a slide into a viewer, and looking after it while it is there."""

import weakref
from pathlib import Path
from typing import Any

from napari.layers import Layer
from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject, Qt, Signal

from napari_tsor.gui.napari_compat import unwrap
from napari_tsor.gui.viewing.layers import slide_layer_data, slide_view
from napari_tsor.slides.display.slide_view import SlideView

_CONTRAST_HEADROOM = 4


class SlideKeeper(QObject):
    """Redraws a draft as it sharpens, reports damage, and closes a file when its layers go."""

    sharper = Signal(object)
    troubled = Signal(str)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._layers = weakref.ref(viewer.layers)
        # Queued, since both can arise in the middle of drawing.
        self.sharper.connect(self._redraw, Qt.ConnectionType.QueuedConnection)
        self.troubled.connect(self._warn, Qt.ConnectionType.QueuedConnection)
        viewer.layers.events.inserted.connect(self._welcome)
        viewer.layers.events.removed.connect(self._release)

    def _welcome(self, event: Any) -> None:
        layer = event.value
        if (view := slide_view(layer)) is None:
            return
        if not layer.rgb:  # napari would end the slider at the limits that it was given
            low, high = layer.contrast_limits
            layer.contrast_limits_range = (min(low, 0), high * _CONTRAST_HEADROOM)
        self.adopt(view)

    def adopt(self, view: SlideView) -> None:
        """Start listening for a slide's sharper pixels and for damage in its file."""
        if view.on_sharper is None:
            reference = weakref.ref(view)
            view.on_sharper = lambda: self.sharper.emit(reference())
            view.pyramid.on_problem = self.troubled.emit
            if view.pyramid.problem:
                self.troubled.emit(view.pyramid.problem)

    def _layers_of(self, view: SlideView) -> list[Layer]:
        return [layer for layer in self._layers() or () if slide_view(layer) is view]

    def _redraw(self, view: SlideView) -> None:
        for layer in self._layers_of(view):
            layer.refresh(extent=False, thumbnail=False)

    def _warn(self, problem: str) -> None:
        show_warning(problem)

    def _release(self, event: Any) -> None:
        if (view := slide_view(event.value)) and not self._layers_of(view):
            view.release()
            view.on_sharper = None


_keepers: weakref.WeakKeyDictionary[Any, SlideKeeper] = weakref.WeakKeyDictionary()


def keeper_of(viewer: Any) -> SlideKeeper:
    """Return the viewer's one `SlideKeeper`, which is made on first use."""
    viewer = unwrap(viewer)
    if viewer not in _keepers:
        _keepers[viewer] = SlideKeeper(viewer)
    return _keepers[viewer]


def prepare_viewer(viewer: Any, view: SlideView) -> None:
    """Have a viewer look after a slide, and show its scale bar."""
    keeper_of(viewer).adopt(view)
    # The box keeps it legible on white glass in the dark theme.
    viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})


def open_slide(viewer: Any, path: Path) -> list[Layer]:
    """Add a slide to a viewer and return its layers, or raise `SlideError` with the cause."""
    view = SlideView(path)
    prepare_viewer(viewer, view)
    return [viewer.add_image(data, **options) for data, options, _ in slide_layer_data(view)]
