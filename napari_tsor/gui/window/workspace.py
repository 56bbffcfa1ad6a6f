"""The navigator's place and the opening of files in the product's own window."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_error
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget

from napari_tsor.errors import SlideError
from napari_tsor.gui.napari_compat import intercept_opening
from napari_tsor.gui.reader import has_own_plugin, is_for_us
from napari_tsor.slides.files import SLIDE_SUFFIXES, is_picture
from napari_tsor.slides.slide import Slide


def add_navigator(viewer: Any) -> Any:
    """Add the navigator in front of the layer controls, which are needed less often."""
    dock, navigator = viewer.window.add_plugin_dock_widget("napari-tsor", "Slide navigator")
    window = dock.parent()
    window.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, dock)
    if controls := window.findChild(QDockWidget, "layer controls"):
        window.tabifyDockWidget(controls, dock)
    dock.show()
    dock.raise_()
    return navigator


def open_slides_unasked(viewer: Any) -> None:
    """Open slides with this plugin's reader, without napari's question about which to use.

    napari asks for a TIFF or a folder, and its own reader loads a slide whole. Its public setting
    for this goes by file name alone, and would outlast this window.
    """

    def open_file(name: str, leave_to_napari: Callable[..., None]) -> None:
        path = Path(name)
        may_be_slide = path.is_dir() or name.lower().endswith(SLIDE_SUFFIXES)
        if is_picture(path) or has_own_plugin(path) or not may_be_slide:
            leave_to_napari()
        elif not is_for_us(path):
            leave_to_napari(plugin="napari")
        else:
            try:
                Slide(path).close()
                viewer.open(path, plugin="napari-tsor")
            except SlideError as error:  # napari would bury the cause under its own words
                show_error(str(error))

    intercept_opening(viewer, open_file)
