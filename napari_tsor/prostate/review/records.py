"""What a pathologist records about a slide, and which of several reviews stands."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import AwareDatetime, Field

from napari_tsor.prostate.findings.answer import (
    Answer,
    FrozenRecord,
    Grade,
    key_of,
)
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.statement import Ruling
from napari_tsor.prostate.gleason import parse_gleason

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
"""The findings that the model does not assess, with their names on screen."""

NOT_ASSESSED = "not assessed"
DISPUTED = "reviewers differ"
_UNCORRECTED = Corrections()


class Decision(Grade):
    """A reviewer's grade for a slide. With no grade, they found that it cannot be graded."""

    at: AwareDatetime
    answer: Answer | None = None
    """The model's answer at that time, if it had given one."""
    accepted: bool = False
    blind: bool = False
    """Whether it was made while the model's answer and the other reviewers' were hidden."""
    seen_before: bool = False
    """Whether a blind reader had been shown the model's answer earlier."""

    @property
    def is_independent(self) -> bool:
        """Whether the reviewer decided without ever having seen the answer."""
        return self.blind and not self.seen_before

    @property
    def verdict(self) -> str:
        """How the decision relates to the model's answer, in a word or two."""
        if self.accepted:
            return "accepted"
        if self.answer is None or self.answer.isup is None:
            return "own grade" if self.isup is not None else "not gradable"
        return "agrees" if self.agrees_with(self.answer) else "overridden"


class Review(FrozenRecord):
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
        """Return this reviewer's review, if there is one."""
        return next((review for review in self.each if review.reviewer == reviewer), None)

    def decisions(self) -> list[tuple[str, Decision]]:
        """Return each reviewer's name with their decision, oldest first."""
        made = [(review.reviewer, review.decision) for review in self.each if review.decision]
        return sorted(made, key=lambda pair: pair[1].at)

    @cached_property
    def standing(self) -> tuple[str, Decision] | None:
        """The decision that stands, with its reviewer's name.

        It is the latest that was not made blind, or else the first. A blind decision replaces
        no other, since its author had not seen the others.
        """
        made = self.decisions()
        for who, decision in reversed(made):
            if not decision.blind:
                return who, decision
        return made[0] if made else None

    @cached_property
    def is_disputed(self) -> bool:
        """Whether a blind read differs from the standing decision, and nobody has settled it."""
        if (standing := self.standing) is None:
            return False
        later = (decision for _, decision in self.decisions() if decision.at > standing[1].at)
        return not all(map(standing[1].agrees_with, later))

    @cached_property
    def settled(self) -> Decision | None:
        """The decision that stands, unless it is disputed."""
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
        """Return "yes", "no", "not assessed" or "reviewers differ" for a finding."""
        said = {review.features[feature] for review in self.each if feature in review.features}
        if len(said) != 1:
            return DISPUTED if said else NOT_ASSESSED
        return "yes" if said.pop() else "no"

    @cached_property
    def corrections_key(self) -> str:
        return key_of(self.corrections)

    @cached_property
    def corrections(self) -> Corrections:
        """The latest corrections. A slide has one set, which its reviewers work on in turn."""
        made = {review.corrected: review.corrections for review in self.each if review.corrected}
        return made[max(made)] if made else _UNCORRECTED


def local_time(moment: datetime) -> str:
    """Return a moment as text, in this computer's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
