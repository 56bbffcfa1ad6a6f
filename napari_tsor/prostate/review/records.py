"""What a pathologist records about a slide, and which of several reviews stands."""

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.statement import Ruling, statement
from napari_tsor.prostate.gleason import Gleason, grade_name, parse_gleason
from napari_tsor.prostate.result import SlideResult, Status

Feature = Literal[
    "cribriform", "intraductal", "perineural_invasion", "atypical_glands", "needs_immunostains"
]
FEATURES: Mapping[Feature, str] = {
    "cribriform": "Cribriform growth",
    "intraductal": "Intraductal growth",
    "perineural_invasion": "Perineural invasion",
    "atypical_glands": "Atypical glands",
    "needs_immunostains": "Needs immunostains",
}
"""What the model does not assess."""

NOT_ASSESSED = "not assessed"
DISPUTED = "reviewers differ"
UNGRADABLE = "Cannot be graded"
_UNCORRECTED = Corrections()


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Grade(_Record):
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
        return Grade(isup=score.isup, gleason=str(score) if score.isup else None)

    def severity(self) -> tuple[int, bool, str]:
        return self.isup or 0, "5" in (self.gleason or ""), self.gleason or ""

    def agrees_with(self, other: "Grade") -> bool:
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
    """Of the model's weights and the settings."""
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


class Decision(Grade):
    """With no grade, the reviewer found that the slide cannot be graded."""

    at: AwareDatetime
    answer: Answer | None = None
    """The model's at that time, if it had given one."""
    accepted: bool = False
    blind: bool = False
    """Made while the model's answer and the other reviewers' were hidden."""
    seen_before: bool = False
    """Whether a blind reader had been shown the model's answer earlier."""

    @property
    def is_independent(self) -> bool:
        return self.blind and not self.seen_before

    @property
    def verdict(self) -> str:
        if self.accepted:
            return "accepted"
        if self.answer is None or self.answer.isup is None:
            return "own grade" if self.isup is not None else "not gradable"
        return "agrees" if self.agrees_with(self.answer) else "overridden"


class Review(_Record):
    """All that one reviewer has said about one slide, as of one moment."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    fingerprint: str
    reviewer: str = Field(min_length=1)
    slide: str = ""
    saved: AwareDatetime | None = None
    decision: Decision | None = None
    first_read: Decision | None = None
    """The first decision that was made blind."""
    features: Mapping[Feature, bool] = {}
    note: str = ""
    corrections: Corrections = _UNCORRECTED
    corrected: AwareDatetime | None = None
    """When this reviewer last changed the corrections."""


@dataclass(frozen=True)
class Reviews:
    """The latest review of a slide by each of its reviewers, oldest first."""

    each: tuple[Review, ...] = ()

    def by(self, reviewer: str) -> Review | None:
        return next((review for review in self.each if review.reviewer == reviewer), None)

    def decisions(self) -> list[tuple[str, Decision]]:
        made = [(review.reviewer, review.decision) for review in self.each if review.decision]
        return sorted(made, key=lambda pair: pair[1].at)

    @cached_property
    def standing(self) -> tuple[str, Decision] | None:
        """The latest. A blind one displaces nothing, since its author had not seen the others."""
        made = self.decisions()
        return next(
            (pair for pair in reversed(made) if not pair[1].blind), made[0] if made else None
        )

    @cached_property
    def is_disputed(self) -> bool:
        """Whether a blind read differs from the standing decision, and nobody has settled it."""
        if (standing := self.standing) is None:
            return False
        later = (decision for _, decision in self.decisions() if decision.at > standing[1].at)
        return not all(map(standing[1].agrees_with, later))

    @cached_property
    def settled(self) -> Decision | None:
        standing = self.standing
        return None if standing is None or self.is_disputed else standing[1]

    @cached_property
    def ruling(self) -> Ruling | None:
        """What takes the place of the model's score wherever a finding is stated."""
        if self.standing is None:
            return None
        if (decision := self.settled) is None:
            return Ruling(DISPUTED.capitalize(), None)
        score = parse_gleason(decision.gleason) if decision.gleason and decision.isup else None
        return Ruling(f"{decision.describe()}, by {self.standing[0]}", decision.isup, score)

    def feature(self, feature: Feature) -> str:
        said = {review.features[feature] for review in self.each if feature in review.features}
        if len(said) != 1:
            return DISPUTED if said else NOT_ASSESSED
        return "yes" if said.pop() else "no"

    @cached_property
    def corrections_key(self) -> str:
        return key_of(self.corrections)

    @cached_property
    def corrections(self) -> Corrections:
        """A slide has one set, which its reviewers work on in turn."""
        made = {review.corrected: review.corrections for review in self.each if review.corrected}
        return made[max(made)] if made else _UNCORRECTED


def key_of(corrections: Corrections) -> str:
    """Empty where there are none."""
    if corrections is _UNCORRECTED or not corrections:
        return ""
    return hashlib.sha256(corrections.model_dump_json().encode()).hexdigest()[:16]


def storable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
