"""How a reviewer's blind reads compare with the model."""

import numpy as np

from napari_tsor.prostate.gleason import GRADES
from napari_tsor.prostate.review.worklist import Worklist

_ENOUGH_FOR_KAPPA = 10


def describe_agreement(worklist: Worklist, reviewer: str) -> str:
    """Describe how the reviewer's first blind grades agree with the present model's.

    A reading made after the answer had been shown does not count, and nor does a later change.
    """
    answers = worklist.grading.answers if worklist.grading else {}
    pairs, seen_before = [], 0
    for entry in {entry.fingerprint: entry for entry in worklist.entries}.values():
        mine, answer = worklist.reviews(entry).by(reviewer), answers.get((entry.checksum, ""))
        read = mine.first_read if mine else None
        if read and read.seen_before:
            seen_before += 1
        elif read and answer and read.isup is not None and answer.isup is not None:
            pairs.append((read.isup, answer.isup))
    sentences = _agreement(pairs) if pairs else []
    if seen_before:
        sentences.append(f"Not counted as blind, since shown beforehand: {seen_before:,}.")
    return " ".join(sentences)


def _agreement(pairs: list[tuple[int, int]]) -> list[str]:
    own, model = np.array(pairs).T
    sentences = [
        f"Blind, you and the model agreed on the grade in {(own == model).sum():,} of "
        f"{len(pairs):,}, and on cancer in {((own > 0) == (model > 0)).sum():,}."
    ]
    # Kappa is undefined while only one grade has been given.
    if len(pairs) >= _ENOUGH_FOR_KAPPA and len({*own, *model}) > 1:
        from sklearn.metrics import cohen_kappa_score  # slow to load

        kappa = cohen_kappa_score(own, model, labels=list(GRADES), weights="quadratic")
        sentences.append(f"Quadratic kappa {kappa:.2f}.")
    return sentences
