"""Grouping a table's rows by patient, and averaging each patient's values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_tsor.crc.table import cell_values, missing_codes
from napari_tsor.crc.table.cell_exports import ExportSummary
from napari_tsor.crc.table.columns import words
from napari_tsor.crc.table.missing_codes import Usual
from napari_tsor.crc.table.sheet import Sheet, match
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.errors import TableError
from napari_tsor.tables import quoted

MOST_LEVELS = 12
_FEWEST_CELLS = 5
_CELL_CLASSES = re.compile(r"\b(phenotype|class|classification|classifier label|cell type)$")
_TOTALS = {"total", "totals", "sum", "mean", "average", "median", "sd", "count"}


class Patients:
    """A table and its exports by patient. Without an `id_column`, each row is a patient."""

    def __init__(self, sheet: Sheet, id_column: str | None) -> None:
        self.sheet = sheet
        self.measured = ExportSummary()
        self.skipped = [(f"Row {row}", "has more cells than the header") for row in sheet.overlong]
        names = sheet.columns[id_column] if id_column else [f"Row {n}" for n in sheet.row_numbers]
        groups: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if cell_values.is_missing(name) or cell_values.key(name).rstrip(":") in _TOTALS:
                self.skipped.append((f"Row {sheet.row_numbers[place]}", "names no patient"))
            else:
                groups.setdefault(cell_values.key(name), []).append(place)
        if not groups:
            raise TableError(f'{sheet.source}: "{id_column}" names no patient.')
        self.rows = list(groups.values())
        self.ids = [names[rows[0]] for rows in self.rows]
        self._places = np.concatenate(self.rows)
        self._starts = np.cumsum([0, *map(len, self.rows[:-1])])

    @property
    def columns(self) -> list[str]:
        """Return the names of the table's columns and of the exports' measurements."""
        return list(self.sheet.columns | self.measured.means)

    def is_text(self, column: str) -> bool:
        return column in self.sheet.columns and self.sheet.is_text(column)

    def texts(self, column: str | None) -> list[list[str]]:
        """Return each patient's different entries in a column. Usually there is one at most."""
        entries = self.sheet.columns[column] if column else [""] * len(self.sheet.row_numbers)
        keys = {
            cell: cell_values.key(cell) for cell in set(entries) if not cell_values.is_missing(cell)
        }
        texts = []
        for rows in self.rows:
            by_key = {keys[entries[row]]: entries[row] for row in rows if entries[row] in keys}
            texts.append(list(by_key.values()))
        return texts

    def levels(self, column: str) -> list[str]:
        """Return the features that a column of words becomes: `column=word` for each word."""
        found = sorted({cell_values.key(text) for texts in self.texts(column) for text in texts})
        if len(found) > MOST_LEVELS:
            raise TableError(f'"{column}" holds {len(found)} different texts, not numbers.')
        return [f"{column}={level}" for level in found]

    def values(self, feature: str, trained: Usual | None = None) -> Floats | None:
        """Return the mean over each patient's rows, or None if the tables have no such feature.

        Codes for "missing" are told by `trained`, or else by the column's other values.
        """
        if name := match(feature, self.columns):
            if name in self.sheet.columns:
                numbers = self.sheet.numbers(self.sheet.find(name, "feature"))[0]
                return self._means(missing_codes.without(numbers, self.codes(name, trained)))
            if trained and name in self.measured.tallies:
                return self.measured.tallies[name].means(trained)
            return self.measured.means[name]
        column, _, level = feature.partition("=")
        if level and (name := match(column, self.sheet.columns)):
            has_level = np.array(
                [cell_values.key(cell) == level for cell in self.sheet.columns[name]]
            )
            if self._holds_cell_classes(name):
                return self._means(has_level.astype(float))
            return self._means(np.where(self._is_filled(name), has_level, np.nan))
        if level and (name := match(column, self.measured.classified)):
            return np.where(np.isnan(self.measured.classified[name]), np.nan, 0)
        return None

    def classified(self, feature: str) -> Floats | None:
        """Return the share of each patient's rows with any class, if `feature` is a cell class."""
        column, _, level = feature.partition("=")
        if not level or match(feature, self.sheet.columns):
            return None
        if name := match(column, self.sheet.columns):
            is_of_cells = self._holds_cell_classes(name)
            return self._means(self._is_filled(name).astype(float)) if is_of_cells else None
        name = match(column, self.measured.classified)
        return self.measured.classified[name] if name else None

    def codes(self, feature: str, trained: Usual | None = None) -> list[float]:
        """Return the numbers that mean "missing" in a column."""
        if name := match(feature, self.measured.tallies):
            return self.measured.tallies[name].codes(trained)
        name = match(feature, self.sheet.columns)
        if not name:
            return []
        numbers = self.sheet.numbers(name)[0][self._places]
        if trained:
            trained = replace(trained, most_repeats=Usual.of(numbers).most_repeats)
        return missing_codes.codes_in(numbers, trained, words(name))

    def is_percentage(self, feature: str) -> bool:
        """Return whether a feature was written with a percent sign."""
        if name := match(feature, self.sheet.columns):
            return cell_values.has_percentages(self.sheet.columns[name])
        return match(feature, self.measured.percentages) is not None

    def images(self, column: str | None, table: Path) -> list[Path | None]:
        """Return each patient's image file. A relative path starts at the table's folder."""
        folder = table.absolute().parent
        paths = (texts[0].replace("\\", "/") if texts else None for texts in self.texts(column))
        return [folder / path if path else None for path in paths]

    def notes(
        self, features: Sequence[str], trained: Mapping[str, Usual] | None = None
    ) -> list[str]:
        """Return remarks on the rows that were averaged and the cells that were read as missing."""
        notes = list(self.measured.notes)
        if len(self._places) > len(self.ids):
            notes.append(f"{len(self._places):,} rows were averaged for {len(self.ids)} patients.")
        used = filter(None, (match(feature, self.sheet.columns) for feature in features))
        strays = [(name, place) for name in used for place in self.sheet.numbers(name)[1]]
        strays = [(name, place) for name, place in strays if place in self._places]
        if strays:
            name, place = strays[0]
            notes.append(
                f"Cells that are not numbers count as missing: {len(strays)}, such as "
                f"{quoted([self.sheet.columns[name][place]])} in row "
                f'{self.sheet.row_numbers[place]} under "{name}".'
            )
        coded = []
        for name in features:
            if codes := self.codes(name, trained.get(name) if trained else None):
                listed = ", ".join(f"{code:.10g}" for code in codes)
                coded.append(f"{listed} under {quoted([name])}")
        if coded:
            more = f", and codes in {len(coded) - 3} more columns" if len(coded) > 3 else ""
            notes.append(f"Read as missing: {'; '.join(coded[:3])}{more}.")
        return notes

    def _holds_cell_classes(self, column: str) -> bool:
        """Return whether rows are cells, so that an empty class means "none" and not "unknown"."""
        filled = np.add.reduceat(self._is_filled(column)[self._places].astype(int), self._starts)
        if filled.max() <= 1:  # a fact about the patient, written once
            return False
        if _CELL_CLASSES.search(words(column)):
            return True
        # Under any other header, most patients must have many rows, of which only some are filled.
        rows = np.array([len(own) for own in self.rows])
        is_mixed = (filled > 1) & (filled < rows) & (rows >= _FEWEST_CELLS)
        return bool(is_mixed[filled > 0].mean() > 0.5)

    def _is_filled(self, column: str) -> Mask:
        return np.array([not cell_values.is_missing(cell) for cell in self.sheet.columns[column]])

    def _means(self, values: Floats) -> Floats:
        known = np.isfinite(values[self._places])
        totals = np.add.reduceat(np.where(known, values[self._places], 0), self._starts)
        with np.errstate(invalid="ignore"):
            return totals / np.add.reduceat(known.astype(int), self._starts)
