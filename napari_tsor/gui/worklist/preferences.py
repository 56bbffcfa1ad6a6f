"""What the worklist remembers from one window to the next."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from napari_tsor.errors import TsorError
from napari_tsor.prostate.review.exposure import login_name
from napari_tsor.storage import data_dir, read_versioned, write_file


class Preferences(BaseModel):
    format_version: Literal[1] = 1
    reviewer: str = ""
    blind: bool = False
    """Kept, or opening the window again would show every answer."""
    source: str = ""

    @classmethod
    def load(cls) -> "Preferences":
        kept = cls()
        with suppress(TsorError):
            kept = read_versioned(_file(), cls, TsorError)
        kept.reviewer = kept.reviewer or login_name()
        return kept

    def save(self) -> None:
        with suppress(OSError, ValueError):
            write_file(_file(), self.model_dump_json().encode())


def _file() -> Path:
    return data_dir() / "worklist.json"
