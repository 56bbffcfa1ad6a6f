"""Choosing the device, and the runtime that suits it."""

import ctypes
import platform
import sys
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.progress import Listener, Notice, ignore
from napari_tsor.prostate.inference.runtime.base import EncoderWeights, PatchEncoder, SlideReadout


def choose_device(wanted: str) -> str:
    """Resolve "auto", and check that a GPU that was asked for is there."""
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    present = []
    if torch.cuda.is_available():
        present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    device = {"auto": present[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if device not in present:
        raise TsorError(f"There is no '{wanted}' device here. Choose from: {', '.join(present)}.")
    return device


def _may_have_gpu() -> bool:
    """Look for a GPU's driver, which spares a computer without one the import of torch."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's GPUs, which torch also calls "cuda"
    return True


def open_encoder(
    weights: EncoderWeights, device: str, *, half: bool = False, listener: Listener = ignore
) -> PatchEncoder:
    """Load an encoder in the fastest runtime for the device. `half` allows fp16 on CUDA."""
    if device == "cpu":
        from napari_tsor.prostate.inference.runtime import with_openvino

        try:
            return with_openvino.OpenVinoEncoder(weights, listener)
        except with_openvino.ConversionError as error:
            listener(Notice(f"OpenVINO cannot run this encoder, so it will be slower ({error})."))
    from napari_tsor.prostate.inference.runtime.with_torch import TorchEncoder

    return TorchEncoder(weights, device, half=half and device.startswith("cuda"))


def open_readout(file: Path, sha256: str, device: str) -> SlideReadout:
    """Load a model's heads, through OpenVINO on a CPU and otherwise in torch."""
    if device == "cpu":
        from napari_tsor.prostate.inference.runtime import with_openvino

        try:
            return with_openvino.compile_readout(file, sha256)
        except with_openvino.ConversionError:
            pass  # torch gives the same answer, and this part takes a millisecond either way
    from napari_tsor.prostate.inference.runtime.with_torch import as_slide_readout, load_readout

    return as_slide_readout(load_readout(file))
