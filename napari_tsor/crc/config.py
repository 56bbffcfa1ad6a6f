"""The settings of the two colorectal jobs. Light enough for a window to import."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from napari_tsor.parallel import Address
from napari_tsor.shell import command_line

TimeUnit = Literal["days", "months", "years"]

DEFAULT_HORIZONS = (5.0, 10.0)
_OPTIONS = {"horizons": "horizon"}


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float | Path) else value


Texts = Annotated[tuple[str, ...], BeforeValidator(_several)]
Horizons = Annotated[
    tuple[Annotated[float, Field(gt=0, le=50)], ...],
    BeforeValidator(_several),
    AfterValidator(lambda years: tuple(sorted({float(f"{year:g}") for year in years}))),
    Field(min_length=1, max_length=6),
]


class TablesConfig(BaseModel):
    """The tables that a job reads. `CrcPredictConfig` describes the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    table: Path
    measurements: Annotated[tuple[Path, ...], BeforeValidator(_several)] = ()
    measurement_key: str | None = None
    patient: str | None = None
    image: str | None = None

    def _command(self, job: str, out: Path) -> str:
        words = ["tsor", "crc", job, str(self.table.absolute())]
        for name, value in self.model_dump(exclude_defaults=True, exclude={"table", "out"}).items():
            option = "--" + _OPTIONS.get(name, name).replace("_", "-")
            if value is True:
                words.append(option)
                continue
            items = value if isinstance(value, tuple) else (value,)
            for item in items or ("",):
                text = str(item.absolute() if isinstance(item, Path) else item)
                words += [option, text or "none"]  # PowerShell drops an empty word
        return command_line([*words, "--out", str(out)])


class PatientCohortConfig(TablesConfig):
    """What each column means, as far as the user has said. `CrcFitConfig` describes the fields."""

    time: str | None = None
    time_unit: TimeUnit | None = None
    event: str | None = None
    event_value: Texts = ()
    competing_value: Texts = ()
    censored_value: Texts = ()
    stage: str | None = None
    pt: str | None = None
    differentiation: str | None = None
    metastasis: str | None = None
    treated: str | None = None
    features: Texts = ()
    adjust: Texts | None = None
    horizons: Horizons = DEFAULT_HORIZONS


class CrcFitConfig(PatientCohortConfig):
    """The settings of `crc_fit`.

    An optional column that is left at None is found by its header. Give an empty name to do
    without it. Where a sequence is expected, a single value will do.

    Parameters
    ----------
    table : Path
        A CSV, TSV, Excel or ODS file with the patients' outcomes and features.
    time : str
        The column of time from surgery to the event or the last follow-up.
    time_unit : {"days", "months", "years"}
        The unit of that time.
    event : str
        The column that says how follow-up ended.
    event_value : sequence of str
        The values of that column that mean the event.
    competing_value : sequence of str, optional
        The values that end follow-up and rule the event out, such as death from another cause.
    censored_value : sequence of str, optional
        The values that mean no event so far, needed if more than one value is left over.
        Patients with any other value are then left out.
    measurements : Path or sequence of Path, optional
        Per-cell or per-field exports, or folders of them, whose means by patient join `table`.
    measurement_key : str, optional
        The column of the exports that begins with the patient's id.
    patient : str, optional
        The column of patient ids. Rows that share one are averaged.
    image : str, optional
        The column that holds the path of each patient's image.
    stage : str, optional
        The column of the overall stage, I to IV.
    pt : str, optional
        The column of the pT category.
    differentiation : str, optional
        The column of the tumour's differentiation or grade.
    metastasis : str, optional
        The column that marks distant metastases at diagnosis, which make the stage IV.
    treated : str, optional
        The column that marks patients who were treated before surgery. They are left out.
    features : sequence of str, optional
        Names of features, or patterns with `*`. By default every numeric column is one, except for
        identifiers, clinical columns and the like, which only their full names can add.
    adjust : sequence of str, optional
        The columns to adjust the hazard ratio for; by default stage, pT and differentiation.
    horizons : sequence of float, default=(5, 10)
        Up to six times, in years, by which to predict the event.
    endpoint : str, optional
        The event's name in figures, such as "death from CRC".
    preset : {"default", "paper"}, default="default"
        "default" tests every patient by cross-validation. "paper" is the published, slower method.
    test_on : {"all", "stage-ii"}, optional
        Whom to test on. By default stage II for the "paper" preset if stage is known, else all.
    seed : int, default=0
        The seed of every random choice. The same seed gives the same result.
    scheduler : str, optional
        The address of a Dask scheduler to run the search on.
    out : Path, optional
        The folder for the model, figures and report. Nothing is written without it.
    overwrite : bool, default=False
        Whether to replace earlier results in `out`.
    """

    time: str
    time_unit: TimeUnit
    event: str
    event_value: Annotated[Texts, Field(min_length=1)]
    endpoint: str | None = None
    preset: Literal["default", "paper"] = "default"
    test_on: Literal["all", "stage-ii"] | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    scheduler: Address | None = None
    out: Path | None = None
    overwrite: bool = False

    def command(self) -> str:
        """Return the `tsor crc fit` command that has these settings."""
        return self._command("fit", self.out or Path("crc-results"))


class CrcPredictConfig(TablesConfig):
    """The settings of `crc_predict`.

    An optional column that is left at None is found by its header. Give an empty name to do
    without it.

    Parameters
    ----------
    table : Path
        A CSV, TSV, Excel or ODS file with the new patients' features.
    model : Path
        A saved model's folder, or the results folder that holds it.
    measurements : Path or sequence of Path, optional
        Per-cell or per-field exports, or folders of them, whose means by patient join `table`.
    measurement_key : str, optional
        The column of the exports that begins with the patient's id.
    patient : str, optional
        The column of patient ids. Rows that share one are averaged.
    image : str, optional
        The column that holds the path of each patient's image.
    out : Path, optional
        The CSV file to write. Nothing is written without it.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.
    """

    model: Path
    out: Path | None = None
    overwrite: bool = False

    def command(self) -> str:
        """Return the `tsor crc predict` command that has these settings."""
        return self._command("predict", self.out or Path("crc-predictions.csv"))
