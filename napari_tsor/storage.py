"""Where things are kept, and how they are written so that a crash leaves nothing half done."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import platformdirs

from napari_tsor.errors import TsorError, describe, is_disk_full

if TYPE_CHECKING:
    from pydantic import BaseModel

_Stored = TypeVar("_Stored", bound="BaseModel")
_APP = "napari-tsor"
DRAFT_NAME = r"\.[0-9a-f]{12}(\.\w+)?"
"""Matches the name of a file or folder that is still being written."""


def data_dir() -> Path:
    """Return the folder of the demo, the panels' settings and the user's copy of their reviews."""
    return _user_dir("data", platformdirs.user_data_path(_APP, appauthor=False))


def cache_dir() -> Path:
    """Return the folder of the caches, whose loss costs only time."""
    return _user_dir("cache", platformdirs.user_cache_path(_APP, appauthor=False))


def _user_dir(name: str, default: Path) -> Path:
    home = os.environ.get("TSOR_HOME")
    return Path(home) / name if home else default


def prepare_output(target: Path, *, overwrite: bool) -> None:
    """Fail now, and not after the work, if `target` is taken or cannot be written."""
    if target.exists() and not overwrite:
        raise TsorError(f"{target} already exists. Choose another folder, or pass --overwrite.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise TsorError(f"Cannot write to {target.parent}: {error.strerror}.") from error


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder to, which becomes `target` once it is whole.

    A folder that holds anything is never replaced; `replacing_files` writes into one.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with _draft(target.parent, target) as draft:
        yield draft
        _flush(draft)
        draft.replace(target)


@contextmanager
def replacing_files(folder: Path, job: str, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield an empty draft folder, whose files move into `folder` together once all are written.

    Files that the same `job` wrote there before, and does not write again, are removed unless
    someone has edited them. Every other file stays. If anything fails, `folder` stays as it was.
    Without `overwrite`, a name that is already taken is an error.
    """
    list_name = file_list_name(job)
    is_new = not folder.exists()
    with atomic(folder) if is_new else _draft(folder, folder) as draft:
        draft.mkdir()
        yield draft
        files = {file.relative_to(draft).as_posix(): sha256_of(file) for file in _files_in(draft)}
        (draft / list_name).write_text(json.dumps({"format_version": 1, "files": files}))
        if is_new:
            return
        for name in files:
            if (folder / name).is_dir():
                raise TsorError(f"{folder / name} is a folder, where a file has to go. Rename it.")
            prepare_output(folder / name, overwrite=overwrite)
        _flush(draft)
        outdated = unedited_files(folder, job) if overwrite else []
        _swap(folder, draft, new=[*files, list_name], old=outdated)


@contextmanager
def _draft(parent: Path, target: Path) -> Iterator[Path]:
    """Yield a hidden path in `parent`, and remove whatever is left there afterwards."""
    draft = parent / f".{uuid.uuid4().hex[:12]}{target.suffix}"
    try:
        yield draft
    except OSError as error:
        if is_disk_full(error):  # which otherwise names no file, or only the draft
            error.filename = str(target)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def _files_in(path: Path) -> list[Path]:
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in candidates if file.is_file()]


def _flush(draft: Path) -> None:
    for file in _files_in(draft):
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())


def file_list_name(job: str) -> str:
    """Return the name of the hidden file that lists what a job wrote to a folder."""
    return f".{job}-files.json"


def unedited_files(folder: Path, job: str) -> list[str]:
    """Return the names of the files that a job wrote to a folder, and nobody has changed."""
    file_list = folder / file_list_name(job)
    try:
        checksums = dict(json.loads(file_list.read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return []
    names = []
    for name, checksum in checksums.items():
        file = folder / name
        is_inside = not Path(name).anchor and ".." not in Path(name).parts
        if is_inside and file.is_file() and sha256_of(file) == checksum:
            names.append(name)
    return names


def _swap(folder: Path, draft: Path, new: Sequence[str], old: Sequence[str]) -> None:
    """Move the old files out and the new ones in, or undo every move."""
    # All old files leave first, so that a kill leaves no mixture. They then lie in plain sight.
    aside = folder / f"replaced-{uuid.uuid4().hex[:12]}"
    leaving = [name for name in dict.fromkeys([*old, *new]) if os.path.lexists(folder / name)]
    moves = [(folder / name, aside / name) for name in leaving]
    moves += [(draft / name, folder / name) for name in new]
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            shutil.move(target, source)
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def write_file(target: Path, content: bytes) -> None:
    """Write a file whole, or not at all."""
    with atomic(target) as draft:
        draft.write_bytes(content)


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed process left in a folder. The caller must hold its lock."""
    for draft in folder.glob(".*"):
        if not re.fullmatch(DRAFT_NAME, draft.name):
            continue
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def read_versioned(file: Path, kind: type[_Stored], error_type: type[TsorError]) -> _Stored:
    """Read a JSON file as a pydantic model, and refuse a newer `format_version` than its own."""
    try:
        fields = json.loads(file.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > kind.model_fields["format_version"].default:
            raise error_type(
                f"{file} comes from a newer napari-tsor (format {version}). Upgrade to use it."
            )
        return kind.model_validate(fields)
    except (OSError, ValueError) as error:
        cause = describe(error) or f"{error}."
        raise error_type(f"{file} is damaged or cannot be read: {cause}") from error


def sha256_of(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()
