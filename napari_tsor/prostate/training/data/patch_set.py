"""The files in which Module 1 hands its patch set to Module 2."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

from napari_tsor.errors import TsorError
from napari_tsor.prostate.model_card import HEAD_FILE
from napari_tsor.prostate.training.engine.checkpoint import save_tensors
from napari_tsor.prostate.training.module_record import PATCH_SET_FILE
from napari_tsor.prostate.tsor.module1 import LabelledPatch, PatternHead
from napari_tsor.tables import read_table, write_csv


def write_patch_set(folder: Path, patches: Sequence[LabelledPatch], head: PatternHead) -> None:
    """Write the table of patches, and the head that labelled them, into Module 1's folder."""
    save_tensors(folder / HEAD_FILE, head.state_dict(prefix="patterns."))
    columns = [*(field.name for field in fields(LabelledPatch)), "format_version"]
    rows = ({**asdict(patch), "format_version": 1} for patch in patches)
    write_csv(folder / PATCH_SET_FILE, columns, rows)


def read_patch_places(folder: Path) -> set[tuple[str, int, int]]:
    """Return the slide fingerprint, row and column of each patch in a stored patch set."""
    wanted = ("fingerprint", "row", "column")
    advice = "Run Module 1 again."
    table = read_table(folder / PATCH_SET_FILE, lambda cells: set(wanted) <= set(cells), advice)
    slide, row, column = map(table.header.cells.index, wanted)
    try:
        return {(r.cells[slide], int(r.cells[row]), int(r.cells[column])) for r in table.rows}
    except ValueError as error:
        raise TsorError(f"{folder / PATCH_SET_FILE} is damaged ({error}). {advice}") from error
