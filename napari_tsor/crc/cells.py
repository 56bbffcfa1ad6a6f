"""What a cell says: a number as people type it, a code, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from napari_tsor.crc.arrays import Floats, Ints

_MISSING = re.compile(
    r"|[-–—?.]+|n[./]?[ad]\.?|nan|null|<na>|#.*[!?]|#n/?[av]|#nv|[-+]?inf(inity)?|missing"
    r"|\[?(unknown|not (available|applicable|known|reported))\]?",
    re.IGNORECASE,
)
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3} ?%?$"
_SHOWS_MARK = {
    mark: re.compile(
        rf"^(?!{_TWO_READINGS})[-+]?[\d{other} ']*[{mark}]\d+(e[-+]?\d+)? ?%?$"
        rf"|^[-+]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$",
        re.MULTILINE | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


class AmbiguousNumberError(ValueError):
    """Such as 1,234 where nothing shows whether the comma is a decimal mark."""


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def key(cell: str) -> str:
    """Equal for cells that mean the same: "Dead" and "dead", or "1", "01" and "1.0"."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")
    whole = re.fullmatch(r"0*(\d+)([.,]0{1,2})?", text)
    return whole[1] if whole else text


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The point or the comma, if the cells show one of them beyond doubt."""
    text = "\n".join(cells)
    shown = [mark for mark, pattern in _SHOWS_MARK.items() if pattern.search(text)]
    return shown[0] if len(shown) == 1 else None


def numbers(cells: Sequence[str], mark: str | None) -> tuple[Floats, Ints]:
    """The values, with NaN where there is none, and the places of cells that hold other text."""
    values = None
    if mark != "," and "_" not in "".join(cells):
        with suppress(ValueError):
            values = np.array(cells, dtype=float)
    if values is None:
        known = {cell: _number(cell, mark) for cell in dict.fromkeys(cells)}
        values = np.array([known[cell] for cell in cells], dtype=float)
    values[~np.isfinite(values)] = np.nan
    empty = np.flatnonzero(np.isnan(values)).tolist()
    strays = [place for place in empty if not is_missing(cells[place])]
    return values, np.array(strays, dtype=int)


def _number(cell: str, mark: str | None) -> float:
    text = unicodedata.normalize("NFKC", cell).removesuffix("%").strip().replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(text):
        between = grouped[1]
        could_be_decimal = between in ".," and not (grouped[2] or grouped[3])
        if could_be_decimal and between == "," and mark is None:
            raise AmbiguousNumberError(cell)
        if not (could_be_decimal and between == (mark or ".")):
            text = text.replace(between, "")
    try:
        return np.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return np.nan
