"""Fitting the grade head on cached embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_tsor.prostate.cohort import Case
from napari_tsor.prostate.embedding import Bag
from napari_tsor.prostate.network import GradeHead, Readout, ordinal_loss

_ATTENTION_SIZE = 16
_BATCH = 16
_MIN_STEPS = 400
_EPOCHS = 12
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.05
_MAX_BAG = 512
_REFERENCE_PATCHES = 2048


@dataclass(frozen=True)
class Example:
    case: Case
    views: tuple[Bag, ...]
    """The plain view first."""
    synthetic: bool


def steps_for(slides: int) -> int:
    """Fixed in advance: stopping early on held-out slides would flatter their figures."""
    return max(_MIN_STEPS, _EPOCHS * slides // _BATCH)


def fit_readout(examples: Sequence[Example], seed: int, on_step: Callable[[], None]) -> Readout:
    random = np.random.default_rng(seed)
    reference = _sample_patches(examples, random)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head = GradeHead(reference.shape[1], _ATTENTION_SIZE)
    spread = reference.std(dim=0)
    head.centre.copy_(reference.mean(dim=0))
    # The floor keeps features that are nearly constant in training from being blown up.
    head.spread.copy_(spread + 0.5 * spread.mean() + 1e-6)
    # Starting from even attention and no opinion leaves no random direction in the model.
    torch.nn.init.zeros_(head.score.weight)
    torch.nn.init.zeros_(head.ordinal.weight)

    steps = steps_for(len(examples))
    optimiser = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        batch = [examples[index] for index in random.integers(len(examples), size=_BATCH)]
        embeddings, shares = _padded([_draw_bag(example, random) for example in batch])
        grades = torch.tensor([example.case.isup for example in batch])
        optimiser.zero_grad()
        ordinal_loss(head(embeddings, shares)[0], grades).backward()
        optimiser.step()
        schedule.step()
        on_step()
    return Readout(head, reference).eval()


def _draw_bag(example: Example, random: np.random.Generator) -> Bag:
    bag = example.views[random.integers(len(example.views))]
    if len(bag.shares) <= _MAX_BAG:
        return bag
    kept = random.choice(len(bag.shares), _MAX_BAG, replace=False)
    return Bag(bag.embeddings[kept], bag.shares[kept])


def _padded(bags: Sequence[Bag]) -> tuple[Tensor, Tensor]:
    embeddings = pad_sequence([torch.tensor(bag.embeddings) for bag in bags], batch_first=True)
    shares = pad_sequence([torch.tensor(bag.shares) for bag in bags], batch_first=True)
    return embeddings.float(), shares


def _sample_patches(examples: Sequence[Example], random: np.random.Generator) -> Tensor:
    """Patches from all slides and views, the fuller ones more often."""
    bags = [bag for example in examples for bag in example.views]
    weights = np.concatenate([bag.shares / bag.shares.sum() for bag in bags]).astype(np.float64)
    count = min(_REFERENCE_PATCHES, len(weights))
    chosen = random.choice(len(weights), count, replace=False, p=weights / weights.sum())
    starts = np.cumsum([0] + [len(bag.shares) for bag in bags])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    rows = [bags[i].embeddings[at - starts[i]] for i, at in zip(owners, chosen, strict=True)]
    return torch.from_numpy(np.stack(rows)).float()
