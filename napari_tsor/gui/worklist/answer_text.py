"""The words and the colour in which the review form states the model's answer."""

from napari_tsor.gui.parts import BOX, CAUTION, GOOD, STOP
from napari_tsor.prostate.findings.answer import Answer
from napari_tsor.prostate.findings.result import percent
from napari_tsor.prostate.review.records import Decision
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.worklist import Entry

_NEUTRAL = f"{BOX} background: #5c6773; color: white;"
_STYLES = {"graded": GOOD, "review": CAUTION, "refused": STOP, "failed": STOP}


def answer_text(reviewer_view: ReviewerView, entry: Entry) -> tuple[str, str]:
    """Return the model's answer, or the reason why there is none, with its style sheet."""
    worklist, answer = reviewer_view.worklist, reviewer_view.answer(entry)
    if entry.missing:
        return entry.missing, STOP
    if reviewer_view.is_hidden(entry):
        return "The model’s answer is hidden until you give yours.", _NEUTRAL
    if worklist.grading is None:
        return "No model is chosen. You can still give your own grade.", _NEUTRAL
    if answer is None:
        if entry.failure:
            return entry.failure, STOP
        return "Grading…", _NEUTRAL

    if corrections := worklist.reviews(entry).corrections.describe():
        headline = f"Model, corrected by hand ({corrections}): {answer.describe()}"
    else:
        headline = f"Model: {answer.describe()}"
    if _is_overruled(answer, reviewer_view.reviews(entry).settled):
        sentences, style = [f"Overruled. {headline}."], _NEUTRAL
    else:
        if answer.confidence is not None:
            headline += f", {percent(answer.confidence)} likely"
        sentences, style = [f"{headline}."], _STYLES[answer.status]
        if answer.highest_core and not answer.highest_core.agrees_with(answer):
            sentences.append(f"Highest core: {answer.highest_core.describe()}.")
        if answer.isup:
            sentences.append(answer.extent)
    sentences += [answer.reason, *answer.notes]
    return " ".join(filter(None, sentences)), style


def _is_overruled(answer: Answer, decision: Decision | None) -> bool:
    if decision is None or decision.accepted or answer.isup is None:
        return False
    return not decision.agrees_with(answer)
