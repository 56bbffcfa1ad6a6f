"""The SQLite files in which reviewers' work is kept, and who may write to them."""

import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from napari_tsor.errors import TsorError
from napari_tsor.prostate.review.sharing import share_like_folder
from napari_tsor.storage import atomic

_WAIT_S = 5
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


class ReviewFileError(TsorError):
    """A review file is damaged, or from a newer release. It is left as it is."""


class UnreachableError(TsorError):
    """A review file cannot be read or written just now."""


@dataclass(frozen=True)
class Format:
    """The identity, version and tables of one kind of SQLite file."""

    application_id: int
    version: int
    schema: Sequence[str]


class Database:
    """An SQLite file that several people may read and write at once.

    It is open only for the length of a call, so its folder can be moved between calls.
    The journal stays SQLite's default: a write-ahead log does not work on a network drive.
    """

    def __init__(self, file: Path, file_format: Format, *, is_shared: bool) -> None:
        self.file = file.absolute()
        self._journal = self.file.with_name(f"{file.name}-journal")
        self._format, self._is_shared = file_format, is_shared

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection | None]:
        """Yield a connection, or None if nothing has been stored yet."""
        if not os.path.lexists(self.file):
            yield None
            return
        with self._connected("rw") as database:  # SQLite settles for reading where it must
            database.execute("BEGIN")
            yield database if self._is_set_up(database) else None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that holds off other writers. Its changes are stored, all or none."""
        if self._is_shared:
            with suppress(OSError):  # SQLite will say that the file is read-only
                self._take_over()
        else:
            with suppress(OSError):  # SQLite will say that it cannot open the file
                self.file.parent.mkdir(parents=True, exist_ok=True)
        # In a sticky folder, Linux may refuse to open a colleague's file with the flag to create.
        with self._connected("rw" if os.path.lexists(self.file) else "rwc") as database:
            database.execute("BEGIN IMMEDIATE")
            if not self._is_set_up(database):
                for statement in self._format.schema:
                    database.execute(statement)
                database.execute(f"PRAGMA application_id = {self._format.application_id}")
                database.execute(f"PRAGMA user_version = {self._format.version}")
            yield database
            if self._is_shared:
                # After a crash, the next colleague to come has to play the journal back.
                share_like_folder(self._journal)
                share_like_folder(self.file)
            database.execute("COMMIT")

    def share(self) -> None:
        """Bring the permissions of an existing file into line with its folder's."""
        with self.reading() as database:
            if database and self._is_shared:
                share_like_folder(self.file)

    def _take_over(self) -> None:
        """Replace a file that only a colleague may write to with a copy that can be shared.

        Only a file's owner can change its permissions, but whoever may write to its folder can
        replace it. A file that is read-only even for its owner is meant to stay as it is.
        """
        if os.access(self.file, os.W_OK) or not os.access(self.file.parent, os.W_OK):
            return
        mode = self.file.lstat().st_mode
        if not stat.S_ISREG(mode) or not mode & stat.S_IWUSR:
            return
        with self.reading() as database:  # until it ends, nobody can commit
            if database is None:
                return
            before = self.file.stat()
            with atomic(self.file) as draft:
                with closing(sqlite3.connect(draft)) as copy:
                    database.backup(copy)
                draft.chmod(stat.S_IMODE(mode))
                share_like_folder(draft)
                if self._journal.exists() or not os.path.samestat(before, self.file.stat()):
                    raise BlockingIOError("A colleague is writing to the file.")

    @contextmanager
    def _connected(self, mode: str) -> Iterator[sqlite3.Connection]:
        # SQLite takes a network drive's server as the start of the path, and not as a host.
        address = f"file://{self.file.as_uri().removeprefix('file:').replace('///', '/', 1)}"
        try:
            with closing(
                sqlite3.connect(f"{address}?mode={mode}", _WAIT_S, isolation_level=None, uri=True)
            ) as database:
                yield database
        except ValidationError as error:
            raise self._damaged("a review in it cannot be read") from error
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", _DAMAGE[0]).startswith(_DAMAGE):
                raise self._damaged(str(error)) from error
            raise UnreachableError(f"{self.file} cannot be used: {_cause(error)}.") from error

    def _is_set_up(self, database: sqlite3.Connection) -> bool:
        """Return whether the file has its tables. Raise an error if it is not ours to use."""
        owner, version, changes = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if changes and owner != self._format.application_id:
            raise self._damaged("it is another program's database")
        if version > self._format.version:
            raise ReviewFileError(
                f"{self.file} comes from a newer napari-tsor (format {version}). Upgrade to use it."
            )
        return bool(changes)

    def _damaged(self, cause: str) -> ReviewFileError:
        return ReviewFileError(
            f"{self.file} is damaged ({cause}), and has been left as it is. Restore it from a "
            "backup, or move it away: what it holds is kept both beside the slides and on the "
            "computer where it was recorded."
        )


def _cause(error: sqlite3.Error) -> str:
    causes = {
        "FULL": "the disk is full",
        "IOERR": "the disk is full or failing, or its connection is lost",
        "READONLY": "it is read-only",
        "CANTOPEN": "its folder is read-only, or has gone",
        "BUSY": "another program is holding it",
    }
    return causes.get(error.sqlite_errorname.split("_")[1], str(error))
