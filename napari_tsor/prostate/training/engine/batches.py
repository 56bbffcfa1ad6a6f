"""Patches on their way from the cache to the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from napari_tsor.prostate.tsor.augmentation import Pipeline, Views, augment
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import Mask

_CPU_CHUNK = 4  # stays in the cache


@dataclass(frozen=True)
class Patches:
    """A batch of patches and their tissue masks, as the cache holds them."""

    pixels: Rgb
    masks: Mask

    @classmethod
    def joined(cls, parts: Sequence[tuple[Rgb, Mask]]) -> "Patches":
        pixels, masks = map(np.concatenate, zip(*parts, strict=True))
        return cls(pixels, masks)

    def views(
        self, pipeline: Pipeline, settings: NDArray[np.float32], device: torch.device
    ) -> Views:
        """Move the patches to the device, and return them augmented."""
        size = _CPU_CHUNK if device.type == "cpu" else len(settings)
        arrays = (self.pixels, self.masks.view(np.uint8), settings)
        chunks = zip(*(torch.from_numpy(a).to(device).split(size) for a in arrays), strict=True)
        pixels, masks = zip(*(augment(pipeline, *chunk) for chunk in chunks), strict=True)
        return torch.cat(pixels), torch.cat(masks)
