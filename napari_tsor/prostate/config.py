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
    """The headers of a label table's columns. One that is None is found by its usual names.

    Parameters
    ----------
    slide : str, optional
        The column of slide names or paths.
    isup : str, optional
        The column of ISUP grades, from 0 to 5.
    gleason : str, optional
        The column of Gleason scores, such as "3+4".
    patient : str, optional
        The column of patient ids.
    split : str, optional
        The column that marks each row as train, validation or test.
    centre : str, optional
        The column that names each slide's hospital or laboratory.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    slide: str | None = None
    isup: str | None = None
    gleason: str | None = None
    patient: str | None = None
    split: str | None = None
    centre: str | None = None


class JobConfig(BaseModel):
    """The settings that grading, training and evaluation share.

    Parameters
    ----------
    mpp : float, optional
        The microns per pixel of slides that state no believable size.
    force_mpp : bool, default=False
        Whether to use `mpp` for every slide, whatever it states.
    specimen : {"needle", "other"}, optional
        What the slides hold, when they are graded. By default it is judged by shape.
    device : str, default="auto"
        One of "auto", "cpu", "cuda", "cuda:N" and "mps".
    full_precision : bool, default=False
        Whether to use fp32 in place of half precision, on CUDA and for training on some CPUs.
    overwrite : bool, default=False
        Whether to replace earlier output.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then grade, cut and encode the slides.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    force_mpp: bool = False
    specimen: Specimen | None = None
    device: str = "auto"
    full_precision: bool = False
    overwrite: bool = False
    scheduler: Address | None = None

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
        """Return the pixel size to use for a slide that states this one."""
        # A folder can mix scanners, so a slide's own size wins unless the user insists.
        if self.mpp is not None and (stated is None or self.force_mpp):
            return PixelSize(self.mpp, self.mpp)
        return stated


class GradeConfig(JobConfig):
    """The settings of `grade` and `grade_each`.

    Parameters
    ----------
    cases : Path, optional
        A table of the slides to grade, with the case of each. Each case gets a report.
    slides : sequence of Path
        Slide files, or folders to search. With `cases`, give at most the folder that holds them.
    model : Path
        The model's folder, or the training run that holds it.
    out : Path, optional
        The folder in which to write results, and from which to resume. None writes no files.
    reports : bool, default=False
        Whether to write case reports even without `cases`, with each slide as a case of its own.
    mpp, force_mpp, specimen, device, full_precision, overwrite, scheduler
        These are described in `napari_tsor.prostate.config.JobConfig`.
    """

    cases: Path | None = None
    slides: Sequence[Path] = Field(default=(), validate_default=True)
    model: Path
    out: Path | None = None
    reports: bool = False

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
        """Return the command that repeats this run."""
        words = ["tsor", "grade", *(str(slide.absolute()) for slide in self.slides)]
        words += ["--model", str(self.model), "--out", str(self.out or "results")]
        if self.cases:
            words += ["--cases", str(self.cases.absolute())]
        if self.mpp is not None:
            words += ["--mpp", str(self.mpp)]
        if self.specimen:
            words += ["--specimen", self.specimen]
        if self.device != "auto":
            words += ["--device", self.device]
        if self.scheduler:
            words += ["--scheduler", self.scheduler]
        flags = ("force_mpp", "full_precision", "reports", "overwrite")
        words += [f"--{flag.replace('_', '-')}" for flag in flags if getattr(self, flag)]
        return command_line(words)


class CohortConfig(JobConfig):
    """The settings that training and evaluation share: labelled slides, and an output folder."""

    slides: Path
    labels: Path | None = None
    out: Path
    columns: LabelColumns = LabelColumns()


class TrainConfig(CohortConfig):
    """The settings of `train`. A training setting that is None takes the preset's value.

    Parameters
    ----------
    slides : Path
        The folder of slides.
    labels : Path, optional
        The label table. Those of PANDA and SICAPv2 are found in `slides` without it.
    out : Path
        The run's folder.
    columns : LabelColumns, optional
        The table's headers, if they are not recognised.
    preset : {"quick", "paper", "best"}, default="quick"
        How to train. "quick" fits only the heads, and the others train the encoder too.
    module : {1, 2, 3}, optional
        One module to run alone.
    start_from : Path, optional
        Another run that holds the previous module's output. By default it is looked for in `out`.
    alone : bool, default=False
        Whether to ignore the previous module's output.
    seed : int, default=0
        The seed of all randomness in training.
    name : str, optional
        The model's name on screen. By default it is the name of `out`.
    encoder : str, default=EfficientNet-B1
        A timm name, `OWNER/NAME` of a timm model on Hugging Face, or a folder that holds one.
    encoder_weights : Path, optional
        A safetensors file to use in place of a download.
    encoder_mpp : float, optional
        The microns per pixel at which the encoder sees the tissue.
    views : int, optional
        The number of views of each slide, with the plain one. Small cohorts get more by default.
    top_k : int, optional
        How many of a slide's patches are averaged into its probability of a pattern.
    patches_per_class : int, optional
        The most patches of each class that Module 2 learns from.
    loss : {"ordinal", "cross-entropy"}, optional
        The loss of Module 3.
    epochs : int or tuple of 3 ints, optional
        The number of epochs of all modules, or of each.
    batch_size : int, optional
        The number of slides in a batch, or of patches in Module 2.
    learning_rate : float, optional
        The highest learning rate of the schedule.
    stain_weight : float, optional
        The weight of the stain loss in Module 2, which the paper calls lambda.
    processes : int, default=1
        The number of training processes on this computer, each with a GPU of its own.
    evaluate : bool, default=False
        Whether to score the finished model on the test slides, into `out / "evaluation"`.
    mpp, force_mpp, specimen, device, full_precision, overwrite, scheduler
        These are described in `napari_tsor.prostate.config.JobConfig`.
    """

    preset: Preset = "quick"
    module: Module | None = None
    start_from: Path | None = None
    alone: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    name: str | None = None
    encoder: str = Field(default=DEFAULT_ENCODER, min_length=1)
    encoder_weights: Path | None = None
    encoder_mpp: float | None = Field(default=None, ge=0.2, le=4)
    views: int | None = Field(default=None, ge=1, le=64)
    top_k: int | None = Field(default=None, ge=1, le=36)
    patches_per_class: int | None = Field(default=None, ge=2, le=50_000)
    loss: Loss | None = None
    epochs: Epochs | tuple[Epochs, Epochs, Epochs] | None = None
    batch_size: int | None = Field(default=None, ge=2, le=1024)
    learning_rate: float | None = Field(default=None, gt=0, le=0.1)
    stain_weight: float | None = Field(default=None, ge=0, le=1)
    processes: int = Field(default=1, ge=1, le=64)
    evaluate: bool = False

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
        """The modules that this run carries out, in order."""
        return (self.module,) if self.module else self.preset_settings.chain

    def module_settings(self, module: Module) -> ModuleSettings:
        """Return the preset's settings for a module, with those given here put in."""
        preset = self.preset_settings.modules.get(module, FROZEN)
        given = {name: getattr(self, name) for name in SETTINGS_OF[module]}
        if isinstance(self.epochs, tuple):
            given["epochs"] = self.epochs[module - 1]
        return preset.model_copy(update={k: v for k, v in given.items() if v is not None})

    def deciding_settings(self, module: Module) -> dict[str, Any]:
        """Return the settings that decide a module's result, and so must hold when it resumes.

        The device and the number of processes are not among them.
        """
        shared = {"preset", "seed", "mpp", "force_mpp"}
        if not self.trains_encoder:
            shared.add("views")
        settings = self.module_settings(module).model_dump()
        return {name: getattr(self, name) for name in sorted(shared)} | settings

    def with_absolute_paths(self) -> Self:
        """Return a copy that means the same from any working directory."""
        paths = {name: value.absolute() for name, value in self if isinstance(value, Path)}
        if Path(self.encoder, "config.json").is_file():
            return self.model_copy(update={**paths, "encoder": str(Path(self.encoder).absolute())})
        return self.model_copy(update=paths)

    def command(self) -> str:
        """Return the command that repeats this run."""
        words = ["tsor", "train"]
        given = self.with_absolute_paths().model_dump(exclude_defaults=True)
        given |= {f"{role}_column": name for role, name in given.pop("columns", {}).items()}
        for name, value in given.items():
            words.append(f"--{name.replace('_', '-')}")
            if isinstance(value, tuple):
                words.append(",".join(map(str, value)))
            elif value is not True:
                words.append(str(value))
        return command_line(words)


class EvaluateConfig(CohortConfig):
    """The settings of `evaluate`.

    Parameters
    ----------
    slides : Path
        The folder of slides.
    labels : Path, optional
        The label table. Those of PANDA and SICAPv2 are found in `slides` without it.
    out : Path
        The folder for the report and the figures.
    columns : LabelColumns, optional
        The table's headers, if they are not recognised.
    models : sequence of Path
        From one to seven models, which are compared on the same slides.
    randomise_stain : bool, default=False
        Whether to give each slide another stain, to see how much the models lean on colour.
    mpp, force_mpp, specimen, device, full_precision, overwrite, scheduler
        These are described in `napari_tsor.prostate.config.JobConfig`.
    """

    models: Sequence[Path] = Field(min_length=1, max_length=7)
    randomise_stain: bool = False


class AblationConfig(BaseModel):
    """The settings of `ablate`.

    Parameters
    ----------
    training : TrainConfig
        The settings of all variants, with the preset "paper". Its `out` gets a run for each
        variant, and the tables.
    external_slides : Path, optional
        The folder of a second test set, as SICAPv2 is in the paper.
    external_labels : Path, optional
        The label table of that set.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    training: TrainConfig
    external_slides: Path | None = None
    external_labels: Path | None = None


Part = Literal["results", "labels", "reports", "geojson"]
PARTS: tuple[Part, ...] = get_args(Part)


class ExportConfig(BaseModel):
    """The settings of `export_worklist`.

    Parameters
    ----------
    source : Path
        A folder of slides, or a table of cases.
    out : Path
        The folder to export into.
    model : Path, optional
        The model whose stored results are put beside the reviews.
    mpp : float, optional
        The microns per pixel that were given for grading, if any were.
    parts : tuple of {"results", "labels", "reports", "geojson"}, optional
        What to export. By default it is all four.
    cases : tuple of str, optional
        The cases to export. By default it is all of them.
    overwrite : bool, default=False
        Whether to replace an earlier export. No other file is ever replaced.
    reviewer : str, optional
        The name of whoever exports. With no name, the model's answers count as shown to everyone
        on this account.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Path
    out: Path
    model: Path | None = None
    mpp: float | None = Field(default=None, ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])
    parts: tuple[Part, ...] = Field(default=PARTS, min_length=1)
    cases: tuple[str, ...] = ()
    overwrite: bool = False
    reviewer: str | None = None
