"""A batch's two tables. They grow from run to run, but never over someone else's changes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.prostate.batch.journal import Journal, SlideRecord, TableRecord
from napari_tsor.prostate.outputs.tables import COLUMNS, CORE_COLUMNS, CORES_FILE, GRADES_FILE
from napari_tsor.storage import sha256_of
from napari_tsor.tables import csv_bytes, write_table

CASE_COLUMNS = ("case", "site")


class ResultTables:
    """Writes `grades.csv` and `cores.csv`, unless someone has edited them."""

    def __init__(self, folder: Path, journal: Journal, *, overwrite: bool) -> None:
        self._folder, self._journal, self._overwrite = folder, journal, overwrite
        self._ours = {record.name: record.checksums for record in journal.all(TableRecord)}
        for name in (GRADES_FILE, CORES_FILE):
            self._replaceable(name)

    def save(self, slides: Sequence[SlideRecord]) -> None:
        cases = CASE_COLUMNS if any("case" in slide.row for slide in slides) else ()
        cores = (
            core | {column: slide.row.get(column) for column in cases}
            for slide in slides
            for core in slide.cores
        )
        self._write(GRADES_FILE, csv_bytes([*COLUMNS, *cases], (slide.row for slide in slides)))
        self._write(CORES_FILE, csv_bytes([*CORE_COLUMNS, *cases], cores))

    def _write(self, name: str, content: bytes) -> None:
        before, after = self._replaceable(name), hashlib.sha256(content).hexdigest()
        if before != after or after not in self._ours.get(name, ()):
            self._ours[name] = [before, after]
            self._journal.save(TableRecord(name=name, checksums=self._ours[name]))
            write_table(self._folder / name, content)

    def _replaceable(self, name: str) -> str:
        """Return a table's checksum, or "" if there is none. Refuse if it may not be replaced."""
        if not (file := self._folder / name).exists():
            return ""
        checksum = sha256_of(file)
        if self._overwrite or checksum in self._ours.get(name, ()):
            return checksum
        if name in self._ours:
            raise TsorError(
                f"{file} already exists, and was edited since it was written. Rename it, or pass "
                "--overwrite."
            )
        raise TsorError(f"{file} already exists. Choose another folder, or pass --overwrite.")
