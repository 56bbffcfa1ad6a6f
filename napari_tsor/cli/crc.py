"""The `tsor crc` commands."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import napari_tsor
from napari_tsor.cli.options import Overwrite, Scheduler, given_options
from napari_tsor.cli.terminal import plain_errors, progress_bar

app = typer.Typer(help="Colorectal risk from a table of image features.", no_args_is_help=True)

_COLUMNS = "Columns found by their headers (give a name, or 'none')"
_EXPORTS = "Per-cell or per-field exports"

Column = Annotated[str | None, Option(rich_help_panel=_COLUMNS)]
Table = Annotated[Path, Argument(help="A CSV, TSV or Excel table.")]
Measurements = Annotated[
    list[Path] | None,
    Option(help="A file or folder to summarise for each patient.", rich_help_panel=_EXPORTS),
]
MeasurementKey = Annotated[
    str | None, Option(help="Their column that begins with the patient.", rich_help_panel=_EXPORTS)
]


class TimeUnit(StrEnum):
    DAYS = "days"
    MONTHS = "months"
    YEARS = "years"


class CrcPreset(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class TestOn(StrEnum):
    ALL = "all"
    STAGE_II = "stage-ii"


@app.command()
def fit(
    context: typer.Context,
    table: Table,
    time: Annotated[str, Option(help="The column of time to the event or last follow-up.")],
    time_unit: Annotated[TimeUnit, Option(case_sensitive=False)],
    event: Annotated[str, Option(help="The column that says how follow-up ended.")],
    event_value: Annotated[list[str], Option(help="A value there that means the event.")],
    out: Annotated[Path, Option(help="The folder for the report, figures and model.")],
    horizons: Annotated[
        list[float] | None, Option("--horizon", help="In years.", show_default="5 and 10")
    ] = None,
    features: Annotated[
        list[str] | None, Option(help="A name, or a pattern such as 'norm_*'.")
    ] = None,
    preset: Annotated[
        CrcPreset, Option(help="paper is the published protocol.")
    ] = CrcPreset.DEFAULT,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    competing_value: Annotated[
        list[str] | None, Option(help="A value that means death from another cause.")
    ] = None,
    censored_value: Annotated[
        list[str] | None, Option(help="A value that means no event so far.")
    ] = None,
    endpoint: Annotated[str | None, Option(help="The event's name in figures.")] = None,
    test_on: Annotated[
        TestOn | None, Option(help="Whom to test on.", show_default="stage-ii for paper, else all")
    ] = None,
    adjust: Annotated[
        list[str] | None,
        Option(help="A column to adjust the hazard ratio for.", show_default="stage, pT, grade"),
    ] = None,
    patient: Column = None,
    stage: Column = None,
    pt: Column = None,
    differentiation: Column = None,
    metastasis: Column = None,
    treated: Column = None,
    image: Column = None,
    measurements: Measurements = None,
    measurement_key: MeasurementKey = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether the features predict outcome, and fit a risk model."""
    with plain_errors(), progress_bar() as listener:
        from napari_tsor.crc.report.write import REPORT_FILE
        from napari_tsor.crc.wording import summary

        result = napari_tsor.crc_fit(napari_tsor.CrcFitConfig(**_given(context)), listener)
    print(*summary(result.metrics), f"Saved in {out}; start with {REPORT_FILE}.", sep="\n")


@app.command()
def predict(
    context: typer.Context,
    table: Table,
    model: Annotated[Path, Option(help="A folder made by `tsor crc fit`.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    patient: Column = None,
    image: Column = None,
    measurements: Measurements = None,
    measurement_key: MeasurementKey = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a saved model to new patients."""
    with plain_errors(), progress_bar() as listener:
        result = napari_tsor.crc_predict(napari_tsor.CrcPredictConfig(**_given(context)), listener)
    for patient_result in result.patients:
        if patient_result.reason and result.model.horizons:
            print(f"{patient_result.patient} [{patient_result.status}]: {patient_result.reason}")
    statuses = Counter(patient_result.status for patient_result in result.patients)
    counts = ", ".join(f"{status}: {count}" for status, count in statuses.items())
    card = result.model.card
    print(*card.describe(), *card.caveats(), f"Saved in {out} ({counts})", sep="\n")


def _given(context: typer.Context) -> dict[str, Any]:
    """Return the options that the user gave, with "none" read as no column."""
    given = given_options(context)
    for name in ("patient", "stage", "pt", "differentiation", "metastasis", "treated", "image"):
        if given.get(name) == "none":
            given[name] = ""
    if "adjust" in given:
        given["adjust"] = [name for name in given["adjust"] if name != "none"]
    return given
