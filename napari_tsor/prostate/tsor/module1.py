"""Module 1's patch classifier, and how it learns Gleason patterns from slide-level scores."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.gleason import PATTERNS, SCORES
from napari_tsor.prostate.tsor.standardise import Standardised

SLIVER = 0.15
"""A patch with less tissue than this shows too little of any pattern."""


class PatternHead(Standardised):
    """The probabilities of benign, 3, 4 and 5.

    It is linear, so it reads a cell of the spatial features as it reads a whole embedding.
    """

    def __init__(self, embedding_size: int) -> None:
        super().__init__(embedding_size)
        self.classify = nn.Linear(embedding_size, len(PATTERNS))
        nn.init.zeros_(self.classify.weight)
        # Until a slide's score says otherwise, tissue is taken for benign.
        self.classify.bias.data = torch.tensor([1.0, 0.0, 0.0, 0.0])

    def own(self, embeddings: Tensor) -> Tensor:
        return embeddings[..., : len(self.centre)]

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.classify(self.standardise(embeddings)).softmax(dim=-1)


def bag_probabilities(probabilities: Tensor, shares: Tensor, k: int) -> Tensor:
    """Equation 1: for patterns 3 to 5, the mean of the bag's top k, or of all if it has fewer.

    `probabilities` is (slides, patches, 4); `shares` is (slides, patches), 0 for padding.
    """
    counts = shares >= shares.amax(dim=1, keepdim=True).clamp(max=SLIVER)
    top = (probabilities[..., 1:] * counts[..., None]).topk(min(k, shares.shape[1]), dim=1).values
    return top.sum(dim=1) / counts.sum(dim=1, keepdim=True).clamp(max=k)


def pattern_loss(bags: Tensor, targets: Tensor) -> Tensor:
    """Equation 2, averaged over slides and patterns. A NaN target adds nothing."""
    known = (~targets.isnan()).to(bags.dtype)
    # The clamp would pass on a NaN, at which CUDA's kernel aborts the process.
    losses = functional.binary_cross_entropy(
        bags.nan_to_num().clamp(0, 1), targets.nan_to_num(), known
    )
    return losses + 0 * bags.sum()


def stray_loss(probabilities: Tensor, shares: Tensor, targets: Tensor) -> Tensor:
    """Against patterns that a slide's score rules out, in every patch and not just the top k."""
    allowed = probabilities[..., 0] + (probabilities[..., 1:] * (targets != 0)[:, None]).sum(dim=-1)
    return -((allowed.clamp(min=1e-6).log() * shares).sum(dim=1) / shares.sum(dim=1)).mean()


def pattern_targets(slide: LabelledSlide) -> tuple[float, ...]:
    """Whether the slide has pattern 3, 4 and 5; NaN where an ISUP grade alone leaves it open."""
    scores = [slide.gleason] if slide.gleason else [s for s in SCORES if s.isup == slide.isup]
    answers = (
        {pattern in (score.primary, score.secondary) for score in scores}
        for pattern in PATTERNS[1:]
    )
    return tuple(float(answer.pop()) if len(answer) == 1 else math.nan for answer in answers)


def pattern_f1(bags: Tensor, targets: Tensor) -> float:
    """Over every slide and pattern that is known: the figure by which Module 1 is chosen."""
    known = ~targets.isnan()
    found, present = bags[known] > 0.5, targets[known] > 0.5
    return float(2 * (found & present).sum() / (found.sum() + present.sum()).clamp(min=1))
