"""A review in words, the same in the window and in a report."""

from collections.abc import Sequence

from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.review.records import FEATURES, Decision, Review, local_time


def describe_decision(who: str, decision: Decision, present: Answer | None) -> str:
    """It names the answer that the reviewer saw, where that is not the present one."""
    how = [decision.verdict] * (decision.isup is not None) + [
        "read blind"
    ] * decision.is_independent
    text = f"{who}, {local_time(decision.at)}: {decision.describe()}"
    text += f" ({', '.join(how)})." if how else "."
    if (then := decision.answer) and saw_another_answer(decision, present):
        text += f" At that time, the model '{then.model}' said: {then.describe()}."
    return text


def saw_another_answer(decision: Decision, present: Answer | None) -> bool:
    return decision.answer is not None and (not present or _gist(decision.answer) != _gist(present))


def _gist(answer: Answer) -> object:
    return answer.model, answer.describe(), answer.highest_core


def describe_review(review: Review, present: Answer | None) -> str:
    decision = review.decision
    parts = [
        describe_decision(review.reviewer, decision, present)
        if decision
        else f"{review.reviewer}: no decision."
    ]
    parts += [
        f"{FEATURES[name]}: {'yes' if is_so else 'no'}." for name, is_so in review.features.items()
    ]
    parts += [f"Corrections: {review.corrections.describe()}."] * bool(review.corrections)
    return " ".join(parts + [f"Note: {review.note}"] * bool(review.note))


def describe_history(reviews: Sequence[Review]) -> str:
    """The latest first."""
    lines = (
        f"Saved {local_time(review.saved)}. {describe_review(review, None)}"
        for review in reversed(reviews)
        if review.saved
    )
    return "\n\n".join(lines) or "Nothing has been recorded."
