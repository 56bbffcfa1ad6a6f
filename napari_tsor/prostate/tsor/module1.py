"""Module 1, which labels patches from slide-level scores: equations 1 and 2, and the patch set."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.gleason import PATTERNS, SCORES
from napari_tsor.prostate.tsor.standardise import Standardised

SLIVER = 0.15
"""The share of tissue below which a patch shows too little of any pattern."""


class PatternHead(Standardised):
    """The paper's instance classifier: a patch's probabilities of benign, 3, 4 and 5.

    It is linear, so it reads a cell of the spatial features as it reads a whole embedding.
    """

    def __init__(self, embedding_size: int) -> None:
        super().__init__(embedding_size)
        self.classify = nn.Linear(embedding_size, len(PATTERNS))
        nn.init.zeros_(self.classify.weight)
        # Until a slide's score says otherwise, tissue is taken for benign.
        self.classify.bias.data = torch.tensor([1.0, 0.0, 0.0, 0.0])

    def own(self, embeddings: Tensor) -> Tensor:
        """Return the features that this head reads, which come first in an embedding."""
        return embeddings[..., : len(self.centre)]

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.classify(self.standardise(embeddings)).softmax(dim=-1)


def bag_probabilities(probabilities: Tensor, shares: Tensor, k: int) -> Tensor:
    """Return, for patterns 3 to 5, the mean of each bag's top k probabilities: equation 1.

    A bag with fewer than k patches gives the mean of all. Slivers do not count, unless the bag
    has nothing else. `probabilities` is (slides, patches, 4). `shares` is (slides, patches), and
    0 for padding.
    """
    counts = shares >= shares.amax(dim=1, keepdim=True).clamp(max=SLIVER)
    top = (probabilities[..., 1:] * counts[..., None]).topk(min(k, shares.shape[1]), dim=1).values
    return top.sum(dim=1) / counts.sum(dim=1, keepdim=True).clamp(max=k)


def pattern_loss(bags: Tensor, targets: Tensor) -> Tensor:
    """Return the binary cross-entropy of bags' pattern probabilities: equation 2.

    It is averaged over slides and patterns. A NaN target adds nothing.
    """
    known = (~targets.isnan()).to(bags.dtype)
    # The clamp would pass on a NaN, at which CUDA's kernel aborts the process.
    losses = functional.binary_cross_entropy(
        bags.nan_to_num().clamp(0, 1), targets.nan_to_num(), known
    )
    return losses + 0 * bags.sum()  # so that the trainer still sees that NaN


def pattern_targets(slide: LabelledSlide) -> tuple[float, ...]:
    """Return the targets of equation 2: 1 or 0 for whether the slide has pattern 3, 4 and 5.

    A target is NaN where the slide has only an ISUP grade, and that leaves the pattern open.
    """
    scores = [slide.gleason] if slide.gleason else [s for s in SCORES if s.isup == slide.isup]
    targets = []
    for pattern in PATTERNS[1:]:
        answers = {pattern in (score.primary, score.secondary) for score in scores}
        targets.append(float(answers.pop()) if len(answers) == 1 else math.nan)
    return tuple(targets)


def pattern_f1(bags: Tensor, targets: Tensor) -> float:
    """Return the F1 score over all known targets, by which Module 1's best epoch is chosen."""
    known = ~targets.isnan()
    found, present = bags[known] > 0.5, targets[known] > 0.5
    return float(2 * (found & present).sum() / (found.sum() + present.sum()).clamp(min=1))


@dataclass(frozen=True, slots=True)
class LabelledPatch:
    """A patch with the class that Module 1 gave it. The fields are the patch set's columns."""

    slide: str
    fingerprint: str
    row: int
    column: int
    pattern: int
    probability: float
    tissue: float


@torch.no_grad()
def pseudo_label(
    head: PatternHead,
    slide: LabelledSlide,
    embeddings: NDArray[Any],
    shares: NDArray[Any],
    cells: NDArray[Any],
) -> list[LabelledPatch]:
    """Label each of a slide's patches with its likeliest class.

    Slivers are left out, and so are patches whose class the slide's score rules out.
    """
    is_possible = [True, *(target != 0 for target in pattern_targets(slide))]
    best = head(torch.tensor(embeddings).float()).max(dim=1)
    columns = (cells.tolist(), shares.tolist(), best.indices.tolist(), best.values.tolist())
    return [
        LabelledPatch(
            slide.name,
            slide.fingerprint,
            row,
            column,
            PATTERNS[index],
            round(probability, 4),
            round(share, 4),
        )
        for (row, column), share, index, probability in zip(*columns, strict=True)
        if is_possible[index] and share >= SLIVER
    ]


def balance(patches: Sequence[LabelledPatch], per_class: int) -> list[LabelledPatch]:
    """Return the patch set for Module 2: of each class, the patches with most tissue.

    A class gives at most `per_class` patches, and no more than the median class has.
    """
    if not patches:
        return []
    counts = Counter(patch.pattern for patch in patches)
    count = min(per_class, int(np.median(list(counts.values()))))
    ranked = sorted(patches, key=lambda patch: (-patch.tissue, -patch.probability))
    chosen = []
    for pattern in PATTERNS:
        chosen += [patch for patch in ranked if patch.pattern == pattern][:count]
    return chosen


def stray_loss(probabilities: Tensor, shares: Tensor, targets: Tensor) -> Tensor:
    """Return a penalty for patterns that a slide's score rules out. It is not in the paper.

    It covers every patch, where equation 2 reaches only the top k.
    """
    allowed = probabilities[..., 0] + (probabilities[..., 1:] * (targets != 0)[:, None]).sum(dim=-1)
    return -((allowed.clamp(min=1e-6).log() * shares).sum(dim=1) / shares.sum(dim=1)).mean()
