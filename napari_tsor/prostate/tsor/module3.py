"""Module 3, attention pooling and ordinal regression of the grade: equations 9 to 11.

Its first step, equation 8, is in encoder.py.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.presets import Loss
from napari_tsor.prostate.tsor.standardise import Standardised

ORDINAL_OUTPUTS = 5


class GradeHead(Standardised):
    """Tanh attention pooling and the ordinal layer: equations 9 and 10.

    `project` is the paper's V, `score` its W and `ordinal` its FC. With the cross-entropy loss of
    the paper's ablation, the last layer has an output for each of the six grades.
    """

    def __init__(self, embedding_size: int, attention_size: int, loss: Loss = "ordinal") -> None:
        super().__init__(embedding_size)
        self.project = nn.Linear(embedding_size, attention_size)
        self.score = nn.Linear(attention_size, 1, bias=False)
        outputs = ORDINAL_OUTPUTS if loss == "ordinal" else len(GRADES)
        self.ordinal = nn.Linear(embedding_size, outputs)
        # Starting from even attention and no opinion leaves no random direction in the model.
        nn.init.zeros_(self.score.weight)
        nn.init.zeros_(self.ordinal.weight)

    def forward(self, embeddings: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of "grade > 0" to "grade > 4", or of each grade, and the attention.

        `embeddings` is (slides, patches, size). `shares` is (slides, patches): how much of each
        patch is tissue, so that slivers count for little, and 0 where a short bag is padded.
        """
        standard = self.standardise(embeddings)
        scores = self.score(torch.tanh(self.project(standard))).squeeze(-1)
        attention = torch.softmax(scores + shares.log(), dim=-1)  # equation 9
        pooled = (attention[:, None] @ standard).squeeze(1)
        return self.ordinal(pooled), attention  # equation 10


def ordinal_loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Return the binary cross-entropy of the ordinal outputs: equation 11.

    The targets of grade 2, for example, are [1, 1, 0, 0, 0].
    """
    targets = grades[:, None] > torch.arange(ORDINAL_OUTPUTS, device=grades.device)
    return functional.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype))


def grade_loss(outputs: Tensor, grades: Tensor) -> Tensor:
    """Return the ordinal loss, or the cross-entropy if there is an output for each grade."""
    if outputs.shape[-1] == ORDINAL_OUTPUTS:
        return ordinal_loss(outputs, grades)
    return functional.cross_entropy(outputs, grades)


def cumulative(outputs: Tensor) -> Tensor:
    """Return either kind of head's outputs as the logits of "grade > 0" to "grade > 4"."""
    if outputs.shape[-1] == ORDINAL_OUTPUTS:
        return outputs
    splits = [
        outputs[..., k:].logsumexp(dim=-1) - outputs[..., :k].logsumexp(dim=-1)
        for k in range(1, ORDINAL_OUTPUTS + 1)
    ]
    return torch.stack(splits, dim=-1)
