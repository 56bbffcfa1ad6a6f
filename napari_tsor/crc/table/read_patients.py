"""Opening a job's tables. The last one read is kept, since the panel asks for it again."""

from functools import lru_cache
from pathlib import Path

from napari_tsor.crc.config import TablesConfig
from napari_tsor.crc.table.cell_exports import ExportSummary, summarise
from napari_tsor.crc.table.columns import Roles, assign
from napari_tsor.crc.table.patients import Patients
from napari_tsor.crc.table.percentages import with_percent_signs
from napari_tsor.crc.table.sheet import Sheet
from napari_tsor.errors import TableError
from napari_tsor.progress import Listener, Progress
from napari_tsor.tables import read_table

_summaries: dict[object, ExportSummary] = {}


def open_sheet(config: TablesConfig, listener: Listener) -> tuple[Sheet, Roles]:
    """Read the table, and return it with the column for each role."""
    listener(Progress("Reading the table"))
    sheet = _sheet(config.table, _stamp(config.table))
    return sheet, assign(sheet, config)


def group_patients(
    config: TablesConfig, sheet: Sheet, roles: Roles, listener: Listener
) -> Patients:
    """Group the table's rows by patient, and join any cell exports to them."""
    patients = Patients(sheet, roles["patient"])
    if config.measurements:
        if not roles["patient"]:
            raise TableError("Choose the patient column: the measurements are joined by it.")
        given = config.measurements, config.measurement_key, tuple(patients.ids), config.table
        asked = given, tuple(map(_stamp, config.measurements))
        if asked not in _summaries:
            _summaries.clear()
            _summaries[asked] = summarise(*given, listener)
        patients.measured = _summaries[asked]
    return patients


@lru_cache(maxsize=1)
def _sheet(path: Path, stamp: object) -> Sheet:
    return Sheet(with_percent_signs(read_table(path), path))


def _stamp(path: Path) -> object:
    """Return a value that changes whenever the file, or a file in the folder, does."""
    files = [file for file in (path, *path.glob("*")) if file.exists()]
    return tuple((file.absolute(), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
