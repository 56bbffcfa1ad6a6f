"""One reviewer at a worklist: what they may see, in which order, and what they record."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from napari_tsor.errors import TsorError
from napari_tsor.prostate.findings.answer import Answer, Grade
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.review.records import Decision, Review, Reviews
from napari_tsor.prostate.review.store import Saved
from napari_tsor.prostate.review.worklist import Entry, Worklist

Order = Literal["case", "suspicion", "uncertainty"]
Tone = Literal["plain", "done", "caution", "stop"]

_STATES: dict[str, tuple[str, Tone]] = {
    "graded": ("Graded", "plain"),
    "review": ("Needs review", "caution"),
    "refused": ("Refused", "stop"),
}
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Line:
    """All that the list shows of a slide but its name and picture."""

    state: str
    tone: Tone = "plain"
    grade: str = ""
    confidence: str = ""


@dataclass
class ReviewerView:
    """A worklist as one reviewer may see it.

    Whatever shows a result or a review asks this class, which alone knows what is hidden.
    """

    worklist: Worklist
    reviewer: str
    blind: bool = False

    def is_hidden(self, entry: Entry) -> bool:
        """Return whether the reviewer reads blind and has not yet decided on this slide."""
        if not self.blind:
            return False
        mine = self.worklist.reviews(entry).by(self.reviewer)
        return mine is None or mine.decision is None

    def answer(self, entry: Entry) -> Answer | None:
        """Return the model's answer, unless it is hidden."""
        return None if self.is_hidden(entry) else self.worklist.answer(entry)

    def reviews(self, entry: Entry) -> Reviews:
        """Return the reviews that may be shown.

        While the answer is hidden, so are the others' reviews: an acceptance would give it away.
        """
        reviews = self.worklist.reviews(entry)
        if self.is_hidden(entry):
            return Reviews(tuple(one for one in reviews.each if one.reviewer == self.reviewer))
        return reviews

    def history(self, entry: Entry) -> list[Review]:
        if self.is_hidden(entry):
            raise TsorError("The history is hidden until you give your grade.")
        return self.worklist.store.history(entry.fingerprint or "")

    def note_shown(self, *entries: Entry) -> None:
        """Record that these slides are on screen, with whatever answer is not hidden."""
        shown = (
            entry.fingerprint
            for entry in entries
            if self.answer(entry) or self.reviews(entry).standing
        )
        self.worklist.store.exposures.add(shown, self.reviewer)

    def is_decided(self, entry: Entry) -> bool:
        return self.reviews(entry).settled is not None

    def line(self, entry: Entry) -> Line:
        """Return what the list shows for a slide."""
        reviews, answer = self.reviews(entry), self.answer(entry)
        if entry.missing:
            decision = reviews.settled
            return Line("Cannot open", "stop", decision.describe() if decision else "")
        if entry.fingerprint is None:
            return Line("Checking…")
        if standing := reviews.standing:
            decision = standing[1]
            if reviews.is_disputed:
                return Line("Reviewers differ", "caution", decision.describe())
            state = {"accepted": "Accepted", "overridden": "Overridden"}
            return Line(state.get(decision.verdict, "Reviewed"), "done", decision.describe())
        if self.is_hidden(entry):
            return Line("To read")
        if answer:
            confidence = "" if answer.confidence is None else percent(answer.confidence)
            return Line(*_STATES[answer.status], answer.describe(), confidence)
        return Line("Failed", "stop") if entry.failure else Line("Not graded")

    def sort_key(self, order: Order) -> Callable[[Entry], Any]:
        """Return a key that sorts the slides in this order.

        Apply it to the list from `in_case_order`, which then decides between equal slides.
        A blind reader always gets that order, since any other would hint at the answers.
        """
        if self.blind or order == "case":
            return lambda entry: 0
        rank = _suspicion if order == "suspicion" else _uncertainty
        return lambda entry: rank(self.answer(entry))

    def decide(
        self,
        entry: Entry,
        seen: Reviews,
        grade: Grade | None,
        *,
        accept: bool = False,
        **more: object,
    ) -> Saved:
        """Save the reviewer's grade for a slide, or withdraw their decision if `grade` is None.

        To accept the model's answer, pass the answer that is on screen as the grade.
        """
        if accept and (self.is_hidden(entry) or grade is None or grade.isup is None):
            raise TsorError("There is no grade to accept. Give your own.")
        if entry.missing and grade and grade.isup is not None:
            raise TsorError("A slide that cannot be opened cannot be given a grade.")
        if grade is None:
            return self.edit(entry, seen, decision=None, **more)
        seen_before, doubt = False, ""
        try:
            seen_before = self.is_hidden(entry) and self._has_seen(entry)
        except TsorError as error:
            seen_before, doubt = True, f"This reading is not counted as blind. {error}"
        decision = Decision(
            isup=grade.isup,
            gleason=grade.gleason,
            at=datetime.now(UTC),
            answer=self.worklist.answer(entry),
            accepted=accept,
            blind=self.is_hidden(entry),
            seen_before=seen_before,
        )
        if decision.blind:
            more["first_read"] = decision
        saved = self.edit(entry, seen, decision=decision, **more)
        return replace(saved, warning=f"{saved.warning} {doubt}".strip())

    def edit(self, entry: Entry, seen: Reviews, /, **changes: object) -> Saved:
        """Change fields of this reviewer's review, which they saw as it is in `seen`."""
        assert entry.fingerprint is not None
        mine = seen.by(self.reviewer) or Review(
            fingerprint=entry.fingerprint, reviewer=self.reviewer
        )
        if "corrections" in changes:
            changes["corrected"] = datetime.now(UTC)
        edited = mine.model_copy(update={"slide": entry.listed.name, **changes})
        return self.worklist.store.save(seen, edited)

    def _has_seen(self, entry: Entry) -> bool:
        store, slide = self.worklist.store, entry.fingerprint or ""
        # A decision reveals the answer, and the cores can be corrected only while it is shown.
        own = (one for one in store.history(slide) if one.reviewer == self.reviewer)
        if any(one.decision or one.corrected for one in own):
            return True
        return store.exposures.has_seen(slide, self.reviewer)


def in_case_order(worklist: Worklist) -> list[Entry]:
    """Return the slides sorted by case.

    A table's cases come as they first appear in it. A folder's slides go by name, 2 before 10.
    """
    entries = worklist.entries
    if worklist.source == worklist.folder:
        start = len(str(worklist.folder))
        return sorted(entries, key=lambda entry: _natural(str(entry.listed.path)[start:]))
    first: dict[str, int] = {}
    return sorted(entries, key=lambda entry: first.setdefault(entry.listed.case, len(first)))


def _natural(text: str) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), text.casefold())


def _suspicion(answer: Answer | None) -> tuple[float, float]:
    # A slide with no answer comes after the cancers, but never among the negatives.
    if answer is None or answer.worst is None:
        return -0.5, answer is None
    return -answer.worst, -(answer.p_cancer or 0)


def _uncertainty(answer: Answer | None) -> tuple[int, float]:
    if answer is None:
        return 2, 0
    return answer.status == "graded", answer.confidence or 0
