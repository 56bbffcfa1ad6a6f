"""Finding an encoder's published weights and settings. The one place that uses the network."""

import json
import os
import re
from pathlib import Path
from typing import Any

from napari_tsor.errors import ModelError, describe
from napari_tsor.progress import Listener, Progress
from napari_tsor.prostate.config import DEFAULT_ENCODER, TrainConfig
from napari_tsor.prostate.inference.runtime.base import EncoderWeights
from napari_tsor.prostate.inference.trim_glass import CELLS
from napari_tsor.prostate.model_card import EncoderCard
from napari_tsor.prostate.presets import PresetSettings
from napari_tsor.storage import sha256_of

PAPER_MPP = 1.94
PAPER_PATCH_PX = 256
# The channels of inner stages, which describe texture, and so patterns, better than the last.
_MIDDLE_OF_B1 = {3: 40, 4: 80, 5: 112, 6: 192}
_WEIGHTS_FILE, _CONFIG_FILE = "model.safetensors", "config.json"
_HUB_NAME = re.compile(r"(?:hf[-_]hub:|https://huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)/?")
# A hub configuration does not state the resolution. These makers train pathology models at 20x.
_MPP_OF_OWNER = {
    "timm": PAPER_MPP,
    **dict.fromkeys(("mahmoodlab", "paige-ai", "bioptimus", "prov-gigapath"), 0.5),
}


class NotDownloadedError(ModelError):
    """The encoder is not on this computer, and no download was asked for."""


def pretrained_encoder(
    config: TrainConfig, listener: Listener, *, download: bool = True
) -> EncoderWeights:
    """Return the published weights and settings of the config's encoder.

    The encoder is a timm name, a timm model on the Hugging Face hub, or a folder that holds one.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    folder, hub = Path(config.encoder), _HUB_NAME.fullmatch(config.encoder)
    is_folder = (folder / _CONFIG_FILE).is_file()
    repository = hub[1] if hub else ""

    def fetch(name: str) -> Path:
        return folder / name if is_folder else _from_hub(repository, name, listener, download)

    if is_folder or hub:
        published = _read_config(fetch(_CONFIG_FILE), config.encoder)
        usual_mpp = None if is_folder else _MPP_OF_OWNER.get(repository.split("/")[0].lower())
    else:
        published, usual_mpp = _registered(config.encoder), PAPER_MPP
        repository = (published.get("hf_hub_id") or f"timm/{config.encoder}").partition("@")[0]
    mpp = config.encoder_mpp or usual_mpp
    if mpp is None:
        raise ModelError(
            f"{config.encoder} does not state the resolution that it was trained at. Give its "
            "microns per pixel (--encoder-mpp); most pathology models use 0.5."
        )
    file = config.encoder_weights or fetch(_WEIGHTS_FILE)
    # timm would unpickle a file with any other extension.
    if file.suffix != ".safetensors" or not file.is_file():
        raise ModelError(f"{file} is missing or is not a .safetensors file.")
    try:
        card = _card(published, mpp, sha256_of(file), preset=config.preset_settings)
    except (KeyError, ValueError, TypeError) as error:
        cause = describe(error) or f"it has no usable {error}."
        raise ModelError(f"The settings of {config.encoder} cannot be used: {cause}") from error
    return EncoderWeights(card, file.absolute())


def _card(
    published: dict[str, Any], mpp: float, sha256: str, *, preset: PresetSettings
) -> EncoderCard:
    name = ".".join(filter(None, (published["architecture"], published.get("tag"))))
    arguments = {k: v for k, v in published.get("model_args", {}).items() if k != "num_classes"}
    side = PAPER_PATCH_PX if name == DEFAULT_ENCODER else published["input_size"][-1]
    is_fixed = published.get("fixed_input_size", False)
    return EncoderCard(
        name=name,
        arguments={"img_size": side, **arguments} if is_fixed else arguments,
        sha256=sha256,
        mpp=mpp,
        patch_px=side,
        trim=preset.refits_head and not is_fixed and side % (CELLS * 4) == 0,
        middle=_MIDDLE_OF_B1 if name == DEFAULT_ENCODER and not preset.modules else {},
        mean=published["mean"],
        std=published["std"],
    )


def _registered(name: str) -> dict[str, Any]:
    import timm

    try:
        return timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict()
    except RuntimeError as error:
        raise ModelError(f"timm has no encoder named '{name}'.") from error


def _read_config(file: Path, encoder: str) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
        own = {**fields, **fields.get("pretrained_cfg", {}), "tag": None}
        return {**_registered(fields["architecture"]), **own}
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"{encoder} is not a timm model: its {_CONFIG_FILE} names no architecture."
        ) from error


def _from_hub(repository: str, name: str, listener: Listener, download: bool) -> Path:
    import huggingface_hub

    # Asking the cache first keeps later runs from contacting the hub at all.
    cached = huggingface_hub.try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    if not download:
        raise NotDownloadedError(f"{repository} has not been downloaded yet.")
    listener(Progress(f"Downloading {repository} from huggingface.co (first use only)"))
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(
            f"{name} could not be downloaded from huggingface.co/{repository} "
            f"({type(error).__name__}). Check the network, the name, and for a gated model that "
            "you have run `hf auth login`. Or fetch the weights on another computer and pass them "
            "as --encoder-weights."
        ) from error
