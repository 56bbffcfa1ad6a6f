"""Which slides train, validate and test. A patient, or a core's sections, stay on one side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_tsor.prostate.cohorts.cohort import SPLITS, Families, LabelledSlide
from napari_tsor.prostate.cohorts.label_table import LeftOutRow, Split
from napari_tsor.prostate.gleason import GRADES

MIN_VALIDATION_SLIDES = 10
PAPER_COUNTS: dict[Split, tuple[int, ...]] = {
    "test": (272, 271, 272, 273, 255, 253),
    "validation": (166, 166, 166, 166, 116, 100),
    "train": (922, 922, 921, 922, 904, 913),
}
"""The paper's Table 1: slides of ISUP 0 to 5."""

_VALIDATION_SHARE = 0.15


def with_groups(
    cases: Sequence[LabelledSlide], sections: Iterable[tuple[int, int]]
) -> list[LabelledSlide]:
    """Each case with the group that it shares with its patient's slides and its sections."""
    families = Families()
    for index, case in enumerate(cases):
        if case.patient:
            families.join(index, case.patient)
    for first, second in sections:
        families.join(first, second)
    members = defaultdict(list)
    for index, case in enumerate(cases):
        members[families.leader(index)].append(case.fingerprint)
    names = {leader: min(fingerprints) for leader, fingerprints in members.items()}
    return [replace(case, group=names[families.leader(i)]) for i, case in enumerate(cases)]


def without_overlaps(
    cases: Sequence[LabelledSlide],
) -> tuple[list[LabelledSlide], list[LeftOutRow]]:
    """A group that the table puts in several splits stays in the most held-out of them."""
    by_split = sorted(cases, key=lambda case: SPLITS.index(case.split))
    most_held_out = {case.group: case for case in by_split}
    kept, problems = [], []
    for case in cases:
        if case.split == (other := most_held_out[case.group]).split:
            kept.append(case)
        else:
            detail = (
                f"It is marked {case.split}, but looks like a section of the same core, or from "
                f'the same patient, as "{other.name}", which is marked {other.split}.'
            )
            problems.append(LeftOutRow(case.name, "split overlap", detail))
    return kept, problems


def draw_validation(cases: Sequence[LabelledSlide]) -> list[LabelledSlide]:
    """Moves training slides to validation, in proportion to the grades."""
    groups = _groups(case for case in cases if case.split == "train")
    available = np.sum(list(groups.values()), axis=0)
    total = available.sum()
    wanted = max(_VALIDATION_SHARE * total, min(MIN_VALIDATION_SLIDES, total / 3))
    drawn = _take(groups, available * wanted / total)
    return [replace(case, split="validation") if case.group in drawn else case for case in cases]


def draw_paper_split(
    cases: Sequence[LabelledSlide],
) -> tuple[list[LabelledSlide], list[LeftOutRow]]:
    """Table 1's counts; for a grade that has fewer slides, Table 1's proportions."""
    groups = _groups(cases)
    available = np.sum(list(groups.values()), axis=0)
    scale = np.minimum(1, available / np.sum(list(PAPER_COUNTS.values()), axis=0))
    splits: dict[str, Split] = {}
    for split, counts in PAPER_COUNTS.items():
        # Training takes all that is left of a scarce grade.
        wanted = np.where(scale < 1, available, counts) if split == "train" else scale * counts
        splits |= dict.fromkeys(_take(groups, wanted, np.where(scale < 1, np.inf, counts)), split)
    detail = "The paper's split has enough slides of this grade."
    return (
        [replace(case, split=splits[case.group]) for case in cases if case.group in splits],
        [LeftOutRow(case.name, "not drawn", detail) for case in cases if case.group not in splits],
    )


def _groups(cases: Iterable[LabelledSlide]) -> dict[str, NDArray[np.int64]]:
    """Slides per grade. Groups are named by a hash, so their order is random yet repeatable."""
    groups: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(len(GRADES), np.int64))
    for case in sorted(cases, key=lambda case: case.group):
        groups[case.group][case.isup] += 1
    return groups


def _take(groups: dict[str, NDArray[np.int64]], wanted: Any, limit: Any = np.inf) -> set[str]:
    """Removes and returns each group that brings the counts nearer to those wanted."""
    counts, taken = np.zeros(len(GRADES)), set()
    for name, slides in list(groups.items()):
        nearer = np.square(wanted - counts - slides).sum() < np.square(wanted - counts).sum()
        if nearer and (counts + slides <= limit).all():
            counts += groups.pop(name)
            taken.add(name)
    if not taken and len(groups) > 1:  # every group is larger than wanted
        taken.add(min(groups, key=lambda name: groups[name].sum()))
        del groups[min(taken)]
    return taken
