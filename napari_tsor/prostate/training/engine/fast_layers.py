"""Layers that compute what the encoder's own do, with less work in the backward pass."""

import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn

from napari_tsor.prostate.training.engine.depthwise import Depthwise, is_slow_on_cpu


def use_fast_layers(encoder: nn.Module) -> None:
    """Replace the encoder's slow layers in place. The weights and their names stay the same."""
    for layer in encoder.modules():
        if type(layer) is SqueezeExcite:
            layer.__class__ = _Excite
        elif type(layer) is nn.Conv2d and layer.weight.is_cpu and is_slow_on_cpu(layer):
            layer.__class__ = _DepthwiseConv


class _DepthwiseConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return Depthwise.apply(input, self.weight.to(input.dtype), self.stride[0])


class _Excite(SqueezeExcite):
    def forward(self, inputs: Tensor) -> Tensor:
        # The gradient of `mean` is written out at full size, and in the wrong memory order.
        wide_enough = torch.float32 if inputs.dtype == torch.float16 else inputs.dtype
        mean = inputs.sum(dim=(2, 3), keepdim=True, dtype=wide_enough) / inputs[0, 0].numel()
        squeezed = self.act1(self.conv_reduce(mean))
        return inputs * self.gate(self.conv_expand(squeezed))
