"""What a worklist keeps to save time: each file's fingerprint, and the model's results.

Nothing in it is a pathologist's work, so a fault in it reads as an empty cache.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_tsor.prostate.findings.answer import Answer, key_of
from napari_tsor.prostate.findings.codec import StoredResultError, decode, encode
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.storage import cache_dir

Variant = tuple[str, str]
"""A slide's checksum, and a digest of its corrections."""

_VERSION = 2
_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp, fingerprint);
    CREATE TABLE IF NOT EXISTS results (
        key, checksum, corrections, fingerprint, answer, result,
        PRIMARY KEY (key, checksum, corrections)
    );
    CREATE INDEX IF NOT EXISTS answers ON results (key, checksum, corrections, answer);
    CREATE INDEX IF NOT EXISTS slides ON results (fingerprint);
"""


def variant(checksum: str, corrections: Corrections) -> Variant:
    """Return the key of a slide's result under these corrections."""
    return checksum, key_of(corrections)


def known_files(first: str, last: str) -> dict[str, tuple[str, str]]:
    """Return the stamp and the fingerprint of each file whose path sorts between these two."""
    query = "SELECT * FROM files WHERE path BETWEEN ? AND ?"
    rows = _select(query, [os.fsencode(first), os.fsencode(last)])
    return {os.fsdecode(path): (stamp, identity) for path, stamp, identity in rows}


def remember_files(files: Iterable[tuple[Path, str, str]]) -> None:
    """Store each file's path, stamp and fingerprint."""
    with suppress(sqlite3.Error, OSError), _opened() as database:
        rows = ((os.fsencode(path), *facts) for path, *facts in files)
        database.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)


def graded_fingerprints() -> set[str]:
    """Return the fingerprints of the slides that have a result, from any model."""
    return {row[0] for row in _select("SELECT DISTINCT fingerprint FROM results", [])}


def known_answers(key: str) -> dict[Variant, Answer]:
    """Return the short answers of all results that are stored under a grading key."""
    query = "SELECT checksum, corrections, answer FROM results WHERE key = ?"
    with suppress(ValidationError):
        return {row[:2]: Answer.model_validate_json(row[2]) for row in _select(query, [key])}
    return {}


def known_result(key: str, which: Variant) -> SlideResult | None:
    """Return a whole stored result, or None if it is absent or damaged."""
    query = "SELECT result FROM results WHERE key = ? AND checksum = ? AND corrections = ?"
    with suppress(StoredResultError):
        return next((decode(row[0]) for row in _select(query, [key, *which])), None)
    return None


def remember_result(key: str, corrections: Corrections, result: SlideResult) -> bool:
    """Store a result in place of any under earlier corrections, and return whether that worked."""
    assert result.checksum
    which = variant(result.checksum, corrections)
    answer = Answer.given(result, key).model_dump_json()
    row = [key, *which, result.fingerprint, answer, encode(result)]
    with suppress(sqlite3.Error, OSError):
        with _opened() as database:
            query = "DELETE FROM results WHERE key = ? AND checksum = ? AND corrections != ''"
            if which[1]:
                database.execute(query, row[:2])
            database.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", row)
        return True
    return False


def cache_file() -> Path:
    return cache_dir() / "worklist" / f"results-{_VERSION}.sqlite"


def _select(query: str, values: Sequence[object]) -> list[Any]:
    with suppress(sqlite3.Error, OSError), _opened() as database:
        return database.execute(query, values).fetchall()
    return []


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    file = cache_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file)) as database, database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            file.unlink(missing_ok=True)
        raise
