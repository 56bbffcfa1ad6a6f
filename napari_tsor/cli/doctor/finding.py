"""One line of the doctor's report."""

import sys
from dataclasses import dataclass
from typing import Literal

from napari_tsor.shell import command_line


@dataclass(frozen=True)
class Finding:
    """The result of one check, with what to do about it."""

    state: Literal["ok", "note", "FAULT"]
    subject: str
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        line = f"{self.state:<6}{self.subject}: {self.detail}"
        return "\n      ".join([line, *self.remedy.splitlines()])


def pip(*words: str) -> str:
    """Return a pip command for this very Python, since another one's pip is a usual fault."""
    command = command_line([sys.executable, "-m", "pip", *words])
    if sys.platform == "win32":
        return f"& {command}"  # PowerShell takes a quoted path for text
    return command
