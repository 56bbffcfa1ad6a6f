"""The change of stain, equation 3, and seeded views of a slide as another lab might make it."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import STAINS, Mask
from napari_tsor.slides.tissue import Grid

_DENSITY = -np.log(np.maximum(np.arange(256), 1) / 255).astype(np.float32)


def stain_matrices(factors: Any, biases: Any) -> Any:
    """Return the maps that multiply each stain by a factor and add a bias: equation 3.

    They are (n, 3, 4) affine maps from optical density to the log of the new colour.
    """
    mixing = (np.linalg.inv(STAINS) * factors[:, None]) @ STAINS
    return np.concatenate([-mixing.mT, np.log(255) - (biases @ STAINS)[..., None]], axis=2)


def stain_change(random: np.random.Generator, count: int) -> Any:
    """Draw `count` stain matrices, with each factor around 1 and each bias around 0."""
    factors = np.exp(random.uniform(-0.35, 0.2, (count, 1)) + random.uniform(-0.3, 0.3, (count, 3)))
    return stain_matrices(factors, random.uniform(-0.03, 0.03, (count, 3)))


def restain(patch: Rgb, random: np.random.Generator) -> Rgb:
    """Return a patch with a random change of stain."""
    affine = stain_change(random, 1)[0]
    return cv2.convertScaleAbs(cv2.exp(cv2.transform(cv2.LUT(patch, _DENSITY), affine)))


@dataclass(frozen=True)
class View:
    """One repeatable variant of a slide, with another stain, sharpness and orientation.

    View 0 is the slide as grading sees it. The others follow from the slide's fingerprint.
    """

    fingerprint: str
    number: int

    def grid(self, plain: Grid) -> Grid:
        """Return the grid that this view is cut on. Odd views have a shifted one."""
        if self.number % 2 == 0:
            return plain
        x, y = self._random(0).uniform(0, plain.patch_px, 2).round() * plain.mpp
        return replace(plain, shift_um=(x, y))

    def apply(self, index: int, patch: Rgb, mask: Mask) -> tuple[Rgb, Mask]:
        """Return the slide's patch number `index`, and its mask, as this view shows them."""
        if self.number == 0:
            return patch, mask
        random = self._random(index + 1)
        patch = restain(patch, random)
        # Scanners and their pyramids differ in sharpness: below 0 this sharpens.
        softness = random.uniform(-0.6, 0.6)
        patch = cv2.addWeighted(
            patch, 1 - softness, cv2.GaussianBlur(patch, (3, 3), 0), softness, 0
        )
        if random.random() < 0.5:
            patch, mask = cv2.transpose(patch), mask.T
        for axis in np.flatnonzero(random.random(2) < 0.5).tolist():
            patch, mask = cv2.flip(patch, axis), np.flip(mask, axis)
        return patch, mask

    def _random(self, part: int) -> np.random.Generator:
        return np.random.default_rng([int(self.fingerprint, 16), self.number, part])


@dataclass(frozen=True)
class Restained(View):
    """A view of the whole slide in one other stain, and otherwise as it is."""

    def apply(self, index: int, patch: Rgb, mask: Mask) -> tuple[Rgb, Mask]:
        return restain(patch, self._random(0)), mask


PLAIN = View("0", 0)
