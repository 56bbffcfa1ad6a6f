"""A model folder's card: what the model is, what it learned from, and how well it did."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from napari_tsor.errors import ModelError
from napari_tsor.prostate.config import EncoderName
from napari_tsor.prostate.gleason import GRADES
from napari_tsor.slides.tissue import Grid
from napari_tsor.storage import read_versioned, sha256_of

CARD_FILE = "card.json"
ENCODER_FILE = "encoder.safetensors"
HEAD_FILE = "head.safetensors"

# Only these: among timm's other arguments are paths to files that it would unpickle.
Argument = Literal[
    "img_size", "patch_size", "depth", "embed_dim", "num_heads", "mlp_ratio", "init_values",
    "reg_tokens", "class_token", "no_embed_class", "global_pool", "dynamic_img_size", "qkv_bias",
    "qk_norm", "pre_norm", "fc_norm", "window_size",
]  # fmt: skip


class _CardPart(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class EncoderCard(_CardPart):
    """The encoder's architecture, and the patches that it takes."""

    name: EncoderName
    arguments: dict[Argument, bool | int | float | str | None] = {}
    """The arguments for timm, where the encoder differs from the architecture of that name."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    mpp: float = Field(ge=0.1, le=10)
    patch_px: int = Field(ge=32, le=1024)
    trim: bool
    """Whether bare glass is cut off each patch before it is encoded."""
    middle: dict[int, int] = {}
    """The channels of each inner stage whose features come first, for the pattern head."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    @property
    def grid(self) -> Grid:
        return Grid(self.mpp, self.patch_px)


class TrainingCard(_CardPart):
    """How the model was trained, and on which slides."""

    preset: str
    seed: int
    views: int
    labels: str
    """The label table's file name."""
    patients: int
    slides_per_grade: tuple[int, int, int, int, int, int]
    fingerprints: tuple[str, ...]
    """The fingerprint of every slide that the model was fitted or calibrated on."""


class ValidationCard(_CardPart):
    """Figures from slides that the scoring head was not fitted on. An undefined one is None."""

    method: str
    slides: int
    kappa: float | None
    accuracy: float
    detection_auc: float | None


class DistanceLimits(_CardPart):
    """The usual distance from the training tissue, and the limits for review and refusal."""

    typical: float = Field(gt=0)
    review: float
    refuse: float


class MapCard(_CardPart):
    """The settings by which cells become a map. The defaults serve models that state none."""

    smoothing_um: float = Field(default=80, gt=0, le=500)
    smallest_focus_mm2: float = Field(default=0.05, ge=0)
    """The least area of a tumour focus. A smaller one is shown as benign, and toured as suspect."""
    smallest_pattern_mm2: float = Field(default=0.1, ge=0)
    """The least area of a second pattern within a focus."""
    slides: int = 0
    """The number of held-out slides on which the three settings above were chosen."""
    agreement: float | None = None
    """How often their maps gave their labels. The limits were chosen by it, so it runs high."""


class ModelCard(_CardPart):
    """The content of a model's card.json."""

    format_version: Literal[1] = 1
    name: str
    created: date
    created_with: str
    synthetic: bool
    encoder: EncoderCard
    head_sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    training: TrainingCard
    validation: ValidationCard
    distance_limits: DistanceLimits
    half_precision_drift: float | None
    """The most that fp16 moved any probability on a sample of slides; None if it overflowed."""
    pattern_map: MapCard = MapCard()

    def caveats(self) -> list[str]:
        """Return the warnings that must stand beside each of this model's results."""
        caveats = []
        if self.synthetic:
            caveats.append(
                "SYNTHETIC: this model learned from generated tissue, not from patients."
            )
        unseen = [str(grade) for grade in GRADES if not self.training.slides_per_grade[grade]]
        if unseen:
            caveats.append(
                f"This model never saw ISUP {', '.join(unseen)} in training, so it cannot "
                f"recognise {'that grade' if len(unseen) == 1 else 'those grades'}."
            )
        return caveats

    def describe_validation(self) -> str:
        """Return the validation figures as one sentence."""
        figures = self.validation
        slides = "synthetic slides" if self.synthetic else "slides"
        kappa, auc = (
            "undefined" if value is None else f"{value:.2f}"
            for value in (figures.kappa, figures.detection_auc)
        )
        return (
            f"Quadratic kappa {kappa}, exact grade {figures.accuracy:.0%}, cancer detection AUC "
            f"{auc}, on {figures.slides} {slides} ({figures.method})."
        )


def model_folder(path: Path) -> Path:
    """Return the model's folder, given that folder, its card, or the training run that holds it."""
    candidates = [path.parent] if path.is_file() else [path, path / "model"]
    for folder in candidates:
        if (folder / CARD_FILE).is_file():
            return folder
    cause = f"it has no {CARD_FILE}" if path.exists() else "it does not exist"
    raise ModelError(f"{path} is not a model: {cause}. Choose a folder made by `tsor train`.")


def read_card(path: Path) -> ModelCard:
    """Read a model's description, without loading the model.

    Parameters
    ----------
    path : Path
        The model's folder, its card.json, or the training run that holds it.

    Returns
    -------
    ModelCard
        The model's `name`, its `encoder`, what it learned from (`training`), and its figures on
        held-out slides (`validation`).
    """
    return read_versioned(model_folder(path) / CARD_FILE, ModelCard, ModelError)


def check_files(folder: Path) -> ModelCard:
    """Return a model's card, after checking that its weights match the card's checksums."""
    card = read_card(folder)
    for name, expected in ((ENCODER_FILE, card.encoder.sha256), (HEAD_FILE, card.head_sha256)):
        if not (folder / name).is_file() or sha256_of(folder / name) != expected:
            raise ModelError(f"{folder / name} is missing or damaged. Copy the model again.")
    return card
