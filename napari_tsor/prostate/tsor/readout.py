"""What a finished model does with a slide's embeddings. These parts are not in the paper."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tsor.prostate.presets import Loss
from napari_tsor.prostate.tsor.module1 import PatternHead, bag_probabilities
from napari_tsor.prostate.tsor.module3 import ORDINAL_OUTPUTS, GradeHead, cumulative

NEIGHBOURS = 10


class CompositionHead(nn.Module):
    """A head that grades as a pathologist does: from the patterns present and their amounts.

    It has too few weights to learn a lab's or a patient's look, as the attention head can.
    """

    def __init__(self) -> None:
        super().__init__()
        self.ordinal = nn.utils.skip_init(nn.Linear, 7, ORDINAL_OUTPUTS)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def describe(probabilities: Tensor, shares: Tensor) -> Tensor:
        """Return seven numbers for each slide, which are this head's input.

        They are the probability of cancer, that of each pattern, and each pattern's share.
        """
        # An empty patch is added, since a compiled network always takes two from the bag.
        patterns = functional.pad(probabilities, (0, 0, 0, 1))
        shares = functional.pad(shares, (0, 1))
        cancer = bag_probabilities(1 - patterns[..., [0, 0]], shares, 2)
        amounts = (patterns[..., 1:] * shares[..., None]).sum(dim=1)
        mix = amounts / (amounts.sum(dim=1, keepdim=True) + 1e-9)
        return torch.cat([cancer, bag_probabilities(patterns, shares, 2), cancer * mix], dim=1)


class Readout(nn.Module):
    """All that follows the encoder: the heads, and a slide's distance from the training tissue.

    Several grade heads make an ensemble, which costs no second encoder pass. `reference` is a
    sample of the training patches' embeddings.
    """

    reference: Tensor
    temperature: Tensor

    def __init__(
        self, heads: Sequence[GradeHead], patterns: PatternHead, reference: Tensor
    ) -> None:
        super().__init__()
        self.heads: Any = nn.ModuleList(heads)
        self.patterns = patterns
        self.composition: CompositionHead | None = None
        self.register_buffer("reference", functional.normalize(reference.float(), dim=-1))
        self.register_buffer("temperature", torch.ones(()))
        self.neighbours = min(NEIGHBOURS, len(reference))

    @property
    def embedding_size(self) -> int:
        """The length of the embeddings that this readout takes."""
        for_patterns, for_grade = len(self.patterns.centre), len(self.heads[0].centre)
        if for_patterns == for_grade:  # both heads read the same features
            return for_grade
        return for_patterns + for_grade

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> "Readout":
        """Build the readout that stored weights describe."""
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
        """Return one slide's logits, its attention, and its distance from the training tissue."""
        outputs = [head(embeddings[None], shares[None]) for head in self.heads]
        logits = cumulative(torch.cat([output[0] for output in outputs])).mean(dim=0)
        attention = torch.cat([output[1] for output in outputs]).mean(dim=0)
        if self.composition is not None:
            found = self.composition.describe(self.patterns(embeddings[None]), shares[None])
            logits = (logits + self.composition.ordinal(found)[0]) / 2
        return logits / self.temperature, attention, self.distance(embeddings, shares)

    def distance(self, embeddings: Tensor, shares: Tensor) -> Tensor:
        """Return the mean distance of a slide's patches from the reference patches.

        A patch's distance is the root mean square of the Euclidean distances to its nearest
        neighbours, with all embeddings scaled to unit length. A model's card states its limits in
        this measure.
        """
        similarity = functional.normalize(self.heads[0].own(embeddings), dim=-1) @ self.reference.T
        nearest = similarity.topk(self.neighbours, dim=-1).values.mean(dim=-1)
        # For unit vectors, the squared distance is 2 - 2 cos.
        distances = (2 - 2 * nearest).clamp(min=1e-12).sqrt()
        # Patches that are mostly glass say little about what kind of tissue this is.
        weights = shares * shares
        return (distances * weights).sum() / weights.sum()
