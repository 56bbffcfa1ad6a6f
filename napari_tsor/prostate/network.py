"""The Module 3 network: a timm encoder, attention pooling and five ordinal outputs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ORDINAL_OUTPUTS = 5
NEIGHBOURS = 10


class Encoder(nn.Module):
    """Turns RGB patches into embeddings, and into the spatial features they are pooled from."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.backbone = backbone
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, patches: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """`patches` is uint8 (n, side, side, 3); `masks` is uint8 (n, m, m), 1 on tissue."""
        pixels = (patches.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        features = self._as_map(self.backbone.forward_features(pixels))
        # Pooling over tissue alone keeps a patch at the core's edge comparable to a full one.
        cells = (features.shape[2], features.shape[3])
        weights = functional.adaptive_avg_pool2d(masks[:, None].float(), cells).flatten(1)
        weights = weights / weights.sum(dim=1, keepdim=True)
        embeddings = (features.flatten(2).float() @ weights[..., None]).squeeze(-1)
        return embeddings, features

    def _as_map(self, features: Tensor) -> Tensor:
        if features.ndim == 3:  # a transformer's tokens
            tokens = features[:, self.backbone.num_prefix_tokens :]
            return tokens.transpose(1, 2).unflatten(2, self.backbone.patch_embed.grid_size)
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return features.permute(0, 3, 1, 2)
        return features


class GradeHead(nn.Module):
    """Tanh attention pooling and the ordinal layer: the paper's equations 9 and 10."""

    centre: Tensor
    spread: Tensor

    def __init__(self, embedding_size: int, attention_size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.register_buffer("spread", torch.ones(embedding_size))
        self.project = nn.Linear(embedding_size, attention_size)
        self.score = nn.Linear(attention_size, 1, bias=False)
        self.ordinal = nn.Linear(embedding_size, ORDINAL_OUTPUTS)

    def forward(self, embeddings: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of "grade > 0" to "grade > 4", and each patch's attention.

        `embeddings` is (slides, patches, size). `shares` is (slides, patches): how much of each
        patch is tissue, so that slivers count for little, and 0 where a short bag is padded.
        """
        standard = (embeddings - self.centre) / self.spread
        scores = self.score(torch.tanh(self.project(standard))).squeeze(-1)
        attention = torch.softmax(scores + shares.log(), dim=-1)
        pooled = (attention[:, None] @ standard).squeeze(1)
        return self.ordinal(pooled), attention


def ordinal_loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Equation 11: binary cross-entropy against targets such as [1, 1, 0, 0, 0] for grade 2."""
    targets = grades[:, None] > torch.arange(ORDINAL_OUTPUTS, device=grades.device)
    return functional.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype))


class Readout(nn.Module):
    """All that follows the encoder: the grade head, and each patch's distance from training."""

    reference: Tensor

    def __init__(self, head: GradeHead, reference: Tensor) -> None:
        super().__init__()
        self.head = head
        self.register_buffer("reference", functional.normalize(reference.float(), dim=-1))
        self.neighbours = min(NEIGHBOURS, len(reference))

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> "Readout":
        attention_size, embedding_size = state["head.project.weight"].shape
        readout = cls(GradeHead(embedding_size, attention_size), state["reference"])
        readout.load_state_dict(state)
        return readout.eval()

    def forward(self, embeddings: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One slide's logits, its attention, and its distance from the training tissue."""
        logits, attention = self.head(embeddings[None], shares[None])
        similarity = functional.normalize(embeddings, dim=-1) @ self.reference.T
        nearest = similarity.topk(self.neighbours, dim=-1).values.mean(dim=-1)
        distances = (2 - 2 * nearest).clamp(min=1e-12).sqrt()
        # Patches that are mostly glass say little about what kind of tissue this is.
        weights = shares * shares
        return logits[0], attention[0], (distances * weights).sum() / weights.sum()
