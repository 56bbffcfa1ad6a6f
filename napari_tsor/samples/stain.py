"""One slide's haematoxylin and eosin, and the colours they give by the Beer-Lambert law."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from napari_tsor.samples.canvas import Pixels
from napari_tsor.samples.geometry import Floats


@dataclass(frozen=True)
class Stain:
    """The colour of bare glass, and each dye's red, green and blue absorbance at full amount."""

    glass: Pixels
    haematoxylin: Floats
    eosin: Floats

    @classmethod
    def random(cls, rng: Generator) -> Self:
        """Return a stain as one laboratory's might be."""
        glass = np.rint(rng.uniform(245, 250) + rng.uniform(-1, 1, 3)).astype(np.uint8)
        haematoxylin = np.array([rng.uniform(0.76, 0.92), 1, rng.uniform(0.42, 0.54)])
        eosin = np.array([rng.uniform(0.07, 0.17), 1, rng.uniform(0.44, 0.64)])
        return cls(glass, haematoxylin * rng.uniform(1.5, 2.1), eosin * rng.uniform(0.72, 1.1))

    def colour(self, dye: Pixels) -> Pixels:
        """Turn two planes of dye into RGB."""
        haematoxylin, eosin = cv2.split(dye)
        return cv2.multiply(
            _transmitted(haematoxylin, self.glass, self.haematoxylin),
            _transmitted(eosin, 255, self.eosin),
            scale=1 / 255,
        )


def _transmitted(dye: Pixels, light: Pixels | int, absorbance: Floats) -> Pixels:
    """Return the colour of `light` after it has passed through one plane of dye."""
    amounts = np.linspace(0, 1, 256)[:, None, None]
    return cv2.applyColorMap(dye, np.rint(light * np.exp(-amounts * absorbance)).astype(np.uint8))
