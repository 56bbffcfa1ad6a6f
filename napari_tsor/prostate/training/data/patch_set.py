"""Module 1's product: pseudo-labelled patches, about as many of each class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import torch

from napari_tsor.errors import TsorError
from napari_tsor.prostate.gleason import PATTERNS
from napari_tsor.prostate.model_card import HEAD_FILE
from napari_tsor.prostate.training.engine.checkpoint import save_tensors
from napari_tsor.prostate.training.heads.fitting import Example
from napari_tsor.prostate.training.module_record import PATCH_SET_FILE
from napari_tsor.prostate.tsor.module1 import SLIVER, PatternHead, pattern_targets
from napari_tsor.tables import read_table, write_csv


@dataclass(frozen=True, slots=True)
class LabelledPatch:
    slide: str
    fingerprint: str
    row: int
    column: int
    pattern: int
    probability: float
    tissue: float


@torch.no_grad()
def pseudo_label(examples: Sequence[Example], head: PatternHead) -> list[LabelledPatch]:
    """Each patch's likeliest class, unless it is a sliver or its slide's score rules that out."""
    patches = []
    for example in examples:
        bag, slide = example.views[0], example.slide
        possible = [True, *(target != 0 for target in pattern_targets(slide))]
        best = head(torch.tensor(bag.embeddings).float()).max(dim=1)
        columns = (bag.cells, bag.shares, best.indices, best.values)
        for cell, share, index, p in zip(*(part.tolist() for part in columns), strict=True):
            if possible[index] and share >= SLIVER:
                facts = (PATTERNS[index], round(p, 4), round(share, 4))
                patches.append(
                    LabelledPatch(slide.name, slide.fingerprint, cell[0], cell[1], *facts)
                )
    return patches


def balance(patches: Sequence[LabelledPatch], per_class: int) -> list[LabelledPatch]:
    """Of each class those with most tissue: `per_class`, or as many as the median class has."""
    counts = Counter(patch.pattern for patch in patches)
    count = min(per_class, int(np.median(list(counts.values()) or [0])))
    ranked = sorted(patches, key=lambda patch: (-patch.tissue, -patch.probability))
    return [
        patch
        for pattern in PATTERNS
        for patch in [patch for patch in ranked if patch.pattern == pattern][:count]
    ]


def write_patch_set(folder: Path, patches: Sequence[LabelledPatch], head: PatternHead) -> None:
    save_tensors(folder / HEAD_FILE, head.state_dict(prefix="patterns."))
    columns = [*(field.name for field in fields(LabelledPatch)), "format_version"]
    rows = ({**asdict(patch), "format_version": 1} for patch in patches)
    write_csv(folder / PATCH_SET_FILE, columns, rows)


def read_patch_places(folder: Path) -> set[tuple[str, int, int]]:
    """Each patch's slide fingerprint, row and column."""
    wanted = ("fingerprint", "row", "column")
    advice = "Run Module 1 again."
    table = read_table(folder / PATCH_SET_FILE, lambda cells: set(wanted) <= set(cells), advice)
    slide, row, column = map(table.header.cells.index, wanted)
    try:
        return {(r.cells[slide], int(r.cells[row]), int(r.cells[column])) for r in table.rows}
    except ValueError as error:
        raise TsorError(f"{folder / PATCH_SET_FILE} is damaged ({error}). {advice}") from error
