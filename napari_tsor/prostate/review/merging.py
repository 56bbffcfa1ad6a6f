"""Merge an edit into a review that another window may have changed since it was shown."""

from collections.abc import Mapping
from datetime import datetime

from napari_tsor.prostate.findings.answer import storable
from napari_tsor.prostate.review.records import FEATURES, Feature, Review, Reviews, local_time

_Features = Mapping[Feature, bool]


def merge(
    seen: Reviews, edited: Review, stored: Reviews, now: datetime
) -> tuple[Review, list[str]]:
    """Return the review to store, and a sentence for each change that was left out of it.

    `edited` was made from `seen`. A change is left out where it would replace one that its
    author has not seen.
    """
    blank = Review(fingerprint=edited.fingerprint, reviewer=edited.reviewer)
    base, current = (reviews.by(edited.reviewer) or blank for reviews in (seen, stored))
    features, clashes = _merged_features(base.features, edited.features, current.features)
    changes = {
        "id": blank.id,
        "slide": storable(edited.slide),
        "saved": now,
        "features": features,
        "note": storable(_merged_note(base.note, edited.note, current.note)),
    }
    if edited.corrected != base.corrected:
        if stored.corrections in (seen.corrections, edited.corrections):
            changes |= {"corrections": edited.corrections, "corrected": now}
        else:
            clashes.append("The cores were corrected in another window.")
    if edited.decision != base.decision:
        if rivals := _rival_decisions(seen, edited, stored):
            clashes += rivals
        else:
            changes |= {
                "decision": edited.decision and edited.decision.model_copy(update={"at": now}),
                "first_read": current.first_read or edited.first_read,
            }
    return current.model_copy(update=changes), clashes


def _rival_decisions(seen: Reviews, edited: Review, stored: Reviews) -> list[str]:
    """Describe each unseen decision that the edited one would replace."""
    mine, known = edited.decision, seen.decisions()
    displaces_others = mine is not None and not mine.blind
    return [
        f"{who} recorded '{theirs.describe()}' in another window ({local_time(theirs.at)})."
        for who, theirs in stored.decisions()
        if (who, theirs) not in known
        and (who == edited.reviewer or displaces_others)
        and not (mine and mine.agrees_with(theirs))
    ]


def _merged_features(
    base: _Features, mine: _Features, theirs: _Features
) -> tuple[_Features, list[str]]:
    merged, clashes = {}, []
    for feature, name in FEATURES.items():
        before, wanted, kept = (one.get(feature) for one in (base, mine, theirs))
        if kept == before:
            kept = wanted
        elif wanted not in (before, kept):
            clashes.append(f"'{name}' was changed in another window.")
        if kept is not None:
            merged[feature] = kept
    return merged, clashes


def _merged_note(base: str, mine: str, theirs: str) -> str:
    """Return a note that loses neither window's text."""
    if mine == base:
        return theirs
    if theirs in (base, mine):
        return mine
    both_added = theirs.startswith(base) and mine.startswith(base)
    addition = mine.removeprefix(base).lstrip() if both_added else mine
    return f"{theirs}\n{addition}".strip()
