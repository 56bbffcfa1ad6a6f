"""Turning a cohort's slides into training examples, through the embedding cache."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from napari_tsor.errors import RefusedError, SlideError
from napari_tsor.progress import Listener, Notice, Progress, ignore, steady
from napari_tsor.prostate.augment import View
from napari_tsor.prostate.card import EncoderCard
from napari_tsor.prostate.cohort import Case
from napari_tsor.prostate.config import TrainConfig
from napari_tsor.prostate.embedding import BagCache, embed
from napari_tsor.prostate.head_fitting import Example
from napari_tsor.prostate.labels import Problem
from napari_tsor.prostate.read_ahead import read_ahead
from napari_tsor.prostate.runtime.base import PatchEncoder
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import find_tissue

_VIEW_BUDGET = 600  # slide views, spread over a small cohort
_MAX_VIEWS = 8
_Made = TypeVar("_Made")


def view_count(config: TrainConfig, slides: int) -> int:
    return config.views or min(_MAX_VIEWS, math.ceil(_VIEW_BUDGET / slides))


def each_usable(
    cases: Sequence[Case],
    work: Callable[[Case, Listener], _Made],
    stage: str,
    listener: Listener,
    *,
    in_threads: bool = False,
) -> tuple[dict[Case, _Made], list[Problem]]:
    """What `work` makes of each slide, and the reason for each slide that it cannot use."""
    made: dict[Case, _Made] = {}
    problems: list[Problem] = []

    def progress() -> Progress:
        return Progress(stage, len(made) + len(problems), len(cases))

    def attempt(case: Case) -> _Made | Problem:
        try:
            return work(case, ignore if in_threads else steady(listener, progress()))
        except (RefusedError, SlideError) as error:
            return Problem(case.name, "unusable slide", str(error))

    listener(progress())
    outcomes = read_ahead(attempt, cases) if in_threads else map(attempt, cases)
    for case, outcome in zip(cases, outcomes, strict=True):
        if isinstance(outcome, Problem):
            problems.append(outcome)
            listener(Notice(f"Left out {case.name}: {outcome.detail}"))
        else:
            made[case] = outcome
        listener(progress())
    return made, problems


def embed_cases(
    cases: Sequence[Case],
    config: TrainConfig,
    card: EncoderCard,
    encoder: PatchEncoder,
    listener: Listener,
) -> tuple[list[Example], list[Problem]]:
    views = view_count(config, len(cases))

    def work(case: Case, report: Listener) -> Example:
        count = views if case.split == "train" else 1
        return _embed_case(case, count, config, card, encoder, report)

    examples, problems = each_usable(cases, work, "Encoding slides", listener)
    return list(examples.values()), problems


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
        return Example(case, tuple(bags), slide.is_synthetic, sum(card.middle.values()))
