"""What a results folder remembers of the runs that wrote to it, in its `.batch` folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from napari_tsor.errors import TsorError
from napari_tsor.prostate.findings import codec
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.storage import write_file

JOURNAL_FOLDER = ".batch"


class _JournalRecord(BaseModel):
    format_version: Literal[1, 2] = 2
    name: Any
    """What the record is about. It is not typed `str`, which refuses names in invalid Unicode."""


class SlideRecord(_JournalRecord):
    """One slide's table rows. Its name is the slide's path, and its result is stored after it."""

    key: str
    """Identifies the model, the settings and the code that gave the result."""
    checksum: str | None = None
    """The slide's checksum. Format 1 has none, so its results are shown but not used again."""
    row: dict[str, Any]
    cores: list[dict[str, Any]]

    @property
    def fingerprint(self) -> str | None:
        return self.row["fingerprint"]

    @property
    def is_failure(self) -> bool:
        return self.row["status"] == "failed"


class TableRecord(_JournalRecord):
    """The proof that a table was written here, and has not been edited since."""

    checksums: list[str]
    """The table's checksums before and after its last save, since a kill can leave either."""


class ReportRecord(_JournalRecord):
    """What one case report was made from. Its name is the file's, without the extension."""

    slides: list[Any]
    signature: str


Record = TypeVar("Record", bound=_JournalRecord)
_SUFFIXES = {SlideRecord: ".slide", TableRecord: ".table", ReportRecord: ".report"}


class Journal:
    """Stores each record in a file: a line of JSON, a checksum and, for a slide, its result."""

    def __init__(self, results: Path) -> None:
        self.folder = results / JOURNAL_FOLDER

    def all(self, kind: type[Record]) -> Iterator[Record]:
        """Yield the records of one kind. A damaged one is skipped, and its work done again."""
        for file in sorted(self.folder.glob(f"[!.]*{_SUFFIXES[kind]}")):
            with suppress(ValueError, KeyError, TypeError):
                header, checksum, result = file.read_bytes().split(b"\n", 2)
                fields = json.loads(header)
                if (version := fields["format_version"]) > 2:
                    raise TsorError(
                        f"The results in {self.folder.parent} come from a newer napari-tsor "
                        f"(format {version}). Upgrade, or choose another folder."
                    )
                if checksum == _checksum(header, result):
                    yield kind.model_validate(fields)

    def result(self, record: SlideRecord) -> SlideResult:
        result = codec.decode(self._file(record).read_bytes().split(b"\n", 2)[2])
        return replace(result, checksum=record.checksum)

    def save(self, record: _JournalRecord, result: SlideResult | None = None) -> None:
        header = json.dumps(dict(record), sort_keys=True).encode()
        body = b"" if result is None else codec.encode(result)
        write_file(self._file(record), b"\n".join([header, _checksum(header, body), body]))

    def forget(self, record: _JournalRecord) -> None:
        self._file(record).unlink(missing_ok=True)

    def _file(self, record: _JournalRecord) -> Path:
        name = hashlib.sha256(os.fsencode(record.name)).hexdigest()[:32]
        return self.folder / f"{name}{_SUFFIXES[type(record)]}"


def _checksum(header: bytes, body: bytes) -> bytes:
    return hashlib.sha256(header + body).hexdigest().encode()
