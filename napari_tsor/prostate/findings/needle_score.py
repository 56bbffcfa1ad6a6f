"""The needle-biopsy rule, and the range of plausible grades."""

from collections.abc import Sequence

from napari_tsor.prostate.gleason import BENIGN, GRADES, PATTERNS, Gleason

IGNORED_BELOW = 0.05
"""The share of the tumour below which a pattern lower than the commonest is left out."""

PLAUSIBLE = 0.9


def needle_score(amounts: Sequence[float]) -> Gleason:
    """Return the Gleason score for these amounts of patterns 3, 4 and 5.

    It is the commonest pattern plus the highest of the rest.
    """
    present = {p: amount for p, amount in zip(PATTERNS[1:], amounts, strict=True) if amount > 0}
    if not present:
        return BENIGN
    primary = max(present, key=lambda pattern: (present[pattern], pattern))
    rest = [
        pattern
        for pattern, amount in present.items()
        if pattern > primary or (pattern < primary and amount / sum(amounts) >= IGNORED_BELOW)
    ]
    return Gleason(primary, max(rest, default=primary))


def plausible_grades(probabilities: Sequence[float], isup: int) -> tuple[int, int]:
    """Return the ends of the shortest run of grades with `isup` and 90% of the probability."""
    runs = [
        (high - low, -sum(probabilities[low : high + 1]), low, high)
        for low in GRADES[: isup + 1]
        for high in GRADES[isup:]
    ]
    return min(run for run in runs if -run[1] >= PLAUSIBLE)[2:]
