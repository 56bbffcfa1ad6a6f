"""Reading a spreadsheet's cells as numbers, however people type them."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from napari_tsor.crc.table import missing_codes
from napari_tsor.crc.types import Floats, Ints, Mask

_MISSING = re.compile(
    r"|[-–—?.]+|n[./]?[ad]\.?|nan|null|<na>|#.*[!?]|#n/?[av]|#nv|[-+]?inf(inity)?|missing"
    r"|\[?(unknown|not (available|applicable|known|reported|evaluated)|discrepancy)\]?",
    re.IGNORECASE,
)
_PERCENT = ("%", "\uff05")
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3} ?%?$"
_SHOWS_MARK = {
    mark: re.compile(
        rf"^(?!{_TWO_READINGS})[-+]?[\d{other} ']*[{mark}]\d+(e[-+]?\d+)? ?%?$"
        rf"|^[-+]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$",
        re.MULTILINE | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d., '’]*)\)|(\d[\d., '’]*)-")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


class AmbiguousNumberError(ValueError):
    """A number such as 1,234, where nothing shows whether the comma is a decimal mark."""


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, or says something like "NA" or "unknown"."""
    return _MISSING.fullmatch(cell) is not None


def key(cell: str) -> str:
    """Return a text that is equal for cells that mean the same: "Dead" and "dead", "1" and "01"."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")
    if not text.isprintable():  # large exports are read with their invisible characters
        text = "".join(filter(str.isprintable, text))
    whole = re.fullmatch(r"0*(\d+)([.,]0{1,2})?", text)
    return whole[1] if whole else text


def decimal_mark(cells: Sequence[str]) -> str | None:
    """Return the point or the comma, if the cells show one of them beyond doubt."""
    text = "\n".join(cells)
    shown = [mark for mark, pattern in _SHOWS_MARK.items() if pattern.search(text)]
    return shown[0] if len(shown) == 1 else None


def numbers(cells: Sequence[str], mark: str | None) -> tuple[Floats, Ints]:
    """Return the values, with NaN where there is none, and the places of other text.

    82% is 0.82, as in a spreadsheet.
    """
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
    if has_percentages(cells):
        values, unclear = _shares(values, np.array([cell.endswith(_PERCENT) for cell in cells]))
        strays = sorted(strays + unclear)
    return values, np.array(strays, dtype=int)


def has_percentages(cells: Sequence[str]) -> bool:
    text = "".join(cells)
    return any(sign in text for sign in _PERCENT) and any(cell.endswith(_PERCENT) for cell in cells)


def _shares(values: Floats, has_sign: Mask) -> tuple[Floats, list[int]]:
    """Return a column of percentages as shares, and the places of numbers that could be either."""
    usual = missing_codes.Usual.of(values)
    usual = replace(usual, low=min(usual.low, 0), high=max(usual.high, 100))
    values = missing_codes.without(values, missing_codes.codes_in(values, usual))
    signed, bare = has_sign & np.isfinite(values), ~has_sign & (np.abs(values) > 0)
    shares = np.round(values / 100, 14)
    # Among percentages, 75 has only lost its sign, but 0.75 may be 75% or 0.75%.
    if not bare.any() or np.abs(values[bare]).max() > 1:
        return shares, []
    if not signed.any() or bare.sum() > signed.sum():
        return np.where(has_sign, shares, values), []
    if np.median(np.abs(values[signed])) <= 2:
        return shares, []
    return np.where(bare, np.nan, shares), np.flatnonzero(bare).tolist()


def _number(cell: str, mark: str | None) -> float:
    text = unicodedata.normalize("NFKC", cell).removesuffix("%").strip().replace("\u2212", "-")
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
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
