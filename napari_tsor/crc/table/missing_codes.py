"""Numbers such as -999 that stand for "missing", told apart from real measurements."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_tsor.crc.types import Floats

_SMALL = (1, 7, 8, 9, 9.99, 77, 88, 97, 98, 99, 99.9, 99.99)
_LARGE = (777, 888, 997, 998, 999, 999.9, 999.99, 6666, 7777, 8888, 9996, 9997, 9998, 9999)
_HUGE = (9999.9, 9999.99, 77777, 88888, 99998, 99999, 999999, 9999999, 99999999, 999999999)
_ONLY_NEGATIVE = (
    55, 66, 111, 222, 333, 444, 555, 666, 900, 990, 995, 996, 1000, 1111, 2222, 3333, 4444, 5555,
    9000, 9990, 9995, 10000, 32767, 32768, 100000, 1000000,
)  # fmt: skip
CODES = (*(-code for code in (*_SMALL, *_LARGE, *_HUGE, *_ONLY_NEGATIVE)), 99, *_LARGE, *_HUGE)
_CODES_IF_REPEATED = (-2, -3, -4, -5, -6)
_CANDIDATES = np.array((*CODES, *_CODES_IF_REPEATED), dtype=float)
_FEWEST_TO_JUDGE_BY = 5
_REPEATED = 3
_CHANGE_HEADER = re.compile(r"\b(change|delta|diff|difference|gain|loss|minus|net|shift)\b")


@dataclass(frozen=True)
class Usual:
    """What is known of a column's real values."""

    low: float
    high: float
    count: int
    most_repeats: int | None = None
    """How often the commonest value other than zero occurs, if that was counted."""
    codes: tuple[float, ...] = ()
    """The numbers that are known to mean "missing" in this column."""
    is_change: bool = False
    """Whether the column holds changes that run down to zero, so that -1 can be real."""

    @classmethod
    def of(cls, values: Floats, header: str = "") -> Self:
        """Describe the values that are known and could not be a code.

        `header` is in lower-case words, and may show that the column holds changes.
        """
        rest = values[np.isfinite(values) & ~np.isin(values, _CANDIDATES)]
        repeats = np.unique(rest[rest != 0], return_counts=True)[1].max(initial=1)
        is_change = bool(_CHANGE_HEADER.search(header) and np.any(rest == 0))
        low, high = rest.min(initial=np.inf), rest.max(initial=-np.inf)
        return cls(low, high, len(rest), int(repeats), is_change=is_change)

    def including(self, value: float) -> Self:
        """Return the description with its range widened to hold one more real value."""
        return replace(self, low=min(self.low, value), high=max(self.high, value))


def candidates(values: Floats) -> dict[float, int]:
    """Count each value that could be a code."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    possible = _CANDIDATES[(low <= _CANDIDATES) & (high >= _CANDIDATES)].tolist()
    counts = {code: int(np.count_nonzero(values == code)) for code in possible}
    return {code: count for code, count in counts.items() if count}


def codes_among(counts: Mapping[float, int], usual: Usual) -> list[float]:
    """Return the candidates that do not fit among the column's real values."""
    # Several small negative numbers are the lower tail of a measurement that comes near zero.
    comes_near_zero = usual.low <= 2 or usual.count < _FEWEST_TO_JUDGE_BY
    is_tail = sum(value in counts for value in (-1, *_CODES_IF_REPEATED)) > 1
    doubtful = set(counts)
    for value in doubtful.intersection(_CODES_IF_REPEATED).difference(usual.codes):
        if comes_near_zero and (is_tail or counts[value] < _REPEATED):
            doubtful.remove(value)
            usual = usual.including(value)
    for value in sorted(doubtful, key=abs):
        if not _is_code(value, counts[value], usual):
            doubtful.remove(value)
            usual = usual.including(value)
    return [value for value in counts if value in doubtful]


def codes_in(values: Floats, usual: Usual | None = None, header: str = "") -> list[float]:
    """Return the codes in a column, judged by `usual` or else by the column's other values."""
    counts = candidates(values)
    if not counts:
        return []
    return codes_among(counts, usual or Usual.of(values, header))


def without(values: Floats, codes: list[float]) -> Floats:
    """Return the values with NaN in place of the codes."""
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _is_code(value: float, count: int, usual: Usual) -> bool:
    if value in usual.codes:
        return True
    if usual.count < _FEWEST_TO_JUDGE_BY:
        return value <= -99 or value >= 9999
    # No measurement lands on exactly 999 again and again while the others all differ.
    if abs(value) > 100 and usual.most_repeats and count >= _REPEATED * usual.most_repeats:
        return True
    if value < 0 <= usual.low:
        return not (value == -1 and _could_hold_minus_one(usual))
    width = usual.high - usual.low
    gap = usual.low - value if value < 0 else value - usual.high
    if value >= 9999:
        return gap > 0
    if value <= -99 or value > 99:
        return gap > width / 5
    if count >= _REPEATED and gap > max(width / 4, 2):
        return True
    if value == 99:  # a skewed percentage can reach it once, far above the other values
        return value > (5 if count == 1 else 2) * usual.high
    return gap > width


def _could_hold_minus_one(usual: Usual) -> bool:
    is_mostly_tied = (usual.most_repeats or 0) > usual.count / 10
    is_loss_neutral_gain = usual.low == 0 and usual.high in (1, 2) and is_mostly_tied
    return is_loss_neutral_gain or usual.is_change
