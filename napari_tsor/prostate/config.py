"""The settings of the grading and training jobs. Light enough for a window to import."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from napari_tsor.errors import TsorError
from napari_tsor.parallel import Address
from napari_tsor.prostate.presets import (
    FROZEN,
    PRESETS,
    Loss,
    Module,
    ModuleSettings,
    Preset,
    PresetSettings,
)
from napari_tsor.shell import command_line
from napari_tsor.slides.source import BELIEVABLE_MPP, PixelSize

DEFAULT_ENCODER = "efficientnet_b1.ra4_e3600_r240_in1k"

# No colon or slash: timm would take such a name for an address to fetch from.
EncoderName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
Specimen = Literal["needle", "other"]
Epochs = Annotated[int, Field(ge=1, le=1000)]

NEED_A_TRAINED_ENCODER = ("epochs", "batch_size", "learning_rate", "stain_weight", "processes")
_OF_EVERY_MODULE = ("epochs", "batch_size", "learning_rate")
SETTINGS_OF = {
    1: (*_OF_EVERY_MODULE, "top_k", "patches_per_class"),
    2: (*_OF_EVERY_MODULE, "stain_weight", "patches_per_class"),
    3: (*_OF_EVERY_MODULE, "top_k", "loss"),
}


class LabelColumns(BaseModel):
    """The header of each column. One that is left as None is found by its usual names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slide: str | None = None
    isup: str | None = None
    gleason: str | None = None
    patient: str | None = None
    split: str | None = None
    centre: str | None = None


class JobConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    """Microns per pixel of the slides that state no believable size."""
    force_mpp: bool = False
    """Use `mpp` for every slide, whatever it states."""
    specimen: Specimen | None = None
    """What the slides hold, when they are graded. It is judged by shape unless it is given."""
    device: str = "auto"
    full_precision: bool = False
    """Use fp32 where half precision would be used: on CUDA, and to train on some CPUs."""
    overwrite: bool = False
    scheduler: Address | None = None
    """A Dask scheduler whose workers grade, cut and encode the slides."""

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
    cases: Path | None = None
    """A table of the slides to grade, with the case of each. Each case gets a report."""
    slides: Sequence[Path] = Field(default=(), validate_default=True)
    """Slide files, or folders to search. With `cases`, at most the folder that holds them."""
    model: Path
    out: Path | None = None
    """Where to write the results, and where to resume from; nothing is written without it."""
    reports: bool = False
    """Write case reports even without `cases`, each slide being a case of its own."""

    @field_validator("slides")
    @classmethod
    def _suit_the_table(cls, slides: Sequence[Path], info: ValidationInfo) -> Sequence[Path]:
        if info.data.get("cases") is None:
            if not slides:
                raise TsorError("Name a slide or a folder, or give a table of cases (--cases).")
        elif len(slides) > 1 or not all(place.is_dir() for place in slides):
            raise TsorError("The table of cases names the slides, so give only their folder.")
        return slides

    def command(self) -> str:
        """The command that repeats this run."""
        words = ["tsor", "grade", *(str(slide.absolute()) for slide in self.slides)]
        words += ["--model", str(self.model), "--out", str(self.out or "results")]
        words += ["--cases", str(self.cases.absolute())] if self.cases else []
        words += ["--mpp", str(self.mpp)] * (self.mpp is not None)
        words += ["--specimen", self.specimen] if self.specimen else []
        words += ["--device", self.device] * (self.device != "auto")
        words += ["--scheduler", self.scheduler] if self.scheduler else []
        flags = ("force_mpp", "full_precision", "reports", "overwrite")
        words += [f"--{flag.replace('_', '-')}" for flag in flags if getattr(self, flag)]
        return command_line(words)


class CohortConfig(JobConfig):
    slides: Path
    labels: Path | None = None
    """PANDA's and SICAPv2's own tables are found in `slides` without it."""
    out: Path
    columns: LabelColumns = LabelColumns()


class TrainConfig(CohortConfig):
    """A setting that is None is the preset's."""

    preset: Preset = "quick"
    module: Module | None = None
    """Run this module alone."""
    start_from: Path | None = None
    """Another run that holds the previous module's output; `out` is looked in by default."""
    alone: bool = False
    """Ignore the previous module's output."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    name: str | None = None
    """The model's name on screen; that of the `out` folder by default."""
    encoder: str = Field(default=DEFAULT_ENCODER, min_length=1)
    """A timm name, `OWNER/NAME` of a timm model on Hugging Face, or a folder that holds one."""
    encoder_weights: Path | None = None
    """A safetensors file to use in place of a download."""
    encoder_mpp: float | None = Field(default=None, ge=0.2, le=4)
    views: int | None = Field(default=None, ge=1, le=64)
    """Augmented views of each slide, the plain one included; small cohorts get more by default."""
    top_k: int | None = Field(default=None, ge=1, le=36)
    patches_per_class: int | None = Field(default=None, ge=2, le=50_000)
    loss: Loss | None = None
    epochs: Epochs | tuple[Epochs, Epochs, Epochs] | None = None
    """One number for all modules, or one for each."""
    batch_size: int | None = Field(default=None, ge=2, le=1024)
    learning_rate: float | None = Field(default=None, gt=0, le=0.1)
    stain_weight: float | None = Field(default=None, ge=0, le=1)
    processes: int = Field(default=1, ge=1, le=64)
    """On this computer, each with a GPU of its own."""
    evaluate: bool = False
    """Score the finished model on the test slides, into `out/evaluation`."""

    @field_validator("module", *NEED_A_TRAINED_ENCODER)
    @classmethod
    def _suits_the_preset(cls, value: object, info: ValidationInfo) -> object:
        is_frozen = not PRESETS[info.data.get("preset", "paper")].modules
        allowed = {"module": (1, 3), "processes": (1,)}.get(str(info.field_name), ())
        if is_frozen and value not in (None, *allowed):
            raise ValueError("this needs the preset paper or best, since quick trains no encoder")
        return value

    @property
    def preset_settings(self) -> PresetSettings:
        """What the chosen preset does."""
        return PRESETS[self.preset]

    @property
    def trains_encoder(self) -> bool:
        """Whether the encoder learns too, and not the heads alone."""
        return bool(self.preset_settings.modules)

    @property
    def modules(self) -> tuple[Module, ...]:
        return (self.module,) if self.module else self.preset_settings.chain

    def module_settings(self, module: Module) -> ModuleSettings:
        preset = self.preset_settings.modules.get(module, FROZEN)
        given = {name: getattr(self, name) for name in SETTINGS_OF[module]}
        if isinstance(self.epochs, tuple):
            given["epochs"] = self.epochs[module - 1]
        return preset.model_copy(update={k: v for k, v in given.items() if v is not None})

    def deciding_settings(self, module: Module) -> dict[str, Any]:
        """Those that change a module's result. The device and the team's size may change."""
        shared = {
            "preset",
            "seed",
            "mpp",
            "force_mpp",
            *["views"] * (not self.preset_settings.modules),
        }
        settings = self.module_settings(module).model_dump()
        return {name: getattr(self, name) for name in sorted(shared)} | settings

    def with_absolute_paths(self) -> Self:
        paths = {name: value.absolute() for name, value in self if isinstance(value, Path)}
        if Path(self.encoder, "config.json").is_file():
            return self.model_copy(update={**paths, "encoder": str(Path(self.encoder).absolute())})
        return self.model_copy(update=paths)

    def command(self) -> str:
        """The command that repeats this run."""
        words = ["tsor", "train"]
        given = self.with_absolute_paths().model_dump(exclude_defaults=True)
        given |= {f"{role}_column": name for role, name in given.pop("columns", {}).items()}
        for name, value in given.items():
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [f"--{name.replace('_', '-')}", *[text] * (value is not True)]
        return command_line(words)


class EvaluateConfig(CohortConfig):
    models: Sequence[Path] = Field(min_length=1, max_length=7)
    randomise_stain: bool = False
    """Give each slide another stain, to see how much the models lean on colour."""


class AblationConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    training: TrainConfig
    """Its `out` gets a run for each variant, and the tables."""
    external_slides: Path | None = None
    """A second test set, as SICAPv2 is in the paper."""
    external_labels: Path | None = None


Part = Literal["results", "labels", "reports", "geojson"]
PARTS: tuple[Part, ...] = get_args(Part)


class ExportConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Path
    """A folder of slides, or a table of cases."""
    out: Path
    model: Path | None = None
    """Whose stored results go beside the reviews."""
    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    """As it was given for grading."""
    parts: tuple[Part, ...] = Field(default=PARTS, min_length=1)
    cases: tuple[str, ...] = ()
    """All of them, if none is named."""
    overwrite: bool = False
    """Whether to replace an earlier export. No other file is ever replaced."""
    reviewer: str | None = None
    """Who exports. With no name, the answers count as shown to everyone on this account."""
