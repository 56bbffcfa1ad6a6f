"""The commands that train and evaluate a grader."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import napari_tsor
from napari_tsor.cli.options import (
    Device,
    ForceMpp,
    FullPrecision,
    Mpp,
    Overwrite,
    Scheduler,
    Specimen,
)
from napari_tsor.cli.terminal import plain_errors, progress_bar
from napari_tsor.errors import CancelledError, TsorError
from napari_tsor.progress import Listener
from napari_tsor.shell import command_line

if TYPE_CHECKING:
    from napari_tsor.prostate.training.job import TrainResult

app = typer.Typer()


def _in(panel: str, text: str, *names: str, default: str | bool = False) -> Any:
    """Return an option that `--help` lists in the named panel."""
    return Option(*names, help=text, rich_help_panel=panel, show_default=default)


Slides = Annotated[Path, Option(help="The folder of slides, or of PANDA or SICAPv2.")]
Labels = Annotated[
    Path | None, Option(help="A table with one row per slide; PANDA and SICAPv2 need none.")
]
Column = Annotated[str | None, _in("Label table", "Its header, if it is not recognised.")]
RunFolder = Annotated[Path, Argument(help="The --out folder of `tsor train`.")]
_ENCODER, _MODULES, _STUDY = "Encoder", "Modules (the preset's by default)", "Testing"


class TrainingPreset(StrEnum):
    QUICK = "quick"
    PAPER = "paper"
    BEST = "best"


class Loss(StrEnum):
    ORDINAL = "ordinal"
    CROSS_ENTROPY = "cross-entropy"


@app.command()
def train(
    context: typer.Context,
    slides: Slides,
    out: Annotated[Path, Option(help="The run's folder; the model goes to OUT/model.")],
    labels: Labels = None,
    preset: Annotated[
        TrainingPreset, Option(help="quick keeps the encoder frozen; paper and best want a GPU.")
    ] = TrainingPreset.QUICK,
    module: Annotated[int | None, Option(min=1, max=3, help="Run this module alone.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same model.")] = 0,
    name: Annotated[str | None, Option(help="The model's name on screen.")] = None,
    check: Annotated[
        bool, Option("--check", help="Only list missing slides and faulty labels.")
    ] = False,
    mpp: Mpp = None,
    force_mpp: ForceMpp = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    processes: Annotated[int, Option(help="How many GPUs of this computer to train on.")] = 1,
    full_precision: FullPrecision = False,
    overwrite: Overwrite = False,
    encoder: Annotated[
        str | None,
        _in(_ENCODER, "A timm name, OWNER/NAME on Hugging Face, or a folder.", default="B1"),
    ] = None,
    encoder_weights: Annotated[
        Path | None, _in(_ENCODER, "A .safetensors file to use in place of a download.")
    ] = None,
    encoder_mpp: Annotated[float | None, _in(_ENCODER, "The microns per pixel it needs.")] = None,
    views: Annotated[int | None, _in(_ENCODER, "Views of each slide.", default="1-8")] = None,
    start_from: Annotated[Path | None, _in(_MODULES, "A run with the module before.")] = None,
    alone: Annotated[bool, _in(_MODULES, "Ignore the module before.", "--alone")] = False,
    epochs: Annotated[str | None, _in(_MODULES, "One number, or three: 35,50,30.")] = None,
    batch_size: Annotated[int | None, _in(_MODULES, "Slides; in Module 2, patches.")] = None,
    learning_rate: Annotated[float | None, _in(_MODULES, "The encoder's, at its peak.")] = None,
    top_k: Annotated[int | None, _in(_MODULES, "Patches that stand for a pattern.")] = None,
    patches_per_class: Annotated[int | None, _in(_MODULES, "In Module 1's patch set.")] = None,
    stain_weight: Annotated[float | None, _in(_MODULES, "Module 2's lambda.")] = None,
    loss: Annotated[Loss | None, _in(_MODULES, "Module 3's.")] = None,
    evaluate: Annotated[
        bool, _in(_STUDY, "Score the model on the test slides afterwards.", "--evaluate")
    ] = False,
    ablation: Annotated[
        bool,
        _in(_STUDY, "Train and score the variants of the paper's Tables 2 and 3.", "--ablation"),
    ] = False,
    external_slides: Annotated[Path | None, _in(_STUDY, "The ablation's second test set.")] = None,
    external_labels: Annotated[Path | None, _in(_STUDY, "Its label table.")] = None,
    slide_column: Column = None,
    isup_column: Column = None,
    gleason_column: Column = None,
    patient_column: Column = None,
    split_column: Column = None,
    centre_column: Column = None,
) -> None:
    """Train a grader from slide-level labels. The same command goes on with a stopped run."""
    with plain_errors():
        from napari_tsor.prostate.cohorts.cohort import load_cohort

        settings = _settings(context, napari_tsor.TrainConfig)
        if epochs and "," in epochs:
            settings["epochs"] = epochs.split(",")
        config = napari_tsor.TrainConfig(**settings)
        if (external_slides or external_labels) and not (ablation and external_slides):
            raise TsorError("An external test set needs --external-slides and --ablation.")
        if check:
            with progress_bar() as listener:
                print(load_cohort(slides, labels, config.columns, listener).report(per_kind=None))
        elif ablation:
            external = {"external_slides": external_slides, "external_labels": external_labels}
            _ablate(napari_tsor.AblationConfig(training=config, **external))
        else:
            with _resumable(out) as listener:
                result = napari_tsor.train(config, listener)
            _show(result, out)


@app.command()
def resume(run: RunFolder, scheduler: Scheduler = None) -> None:
    """Go on with a run that was stopped or killed, from its last checkpoint."""
    with plain_errors(), _resumable(run) as listener:
        result = napari_tsor.resume(run, listener, scheduler=scheduler)
    _show(result, run)


@app.command()
def stop(run: RunFolder) -> None:
    """Ask a run to save a checkpoint and end."""
    with plain_errors():
        if not napari_tsor.Run(run).is_running():
            raise TsorError(f"Nothing is training in {run}.")
        napari_tsor.Run(run).stop()
    print("The run ends after its current step.")


@app.command()
def evaluate(
    context: typer.Context,
    slides: Slides,
    models: Annotated[list[Path], Option("--model", help="Repeat it to compare models.")],
    out: Annotated[Path, Option(help="The folder for the report.")],
    labels: Labels = None,
    randomise_stain: Annotated[
        bool, Option("--randomise-stain", help="Give each slide another stain first.")
    ] = False,
    specimen: Specimen = None,
    mpp: Mpp = None,
    force_mpp: ForceMpp = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    full_precision: FullPrecision = False,
    overwrite: Overwrite = False,
    slide_column: Column = None,
    isup_column: Column = None,
    gleason_column: Column = None,
    patient_column: Column = None,
    split_column: Column = None,
    centre_column: Column = None,
) -> None:
    """Score a model on labelled slides that it has not seen, and write a report."""
    with plain_errors(), progress_bar() as listener:
        config = napari_tsor.EvaluateConfig(**_settings(context, napari_tsor.EvaluateConfig))
        evaluation = napari_tsor.evaluate(config, listener)
    print(evaluation.summary(), f"The report is {out / 'report.html'}", sep="\n")


def _settings(context: typer.Context, config: Any) -> dict[str, Any]:
    """Return the options that were given and that are settings of the job's config."""
    given = {name: value for name, value in context.params.items() if value is not None}
    columns = {role: given.get(f"{role}_column") for role in napari_tsor.LabelColumns.model_fields}
    return {name: given[name] for name in given.keys() & config.model_fields} | {"columns": columns}


@contextmanager
def _resumable(run: Path) -> Iterator[Listener]:
    """Yield a progress bar, and say how to go on if the run is stopped."""
    try:
        with progress_bar() as listener:
            yield listener
    except (CancelledError, KeyboardInterrupt):
        print(f"Stopped. To go on, run: {command_line(['tsor', 'resume', str(run)])}")
        raise typer.Exit(1) from None


def _show(result: "TrainResult", run: Path) -> None:
    if result.card:
        print(result.card.describe_validation(), *result.card.caveats(), sep="\n")
    print(f"Saved in {result.model or run}")


def _ablate(config: "napari_tsor.AblationConfig") -> None:
    with progress_bar() as listener:
        tables = napari_tsor.ablate(config, listener)
    for header, *rows in tables.values():
        for variant, *cells in rows:
            figures = (f"{name} {cell}" for name, cell in zip(header[1:], cells, strict=True))
            print(f"{variant}: {'; '.join(figures)}")
    print(f"The report is {config.training.out / 'report.html'}")
