"""Reading stage, pT and differentiation as ranks from mild to severe."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_tsor.crc.table.cell_values import key

ROMAN = ("0", "I", "II", "III", "IV")


def stage(cell: str, header: str = "") -> float:
    """Return a stage as 0 to 4, or NaN."""
    found = re.fullmatch(r"(?:[yp]{0,2}stage|uicc|ajcc|\W|_)*(iv|i{1,3}|[0-4]) ?[a-c]?", key(cell))
    if not found:
        return np.nan
    return float(found[1]) if found[1].isdigit() else ROMAN.index(found[1].upper())


def pt(cell: str, header: str = "") -> float:
    """Return a pT category as 0 to 4, or NaN. pTis is 0."""
    found = re.match(r"[ycpr]{0,3} ?t ?([0-4]|is)|([0-4])[a-d]?$", key(cell))
    return float((found[1] or found[2]).replace("is", "0")) if found else np.nan


def differentiation(cell: str, header: str = "") -> float:
    """Return 1 for well, 2 for moderately and 3 for poorly differentiated, or NaN."""
    text = key(cell)
    if found := re.fullmatch(r"(?:g|grade)? ?([1-4]|iv|i{1,3})", text):
        return min(3, stage(found[1]))
    # "High" is bad as a grade but good as differentiation, so it counts only as a grade.
    is_grade = "grad" in f"{header.casefold()} {text}"
    if "poor" in text or "undiff" in text or (is_grade and "high" in text):
        return 3
    if "mod" in text or (is_grade and "low" in text):
        return 2
    if "well" in text or "good" in text:
        return 1
    return np.nan


def is_metastatic(cell: str) -> bool:
    return re.fullmatch(r"[ycp]*m? ?1[a-d]?|y|yes|true|present", key(cell)) is not None


@dataclass(frozen=True)
class Factor:
    """A clinical factor that the model is compared with."""

    name: str
    rank: Callable[[str, str], float]
    """Gives the rank of a cell, from the cell and its column's header."""
    high_from: int
    """The lowest rank that counts as high risk."""
    groups: tuple[str, str]
    """The names of the low-risk and the high-risk group."""


FACTORS = {
    "pt": Factor("pT stage", pt, 4, ("pT3 or less", "pT4")),
    "differentiation": Factor("Differentiation", differentiation, 3, ("Well or moderate", "Poor")),
    "stage": Factor("Stage", stage, 3, ("Stage I–II", "Stage III–IV")),
}
