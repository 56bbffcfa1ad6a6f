"""A worklist's reviews. Each is kept twice: beside the slides, and on the reviewer's computer.

The first travels with the folder and is shared with colleagues. The second serves a folder that
is read-only or full, and finds a slide's reviews through whichever folder or table it is opened.
"""

import os
import threading
from collections.abc import Container, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from napari_tsor.prostate.review.database import ReviewFileError, UnreachableError
from napari_tsor.prostate.review.exposure import Exposures
from napari_tsor.prostate.review.merging import merge
from napari_tsor.prostate.review.records import Review, Reviews
from napari_tsor.prostate.review.review_file import ReviewLog
from napari_tsor.storage import data_dir

REVIEW_FILE = "tsor-reviews.sqlite"
_NONE = Reviews()


@dataclass(frozen=True)
class Saved:
    """What the reviewer should be told after a review was saved."""

    clashes: tuple[str, ...] = ()
    """Another window's changes, for which a part of this one was left out."""
    warning: str = ""


class ReviewStore:
    """Reads and saves the reviews of a folder's slides. Several threads may use it at once."""

    def __init__(self, folder: Path, *, is_read_later: bool = False) -> None:
        self._folder = folder.absolute()
        self.shared = ReviewLog(self._folder / REVIEW_FILE, is_shared=True)
        self.personal = ReviewLog(data_dir() / REVIEW_FILE, is_shared=False)
        self.exposures = Exposures(self._folder)
        self._latest: dict[str, Reviews] = {}
        self._ids: set[str] = set()
        self._lock = threading.RLock()
        if not is_read_later:
            self.refresh()

    def of(self, fingerprint: str | None) -> Reviews:
        """Return each reviewer's latest review of a slide."""
        return self._latest.get(fingerprint or "", _NONE)

    def refresh(self) -> bool:
        """Take in what other windows have saved, and say whether there was anything."""
        with self._lock:
            before = len(self._ids)
            for log in (self.personal, self.shared):
                self._take(log.news(self._ids))
            return len(self._ids) != before

    def history(self, fingerprint: str) -> list[Review]:
        """Return every saved review of a slide from both files, oldest first."""
        both = (*self.personal.history(fingerprint), *self.shared.history(fingerprint))
        return sorted({review.id: review for review in both}.values(), key=_age)

    def save(self, seen: Reviews, edited: Review) -> Saved:
        """Store what differs between `edited` and the reviews that it was made from.

        It raises UnreachableError only if neither file can be written.
        """
        faults: dict[ReviewLog, Exception] = {}
        with self._lock, ExitStack() as everything:
            held = {}
            for log in (self.personal, self.shared):
                try:
                    transaction = everything.enter_context(ExitStack())
                    held[log] = transaction, transaction.enter_context(log.writing(self._folder))
                except (UnreachableError, ReviewFileError) as fault:
                    faults[log] = fault
                with suppress(UnreachableError, ReviewFileError):
                    self._take(log.news(self._ids))
            stored = self.of(edited.fingerprint)
            review, clashes = merge(seen, edited, stored, _moment_after(stored))
            for log, (transaction, rows) in held.items():
                rows.append(review)
                try:
                    transaction.close()
                except (UnreachableError, ReviewFileError) as fault:
                    faults[log] = fault
            if len(faults) == 2:
                raise UnreachableError(f"Not saved. {' '.join(map(str, faults.values()))}")
            self._take([review])
        where = "on this computer" if self.shared in faults else "beside the slides"
        warning = "".join(f"Saved {where} only. {fault}" for fault in faults.values())
        return Saved(tuple(clashes), warning)

    def catch_up(self, fingerprints: Container[str | None]) -> None:
        """Copy to the folder the reviews that were made in it and that its file lacks.

        Only the slides that are in it now count: a drive letter or an inbox has many uses.
        """
        self.exposures.catch_up(fingerprints)
        with suppress(UnreachableError):
            self.shared.database.share()
            if missing := self.personal.ids() - self.shared.ids():
                made = self.personal.made_in(self._folder)
                late = [r for r in made if r.id in missing and r.fingerprint in fingerprints]
                if late:
                    with self.shared.writing(self._folder) as rows:
                        rows += late

    def _take(self, reviews: Iterable[Review]) -> None:
        for review in reviews:
            self._ids.add(review.id)
            known = self.of(review.fingerprint)
            earlier = known.by(review.reviewer)
            if earlier is None or _age(earlier) < _age(review):
                others = [other for other in known.each if other is not earlier]
                self._latest[review.fingerprint] = Reviews(
                    tuple(sorted([*others, review], key=_age))
                )


def reviews_of(slide: Path, fingerprint: str) -> Reviews:
    """Return one slide's reviews, from this computer and from the nearest review file above it."""
    folders = (one for one in slide.absolute().parents if os.path.lexists(one / REVIEW_FILE))
    history = ReviewStore(next(folders, slide.parent), is_read_later=True).history(fingerprint)
    latest = {review.reviewer: review for review in history}
    return Reviews(tuple(sorted(latest.values(), key=_age)))


def _age(review: Review) -> tuple[datetime | None, str]:
    return review.saved, review.id


def _moment_after(stored: Reviews) -> datetime:
    """Return the present time, or just after the last save if this computer's clock is behind."""
    earlier = (review.saved + timedelta(microseconds=1) for review in stored.each if review.saved)
    return max([datetime.now(UTC), *earlier])
