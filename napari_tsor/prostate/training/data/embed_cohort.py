"""Turning a cohort's slides into training examples, through the embedding cache."""

import math
from collections.abc import Sequence

from napari_tsor.progress import Listener
from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.cohorts.label_table import LeftOutRow
from napari_tsor.prostate.cohorts.per_slide import each_usable, place_for
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.training.data.embed_slide import WARM_ENCODER, Embedder
from napari_tsor.prostate.training.heads.fitting import Example

_VIEW_BUDGET = 600  # slide views, spread over a small cohort
_MAX_VIEWS = 8


def view_count(config: TrainConfig, slides: int) -> int:
    """Return how many views each training slide gets in a cohort of this size."""
    return config.views or min(_MAX_VIEWS, math.ceil(_VIEW_BUDGET / slides))


def embed_slides(
    slides: Sequence[LabelledSlide],
    config: TrainConfig,
    weights: EncoderWeights,
    listener: Listener,
) -> tuple[list[Example], list[LeftOutRow]]:
    """Return an example for each usable slide, and the reason why each other one is left out."""
    embedder = Embedder(weights, config, view_count(config, len(slides)))
    place = place_for(config, [slide.path for slide in slides], weights.file)
    try:
        if not config.scheduler:
            embedder.encoder(listener)  # here, where a first conversion can show its progress
        made, left_out = each_usable(embedder, slides, place, "Encoding slides", listener)
    finally:
        WARM_ENCODER.release()  # training needs the GPU's memory back
    middle = sum(weights.card.middle.values())
    return [Example(slide, *bags, middle) for slide, bags in made.items()], left_out
