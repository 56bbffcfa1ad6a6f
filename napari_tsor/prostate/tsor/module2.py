"""Module 2, self-supervised pre-training of a student and its teacher: equations 4 to 7."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.tsor.augmentation import Views

VIEWS = ("aug1", "aug1", "aug2", "aug2")
"""The pipelines that make the paper's four views of a patch: d1, d2, sd1 and sd2."""
OUTPUT_SIZE = 256
_HIDDEN_SIZE = 2048
_FIRST_MOMENTUM = 0.996


class LossTerm(NamedTuple):
    """One mean squared error in the total loss: its weight, and the two views that it compares."""

    weight: float
    for_student: Views
    for_teacher: Views


class StudentTeacher(nn.Module):
    """A student that learns to predict a teacher's output for another view of the same patch.

    The two encoders are the paper's backbones, and start with the same weights. The projectors
    are its "fhead", the predictor is its "shead", and `stain_weight` is its lambda.
    """

    def __init__(
        self,
        student_encoder: nn.Module,
        teacher_encoder: nn.Module,
        embedding_size: int,
        stain_weight: float,
    ) -> None:
        super().__init__()
        self.student_encoder = student_encoder
        self.projector = _mlp(embedding_size)
        self.predictor = _mlp(OUTPUT_SIZE)
        self.teacher_encoder = teacher_encoder.requires_grad_(False)
        self.teacher_projector = copy.deepcopy(self.projector).requires_grad_(False)
        self.stain_weight = stain_weight

    def student(self, x: Views) -> Tensor:
        """Return the student's prediction: equation 4."""
        return self.predictor(self.projector(self.student_encoder(x)))

    @torch.no_grad()
    def teacher(self, x: Views) -> Tensor:
        """Return the teacher's target: equation 5."""
        return self.teacher_projector(self.teacher_encoder(x))

    def loss(self, views: Sequence[Views]) -> Tensor:
        """Return L_aug1 + lambda * L_aug2 for the four `VIEWS` of a batch: equation 6."""
        return torch.stack([self.term_loss(term) for term in self.terms(views)]).sum()

    def terms(self, views: Sequence[Views]) -> list[LossTerm]:
        """Return the terms of the loss. Each pair of views is compared both ways: equation 7.

        Training takes the gradient of one term at a time, which needs a quarter of the memory.
        """
        d1, d2, sd1, sd2 = views
        aug1 = [LossTerm(1 / 2, d1, d2), LossTerm(1 / 2, d2, d1)]
        if not self.stain_weight:
            return aug1
        weight = self.stain_weight / 2
        aug2 = [LossTerm(weight, sd1, sd2), LossTerm(weight, sd2, sd1)]
        return aug1 + aug2

    def term_loss(self, term: LossTerm) -> Tensor:
        """Return one term's share of the loss."""
        target = self.teacher(term.for_teacher)
        return term.weight * view_loss(self.student(term.for_student), target)

    @torch.no_grad()
    def update_teacher(self, m: float) -> None:
        """Set each of the teacher's weights to m * teacher + (1 - m) * student."""
        teacher = [*self.teacher_encoder.parameters(), *self.teacher_projector.parameters()]
        student = [*self.student_encoder.parameters(), *self.projector.parameters()]
        torch._foreach_lerp_(teacher, student, 1 - m)  # type: ignore[arg-type]


def view_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Return the mean squared error of L2-normalised outputs: each half of equation 7."""
    return functional.mse_loss(functional.normalize(prediction), functional.normalize(target))


def teacher_momentum(share_done: float) -> float:
    """Return the teacher's momentum, which rises to 1 along a cosine, as in BYOL."""
    return 1 - (1 - _FIRST_MOMENTUM) * (1 + math.cos(math.pi * share_done)) / 2


def spread(embeddings: Tensor) -> float:
    """Return how far unit-length embeddings lie from their mean: 0 if all patches look alike."""
    return functional.normalize(embeddings).var(dim=0, correction=0).sum().sqrt().item()


def _mlp(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, _HIDDEN_SIZE),
        nn.BatchNorm1d(_HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_HIDDEN_SIZE, OUTPUT_SIZE),
    )
