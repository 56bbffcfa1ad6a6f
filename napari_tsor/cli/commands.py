"""The commands. Each imports its job when it runs, so that `--help` is instant."""

import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import napari_tsor
from napari_tsor.cli import crc, training, upkeep
from napari_tsor.cli.options import (
    Device,
    ForceMpp,
    FullPrecision,
    Mpp,
    Overwrite,
    Scheduler,
    Specimen,
    given_options,
)
from napari_tsor.cli.terminal import plain_errors, progress_bar
from napari_tsor.own_process import prepare_process

app = typer.Typer(
    help="Grade prostate biopsies. For research use; not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(training.app)
app.add_typer(upkeep.app)
app.add_typer(crc.app, name="crc")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every console has every letter
            stream.reconfigure(errors="backslashreplace")
    # Dask logs tracebacks about a lost scheduler, which the command reports in one line.
    quiet = dict.fromkeys(("distributed", "distributed.client"), "critical")
    os.environ.setdefault("DASK_DISTRIBUTED__LOGGING", repr(quiet))
    prepare_process()
    app(prog_name="tsor")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"napari-tsor {napari_tsor.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Open napari with a synthetic biopsy graded. The first run trains the demo model."""
    with plain_errors():
        from napari_tsor.gui.launch import run_window

        run_window([], None, demo=True)


@app.command()
def view(
    slides: Annotated[list[Path] | None, Argument(help="Slide files to open.")] = None,
    model: Annotated[Path | None, Option(help="A model folder to grade with.")] = None,
    evaluation: Annotated[
        Path | None, Option(help="An evaluation's folder, to go through its worst errors.")
    ] = None,
    worklist: Annotated[
        Path | None, Option(help="A folder of slides or a table of cases, to review.")
    ] = None,
) -> None:
    """Open napari with the Grade biopsy panel."""
    with plain_errors():
        from napari_tsor.gui.launch import run_window

        run_window(slides or [], model, evaluation, worklist)


@app.command()
def info(
    slide: Annotated[Path, Argument(help="A slide file.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a slide's size, pixel size and levels."""
    with plain_errors():
        facts = napari_tsor.slide_info(slide)
    if as_json:
        print(json.dumps(asdict(facts), indent=2))
        return
    mpp = f"{facts.mpp:.4g} µm" if facts.mpp else "unknown"
    if facts.stated_mpp and not facts.mpp:
        mpp += f" (the file's {facts.stated_mpp:.4g} µm is not believable)"
    print(f"{facts.path} (synthetic)" if facts.synthetic else facts.path)
    profile = ", with a colour profile" if facts.has_colour_profile else ""
    print(f"Format:      {facts.format}{profile}")
    print(f"Channels:    {', '.join(facts.channel_names) or facts.channels}")
    print(f"Pixel size:  {mpp}" + (f" ({facts.objective:g}x objective)" if facts.objective else ""))
    for number, level in enumerate(facts.levels):
        print(f"Level {number}:     {level.width} x {level.height} (1/{level.downsample:g})")


@app.command()
def grade(
    context: typer.Context,
    model: Annotated[Path, Option(help="A model folder made by `tsor train`.")],
    out: Annotated[Path, Option(help="The folder for the tables, heatmaps and annotations.")],
    slides: Annotated[
        list[Path] | None, Argument(help="Slide files, or folders to search.", show_default=False)
    ] = None,
    cases: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Grade this table's slides, and report each case."),
    ] = None,
    reports: Annotated[
        bool, Option("--reports", help="Without --cases: write a report for each slide.")
    ] = False,
    specimen: Specimen = None,
    mpp: Mpp = None,
    force_mpp: ForceMpp = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    full_precision: FullPrecision = False,
    overwrite: Overwrite = False,
) -> None:
    """Grade slides. The same command goes on with a stopped run. Exits with 1 if a slide failed."""
    statuses: Counter[str] = Counter()
    with plain_errors(), _goes_on(), progress_bar() as listener:
        from napari_tsor.prostate.findings.result import percent
        from napari_tsor.prostate.outputs.tables import GRADES_FILE
        from napari_tsor.prostate.review.exposure import Exposures

        config = napari_tsor.GradeConfig(**given_options(context))
        card = napari_tsor.read_card(model)
        exposures = Exposures()
        for result in napari_tsor.grade_each(config, listener):
            if _is_on_screen() and result.isup is not None:
                exposures.add([result.fingerprint])
            statuses[result.status] += 1
            cancer = "" if result.p_cancer is None else f", cancer {percent(result.p_cancer)}"
            own_notes = [note for note in result.notes if note not in card.caveats()]
            verdict = f"{result.slide}: {result.headline}{cancer} [{result.status}]"
            print(" ".join([verdict, result.reason, *own_notes]).strip(), flush=True)
    print(f"Model: {card.name}. {card.describe_validation()}", *card.caveats(), sep="\n")
    counts = ", ".join(f"{status}: {count}" for status, count in statuses.items())
    print(f"Saved in {out / GRADES_FILE} ({counts})")
    if reports or cases:
        print(f"The case reports are in {out / 'reports'}")
    raise typer.Exit(1 if statuses["failed"] else 0)


def _is_on_screen() -> bool:
    """Return whether the grades are printed where the user sees them, and not to a file."""
    return sys.stdout.isatty()


class ExportPart(StrEnum):
    RESULTS = "results"
    LABELS = "labels"
    REPORTS = "reports"
    GEOJSON = "geojson"


@app.command()
def export(
    context: typer.Context,
    source: Annotated[Path, Argument(help="The worklist's folder of slides, or its table.")],
    out: Annotated[Path, Option(help="The folder to write to.")],
    model: Annotated[Path | None, Option(help="The model whose results go with them.")] = None,
    parts: Annotated[
        list[ExportPart] | None, Option("--part", help="Repeat it for several.", show_default="all")
    ] = None,
    cases: Annotated[
        list[str] | None, Option("--case", help="Repeat it for several.", show_default="all")
    ] = None,
    mpp: Annotated[float | None, Option(help="As it was given for grading.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a worklist's saved reviews as tables, case reports and GeoJSON. Nothing is graded."""
    with plain_errors(), progress_bar() as listener:
        config = napari_tsor.ExportConfig(**given_options(context))
        lines = napari_tsor.export_worklist(config, listener)
    print(*lines, sep="\n")


@contextmanager
def _goes_on() -> Iterator[None]:
    """Turn Ctrl+C into the advice to give the same command again."""
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.")
        raise typer.Exit(1) from None
