"""Letting the user drag one line or outline over the slide."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Layer, Vectors

_LINE_PX = 3
_SHORTEST_PX = 12  # less is a click


class Drawing:
    """One line or outline that the user drags over the slide.

    A Vectors layer shows the trace, since the first Shapes layer stalls napari for seconds.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layer: Vectors | None = None
        self._slide: Layer | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether a drawing has been asked for and is not yet finished."""
        layer = self.layer
        return layer is not None and layer in self._viewer.layers and not layer.mouse_pan

    def start(self, slide: Layer, on_drawn: Callable[[Any], None], *, closed: bool) -> None:
        """Wait for the user to draw, and call `on_drawn` with the points in the world.

        The trace stays in view until `clear` is called.
        """
        fewest_points = 3 if closed else 2

        def trace(layer: Vectors, event: Any) -> Iterator[None]:
            if layer.mouse_pan:
                return
            zoom = self._viewer.scene.camera.zoom
            points = [event.position[-2:]]
            layer.edge_width = _LINE_PX / zoom
            yield
            while event.type == "mouse_move":
                points.append(event.position[-2:])
                path = np.array([*points, points[0]] if closed else points)
                layer.data = np.stack([path[:-1], np.diff(path, axis=0)], axis=1)
                yield
            if len(points) >= fewest_points and np.ptp(points, axis=0).max() * zoom > _SHORTEST_PX:
                layer.mouse_pan = True
                on_drawn(np.array(points))

        self.clear()
        self._slide = slide
        self.layer = Vectors(
            ndim=2,
            name="Drawing",
            units=slide.units[-2:],
            edge_color="black",
            vector_style="line",
            opacity=1,
        )
        self._viewer.add_layer(self.layer)
        self.layer.mouse_drag_callbacks.append(trace)
        self.layer.mouse_pan, self.layer.cursor = False, "crosshair"

    def clear(self) -> None:
        """Remove the trace, and select the slide again."""
        layer, self.layer = self.layer, None
        present = self._viewer.layers
        if layer is not None and layer in present:
            if present.selection.active == layer and self._slide in present:
                present.selection.active = self._slide
            present.remove(layer)
