"""Record who has seen the answer for which slide, so that no later reading passes for blind.

Like a review, this belongs to the slide's content, and is kept both on the reviewer's computer
and beside the slides. It holds whatever the model and wherever the answer was shown.
"""

import getpass
import threading
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.prostate.review.database import Database, Format
from napari_tsor.storage import data_dir

SEEN_FILE = "tsor-seen.sqlite"
_FORMAT = Format(
    application_id=int.from_bytes(b"TSOS"),
    version=1,
    schema=[
        """CREATE TABLE seen (
            fingerprint TEXT NOT NULL, reviewer TEXT NOT NULL, PRIMARY KEY (fingerprint, reviewer)
        ) WITHOUT ROWID"""
    ],
)
_ANYONE = ""
_Row = tuple[str, str]


class Exposures:
    """The record of which answers have been shown to whom. Several threads may use it at once.

    An answer that was shown with no reviewer named, or under the login name that the Worklist
    starts with, counts for everyone who uses this account: it cannot be known who saw it.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._personal = Database(data_dir() / SEEN_FILE, _FORMAT, is_shared=False)
        self._shared = Database(folder / SEEN_FILE, _FORMAT, is_shared=True) if folder else None
        self._noted: set[_Row] = set()
        self._unsaved: set[_Row] = set()
        self._unshared: set[_Row] = set()
        self._lock = threading.Lock()

    def add(self, fingerprints: Iterable[str | None], reviewer: str | None = None) -> None:
        """Record on this computer that these slides' answers have been shown."""
        rows = {(slide, _plain(reviewer or _ANYONE)) for slide in fingerprints if slide}
        with self._lock:
            new = rows - self._noted
            if not new:
                return
            self._noted |= new
            self._unsaved |= new
            self._unshared |= new
        self._store(self._personal, self._unsaved)

    def share(self) -> None:
        """Copy what has been added to the slides' folder, which may be slow to reach."""
        self._store(self._personal, self._unsaved)
        if self._shared:
            self._store(self._shared, self._unshared)

    def catch_up(self, fingerprints: Container[str | None]) -> None:
        """Copy to the folder what was shown of its slides through other folders and panels."""
        if self._shared:
            with suppress(TsorError):
                self._shared.share()
                missing = _rows(self._personal) - _rows(self._shared)
                with self._lock:
                    self._unshared.update(row for row in missing if row[0] in fingerprints)
            self.share()

    def has_seen(self, fingerprint: str, reviewer: str) -> bool:
        """Return whether the answer was shown. It raises a TsorError if that cannot be known."""
        name = _plain(reviewer)
        on_this_account = {name, _ANYONE, _plain(login_name())}
        if any((fingerprint, one) in self._noted for one in on_this_account):
            return True
        if not on_this_account.isdisjoint(_names(self._personal, fingerprint)):
            return True
        return self._shared is not None and name in _names(self._shared, fingerprint)

    def _store(self, file: Database, waiting: set[_Row]) -> None:
        """Write the waiting rows. Those that cannot be written now wait for the next call."""
        with self._lock:
            rows = set(waiting)
        if not rows:
            return
        with suppress(TsorError):
            with file.writing() as database:
                database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?)", rows)
            with self._lock:
                waiting -= rows


def login_name() -> str:
    """Return the name that reviews are saved under until the user types another."""
    with suppress(OSError, KeyError, ImportError):  # the system knows of no name
        return getpass.getuser()
    return "Reviewer"


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _rows(file: Database) -> set[_Row]:
    """Return the rows that name a reviewer. The others mean nothing on another computer."""
    with file.reading() as database:
        query = "SELECT fingerprint, reviewer FROM seen WHERE reviewer != ?"
        return set(database.execute(query, [_ANYONE])) if database else set()


def _names(file: Database, fingerprint: str) -> set[str]:
    with file.reading() as database:
        query = "SELECT reviewer FROM seen WHERE fingerprint = ?"
        return {row[0] for row in database.execute(query, [fingerprint])} if database else set()
