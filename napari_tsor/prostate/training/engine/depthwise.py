"""A depthwise convolution whose gradients are forward convolutions too.

On a CPU, torch has no tuned backward kernel for 5x5 or strided depthwise convolutions, and they
take three quarters of an EfficientNet's training step. Its forward kernel is ten times as fast.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def is_slow_on_cpu(conv: nn.Conv2d) -> bool:
    """Return whether this is a depthwise convolution that `Depthwise` speeds up."""
    side, stride = conv.kernel_size[0], conv.stride[0]
    shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation)
    return (
        conv.groups == conv.in_channels == conv.out_channels
        and shape == ((side, side), (stride, stride), (side // 2, side // 2), (1, 1))
        and (side % 2 == 1 and conv.bias is None and conv.padding_mode == "zeros")
        and (side > 3 or stride > 1)
    )


class Depthwise(torch.autograd.Function):
    """A depthwise convolution with no bias, padded by half its kernel."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.stride = stride
        return functional.conv2d(inputs, weight, None, stride, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, weight = ctx.saved_tensors
        channels, side, stride = len(weight), weight.shape[2], ctx.stride

        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(inputs)
            spread[:, :, ::stride, ::stride] = gradient
        to_inputs = functional.conv2d(spread, weight.flip(2, 3), None, 1, side // 2, 1, channels)

        if side == 3:
            to_weight = conv2d_weight(inputs, weight.shape, gradient, stride, 1, 1, channels)
        else:
            to_weight = _weight_gradient(inputs, gradient, side, stride)
        return to_inputs, to_weight, None


def _weight_gradient(inputs: Tensor, gradient: Tensor, side: int, stride: int) -> Tensor:
    """Return the weights' gradient, by convolving each input plane with its own gradient."""
    count, channels, height, width = inputs.shape
    planes = inputs.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
    kernels = gradient.reshape(count * channels, 1, *gradient.shape[2:])
    taps = functional.conv2d(planes, kernels, None, 1, side // 2, stride, count * channels)
    return taps[0, :, :side, :side].reshape(count, channels, 1, side, side).sum(dim=0)
