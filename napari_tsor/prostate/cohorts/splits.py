"""Divide slides into training, validation and test, without parting a patient or a core."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_tsor.prostate.cohorts.cohort import SPLITS, LabelledSlide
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
    slides: Sequence[LabelledSlide], sections: Iterable[tuple[int, int]]
) -> list[LabelledSlide]:
    """Return the slides with their `group` set.

    One patient's slides share a group, and so does each pair of positions in `sections`.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to load

    linked = DisjointSet(range(len(slides)))
    first_of_patient: dict[str, int] = {}
    for index, slide in enumerate(slides):
        if slide.patient:
            linked.merge(first_of_patient.setdefault(slide.patient, index), index)
    for first, second in sections:
        linked.merge(first, second)
    names: dict[int, str] = {}
    for members in linked.subsets():
        names |= dict.fromkeys(members, min(slides[index].fingerprint for index in members))
    return [replace(slide, group=names[index]) for index, slide in enumerate(slides)]


def without_overlaps(
    slides: Sequence[LabelledSlide],
) -> tuple[list[LabelledSlide], list[LeftOutRow]]:
    """Keep each group in the most held-out of its splits, and return the slides kept and not."""
    by_split = sorted(slides, key=lambda slide: SPLITS.index(slide.split))
    most_held_out = {slide.group: slide for slide in by_split}
    kept, left_out = [], []
    for slide in slides:
        other = most_held_out[slide.group]
        if slide.split == other.split:
            kept.append(slide)
        else:
            detail = (
                f"It is marked {slide.split}, but looks like a section of the same core, or from "
                f'the same patient, as "{other.name}", which is marked {other.split}.'
            )
            left_out.append(LeftOutRow(slide.name, "split overlap", detail))
    return kept, left_out


def draw_validation(slides: Sequence[LabelledSlide]) -> list[LabelledSlide]:
    """Move some training slides to validation, in proportion to the grades."""
    groups = _groups(slide for slide in slides if slide.split == "train")
    available = np.sum(list(groups.values()), axis=0)
    total = available.sum()
    wanted = max(_VALIDATION_SHARE * total, min(MIN_VALIDATION_SLIDES, total / 3))
    drawn = _take(groups, available * wanted / total)
    return [
        replace(slide, split="validation") if slide.group in drawn else slide for slide in slides
    ]


def draw_paper_split(
    slides: Sequence[LabelledSlide],
) -> tuple[list[LabelledSlide], list[LeftOutRow]]:
    """Split the slides as the paper's Table 1 does, and return those drawn and those left over.

    A grade that has fewer slides than the paper's is split in the same proportions.
    """
    groups = _groups(slides)
    available = np.sum(list(groups.values()), axis=0)
    scale = np.minimum(1, available / np.sum(list(PAPER_COUNTS.values()), axis=0))
    is_scarce = scale < 1
    splits: dict[str, Split] = {}
    for split, counts in PAPER_COUNTS.items():
        # Training takes all that is left of a scarce grade.
        wanted = np.where(is_scarce, available, counts) if split == "train" else scale * counts
        limit = np.where(is_scarce, np.inf, counts)
        splits |= dict.fromkeys(_take(groups, wanted, limit), split)
    detail = "The paper's split has enough slides of this grade."
    return (
        [replace(slide, split=splits[slide.group]) for slide in slides if slide.group in splits],
        [
            LeftOutRow(slide.name, "not drawn", detail)
            for slide in slides
            if slide.group not in splits
        ],
    )


def _groups(slides: Iterable[LabelledSlide]) -> dict[str, NDArray[np.int64]]:
    """Count each group's slides per grade.

    Groups are named by a hash, so their order is random yet repeatable.
    """
    groups: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(len(GRADES), np.int64))
    for slide in sorted(slides, key=lambda slide: slide.group):
        groups[slide.group][slide.isup] += 1
    return groups


def _take(groups: dict[str, NDArray[np.int64]], wanted: Any, limit: Any = np.inf) -> set[str]:
    """Remove and return each group that brings the counts nearer to those wanted."""
    counts, taken = np.zeros(len(GRADES)), set()
    for name, members in list(groups.items()):
        nearer = np.square(wanted - counts - members).sum() < np.square(wanted - counts).sum()
        if nearer and (counts + members <= limit).all():
            counts += groups.pop(name)
            taken.add(name)
    if not taken and len(groups) > 1:  # every group is larger than wanted
        taken.add(min(groups, key=lambda name: groups[name].sum()))
        del groups[min(taken)]
    return taken
