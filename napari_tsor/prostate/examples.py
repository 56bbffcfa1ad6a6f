"""Turning a cohort's slides into training examples, through the embedding cache."""

import math
from collections.abc import Sequence

from napari_tsor.errors import RefusedError, SlideError
from napari_tsor.progress import Listener, Notice, Progress, steady
from napari_tsor.prostate.augment import View
from napari_tsor.prostate.card import EncoderCard
from napari_tsor.prostate.cohort import Case
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.embedding import BagCache, embed
from napari_tsor.prostate.head_fitting import Example
from napari_tsor.prostate.runtime.base import PatchEncoder
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import find_tissue

_VIEW_BUDGET = 600  # slide views, spread over a small cohort
_MAX_VIEWS = 8


def view_count(config: TrainConfig, slides: int) -> int:
    return config.views or min(_MAX_VIEWS, math.ceil(_VIEW_BUDGET / slides))


def embed_cases(
    cases: Sequence[Case],
    config: TrainConfig,
    card: EncoderCard,
    encoder: PatchEncoder,
    listener: Listener,
) -> tuple[list[Example], dict[str, str]]:
    """The examples, and the reason for each slide that could not be used."""
    views = view_count(config, len(cases))
    examples, skipped = [], {}
    for done, case in enumerate(cases):
        progress = Progress("Encoding slides", done, len(cases))
        listener(progress)
        try:
            count = views if case.split == "train" else 1
            report = steady(listener, progress)
            examples.append(_embed_case(case, count, config, card, encoder, report))
        except (RefusedError, SlideError) as error:
            skipped[case.name] = str(error)
            listener(Notice(f"Left out {case.name}: {error}"))
    return examples, skipped


def _embed_case(
    case: Case,
    views: int,
    config: TrainConfig,
    card: EncoderCard,
    encoder: PatchEncoder,
    listener: Listener,
) -> Example:
    cache = BagCache(card)
    bags = []
    with Slide(case.path) as slide:
        size = config.pixel_size(slide.pixel_size)
        plain = None
        for view in (View(case.fingerprint, number) for number in range(views)):
            bag = cache.load(view, size) if size else None
            if bag is None:
                tissue = plain = plain or screen(slide, size, card.grid, listener)
                if (grid := view.grid(card.grid)) != card.grid:
                    tissue = find_tissue(slide, plain.pixel_size, grid, plain.glass, listener)
                bag = cache.store(view, plain.pixel_size, embed(tissue, encoder, listener, view))
            bags.append(bag)
        return Example(case, tuple(bags), slide.is_synthetic)
