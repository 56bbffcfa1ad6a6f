"""The results of a window's slides, and their heatmap layers."""

from dataclasses import dataclass
from typing import Any

from napari.layers import Image, Layer

from napari_tsor.gui import layers
from napari_tsor.jobs.display import Graded


@dataclass
class Overlay:
    graded: Graded
    heatmap: Image | None


class Overlays:
    """Slides all start at the world's origin, so only one is in view at a time, with its heatmap.

    Otherwise a grade could be read against another slide's tissue.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._of_slide: dict[Layer, Overlay] = {}

    def get(self, slide: Layer | None) -> Overlay | None:
        return self._of_slide.get(slide)

    def add(self, slide: Layer, graded: Graded, opacity: float) -> None:
        self.discard(slide)
        overlay = self._of_slide[slide] = Overlay(graded, None)
        result = graded.result
        if result.attention is None or result.pixel_size is None:
            return
        # Another reader's layer has a geometry of its own, which is not ours to change.
        if layers.is_slide(slide) and not layers.stated_pixel_size(slide):
            layers.set_pixel_size(slide, result.pixel_size)
            self.fit_view(slide)
        name = f"Attention{' (synthetic)' * result.synthetic}: {result.slide}"
        overlay.heatmap = layers.heatmap_layer(result.attention, name, opacity)
        overlay.heatmap.units = slide.units[-2:]
        self._align()
        self._viewer.add_layer(overlay.heatmap)
        self._viewer.layers.selection.active = slide
        for name in ("scale", "translate", "rotate", "shear", "affine"):
            getattr(slide.events, name).connect(self._align)

    def discard(self, slide: Layer) -> None:
        overlay = self._of_slide.pop(slide, None)
        if overlay and overlay.heatmap in self._viewer.layers:
            self._viewer.layers.remove(overlay.heatmap)

    def discard_all(self) -> None:
        for slide in list(self._of_slide):
            self.discard(slide)

    def prune(self) -> None:
        """Forget what the user has deleted. A heatmap goes with its slide."""
        for slide, overlay in list(self._of_slide.items()):
            if slide not in self._viewer.layers:
                self.discard(slide)
            elif overlay.heatmap not in self._viewer.layers:
                overlay.heatmap = None

    def show_only(self, slide: Layer) -> None:
        # napari hands a plugin a new proxy each time, so layers are equal and never identical.
        others = [layer for layer in self._viewer.layers if layers.is_slide(layer)]
        for layer in {slide, *others}:
            layer.visible = layer == slide
        for layer, overlay in self._of_slide.items():
            if overlay.heatmap is not None:
                overlay.heatmap.visible = layer == slide
        if layers.is_slide(slide) and len(others) > 1:
            self.fit_view(slide)

    def fit_view(self, slide: Layer) -> None:
        low, high = slide.extent.world[:, -2:]
        camera = self._viewer.scene.camera
        camera.center = ((low + high) / 2).tolist()
        camera.zoom = 0.95 * min(self._viewer.canvas.size / (high - low))

    def _align(self) -> None:
        for slide, overlay in self._of_slide.items():
            size = overlay.graded.result.pixel_size
            if overlay.heatmap is not None and size:
                overlay.heatmap.affine = layers.microns_to_world(slide, size)
