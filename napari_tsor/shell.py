"""Commands that a user can paste into a terminal."""

import re
import shlex
import sys
from collections.abc import Sequence


def command_line(words: Sequence[str]) -> str:
    """Join words into a command, quoted for a POSIX shell or PowerShell so each stays text."""
    if sys.platform != "win32":
        return shlex.join(words)
    # PowerShell takes typographic quotes for quotes too.
    doubled = (re.sub("(['\u2018-\u201b])", r"\1\1", word) for word in words)
    return " ".join(word if re.fullmatch(r"[\w.-]+", word) else f"'{word}'" for word in doubled)
