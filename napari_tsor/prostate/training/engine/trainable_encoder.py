"""The encoder in training: mixed precision and bounded memory."""

import ctypes
import math
import platform
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from napari_tsor.prostate.training.engine.fast_layers import use_fast_layers
from napari_tsor.prostate.tsor.augmentation import Views
from napari_tsor.prostate.tsor.encoder import Encoder

ACTIVATION_BYTES = 6 << 30
_SHARE_OF_GPU = 0.55
# On a CPU, larger chunks fall out of the cache; batch norm needs enough for its statistics.
_CPU_CHUNK = 16


def training_precision(device: torch.device, *, full_precision: bool) -> torch.dtype:
    """Return the fastest floating-point type in which this device can train."""
    if full_precision or device.type == "mps":
        return torch.float32
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class TrainableEncoder(nn.Module):
    """An encoder that trains in mixed precision, and within the device's memory.

    `encoder` must be on its device already, and take patches of `side` pixels.
    """

    def __init__(self, encoder: Encoder, side: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.device = dtype, encoder.mean.device
        self.encoder = encoder.eval()  # or the probes would change batch norm's statistics
        use_fast_layers(encoder)
        probe = [torch.ones(shape, device=self.device) for shape in [(1, side, side, 3), (1, 1, 1)]]
        with torch.no_grad():
            self.size = encoder(*probe)[0].shape[1]
        budget = ACTIVATION_BYTES
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            budget = int(_SHARE_OF_GPU * torch.cuda.mem_get_info(self.device)[0])
        self.bytes_per_patch = self._bytes_kept_for(probe)
        self.patches_at_once = self._chunk = max(1, budget // self.bytes_per_patch)
        if self.device.type == "cpu":
            self._chunk = min(self._chunk, _CPU_CHUNK)
            _keep_freed_memory()
        self.train()

    def forward(self, views: Views) -> Tensor:
        """Return one embedding for each patch."""
        pixels, masks = views
        count = math.ceil(len(pixels) / self._chunk)
        # Dealt like cards: batch norm over one slide's patches would cancel what sets it apart.
        chunks = [(pixels[first::count], masks[first::count]) for first in range(count)]
        if torch.is_grad_enabled() and len(pixels) > self.patches_at_once:
            # A bag too large for the memory is encoded again in the backward pass.
            embeddings = [checkpoint(self._embed, *chunk, use_reentrant=False) for chunk in chunks]
        else:
            embeddings = [self._embed(*chunk) for chunk in chunks]
        return pad_sequence(embeddings).flatten(0, 1)[: len(pixels)]

    def _embed(self, pixels: Tensor, masks: Tensor) -> Tensor:
        mixed = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed):
            features = self.encoder.features(pixels)
        return self.encoder.pool(features, masks)

    def _bytes_kept_for(self, patch: Sequence[Tensor]) -> int:
        """Return the bytes that the backward pass keeps for one patch.

        That is what it keeps for two patches less what it keeps for one, which cancels the weights.
        """

        def kept_for(count: int) -> int:
            kept = {}

            def note(tensor: Tensor) -> None:
                kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, torch.empty):
                self._embed(*(torch.cat([part] * count) for part in patch))
            return sum(storage.nbytes() for storage in kept.values())

        return max(1, kept_for(2) - kept_for(1))


def _keep_freed_memory() -> None:
    """Make glibc keep freed memory, or each step has to fetch its gigabytes again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, -1)
        mallopt(most_mappings, 0)
