"""Fitting the heads on cached embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.inference.embedding import Bag
from napari_tsor.prostate.presets import FROZEN, ModuleSettings
from napari_tsor.prostate.tsor.module1 import (
    PatternHead,
    bag_probabilities,
    pattern_loss,
    pattern_targets,
    stray_loss,
)
from napari_tsor.prostate.tsor.module3 import GradeHead, grade_loss, ordinal_loss
from napari_tsor.prostate.tsor.readout import CompositionHead, Readout

_ATTENTION_SIZE = 16
_MIN_STEPS = 400
_WEIGHT_DECAY = 0.05
_COMPOSITION_PENALTY = 1e-4
_MAX_BAG = 512
_REFERENCE_PATCHES = 2048


@dataclass(frozen=True)
class Example:
    """A labelled slide and its embeddings."""

    slide: LabelledSlide
    views: tuple[Bag, ...]
    """The bag of each view, with the plain view first."""
    synthetic: bool
    middle_size: int
    """How many of an embedding's features are the encoder's inner ones."""


def steps_for(slides: int) -> int:
    """Return the number of steps for which the heads are fitted on this many slides.

    It is fixed in advance, since stopping early on held-out slides would flatter their figures.
    """
    return max(_MIN_STEPS, FROZEN.epochs * slides // FROZEN.batch_size)


def fit_readout(
    examples: Sequence[Example],
    settings: ModuleSettings,
    seed: int,
    on_step: Callable[[float, float], None],
) -> Readout:
    """Fit a grade head, a pattern head and a composition head on the examples.

    `on_step` is called after each step with the grade loss and the pattern loss.
    """
    random, middle_size = np.random.default_rng(seed), examples[0].middle_size
    reference = _sample_patches(examples, random)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = GradeHead(reference.shape[1] - middle_size, _ATTENTION_SIZE, settings.loss)
        readout = Readout(
            [head], PatternHead(middle_size or reference.shape[1]), head.own(reference)
        )
    head.adapt_to(reference)
    readout.patterns.adapt_to(reference)

    steps = steps_for(len(examples))
    optimiser = torch.optim.AdamW(
        readout.parameters(), FROZEN.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        batch = [examples[i] for i in random.integers(len(examples), size=FROZEN.batch_size)]
        embeddings, shares = padded([_draw_bag(example, random) for example in batch])
        grades = torch.tensor([example.slide.isup for example in batch])
        targets = torch.tensor([pattern_targets(example.slide) for example in batch])
        patterns = readout.patterns(embeddings)
        found = bag_probabilities(patterns, shares, settings.top_k)
        losses = grade_loss(head(embeddings, shares)[0], grades), pattern_loss(found, targets)
        optimiser.zero_grad()
        (losses[0] + losses[1] + stray_loss(patterns, shares, targets)).backward()
        optimiser.step()
        schedule.step()
        on_step(losses[0].item(), losses[1].item())
    readout.composition = _fit_composition(examples, readout.patterns)
    return readout.eval()


def _fit_composition(examples: Sequence[Example], patterns: PatternHead) -> CompositionHead:
    head = CompositionHead()
    with torch.no_grad():
        slides = (padded(example.views) for example in examples)
        found = torch.cat([head.describe(patterns(bags), shares) for bags, shares in slides])
    grades = torch.tensor([example.slide.isup for example in examples for _ in example.views])
    optimiser = torch.optim.LBFGS(head.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        penalty = _COMPOSITION_PENALTY * head.ordinal.weight.square().sum()
        total = ordinal_loss(head.ordinal(found), grades) + penalty
        total.backward()
        return total

    optimiser.step(loss)
    return head


def _draw_bag(example: Example, random: np.random.Generator) -> Bag:
    """Return one of a slide's views at random, cut down to a random sample if it is large."""
    bag = example.views[random.integers(len(example.views))]
    if len(bag.shares) <= _MAX_BAG:
        return bag
    kept = random.choice(len(bag.shares), _MAX_BAG, replace=False)
    return Bag(bag.embeddings[kept], bag.shares[kept], bag.cells[kept])


def padded(bags: Sequence[Bag]) -> tuple[Tensor, Tensor]:
    """Return the bags' embeddings and tissue shares, padded with zeros to one length."""
    embeddings = pad_sequence([torch.from_numpy(bag.embeddings) for bag in bags], batch_first=True)
    shares = pad_sequence([torch.from_numpy(bag.shares) for bag in bags], batch_first=True)
    return embeddings.float(), shares


def _sample_patches(examples: Sequence[Example], random: np.random.Generator) -> Tensor:
    """Return the embeddings of random patches of all slides and views, favouring fuller ones."""
    bags = [bag for example in examples for bag in example.views]
    weights = np.concatenate([bag.shares / bag.shares.sum() for bag in bags]).astype(np.float64)
    count = min(_REFERENCE_PATCHES, len(weights))
    chosen = random.choice(len(weights), count, replace=False, p=weights / weights.sum())
    starts = np.cumsum([0] + [len(bag.shares) for bag in bags])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    rows = [bags[i].embeddings[at - starts[i]] for i, at in zip(owners, chosen, strict=True)]
    return torch.from_numpy(np.stack(rows)).float()
