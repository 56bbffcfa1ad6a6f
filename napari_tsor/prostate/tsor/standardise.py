"""The base of the heads, which centre and scale the encoder's features."""

import torch
from torch import Tensor, nn


class Standardised(nn.Module):
    """A head that first centres and scales the embeddings."""

    centre: Tensor
    spread: Tensor

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.register_buffer("spread", torch.ones(embedding_size))

    def own(self, embeddings: Tensor) -> Tensor:
        """Return the features that this head reads, which come last in an embedding."""
        return embeddings[..., -len(self.centre) :]

    def adapt_to(self, embeddings: Tensor) -> None:
        """Set the centre and the scale from a sample of training embeddings."""
        embeddings = self.own(embeddings)
        spread = embeddings.std(dim=0)
        self.centre.copy_(embeddings.mean(dim=0))
        # The floor keeps features that are nearly constant in training from being blown up.
        self.spread.copy_(spread + 0.5 * spread.mean() + 1e-6)

    def standardise(self, embeddings: Tensor) -> Tensor:
        return (self.own(embeddings) - self.centre) / self.spread
