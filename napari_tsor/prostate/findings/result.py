"""What grading says about one slide."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.findings.types import Findings, ModelOutput
from napari_tsor.prostate.gleason import grade_name
from napari_tsor.slides.source import PixelSize

Status = Literal["graded", "review", "refused", "failed"]


@dataclass(frozen=True)
class SlideGrade:
    """A result without its maps. `isup` and `probabilities` are None for `refused` and `failed`."""

    slide: str
    path: Path
    status: Status
    reason: str
    model: str
    notes: tuple[str, ...] = ()
    """Caveats that belong beside the result, whatever its status."""
    isup: int | None = None
    probabilities: tuple[float, ...] | None = None
    """Of ISUP 0 to 5."""
    pixel_size: PixelSize | None = None
    tissue_mm2: float | None = None
    distance: float | None = None
    """From the model's training tissue, where 1 is usual for its held-out slides."""
    synthetic: bool = False
    fingerprint: str | None = None
    runtime: str | None = None

    @property
    def p_cancer(self) -> float | None:
        return None if self.probabilities is None else 1 - self.probabilities[0]


@dataclass(frozen=True)
class SlideResult(SlideGrade):
    checksum: str | None = field(default=None, repr=False, compare=False)
    """Of the slide's files as they were graded. It is the key of a stored result, not a part."""
    attention: AttentionMap | None = field(default=None, repr=False, compare=False)
    """None without a grade."""
    findings: Findings | None = field(default=None, repr=False, compare=False)
    """With every grade, and for a specimen that is refused for not being a needle biopsy."""
    reading: ModelOutput | None = field(default=None, repr=False, compare=False)

    @property
    def is_contradicted(self) -> bool:
        """Whether the pattern map gives another grade than `isup`."""
        if self.findings is None or self.isup is None:
            return False
        return self.findings.totals.map_score.isup != self.isup

    @property
    def headline(self) -> str:
        if self.isup is None:
            return "No grade"
        if self.findings is None or not self.is_contradicted:
            return grade_name(self.isup)
        low, high = sorted((self.isup, self.findings.totals.map_score.isup))
        either = f"grade group {low} or {high}" if low else f"benign or grade group {high}"
        return f"Unsettled: {either}"


def percent(probability: float) -> str:
    """Never "0%" or "100%": no model is certain."""
    return (
        "<1%" if probability < 0.005 else ">99%" if probability >= 0.995 else f"{probability:.0%}"
    )
