"""Per-cell and per-field exports of QuPath, HALO and inForm, summarised for each patient."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_tsor.crc import cells
from napari_tsor.crc.arrays import Floats, Ints
from napari_tsor.crc.roles import words
from napari_tsor.crc.sheet import Sheet
from napari_tsor.errors import TableError
from napari_tsor.progress import Listener, Progress
from napari_tsor.tables import quoted, read_chunks, read_top

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".ods")
_KEYS = (
    r"^(patient|case|subject)( (id|no|number))?$",
    r"^(id|(slide|sample|specimen|lab)( (id|name))?)$",
    r"^(image( (name|location|tag|file name))?|file( name)?)$",
)
_CLASSES = re.compile(r"\b(phenotype|class|classification|classifier label|category|cell type)$")


@dataclass
class Summary:
    means: dict[str, Floats] = field(default_factory=dict)
    """By patient. The share of rows of one class goes by the name `column=class`."""
    classified: dict[str, Floats] = field(default_factory=dict)
    """For each column of classes: zero for a patient who has such rows, and otherwise NaN."""
    notes: list[str] = field(default_factory=list)


def summarise(
    paths: Sequence[Path], key: str | None, patients: Sequence[str], table: Path, listener: Listener
) -> Summary:
    files = _files(paths, table)
    owners = _Owners(patients)
    totals: dict[str, Floats] = defaultdict(lambda: np.zeros((2, len(patients))))
    classes: dict[str, dict[str, Floats]] = defaultdict(dict)
    rows = np.zeros(len(patients), int)
    strays: list[str] = []
    for number, file in enumerate(files):
        for owner, numbers, labels, share in _parts(file, key, owners, strays):
            done = int(100 * (number + share))
            listener(Progress("Summarising the measurements", done, 100 * len(files)))
            rows += _sums(owner, None, len(rows))
            for name, values in numbers.items():
                known = np.isfinite(values)
                totals[name] += [
                    _sums(owner, w, len(rows)) for w in (np.where(known, values, 0), known)
                ]
            for name, (levels, codes) in labels.items():
                for code, level in enumerate(levels):
                    if not cells.is_missing(level):
                        counts = classes[name].setdefault(cells.key(level), np.zeros(len(rows)))
                        counts += _sums(owner, codes == code, len(rows))
    if not rows.any():
        raise TableError(
            f"No measurement belongs to a patient of {table.name}. The exports name "
            f"{quoted(owners.unknown, 3)}, and the patients are {quoted(patients, 3)}. "
            "The image, sample or file name has to begin with the patient's id."
        )
    with np.errstate(invalid="ignore"):
        summary = Summary({name: total / count for name, (total, count) in totals.items()})
        for name, levels_of in classes.items():
            total = np.sum(list(levels_of.values()), axis=0)
            summary.classified[name] = 0 / total
            summary.means |= {
                f"{name}={level}": levels_of[level] / total for level in sorted(levels_of)
            }
    summary.notes.append(
        f"{rows.sum():,} rows of measurements were averaged for {np.count_nonzero(rows)} patients."
    )
    if owners.unknown:
        summary.notes.append(f"Measurements of {quoted(owners.unknown, 5)} belong to no patient.")
    if strays:
        summary.notes.append(f"Cells that are not numbers count as missing: {quoted(strays, 2)}.")
    return summary


def _sums(owner: Ints, weights: Any, patients: int) -> Any:
    return np.bincount(owner + 1, weights, patients + 1)[1:]


def _files(paths: Sequence[Path], table: Path) -> list[Path]:
    files = []
    for path in paths:
        inside = [
            file
            for file in sorted(path.glob("*"))
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~$"))
        ]
        # Beside its cells inForm writes tables of totals, which must not be averaged in.
        per_cell = [file for file in inside if "cell_seg_data." in file.name]
        if path.is_dir() and not inside:
            raise TableError(f"The folder {path} holds no tables.")
        files += per_cell or inside or [path]
    return [file for file in dict.fromkeys(map(Path.resolve, files)) if file != table.resolve()]


class _Owners:
    """Finds the patient whose id begins a name, as P01 begins `P01_field3.tif`."""

    def __init__(self, patients: Sequence[str]) -> None:
        self._places = {cells.key(patient): place for place, patient in enumerate(patients)}
        self.unknown: dict[str, None] = {}

    def find(self, name: str) -> int:
        for text in (name, re.split(r"[/\\]", name)[-1]):
            ends = [gap.start() for gap in re.finditer(r"[\W_]|$", text)]
            for end in reversed(ends):
                if (place := self._places.get(cells.key(text[:end]))) is not None:
                    return place
        return -1

    def of(self, names: Sequence[str]) -> Ints:
        places = np.array([self.find(name) for name in names])
        self.unknown |= {name: None for name, place in zip(names, places, strict=True) if place < 0}
        return places


def _parts(
    file: Path, key: str | None, owners: _Owners, strays: list[str]
) -> Iterator[tuple[Ints, dict[str, Floats], dict[str, tuple[list[str], Ints]], float]]:
    """Each row's patient, its numbers and its classes, a part of the file at a time."""
    import pandas as pd

    top, is_whole = read_top(file)
    sheet = Sheet(top)
    if sheet.overlong:
        raise TableError(f"{file.name}, row {sheet.overlong[0]}: more cells than the header has.")
    key = sheet.find(key, "patient") if key else _find_key(sheet, owners)
    places = {name: place for place, name in enumerate(sheet.columns)}
    classes = [name for name in places if _CLASSES.search(words(name))]
    measured = [name for name in places if name not in (key, *classes) and not sheet.is_text(name)]
    texts = {places[name]: str for name in places if name not in measured}
    if is_whole:
        chunks: Any = [(pd.DataFrame(dict(enumerate(sheet.columns.values())), dtype=object), 1)]
    else:
        missing = {places[name]: ["", "NA", "#N/A", "NaN"] for name in measured}
        options = {"na_values": missing, "keep_default_na": False, "decimal": sheet.mark or "."}
        chunks = read_chunks(file, top, dtype=texts, **options)

    def levels(name: str) -> tuple[list[str], Ints]:
        codes, found = pd.factorize(chunk[places[name]].fillna(""))
        return [str(level).strip() for level in found], codes

    def values(name: str) -> Floats:
        if chunk[places[name]].dtype.kind in "fiub":
            return chunk[places[name]].to_numpy(float)
        found, codes = levels(name)
        numbers, unread = sheet.read(name, found)
        strays.extend(f"{found[place]} under {name}" for place in unread[:1])
        return numbers[codes]

    for chunk, share in chunks:
        names, codes = levels(key) if key else ([file.name], np.zeros(len(chunk), int))
        numbers = {name: values(name) for name in measured}
        yield owners.of(names)[codes], numbers, {name: levels(name) for name in classes}, share


def _find_key(sheet: Sheet, owners: _Owners) -> str | None:
    """None where only the file's name can say whose rows these are."""
    named = [name for pattern in _KEYS for name in sheet.columns if re.search(pattern, words(name))]
    # A bare "ID" that differs on every row may well number the cells.
    named = [name for name in named if words(name) != "id" or sheet.is_text(name)]
    for name in named:
        if any(owners.find(cell) >= 0 for cell in set(sheet.columns[name])):
            return name
    filled = [name for name in named if any(sheet.columns[name])]
    return filled[0] if filled and owners.find(sheet.source) < 0 else None
