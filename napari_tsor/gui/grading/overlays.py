"""The results of a window's slides, and the layers that show them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from napari.layers import Labels, Layer
from napari.utils import CyclicLabelColormap

from napari_tsor.gui.viewing import layers
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.pattern_map import MAP_OPACITY
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.outputs.heatmap_picture import HEATMAP_OPACITY
from napari_tsor.prostate.outputs.pictures import annotated_map, palette
from napari_tsor.slides.source import PixelSize

Kind = Literal["Pattern map", "Attention"]

_BLANK = {
    "Pattern map": np.zeros((1, 1), np.uint8),
    "Attention": np.full((1, 1), np.nan, np.float32),
}
_MOVES = ("scale", "translate", "rotate", "shear", "affine")


def _pattern_layer(labels: Any) -> Labels:
    """Return a layer that keeps the legend's colours, which a button of napari's would shuffle."""
    # napari compiles code for seconds when it first meets a direct colormap.
    layer = Labels(labels, colormap=CyclicLabelColormap(palette() / 255), opacity=MAP_OPACITY)
    layer.events.colormap.connect(_restore_colours, position="last")
    return layer


def _restore_colours(event: Any) -> None:
    if not np.array_equal(np.rint(255 * event.source.colormap.colors), palette()):
        event.source.colormap = CyclicLabelColormap(palette() / 255)


@dataclass
class _Drawn:
    layer: Layer
    result: SlideResult | None = None


class Overlays:
    """Keeps each open slide's result, and draws the maps of the slide in view.

    All slides start at the world's origin, so only one is in view at a time. Otherwise a grade
    could be read against another slide's tissue.

    Adding a layer pauses napari, so each kind of map has one layer, which is added when it is first
    shown and then serves every slide.
    """

    def __init__(self, viewer: Any, on_restyled: Callable[[], object] = lambda: None) -> None:
        """Call `on_restyled` whenever the user hides, shows or recolours a map in napari."""
        self._viewer, self._on_restyled = viewer, on_restyled
        self._is_arranging = False
        self._of_slide: dict[Layer, Graded] = {}
        self._drawn: dict[Kind, _Drawn] = {}
        self._slide: Layer | None = None
        self._kind: Kind = "Pattern map"

    def get(self, slide: Layer | None) -> Graded | None:
        """Return a slide's result, if it has one."""
        return self._of_slide.get(slide)

    def add(self, slide: Layer, graded: Graded) -> None:
        """Keep a slide's result, and scale the slide if the user entered its pixel size."""
        self._of_slide[slide] = graded
        size = graded.result.pixel_size
        # Another reader's layer has a geometry of its own, which is not ours to change.
        is_unsized = layers.is_slide(slide) and not layers.stated_pixel_size(slide)
        if size and is_unsized and tuple(slide.scale[-2:]) != (size.y, size.x):
            layers.set_pixel_size(slide, size)
            self.fit_view(slide)
        for name in _MOVES:
            getattr(slide.events, name).connect(self._align)

    def discard(self, slide: Layer | None) -> None:
        """Forget a slide's result."""
        self._of_slide.pop(slide, None)

    def discard_all(self) -> None:
        """Forget every result, and remove the maps."""
        self._of_slide.clear()
        self.remove_layers()

    def remove_layers(self) -> None:
        """Remove the maps from the viewer, and keep the results."""
        for drawn in self._drawn.values():
            if drawn.layer in self._viewer.layers:
                self._viewer.layers.remove(drawn.layer)
        self._drawn.clear()

    def prune(self) -> None:
        """Forget the slides that the user has deleted. The maps go with the last slide."""
        present = self._viewer.layers
        self._of_slide = {slide: one for slide, one in self._of_slide.items() if slide in present}
        if not any(map(layers.slide_path, present)):
            self.remove_layers()

    def layer(self, kind: Kind) -> Layer | None:
        """Return the layer that holds this map of the slide in view, if there is one."""
        drawn = self._drawn.get(kind)
        if drawn and drawn.result and drawn.layer in self._viewer.layers:
            return drawn.layer
        return None

    def in_view(self) -> Layer | None:
        """Return the layer of the map that lies over the slide now."""
        layer = self.layer(self._kind)
        return layer if layer is not None and layer.visible else None

    def switched_on(self) -> Kind | None:
        """Return the other kind of map, if the user has switched it on in napari's layer list."""
        others = (
            kind
            for kind, drawn in self._drawn.items()
            if kind != self._kind and drawn.layer.visible
        )
        return next(others, None)

    def show(self, slide: Layer | None, kind: Kind) -> None:
        """Show this map of the slide's result, if it has one, and leave none of another result."""
        self._is_arranging = True
        try:
            self._arrange(slide, kind)
        finally:
            self._is_arranging = False

    def _on_layer_changed(self) -> None:
        if not self._is_arranging:
            self._on_restyled()

    def _arrange(self, slide: Layer | None, kind: Kind) -> None:
        self._slide, self._kind = slide, kind
        graded = self.get(slide)
        result = graded.result if graded else None
        for other, drawn in self._drawn.items():
            drawn.layer.visible = drawn.layer.visible and other == kind and result is not None
            if drawn.result is not None and drawn.result is not result:
                drawn.result = None
                drawn.layer.data = _BLANK[other]
                drawn.layer.name = f"{other}: none"
        if slide is None or result is None or not (result.attention or result.findings):
            return
        if (layer := self.layer(kind)) is None:
            layer = self._draw(kind, result, slide)
        self._align()
        present = self._viewer.layers
        if layer not in present:
            self._viewer.add_layer(layer)
            present.selection.active = slide
        elif present.index(layer) < present.index(slide):
            present.move(present.index(layer), len(present))
            present.selection.active = slide
        layer.visible = True

    def switch_visibility(self) -> None:
        """Hide the map if it is shown, and show it if it is hidden."""
        if (layer := self.layer(self._kind)) is not None:
            layer.visible = not layer.visible

    def _draw(self, kind: Kind, result: SlideResult, slide: Layer) -> Layer:
        old = self._drawn.get(kind)
        layer = old.layer if old and old.layer in self._viewer.layers else None
        if kind == "Attention":
            assert result.attention is not None
            values, mpp = result.attention.render()
            margin = 0
            layer = layer or layers.heatmap_layer(result.attention, kind, HEATMAP_OPACITY)
            layer.data = values
            layer.contrast_limits = layer.contrast_limits_range = (0, result.attention.colour_limit)
        else:
            assert result.findings is not None
            labels, mpp, margin = annotated_map(result.findings)
            layer = layer or _pattern_layer(labels)
            layer.data, layer.editable = labels, False
        layers.set_pixel_size(layer, PixelSize(mpp, mpp))
        layer.translate = layer.translate - margin * mpp
        layer.units = slide.units[-2:]
        title = f"{kind} (synthetic)" if result.synthetic else kind
        layer.name = f"{title}: {result.slide}"
        self._drawn[kind] = _Drawn(layer, result)
        for event in (layer.events.visible, layer.events.colormap):
            event.connect(self._on_layer_changed)
        return layer

    def show_only(self, slide: Layer) -> None:
        """Hide every other slide and, if there are any, fit this one into the view."""
        if layers.hide_other_slides(self._viewer, slide) and layers.is_slide(slide):
            self.fit_view(slide)

    def fit_view(self, slide: Layer) -> None:
        """Move the camera so that the whole slide is in view."""
        self._frame(slide.extent.world[:, -2:], 0.95)

    def to_world(self) -> Any:
        """Return the matrix from (y, x, 1) in microns on the slide in view to the world."""
        graded = self.get(self._slide)
        size = graded.result.pixel_size if graded else None
        return layers.microns_to_world(self._slide, size) if size else np.eye(3)

    def in_microns(self, points: Any) -> Any:
        """Convert (y, x) in the world to (x, y) in microns on the slide in view."""
        inverse = np.linalg.inv(self.to_world())
        return (np.asarray(points)[..., -2:] @ inverse[:2, :2].T + inverse[:2, 2])[..., ::-1]

    def look_at(self, bounds: tuple[float, float, float, float]) -> None:
        """Move the view to (left, top, right, bottom), in microns on the slide in view."""
        corners = [(y, x, 1) for x in bounds[::2] for y in bounds[1::2]]
        self._frame((corners @ self.to_world().T)[:, :2], 0.8)

    def _frame(self, points: Any, filled: float) -> None:
        low, high = points.min(axis=0), points.max(axis=0)
        camera = self._viewer.scene.camera
        camera.center = ((low + high) / 2).tolist()
        camera.zoom = filled * min(self._viewer.canvas.size / (high - low))

    def _align(self) -> None:
        matrix = self.to_world()
        for drawn in self._drawn.values():
            if not np.array_equal(drawn.layer.affine.affine_matrix, matrix):
                drawn.layer.affine = matrix
