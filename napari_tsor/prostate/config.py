"""The settings of the grading and training jobs. Light enough for a window to import."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from napari_tsor.prostate.labels import LabelColumns
from napari_tsor.slides.source import BELIEVABLE_MPP, PixelSize

DEFAULT_ENCODER = "efficientnet_b1.ra4_e3600_r240_in1k"

Device = Annotated[str, StringConstraints(to_lower=True, pattern=r"(?i)^(auto|cpu|mps|cuda(:\d+)?)$")]
# No colon or slash: timm would take such a name for an address to fetch from.
EncoderName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class JobConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mpp: float | None = Field(None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    """Microns per pixel of the slides that state no believable size."""
    force_mpp: bool = False
    """Use `mpp` for every slide, whatever it states."""
    device: Device = "auto"
    overwrite: bool = False

    def pixel_size(self, stated: PixelSize | None) -> PixelSize | None:
        # A folder can mix scanners, so a slide's own size wins unless the user insists.
        if self.mpp is not None and (stated is None or self.force_mpp):
            return PixelSize(self.mpp, self.mpp)
        return stated


class GradeConfig(JobConfig):
    slides: tuple[Path, ...] = Field(min_length=1)
    """Slide files, or folders to search."""
    model: Path
    out: Path | None = None
    """Where to write `grades.csv` and the heatmaps; nothing is written without it."""
    full_precision: bool = False
    """Keep a CUDA GPU at fp32, as the CPU and MPS always are."""


class TrainConfig(JobConfig):
    slides: Path
    labels: Path
    out: Path
    preset: Literal["quick"] = "quick"
    seed: int = Field(0, ge=0, lt=2**32)
    name: str | None = None
    """The model's name on screen; that of the `out` folder by default."""
    encoder: EncoderName = DEFAULT_ENCODER
    encoder_weights: Path | None = None
    """A safetensors file to use in place of a download."""
    views: int | None = Field(None, ge=1, le=64)
    """Augmented views of each slide, the plain one included; small cohorts get more by default."""
    columns: LabelColumns = LabelColumns()
