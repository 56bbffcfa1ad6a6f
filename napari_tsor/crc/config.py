"""The settings of the two jobs. Light enough for a window to import."""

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
    """A column left at None is found by its header. An empty name means that there is none."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    table: Path
    measurements: Annotated[tuple[Path, ...], BeforeValidator(_several)] = ()
    """Per-cell or per-field exports, or folders of them, to summarise and join to `table`."""
    measurement_key: str | None = None
    """The column of the exports that begins with the patient's id."""
    patient: str | None = None
    image: str | None = None

    def _command(self, job: str, out: Path) -> str:
        words = ["tsor", "crc", job, str(self.table.absolute())]
        for name, value in self.model_dump(exclude_defaults=True, exclude={"table", "out"}).items():
            option = "--" + _OPTIONS.get(name, name).replace("_", "-")
            for item in (value or [""]) if isinstance(value, tuple) else [value]:
                text = str(item.absolute() if isinstance(item, Path) else item)
                # PowerShell drops an empty word.
                words += [option] if item is True else [option, text or "none"]
        return command_line([*words, "--out", str(out)])


class PatientCohortConfig(TablesConfig):
    """What each column means, as far as the user has said."""

    time: str | None = None
    time_unit: TimeUnit | None = None
    event: str | None = None
    event_value: Texts = ()
    competing_value: Texts = ()
    """Values that end follow-up and rule the event out, such as death from another cause."""
    censored_value: Texts = ()
    """Needed where more than one value is left. Patients with any other are then left out."""
    stage: str | None = None
    pt: str | None = None
    differentiation: str | None = None
    metastasis: str | None = None
    """Marks distant metastases at diagnosis, which make the stage IV whatever `stage` says."""
    treated: str | None = None
    """Marks patients who were treated before surgery. They are left out."""
    features: Texts = ()
    """Names, or patterns with `*`. A pattern never adds a column that is out by default."""
    adjust: Texts | None = None
    """Columns to adjust the hazard ratio for; by default stage, pT and differentiation."""
    horizons: Horizons = DEFAULT_HORIZONS


class CrcFitConfig(PatientCohortConfig):
    time: str
    time_unit: TimeUnit
    event: str
    event_value: Annotated[Texts, Field(min_length=1)]
    endpoint: str | None = None
    """The event's name in figures, such as "death from CRC"."""
    preset: Literal["default", "paper"] = "default"
    test_on: Literal["all", "stage-ii"] | None = None
    """By default stage II for the `paper` preset, if stage is known, and otherwise all."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    scheduler: Address | None = None
    """A Dask scheduler to run the search on."""
    out: Path | None = None
    """Where to write the model, figures and report; nothing is written without it."""
    overwrite: bool = False

    def command(self) -> str:
        return self._command("fit", self.out or Path("crc-results"))


class CrcPredictConfig(TablesConfig):
    model: Path
    out: Path | None = None
    """The CSV file to write; nothing is written without it."""
    overwrite: bool = False

    def command(self) -> str:
        return self._command("predict", self.out or Path("crc-predictions.csv"))
