"""The encoder, which turns a patch into features: equation 8."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Encoder(nn.Module):
    """A timm backbone that turns RGB patches into spatial features and embeddings.

    `middle` numbers the inner stages whose features are put before those of the last stage.
    """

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
        """Return each patch's embedding (equation 8), and the spatial features it is pooled from.

        `patches` is uint8 (n, side, side, 3). `masks` is uint8 (n, m, m), and 1 on tissue.
        """
        features = self.features(patches)
        return self.pool(features, masks), features

    def features(self, patches: Tensor) -> Tensor:
        """Return the spatial features, as (n, channels, rows, columns)."""
        pixels = (patches.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        if not self._middle:
            return self._as_map(self.backbone.forward_features(pixels))
        last, inner = self.backbone.forward_intermediates(pixels, self._middle, extra_blocks=True)
        pooled = [functional.avg_pool2d(one, int(one.shape[2] // last.shape[2])) for one in inner]
        return torch.cat([*pooled, last], dim=1)

    @staticmethod
    def pool(features: Tensor, masks: Tensor) -> Tensor:
        """Return the mean of the spatial features over each patch's tissue."""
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
