"""What every runtime offers, in numpy terms, so that callers need not import torch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import Mask

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class EncoderWeights:
    """An encoder's description, and the file of its weights."""

    card: EncoderCard
    file: Path


class Encoded(NamedTuple):
    """The encoder's output for one patch."""

    embedding: Floats
    features: NDArray[np.floating[Any]]
    """The spatial features, (channels, rows, columns), that the embedding is pooled from."""


class PatchEncoder(Protocol):
    """An encoder that is ready to run, on any runtime."""

    name: str
    """The device and the precision, as results state them."""
    card: EncoderCard

    def __call__(self, patches: Iterable[tuple[Rgb, Mask]]) -> Iterator[Encoded]:
        """Encode patches, each with its tissue mask, in order and in bounded memory."""


SlideReadout = Callable[[Floats, Floats], tuple[Floats, Floats, float]]
"""A function from embeddings and tissue shares to logits, attention and distance from training."""
