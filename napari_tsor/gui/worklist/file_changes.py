"""Noticing that a listed slide's file has changed, and telling the user."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_tsor.prostate.review.worklist import Entry
from napari_tsor.tables import quoted


@dataclass(frozen=True)
class FileChange:
    """A slide whose file no longer holds what it did."""

    entry: Entry
    is_same_slide: bool
    """True for another copy of the same slide, such as a repaired one. It keeps its reviews."""


class _FileState(NamedTuple):
    stamp: str
    fingerprint: str | None
    checksum: str


class FileChanges:
    """Remembers each entry's file, since `Worklist.identify` updates entries from any thread."""

    def __init__(self) -> None:
        self._known: dict[Entry, _FileState] = {}

    def take(self, entries: Iterable[Entry]) -> list[FileChange]:
        """Return the changes since the last call. No file is read."""
        changes = []
        for entry in entries:
            before = self._known.get(entry)
            if before and before.stamp == entry.stamp and (before.checksum or not entry.checksum):
                continue
            if not entry.stamp:
                continue
            now = self._known[entry] = _FileState(entry.stamp, entry.fingerprint, entry.checksum)
            if before and _may_differ(before, now):
                changes.append(FileChange(entry, now.fingerprint == before.fingerprint))
        return changes


def _may_differ(before: _FileState, now: _FileState) -> bool:
    """Return whether the content may differ. A new date alone is no change, if that is known."""
    if before.stamp == now.stamp:
        return False
    return not before.checksum or before.checksum != now.checksum


def describe_changes(changes: Sequence[FileChange]) -> str:
    """Return what the user is told of changed files."""
    replaced = [change.entry.listed.name for change in changes if not change.is_same_slide]
    copies = [change.entry.listed.name for change in changes if change.is_same_slide]
    sentences = []
    if replaced:
        sentences.append(
            f"{_have_changed(replaced)}. Any earlier review belongs to the earlier file, and does "
            "not count for the new one."
        )
    if copies:
        sentences.append(
            f"{_have_changed(copies)} to another copy of the same slide. Your review stays, and "
            "the picture and the model’s result are renewed."
        )
    return " ".join(sentences)


def _have_changed(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"The file of {quoted(names)} has changed"
    return f"The files of {quoted(names)} have changed"
