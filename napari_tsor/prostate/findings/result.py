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
    """The part of a `SlideResult` that needs no arrays. Its fields are described there."""

    slide: str
    path: Path
    status: Status
    reason: str
    model: str
    notes: tuple[str, ...] = ()
    isup: int | None = None
    probabilities: tuple[float, ...] | None = None
    pixel_size: PixelSize | None = None
    tissue_mm2: float | None = None
    distance: float | None = None
    synthetic: bool = False
    fingerprint: str | None = None
    runtime: str | None = None

    @property
    def p_cancer(self) -> float | None:
        return None if self.probabilities is None else 1 - self.probabilities[0]


@dataclass(frozen=True)
class SlideResult(SlideGrade):
    """The result of grading one slide.

    Attributes
    ----------
    slide : str
        The file's name without its extension.
    path : Path
        The slide's file.
    status : {"graded", "review", "refused", "failed"}
        Whether there is a grade, and whether it can be trusted.
    reason : str
        Why the status is not "graded".
    model : str
        The model's name.
    notes : tuple of str
        Caveats that belong beside the result, whatever its status.
    isup : int or None
        The grade, from 0 to 5. It is None for "refused" and "failed".
    probabilities : tuple of float or None
        The probabilities of ISUP 0 to 5.
    p_cancer : float or None
        The probability of any cancer.
    pixel_size : PixelSize or None
        The microns per pixel that were used.
    tissue_mm2 : float or None
        The area of tissue that was found.
    distance : float or None
        How unlike the model's training tissue this is. 1 is usual for its held-out slides.
    synthetic : bool
        Whether the slide or the model's training data is generated.
    fingerprint : str or None
        Identifies the slide by its content.
    checksum : str or None
        Changes with any change to the slide's files.
    runtime : str or None
        The device and precision that were used.
    attention : AttentionMap or None
        Where the model looked. It is None without a grade.
    findings : Findings or None
        The pattern map, cores and foci. A specimen that is no needle biopsy has them too.
    reading : ModelOutput or None
        The model's own output, before any correction.
    """

    checksum: str | None = field(default=None, repr=False, compare=False)
    attention: AttentionMap | None = field(default=None, repr=False, compare=False)
    findings: Findings | None = field(default=None, repr=False, compare=False)
    reading: ModelOutput | None = field(default=None, repr=False, compare=False)

    @property
    def is_contradicted(self) -> bool:
        """Whether the pattern map gives another grade than `isup`."""
        if self.findings is None or self.isup is None:
            return False
        return self.findings.totals.map_score.isup != self.isup

    @property
    def headline(self) -> str:
        """The grade in words, or both readings if the map contradicts it."""
        if self.isup is None:
            return "No grade"
        if self.findings is None or not self.is_contradicted:
            return grade_name(self.isup)
        low, high = sorted((self.isup, self.findings.totals.map_score.isup))
        either = f"grade group {low} or {high}" if low else f"benign or grade group {high}"
        return f"Unsettled: {either}"


def percent(probability: float) -> str:
    """Format a probability, never as "0%" or "100%", since no model is certain."""
    if probability < 0.005:
        return "<1%"
    if probability >= 0.995:
        return ">99%"
    return f"{probability:.0%}"
