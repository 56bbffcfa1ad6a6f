"""A review in words, the same in the window and in a report."""

from collections.abc import Sequence

from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.review.records import FEATURES, Decision, Review, local_time


def describe_decision(who: str, decision: Decision, present: Answer | None) -> str:
    """Describe a decision, and the answer that its reviewer saw if that has since changed."""
    how = []
    if decision.isup is not None:
        how.append(decision.verdict)
    if decision.is_independent:
        how.append("read blind")
    text = f"{who}, {local_time(decision.at)}: {decision.describe()}"
    text += f" ({', '.join(how)})." if how else "."
    then = decision.answer
    if then and saw_another_answer(decision, present):
        text += f" At that time, the model '{then.model}' said: {then.describe()}."
    return text


def saw_another_answer(decision: Decision, present: Answer | None) -> bool:
    """Return whether the model's answer at the time of the decision differs from the present."""
    return decision.answer is not None and (not present or _gist(decision.answer) != _gist(present))


def _gist(answer: Answer) -> object:
    return answer.model, answer.describe(), answer.highest_core


def describe_review(review: Review, present: Answer | None) -> str:
    """Describe all that a review holds: its decision, findings, corrections and note."""
    if review.decision:
        parts = [describe_decision(review.reviewer, review.decision, present)]
    else:
        parts = [f"{review.reviewer}: no decision."]
    for name, is_present in review.features.items():
        parts.append(f"{FEATURES[name]}: {'yes' if is_present else 'no'}.")
    if review.corrections:
        parts.append(f"Corrections: {review.corrections.describe()}.")
    if review.note:
        parts.append(f"Note: {review.note}")
    return " ".join(parts)


def describe_history(reviews: Sequence[Review]) -> str:
    """Describe each saved review of a slide, the latest first."""
    lines = (
        f"Saved {local_time(review.saved)}. {describe_review(review, None)}"
        for review in reversed(reviews)
        if review.saved
    )
    return "\n\n".join(lines) or "Nothing has been recorded."
