"""One SQLite file of reviews. Rows are only ever added."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_tsor.prostate.review.database import Database, Format
from napari_tsor.prostate.review.records import Review

_SCHEMA = (
    """CREATE TABLE reviews (
        id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, reviewer TEXT NOT NULL,
        saved TEXT NOT NULL, folder TEXT NOT NULL, review TEXT NOT NULL
    )""",
    "CREATE INDEX of_slide ON reviews (fingerprint, reviewer, saved)",
    *(
        f"""CREATE TRIGGER no_{change} BEFORE {change} ON reviews
        BEGIN SELECT RAISE(ABORT, 'reviews are never changed'); END"""
        for change in ("update", "delete")
    ),
)
_FORMAT = Format(application_id=int.from_bytes(b"TSOR"), version=1, schema=_SCHEMA)


class ReviewLog:
    """A file that holds every saved version of each review."""

    def __init__(self, file: Path, *, is_shared: bool) -> None:
        self.database = Database(file, _FORMAT, is_shared=is_shared)
        self.file = self.database.file
        self._read_up_to: tuple[int, str] = (0, "")

    def news(self, known_ids: Container[str]) -> list[Review]:
        """Return each reviewer's latest review of each slide, if saved since the last call."""
        with self.database.reading() as database:
            if database is None:
                return []
            ask = database.execute
            start, its_id = self._read_up_to
            if ask("SELECT id FROM reviews WHERE rowid = ?", [start]).fetchone() != (its_id,):
                start = 0  # the file has been replaced
            last = ask("SELECT rowid, id FROM reviews ORDER BY rowid DESC LIMIT 1").fetchone()
            query = """SELECT review, id, max(saved) FROM reviews NOT INDEXED WHERE rowid > ?
                GROUP BY fingerprint, reviewer"""
            reviews = _parsed(row for row in ask(query, [start]) if row[1] not in known_ids)
            self._read_up_to = last or (0, "")
            return reviews

    def history(self, fingerprint: str) -> list[Review]:
        """Return every saved review of a slide, oldest first."""
        return self._select("fingerprint", fingerprint)

    def made_in(self, folder: Path) -> list[Review]:
        """Return the reviews that were saved in this folder's worklist, oldest first."""
        return self._select("folder", folder.as_uri())

    def ids(self) -> set[str]:
        with self.database.reading() as database:
            if database is None:
                return set()
            return {row[0] for row in database.execute("SELECT id FROM reviews")}

    @contextmanager
    def writing(self, folder: Path) -> Iterator[list[Review]]:
        """Hold off other writers. The reviews put in the list are stored, all or none."""
        with self.database.writing() as database:
            added: list[Review] = []
            yield added
            database.executemany(
                "INSERT OR IGNORE INTO reviews VALUES (?, ?, ?, ?, ?, ?)",
                (_row(review, folder) for review in added),
            )

    def _select(self, column: str, value: str) -> list[Review]:
        query = f"SELECT review FROM reviews WHERE {column} = ? ORDER BY saved"
        with self.database.reading() as database:
            return _parsed(database.execute(query, [value])) if database else []


def _parsed(rows: Iterable[tuple[str, ...]]) -> list[Review]:
    return [Review.model_validate_json(row[0]) for row in rows]


def _row(review: Review, folder: Path) -> tuple[str, ...]:
    assert review.saved is not None
    saved = review.saved.isoformat(timespec="microseconds")
    content = review.model_dump_json(exclude_defaults=True)
    return review.id, review.fingerprint, review.reviewer, saved, folder.as_uri(), content
