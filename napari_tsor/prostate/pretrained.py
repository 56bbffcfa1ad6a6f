"""Finding a timm encoder's published weights. The one place that uses the network."""

import os
from pathlib import Path

from napari_tsor.errors import ModelError
from napari_tsor.progress import Listener, Progress
from napari_tsor.prostate.card import EncoderCard
from napari_tsor.prostate.runtime.base import EncoderWeights
from napari_tsor.storage import sha256_of

PAPER_MPP = 1.94
PAPER_PATCH_PX = 256
_WEIGHTS_FILE = "model.safetensors"


def pretrained_encoder(name: str, file: Path | None, listener: Listener) -> EncoderWeights:
    """The weights in `file`, or else the published ones, which are downloaded once."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm

    try:
        published = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(f"timm has no encoder named '{name}'.") from error
    if file is None:
        file = _download(published.hf_hub_id or f"timm/{name}", listener)
    # timm would unpickle a file with any other extension.
    elif file.suffix != ".safetensors" or not file.is_file():
        raise ModelError(f"{file} is not a .safetensors file.")
    card = EncoderCard(
        name=name,
        sha256=sha256_of(file),
        mpp=PAPER_MPP,
        patch_px=published.input_size[-1] if published.fixed_input_size else PAPER_PATCH_PX,
        trim=not published.fixed_input_size,
        mean=published.mean,
        std=published.std,
    )
    return EncoderWeights(card, file)


def _download(hub_id: str, listener: Listener) -> Path:
    import huggingface_hub

    repository = hub_id.partition("@")[0]
    # Asking the cache first keeps later runs from contacting the hub at all.
    cached = huggingface_hub.try_to_load_from_cache(repository, _WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    listener(Progress(f"Downloading {repository} from huggingface.co (first use only)"))
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _WEIGHTS_FILE))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(
            f"The encoder could not be downloaded ({type(error).__name__}). Check the network, or "
            f"fetch {_WEIGHTS_FILE} from huggingface.co/{repository} on another computer and "
            "pass it as --encoder-weights."
        ) from error
