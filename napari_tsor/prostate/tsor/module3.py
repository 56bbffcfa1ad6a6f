"""The Module 3 network: a timm encoder, attention pooling and five ordinal outputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.presets import Loss
from napari_tsor.prostate.tsor.standardise import Standardised

ORDINAL_OUTPUTS = 5


class GradeHead(Standardised):
    """Tanh attention pooling and the ordinal layer: the paper's equations 9 and 10."""

    def __init__(self, embedding_size: int, attention_size: int, loss: Loss = "ordinal") -> None:
        super().__init__(embedding_size)
        self.project = nn.Linear(embedding_size, attention_size)
        self.score = nn.Linear(attention_size, 1, bias=False)
        self.ordinal = nn.Linear(embedding_size, ORDINAL_OUTPUTS + (loss == "cross-entropy"))
        # Starting from even attention and no opinion leaves no random direction in the model.
        nn.init.zeros_(self.score.weight)
        nn.init.zeros_(self.ordinal.weight)

    def forward(self, embeddings: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of "grade > 0" to "grade > 4", or of each grade, and each patch's attention.

        `embeddings` is (slides, patches, size). `shares` is (slides, patches): how much of each
        patch is tissue, so that slivers count for little, and 0 where a short bag is padded.
        """
        standard = self.standardise(embeddings)
        scores = self.score(torch.tanh(self.project(standard))).squeeze(-1)
        attention = torch.softmax(scores + shares.log(), dim=-1)
        pooled = (attention[:, None] @ standard).squeeze(1)
        return self.ordinal(pooled), attention


def ordinal_loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Equation 11: binary cross-entropy against targets such as [1, 1, 0, 0, 0] for grade 2."""
    targets = grades[:, None] > torch.arange(ORDINAL_OUTPUTS, device=grades.device)
    return functional.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype))


def grade_loss(outputs: Tensor, grades: Tensor) -> Tensor:
    """The loss that suits the head: six outputs are the paper's ablation without ordinal loss."""
    is_ordinal = outputs.shape[-1] == ORDINAL_OUTPUTS
    return (ordinal_loss if is_ordinal else functional.cross_entropy)(outputs, grades)


def cumulative(outputs: Tensor) -> Tensor:
    """Either kind of head's outputs as the logits of "grade > 0" to "grade > 4"."""
    if outputs.shape[-1] == ORDINAL_OUTPUTS:
        return outputs
    splits = [
        outputs[..., k:].logsumexp(dim=-1) - outputs[..., :k].logsumexp(dim=-1)
        for k in range(1, ORDINAL_OUTPUTS + 1)
    ]
    return torch.stack(splits, dim=-1)
