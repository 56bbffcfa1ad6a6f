"""The Module 3 network: a timm encoder, attention pooling and five ordinal outputs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.patterns import PatternHead, Standardised, bag_probabilities
from napari_tsor.prostate.recipes import Loss

ORDINAL_OUTPUTS = 5
NEIGHBOURS = 10


class Encoder(nn.Module):
    """Turns RGB patches into embeddings, and into the spatial features they are pooled from."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: Any,
        mean: tuple[float, ...],
        std: tuple[float, ...],
        middle: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.backbone, self._middle = backbone, list(middle)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, patches: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """`patches` is uint8 (n, side, side, 3); `masks` is uint8 (n, m, m), 1 on tissue."""
        features = self.features(patches)
        return self.pool(features, masks), features

    def features(self, patches: Tensor) -> Tensor:
        pixels = (patches.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        if not self._middle:
            return self._as_map(self.backbone.forward_features(pixels))
        last, inner = self.backbone.forward_intermediates(pixels, self._middle, extra_blocks=True)
        pooled = [functional.avg_pool2d(one, int(one.shape[2] // last.shape[2])) for one in inner]
        return torch.cat([*pooled, last], dim=1)

    @staticmethod
    def pool(features: Tensor, masks: Tensor) -> Tensor:
        # Pooling over tissue alone keeps a patch at the core's edge comparable to a full one.
        cells = (features.shape[2], features.shape[3])
        weights = functional.adaptive_avg_pool2d(masks[:, None].float(), cells).flatten(1)
        weights = weights / weights.sum(dim=1, keepdim=True)
        return (features.flatten(2).float() @ weights[..., None]).squeeze(-1)

    def _as_map(self, features: Tensor) -> Tensor:
        if features.ndim == 3:  # a transformer's tokens
            tokens = features[:, self.backbone.num_prefix_tokens :]
            return tokens.transpose(1, 2).unflatten(2, self.backbone.patch_embed.grid_size)
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return features.permute(0, 3, 1, 2)
        return features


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


class CompositionHead(nn.Module):
    """Grades as a pathologist does: from which patterns there are, and how much of each.

    It has too few weights to learn a lab's or a patient's look, as the attention head can.
    """

    def __init__(self) -> None:
        super().__init__()
        self.ordinal = nn.utils.skip_init(nn.Linear, 7, ORDINAL_OUTPUTS)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def describe(probabilities: Tensor, shares: Tensor) -> Tensor:
        """For each slide: how sure cancer and each pattern are, and each pattern's share."""
        # An empty patch is added, since a compiled network always takes two from the bag.
        patterns = functional.pad(probabilities, (0, 0, 0, 1))
        shares = functional.pad(shares, (0, 1))
        cancer = bag_probabilities(1 - patterns[..., [0, 0]], shares, 2)
        amounts = (patterns[..., 1:] * shares[..., None]).sum(dim=1)
        mix = amounts / (amounts.sum(dim=1, keepdim=True) + 1e-9)
        return torch.cat([cancer, bag_probabilities(patterns, shares, 2), cancer * mix], dim=1)


class Readout(nn.Module):
    """All that follows the encoder: the heads, and each patch's distance from training."""

    reference: Tensor
    temperature: Tensor

    def __init__(
        self, heads: Sequence[GradeHead], patterns: PatternHead, reference: Tensor
    ) -> None:
        """Several grade heads are an ensemble, which costs no second encoder pass."""
        super().__init__()
        self.heads: Any = nn.ModuleList(heads)
        self.patterns = patterns
        self.composition: CompositionHead | None = None
        self.register_buffer("reference", functional.normalize(reference.float(), dim=-1))
        self.register_buffer("temperature", torch.ones(()))
        self.neighbours = min(NEIGHBOURS, len(reference))

    @property
    def embedding_size(self) -> int:
        """The pattern head reads the same features as the others, or inner ones before them."""
        return sum({len(self.patterns.centre), len(self.heads[0].centre)})

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> "Readout":
        attention_size, size = state["heads.0.project.weight"].shape
        is_ordinal = len(state["heads.0.ordinal.bias"]) == ORDINAL_OUTPUTS
        loss: Loss = "ordinal" if is_ordinal else "cross-entropy"
        heads = [GradeHead(size, attention_size, loss) for name in state if "project.bias" in name]
        readout = cls(heads, PatternHead(len(state["patterns.centre"])), state["reference"])
        if "composition.ordinal.bias" in state:
            readout.composition = CompositionHead()
        readout.load_state_dict(state)
        return readout.eval()

    def forward(self, embeddings: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One slide's logits, its attention, and its distance from the training tissue."""
        outputs = [head(embeddings[None], shares[None]) for head in self.heads]
        logits = cumulative(torch.cat([output[0] for output in outputs])).mean(dim=0)
        attention = torch.cat([output[1] for output in outputs]).mean(dim=0)
        if self.composition is not None:
            found = self.composition.describe(self.patterns(embeddings[None]), shares[None])
            logits = (logits + self.composition.ordinal(found)[0]) / 2
        similarity = functional.normalize(self.heads[0].own(embeddings), dim=-1) @ self.reference.T
        nearest = similarity.topk(self.neighbours, dim=-1).values.mean(dim=-1)
        distances = (2 - 2 * nearest).clamp(min=1e-12).sqrt()
        # Patches that are mostly glass say little about what kind of tissue this is.
        weights = shares * shares
        distance = (distances * weights).sum() / weights.sum()
        return logits / self.temperature, attention, distance
