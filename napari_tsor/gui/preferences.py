"""What the panels remember from one window to the next."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict

from napari_tsor.storage import data_dir, write_file

_FILE = "settings.json"
_FORMAT_VERSION = 2
# In format 1, settings.json held the model alone, and these files held the other keys.
_FORMAT_1_FILES = (_FILE, "worklist.json", "last-run.json")
_LOCK_TIMEOUT_S = 2


class Preferences(BaseModel):
    """The user's settings. Keys that a newer release has added are kept as they are."""

    model_config = ConfigDict(extra="allow", frozen=True)

    format_version: int = _FORMAT_VERSION
    model: Path | None = None
    """The folder of the model that was chosen last."""
    run: Path | None = None
    """The folder of the training run that was started last."""
    source: str = ""
    """The folder or table that was opened last as a worklist."""
    reviewer: str = ""
    """The name under which reviews are saved."""
    blind: bool = False
    """Whether answers are hidden. If this were lost, a new window would show them all."""


def load_preferences() -> Preferences:
    """Return the saved settings, with defaults in place of a missing or damaged file."""
    fields = _read(_FILE)
    if fields.get("format_version", 1) == 1:
        for name in _FORMAT_1_FILES:
            fields |= _read(name)
        fields["format_version"] = _FORMAT_VERSION
    return Preferences(**fields)


def save_preferences(**changes: object) -> None:
    """Save the given settings, and keep the rest as another panel or window has left them.

    A file that cannot be written is no error: the panels work without it.
    """
    file = data_dir() / _FILE
    with suppress(OSError), FileLock(file.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_S):
        fields = load_preferences().model_dump() | changes
        write_file(file, json.dumps(fields, default=str).encode())


def _read(name: str) -> dict[str, Any]:
    """Return the settings that one file states, or none if it is missing or damaged."""
    try:
        stored = Preferences.model_validate(json.loads((data_dir() / name).read_bytes()))
    except (OSError, ValueError):
        return {}
    return stored.model_dump(exclude_unset=True)
