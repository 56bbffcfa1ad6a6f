"""The legend of whichever map lies over the slide."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtWidgets import QLabel

from napari_tsor.prostate.findings.pattern_map import COLOURS
from napari_tsor.prostate.outputs.heatmap_picture import HEATMAP_MEANING
from napari_tsor.prostate.outputs.pictures import colour_on_tissue


class Legend(QLabel):
    """A line of colours and their meanings. It wraps, so that a narrow panel hides none."""

    def __init__(self) -> None:
        super().__init__(wordWrap=True)

    def describe(self, layer: Any) -> None:
        """Explain the heatmap or the pattern map, or nothing if `layer` is None."""
        if layer is None:
            self.clear()
        elif isinstance(layer, Image):
            colours = 255 * layer.colormap.map(np.linspace(0, 1, 5) ** layer.gamma)[:, :3]
            scale = "".join(map(_swatch, colours.tolist()))
            self.setText(f"Attention: low {scale} high")
            self.setToolTip(f"{HEATMAP_MEANING} G hides it.")
        else:
            parts = [
                f"{_swatch(colour_on_tissue(pattern))}&nbsp;{pattern or 'benign'}"
                for pattern in COLOURS
            ]
            self.setText(f"Model’s map: {' '.join(parts)}")
            self.setToolTip("The model’s Gleason patterns. G hides them; ] and [ tour the foci.")
        self.setVisible(layer is not None)


def _swatch(colour: Sequence[float]) -> str:
    return f'<span style="color: rgb{tuple(map(round, colour))}">█</span>'
