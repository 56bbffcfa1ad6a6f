"""Whether fp16 is safe for a model. It is measured once, in training, on whatever device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_tsor.errors import passing_over_slide_faults
from napari_tsor.progress import Listener, Progress, steady
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.inference.embedding import Bag, embed
from napari_tsor.prostate.inference.runtime.base import EncoderWeights, SlideReadout
from napari_tsor.prostate.inference.runtime.with_torch import TorchEncoder
from napari_tsor.prostate.training.heads.fitting import Example
from napari_tsor.prostate.tsor.ordinal import grade_probabilities
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide

_CANDIDATES = 48
_PATCHES = 48  # a CPU takes a quarter of a second over each in fp16


def measure_drift(
    examples: Sequence[Example],
    config: TrainConfig,
    weights: EncoderWeights,
    readout: SlideReadout,
    device: str,
    listener: Listener,
) -> float | None:
    """Return the most that fp16 changes a probability, or None if it overflows or was not tried."""

    def probabilities(bag: Bag) -> NDArray[np.float64]:
        return grade_probabilities(readout(bag.embeddings, bag.shares)[0])

    encoder = TorchEncoder(weights, device, half=True)
    # Undecided slides move most, and small ones average least of the rounding away.
    small = sorted(examples, key=lambda example: len(example.views[0].shares))[:_CANDIDATES]
    small.sort(key=lambda example: probabilities(example.views[0]).max())
    patches = np.cumsum([len(example.views[0].shares) for example in small])
    chosen = small[: 1 + np.searchsorted(patches, _PATCHES)]
    drifts = []
    for done, example in enumerate(chosen):
        report = steady(listener, Progress("Final checks", done, len(chosen)))
        halved = None
        with passing_over_slide_faults(), Slide(example.slide.path) as slide:
            tissue = screen(slide, config.pixel_size(slide.pixel_size), weights.card.grid)
            halved = embed(tissue, encoder, report)
        if halved is None:
            return None
        drifts.append(np.abs(probabilities(halved) - probabilities(example.views[0])).max())
    return float(max(drifts)) if np.isfinite(drifts).all() else None
