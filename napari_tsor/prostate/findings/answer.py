"""A slide's result in brief, as a worklist lists it and a review records it."""

import hashlib
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.result import SlideResult, Status
from napari_tsor.prostate.findings.statement import statement
from napari_tsor.prostate.gleason import Gleason, grade_name, parse_gleason

UNGRADABLE = "Cannot be graded"


class FrozenRecord(BaseModel):
    """The base of stored records, which cannot be changed and refuse unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Grade(FrozenRecord):
    """A grade group, with its Gleason score where that is known."""

    isup: int | None = Field(default=None, ge=0, le=5)
    gleason: str | None = None
    """Such as "3+4". None if the slide is benign, or has only a grade group."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.gleason and parse_gleason(self.gleason).isup != self.isup:
            raise ValueError(f"Gleason {self.gleason} is not ISUP {self.isup}")
        return self

    @staticmethod
    def of(score: Gleason) -> "Grade":
        """Return the grade that a Gleason score gives."""
        return Grade(isup=score.isup, gleason=str(score) if score.isup else None)

    def severity(self) -> tuple[int, bool, str]:
        """Return a key that sorts grades from benign to worst."""
        return self.isup or 0, "5" in (self.gleason or ""), self.gleason or ""

    def agrees_with(self, other: "Grade") -> bool:
        """Return whether the groups are equal, and the scores too where both have one."""
        scores = {self.gleason, other.gleason} - {None}
        return self.isup == other.isup and len(scores) < 2

    def describe(self) -> str:
        if self.isup is None:
            return UNGRADABLE
        return grade_name(self.isup) + (f" ({self.gleason})" if self.gleason else "")


class Answer(Grade):
    """What a model said about a slide. It has no grade where none may be printed."""

    model: str
    key: str
    """Identifies the model's weights and the settings."""
    status: Status
    headline: str = "No grade"
    reason: str = ""
    notes: tuple[str, ...] = ()
    p_cancer: float | None = None
    confidence: float | None = None
    """The probability of the grade."""
    worst: int | None = None
    """The higher of the slide's grade and its map's."""
    highest_core: Grade | None = None
    extent: str = ""

    @classmethod
    def given(cls, result: SlideResult, key: str = "") -> Self:
        """Return the answer that a result gives."""
        said, chances = statement(result), result.probabilities
        mapped = said.totals.map_score.isup if said.totals else 0
        cores = (Grade.of(core.gleason) for core in said.cores if core.gleason)
        return cls(
            isup=said.isup,
            gleason=Grade.of(said.gleason).gleason if said.gleason else None,
            model=result.model,
            key=key,
            status=result.status,
            headline=said.headline,
            reason=storable(result.reason),
            notes=result.notes,
            extent=said.extent,
            p_cancer=result.p_cancer,
            confidence=chances[said.isup] if chances and said.isup is not None else None,
            worst=None if result.isup is None else max(result.isup, mapped),
            highest_core=max(cores, key=Grade.severity, default=None),
        )

    def describe(self) -> str:
        return self.headline if self.isup is None else super().describe()


def key_of(corrections: Corrections) -> str:
    """Return a short digest of the corrections, or "" if there are none."""
    if not corrections:
        return ""
    return hashlib.sha256(corrections.model_dump_json().encode()).hexdigest()[:16]


def storable(text: str) -> str:
    """Return the text as valid Unicode, which a file's name need not be."""
    return text.encode(errors="replace").decode()
