"""The settings of the grading and training jobs. Light enough for a window to import."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from napari_tsor.prostate.labels import LabelColumns
from napari_tsor.shell import command_line
from napari_tsor.slides.source import BELIEVABLE_MPP, PixelSize

DEFAULT_ENCODER = "efficientnet_b1.ra4_e3600_r240_in1k"

# No colon or slash: timm would take such a name for an address to fetch from.
EncoderName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class JobConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    """Microns per pixel of the slides that state no believable size."""
    force_mpp: bool = False
    """Use `mpp` for every slide, whatever it states."""
    device: str = "auto"
    overwrite: bool = False

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device.lower()):
            raise ValueError(f"'{device}' is not one of auto, cpu, cuda, cuda:N and mps")
        return device.lower()

    @field_validator("force_mpp")
    @classmethod
    def _has_size_to_force(cls, force: bool, info: ValidationInfo) -> bool:
        if force and info.data.get("mpp") is None:
            raise ValueError("it needs a pixel size to force (--mpp)")
        return force

    def pixel_size(self, stated: PixelSize | None) -> PixelSize | None:
        # A folder can mix scanners, so a slide's own size wins unless the user insists.
        if self.mpp is not None and (stated is None or self.force_mpp):
            return PixelSize(self.mpp, self.mpp)
        return stated


class GradeConfig(JobConfig):
    slides: Sequence[Path] = Field(min_length=1)
    """Slide files, or folders to search."""
    model: Path
    out: Path | None = None
    """Where to write `grades.csv` and the heatmaps; nothing is written without it."""
    full_precision: bool = False
    """Keep a CUDA GPU at fp32, as the CPU and MPS always are."""

    def command(self) -> str:
        """The command that repeats this run."""
        words = ["tsor", "grade", *(str(slide.absolute()) for slide in self.slides)]
        words += ["--model", str(self.model), "--out", str(self.out or "results")]
        words += ["--mpp", str(self.mpp)] * (self.mpp is not None)
        words += ["--device", self.device] * (self.device != "auto")
        flags = ("force_mpp", "full_precision", "overwrite")
        words += [f"--{flag.replace('_', '-')}" for flag in flags if getattr(self, flag)]
        return command_line(words)


class TrainConfig(JobConfig):
    slides: Path
    labels: Path
    out: Path
    preset: Literal["quick"] = "quick"
    seed: int = Field(default=0, ge=0, lt=2**32)
    name: str | None = None
    """The model's name on screen; that of the `out` folder by default."""
    encoder: EncoderName = DEFAULT_ENCODER
    encoder_weights: Path | None = None
    """A safetensors file to use in place of a download."""
    views: int | None = Field(default=None, ge=1, le=64)
    """Augmented views of each slide, the plain one included; small cohorts get more by default."""
    columns: LabelColumns = LabelColumns()
