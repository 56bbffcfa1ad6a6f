"""Showing the image that a table names for a patient, in place of the last patient's."""

from pathlib import Path
from typing import Any

from napari_tsor.errors import SlideError
from napari_tsor.gui.viewing.opening import open_slide
from napari_tsor.slides.files import SLIDE_SUFFIXES


class PatientImages:
    """The layers that show one patient's image."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._layers: list[Any] = []
        self._hidden: list[Any] = []

    def clear(self) -> None:
        """Remove the patient's image, and show again the layers that it hid."""
        for layer in self._layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        for layer in self._hidden:
            layer.visible = True
        self._layers, self._hidden = [], []

    def show(self, patient: str, path: Path | None) -> None:
        """Show a patient's image alone, or raise `SlideError` if it cannot be opened."""
        self.clear()
        if path is None:
            return
        if not path.exists():
            raise SlideError(f"The image {path} was not found.")
        try:
            if path.suffix.lower() in SLIDE_SUFFIXES:
                self._layers = open_slide(self._viewer, path)
            else:
                self._layers = self._viewer.open(path, plugin="napari")
        except Exception as error:  # each decoder has errors of its own
            raise SlideError(f"The image {path.name} cannot be opened ({error}).") from error
        for layer in self._layers:
            layer.name = f"{patient}: {layer.name}"
        # Another patient's slide must not show through.
        self._hidden = [
            old for old in self._viewer.layers if old.visible and old not in self._layers
        ]
        for layer in self._hidden:
            layer.visible = False
        self._viewer.reset_view()
