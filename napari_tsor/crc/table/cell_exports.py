"""Summarising per-cell and per-field exports of QuPath, HALO and inForm for each patient."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_tsor.crc.table import cell_values, missing_codes
from napari_tsor.crc.table.columns import words
from napari_tsor.crc.table.missing_codes import Usual
from napari_tsor.crc.table.percentages import with_percent_signs
from napari_tsor.crc.table.sheet import Sheet
from napari_tsor.crc.types import Floats, Ints
from napari_tsor.errors import TableError
from napari_tsor.progress import Listener, Progress
from napari_tsor.tables import quoted, read_chunks, read_top

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".ods")
_KEYS = (
    r"^(patient|case|subject)( (id|no|number))?$|^record id$",
    r"^(id|(slide|sample|specimen|lab)( (id|name))?)$",
    r"^(image( (name|location|tag|file name))?|file( name)?)$",
)
_CLASSES = re.compile(r"\b(phenotype|class|classification|classifier label|category|cell type)$")


class Tally:
    """One measurement's sums by patient. Possible codes are kept apart until all is read."""

    def __init__(self, patients: int) -> None:
        self._total, self._count = np.zeros(patients), np.zeros(patients)
        self._candidates: dict[float, Floats] = defaultdict(lambda: np.zeros(patients))
        self._low, self._high = np.inf, -np.inf

    def add(self, owner: Ints, values: Floats) -> None:
        """Add some rows' values. `owner` is each row's patient, or -1 for none."""
        plain, patients = np.isfinite(values), len(self._total)
        for code in missing_codes.candidates(values):
            self._candidates[code] += _sums(owner[values == code], None, patients)
            plain &= values != code
        if not plain.all():
            owner, values = owner[plain], values[plain]
        self._total += _sums(owner, values, patients)
        self._count += _sums(owner, None, patients)
        self._low, self._high = values.min(initial=self._low), values.max(initial=self._high)

    def codes(self, trained: Usual | None = None) -> list[float]:
        """Return the numbers that mean "missing" in this measurement."""
        usual = Usual(self._low, self._high, int(self._count.sum()))
        if trained:  # single cells range more widely than the means that a model has seen
            low, high = min(usual.low, trained.low), max(usual.high, trained.high)
            usual = Usual(low, high, usual.count + trained.count, codes=trained.codes)
        counts = {code: int(own.sum()) for code, own in self._candidates.items() if own.any()}
        return missing_codes.codes_among(counts, usual)

    def means(self, trained: Usual | None = None) -> Floats:
        """Return each patient's mean, without the codes."""
        codes = self.codes(trained)
        real = {value: count for value, count in self._candidates.items() if value not in codes}
        total = self._total + sum(value * count for value, count in real.items())
        with np.errstate(invalid="ignore"):
            return total / (self._count + sum(real.values()))


@dataclass
class ExportSummary:
    """The measurements of all exports, by patient."""

    means: dict[str, Floats] = field(default_factory=dict)
    """Each measurement's mean by patient, and each class's share under the name `column=class`."""
    tallies: dict[str, Tally] = field(default_factory=dict)
    """The sums that each measurement's means were made from."""
    classified: dict[str, Floats] = field(default_factory=dict)
    """For each column of classes, the share of a patient's rows that have any class."""
    percentages: set[str] = field(default_factory=set)
    """The measurements that were written with a percent sign."""
    notes: list[str] = field(default_factory=list)


def summarise(
    paths: Sequence[Path], key: str | None, patients: Sequence[str], table: Path, listener: Listener
) -> ExportSummary:
    """Average the exports in these files and folders over each patient's rows."""
    files = _files(paths, table)
    owners = _RowOwners(patients)
    summary = ExportSummary()
    tallies: dict[str, Tally] = defaultdict(lambda: Tally(len(patients)))
    classes: dict[str, dict[str, Floats]] = defaultdict(dict)
    class_rows: dict[str, Floats] = defaultdict(lambda: np.zeros(len(patients)))
    rows = np.zeros(len(patients), int)
    strays: list[str] = []
    for number, file in enumerate(files):
        for owner, numbers, labels, share in _parts(file, key, owners, strays, summary.percentages):
            done = int(100 * (number + share))
            listener(Progress("Summarising the measurements", done, 100 * len(files)))
            rows += _sums(owner, None, len(rows))
            for name, values in numbers.items():
                tallies[name].add(owner, values)
            for name, (levels, codes) in labels.items():
                class_rows[name] += _sums(owner, None, len(rows))
                for code, level in enumerate(levels):
                    if cell_values.is_missing(level):
                        continue
                    counts = classes[name].setdefault(cell_values.key(level), np.zeros(len(rows)))
                    counts += _sums(owner, codes == code, len(rows))
    if not rows.any():
        raise TableError(
            f"No measurement belongs to a patient of {table.name}. The exports name "
            f"{quoted(owners.unknown, 3)}, and the patients are {quoted(patients, 3)}. "
            "The image, sample or file name has to begin with the patient's id."
        )
    summary.tallies = dict(tallies)
    summary.means = {name: tally.means() for name, tally in tallies.items()}
    with np.errstate(invalid="ignore"):
        for name, levels_of in classes.items():
            total = class_rows[name]  # a cell that is negative for every marker has no class
            summary.classified[name] = np.sum(list(levels_of.values()), axis=0) / total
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
    """Return the sum of `weights` for each patient, or with None the number of rows."""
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
        if path.is_dir():
            files += per_cell or inside
        else:
            files.append(path)
    return [file for file in dict.fromkeys(map(Path.resolve, files)) if file != table.resolve()]


class _RowOwners:
    """Finds the patient whose id begins a name, as P01 begins `P01_field3.tif`."""

    def __init__(self, patients: Sequence[str]) -> None:
        self._places = {cell_values.key(patient): place for place, patient in enumerate(patients)}
        self.unknown: dict[str, None] = {}

    def find(self, name: str) -> int:
        for text in (name, re.split(r"[/\\]", name)[-1]):
            ends = [gap.start() for gap in re.finditer(r"[\W_]|$", text)]
            for end in reversed(ends):
                place = self._places.get(cell_values.key(text[:end]))
                if place is not None:
                    return place
        return -1

    def of(self, names: Sequence[str]) -> Ints:
        places = np.array([self.find(name) for name in names])
        self.unknown |= {name: None for name, place in zip(names, places, strict=True) if place < 0}
        return places


def _parts(
    file: Path, key: str | None, owners: _RowOwners, strays: list[str], percentages: set[str]
) -> Iterator[tuple[Ints, dict[str, Floats], dict[str, tuple[list[str], Ints]], float]]:
    """Yield each row's patient, numbers and classes, and the share read, a part at a time."""
    import pandas as pd

    top, is_whole = read_top(file)
    sheet = Sheet(with_percent_signs(top, file))
    if sheet.overlong:
        raise TableError(f"{file.name}, row {sheet.overlong[0]}: more cells than the header has.")
    key = sheet.find(key, "patient") if key else _find_key(sheet, owners)
    places = {name: place for place, name in enumerate(sheet.columns)}
    classes = [name for name in places if _CLASSES.search(words(name))]
    measured = [name for name in places if name not in (key, *classes) and not sheet.is_text(name)]
    # A separator at the end of each line makes a column with no name and no cells.
    measured = [
        name for name in measured if top.header.cells[places[name]] or any(sheet.columns[name])
    ]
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
        if cell_values.has_percentages(found):
            percentages.add(name)
        strays.extend(f"{found[place]} under {name}" for place in unread[:1])
        return numbers[codes]

    for chunk, share in chunks:
        names, codes = levels(key) if key else ([file.name], np.zeros(len(chunk), int))
        numbers = {name: values(name) for name in measured}
        yield owners.of(names)[codes], numbers, {name: levels(name) for name in classes}, share


def _find_key(sheet: Sheet, owners: _RowOwners) -> str | None:
    """Return the column that says whose rows these are, or None if only the file's name can."""
    named = [name for pattern in _KEYS for name in sheet.columns if re.search(pattern, words(name))]
    # A bare "ID" that differs on every row may well number the cells.
    named = [name for name in named if words(name) != "id" or sheet.is_text(name)]
    for name in named:
        if any(owners.find(cell) >= 0 for cell in set(sheet.columns[name])):
            return name
    filled = [name for name in named if any(sheet.columns[name])]
    return filled[0] if filled and owners.find(sheet.source) < 0 else None
