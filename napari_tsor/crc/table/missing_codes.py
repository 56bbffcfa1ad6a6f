"""Numbers such as -999 that stand for "missing", told apart from real measurements."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_tsor.crc.types import Floats

_SMALL = (1, 7, 8, 9, 9.99, 77, 88, 97, 98, 99, 99.9, 99.99)
_LARGE = (777, 888, 997, 998, 999, 999.9, 999.99, 7777, 8888, 9998, 9999, 9999.9, 9999.99)
_HUGE = (99999, 999999, 9999999, 99999999, 999999999)
CODES = (*(-code for code in (*_SMALL, *_LARGE, *_HUGE)), 99, *_LARGE, *_HUGE)
_CODES = np.array(CODES, dtype=float)
_FEWEST_TO_JUDGE_BY = 5


@dataclass(frozen=True)
class Usual:
    """What is known of a column's real values."""

    low: float
    high: float
    count: int
    most_repeats: int | None = None
    """How often the commonest value other than zero occurs, if that was counted."""
    codes: tuple[float, ...] = ()
    """Those that are known to mean "missing" in this column."""

    @classmethod
    def of(cls, values: Floats) -> "Usual":
        """Describe the values that are known and could not be a code."""
        rest = values[np.isfinite(values) & ~np.isin(values, _CODES)]
        repeats = np.unique(rest[rest != 0], return_counts=True)[1].max(initial=1)
        return cls(rest.min(initial=np.inf), rest.max(initial=-np.inf), len(rest), int(repeats))


def candidates(values: Floats) -> dict[float, int]:
    """Count each value that could be a code."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    possible = _CODES[(low <= _CODES) & (high >= _CODES)].tolist()
    return {code: count for code in possible if (count := int(np.count_nonzero(values == code)))}


def codes_among(counts: Mapping[float, int], usual: Usual) -> list[float]:
    """Return the candidates that do not fit among the column's real values."""
    return [code for code, count in counts.items() if _is_code(code, count, usual)]


def codes_in(values: Floats, usual: Usual | None = None) -> list[float]:
    """Return the codes in a column, judged by `usual` or else by the column's other values."""
    counts = candidates(values)
    return codes_among(counts, usual or Usual.of(values)) if counts else []


def without(values: Floats, codes: list[float]) -> Floats:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _is_code(code: float, count: int, usual: Usual) -> bool:
    if code in usual.codes:
        return True
    if usual.count < _FEWEST_TO_JUDGE_BY:
        return code <= -99 or code >= 9999
    # No measurement lands on exactly 999 again and again while the others all differ.
    if abs(code) > 100 and usual.most_repeats and count >= 3 * usual.most_repeats:
        return True
    width = usual.high - usual.low
    if code < 0:
        if usual.low >= 0:
            is_loss_neutral_gain = code == -1 and usual.low == 0 and usual.high in (1, 2)
            return not (is_loss_neutral_gain and (usual.most_repeats or 0) > usual.count / 10)
        return usual.low - code > (width if code > -99 else width / 5)
    if code == 99:
        return code > 2 * usual.high
    return code - usual.high > (0 if code >= 9999 else width / 5)
