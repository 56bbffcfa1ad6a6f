"""A table with one entry for each patient, however many rows and files they came in."""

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
_CELL_CLASSES = re.compile(r"\b(phenotype|class|classification|classifier label|cell type)$")
_TOTALS = {"total", "totals", "sum", "mean", "average", "median", "sd", "count"}


class Patients:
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
        return list(self.sheet.columns | self.measured.means)

    def is_text(self, column: str) -> bool:
        return column in self.sheet.columns and self.sheet.is_text(column)

    def texts(self, column: str | None) -> list[list[str]]:
        """Each patient's different entries. There should be one at most."""
        entries = self.sheet.columns[column] if column else [""] * len(self.sheet.row_numbers)
        keys = {
            cell: cell_values.key(cell) for cell in set(entries) if not cell_values.is_missing(cell)
        }
        return [
            list(
                {keys[entries[row]]: entries[row] for row in rows if entries[row] in keys}.values()
            )
            for rows in self.rows
        ]

    def levels(self, column: str) -> list[str]:
        """A column of words as features: one named `column=word` for each word."""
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
        """For the share of a class of cells, return the share of rows that have any class."""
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
        if not (name := match(feature, self.sheet.columns)):
            return []
        numbers = self.sheet.numbers(name)[0][self._places]
        if trained:
            trained = replace(trained, most_repeats=Usual.of(numbers).most_repeats)
        return missing_codes.codes_in(numbers, trained)

    def is_percentage(self, feature: str) -> bool:
        if name := match(feature, self.sheet.columns):
            return cell_values.has_percentages(self.sheet.columns[name])
        return match(feature, self.measured.percentages) is not None

    def images(self, column: str | None, table: Path) -> list[Path | None]:
        folder = table.absolute().parent
        paths = (texts[0].replace("\\", "/") if texts else None for texts in self.texts(column))
        return [folder / path if path else None for path in paths]

    def notes(
        self, features: Sequence[str], trained: Mapping[str, Usual] | None = None
    ) -> list[str]:
        notes = list(self.measured.notes)
        if len(self._places) > len(self.ids):
            notes.append(f"{len(self._places):,} rows were averaged for {len(self.ids)} patients.")
        used = filter(None, (match(feature, self.sheet.columns) for feature in features))
        strays = [(name, place) for name in used for place in self.sheet.numbers(name)[1]]
        if strays := [(name, place) for name, place in strays if place in self._places]:
            name, place = strays[0]
            notes.append(
                f"Cells that are not numbers count as missing: {len(strays)}, such as "
                f"{quoted([self.sheet.columns[name][place]])} in row "
                f'{self.sheet.row_numbers[place]} under "{name}".'
            )
        coded = [
            f"{', '.join(f'{code:.10g}' for code in codes)} under {quoted([name])}"
            for name in features
            if (codes := self.codes(name, (trained or {}).get(name)))
        ]
        if coded:
            more = f", and codes in {len(coded) - 3} more columns" if len(coded) > 3 else ""
            notes.append(f"Read as missing: {'; '.join(coded[:3])}{more}.")
        return notes

    def _holds_cell_classes(self, column: str) -> bool:
        """Whether rows are cells, so that an empty class means "none" and not "unknown"."""
        if not _CELL_CLASSES.search(words(column)):
            return False
        return bool(
            np.add.reduceat(self._is_filled(column)[self._places].astype(int), self._starts).max()
            > 1
        )

    def _is_filled(self, column: str) -> Mask:
        return np.array([not cell_values.is_missing(cell) for cell in self.sheet.columns[column]])

    def _means(self, values: Floats) -> Floats:
        known = np.isfinite(values[self._places])
        totals = np.add.reduceat(np.where(known, values[self._places], 0), self._starts)
        with np.errstate(invalid="ignore"):
            return totals / np.add.reduceat(known.astype(int), self._starts)
