"""Module 2, self-supervised pretraining: equations 4 to 7."""

import math

from torch import Tensor, nn
from torch.nn import functional

VIEWS = ("aug1", "aug1", "aug2", "aug2")
_HIDDEN, _OUTPUT = 2048, 256
_FIRST_MOMENTUM = 0.996


def view_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """One term of equation 7: the squared distance between unit vectors, averaged over patches."""
    return (functional.normalize(student) - functional.normalize(teacher)).square().sum(1).mean()


def teacher_momentum(share_done: float) -> float:
    return 1 - (1 - _FIRST_MOMENTUM) * (1 + math.cos(math.pi * share_done)) / 2


def spread(embeddings: Tensor) -> float:
    """How far unit-length embeddings lie from their mean: 0 when all patches look alike."""
    return functional.normalize(embeddings).var(dim=0, correction=0).sum().sqrt().item()


def _mlp(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _OUTPUT)
    )
