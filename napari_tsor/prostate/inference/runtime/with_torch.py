"""The network in torch: on CUDA and MPS, and as the fp32 reference for the other runtime."""

import threading
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from napari_tsor.errors import ModelError, TsorError
from napari_tsor.prostate.inference.runtime.base import (
    Encoded,
    EncoderWeights,
    Floats,
    SlideReadout,
)
from napari_tsor.prostate.tsor.encoder import Encoder
from napari_tsor.prostate.tsor.readout import Readout
from napari_tsor.slides.source import Rgb
from napari_tsor.slides.stain import Mask

# On a CPU, larger batches fall out of the cache and run several times slower.
_BATCH = {"cuda": 128, "mps": 32, "cpu": 2}
_ONE_AT_A_TIME = threading.Lock()  # cuDNN's flags are the process's, and so is the GPU's memory


def load_encoder(weights: EncoderWeights) -> Encoder:
    """Build the encoder with timm and load its weights, on the CPU."""
    import timm

    try:
        backbone = timm.create_model(
            weights.card.name,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights.file), "custom_load": False},
            num_classes=0,
            **{**_implied_arguments(weights.file), **weights.card.arguments},
        )
    except (
        RuntimeError,
        KeyError,
        TypeError,
        AssertionError,
        safetensors.SafetensorError,
    ) as error:
        raise ModelError(
            f"{weights.file} does not hold weights for {weights.card.name} ({str(error)[:200]})."
        ) from error
    return Encoder(backbone, weights.card.mean, weights.card.std, list(weights.card.middle)).eval()


def _implied_arguments(file: Path) -> dict[Any, Any]:
    """Return the timm arguments that the weights' names and shapes imply.

    Some pathology transformers leave layer scale and SwiGLU out of their published configuration.
    """
    from timm.layers import SwiGLUPacked

    with safetensors.safe_open(file, "pt") as stored:
        shapes = {key: stored.get_slice(key).get_shape() for key in stored.keys()}  # noqa: SIM118
    arguments: dict[str, Any] = {}
    if "blocks.0.ls1.gamma" in shapes:
        arguments["init_values"] = 1e-5
    widen, narrow = (shapes.get(f"blocks.0.mlp.{name}.weight") for name in ("fc1", "fc2"))
    if "pos_embed" in shapes and widen and narrow and widen[0] == 2 * narrow[1]:
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    return arguments


def load_readout(file: Path) -> Readout:
    return Readout.from_state(safetensors.torch.load_file(file))


def as_slide_readout(readout: Readout) -> SlideReadout:
    """Wrap a readout so that it takes and returns numpy arrays."""

    @torch.inference_mode()
    def read(embeddings: Floats, shares: Floats) -> tuple[Floats, Floats, float]:
        logits, attention, distance = readout(
            torch.tensor(embeddings).float(), torch.tensor(shares)
        )
        return logits.numpy(), attention.numpy(), distance.item()

    return read


class TorchEncoder:
    """The encoder in torch. Its batches shrink when the GPU runs out of memory."""

    def __init__(self, weights: EncoderWeights, device: str, *, half: bool = False) -> None:
        self._device = torch.device(device)
        self.name = f"{self._device.type} {'fp16' if half else 'fp32'} (torch)"
        self.card = weights.card
        self.batch_size = _BATCH[self._device.type]
        self.network = load_encoder(weights)
        if half:
            for module in self.network.modules():
                # Running variances can lie outside fp16's range.
                if not isinstance(module, torch.nn.BatchNorm2d):
                    module._apply(_halved, recurse=False)
        self.network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, patches: Iterable[tuple[Rgb, Mask]]) -> Iterator[Encoded]:
        for _, same_shape in groupby(patches, key=lambda patch: patch[0].shape):
            yield from self._in_batches(same_shape)

    def _in_batches(self, source: Iterator[tuple[Rgb, Mask]]) -> Iterator[Encoded]:
        waiting: list[tuple[Rgb, Mask]] = []
        while True:
            waiting += islice(source, max(0, self.batch_size - len(waiting)))
            if not waiting:
                return
            batch = waiting[: self.batch_size]
            try:
                encoded = self._encode(batch)
            except RuntimeError as error:
                # MPS has no exception type of its own for this.
                if "out of memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise TsorError(
                        "The GPU has no memory left for even one patch. Close other programs "
                        "that use it, or choose the CPU."
                    ) from error
                self.batch_size = len(batch) // 2
                continue
            waiting = waiting[len(batch) :]
            yield from encoded

    @torch.inference_mode()
    def _encode(self, batch: list[tuple[Rgb, Mask]]) -> list[Encoded]:
        pixels, masks = (
            torch.from_numpy(np.stack(part).view(np.uint8)).to(self._device)
            for part in zip(*batch, strict=True)
        )
        # cuDNN would otherwise run "fp32" with the ten-bit mantissa of TF32.
        with _ONE_AT_A_TIME, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            embeddings, features = self.network(pixels, masks)
        return list(map(Encoded, embeddings.cpu().numpy(), features.cpu().numpy()))


def _halved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.half() if tensor.is_floating_point() else tensor
