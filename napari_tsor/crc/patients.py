"""A table with one entry for each patient, however many rows and files they came in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_tsor.crc import cells
from napari_tsor.crc.arrays import Floats
from napari_tsor.crc.measurements import Summary
from napari_tsor.crc.sheet import Sheet, match
from napari_tsor.errors import TableError
from napari_tsor.tables import quoted

MOST_LEVELS = 12
_TOTALS = {"total", "totals", "sum", "mean", "average", "median", "sd", "count"}


class Patients:
    def __init__(self, sheet: Sheet, id_column: str | None) -> None:
        self.sheet = sheet
        self.measured = Summary()
        self.skipped = [(f"Row {row}", "has more cells than the header") for row in sheet.overlong]
        names = sheet.columns[id_column] if id_column else [f"Row {n}" for n in sheet.row_numbers]
        groups: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if cells.is_missing(name) or cells.key(name).rstrip(":") in _TOTALS:
                self.skipped.append((f"Row {sheet.row_numbers[place]}", "names no patient"))
            else:
                groups.setdefault(cells.key(name), []).append(place)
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
        keys = {cell: cells.key(cell) for cell in set(entries) if not cells.is_missing(cell)}
        return [
            list(
                {keys[entries[row]]: entries[row] for row in rows if entries[row] in keys}.values()
            )
            for rows in self.rows
        ]

    def levels(self, column: str) -> list[str]:
        """A column of words as features: one named `column=word` for each word."""
        found = sorted({cells.key(text) for texts in self.texts(column) for text in texts})
        if len(found) > MOST_LEVELS:
            raise TableError(f'"{column}" holds {len(found)} different texts, not numbers.')
        return [f"{column}={level}" for level in found]

    def values(self, feature: str) -> Floats | None:
        """The mean over each patient's rows; None if the tables have no such feature."""
        if name := match(feature, self.columns):
            if name in self.sheet.columns:
                return self._means(self.sheet.numbers(self.sheet.find(name, "feature"))[0])
            return self.measured.means[name]
        column, _, level = feature.partition("=")
        if level and (name := match(column, self.sheet.columns)):
            keys = np.array([cells.key(cell) for cell in self.sheet.columns[name]])
            is_missing = [cells.is_missing(cell) for cell in self.sheet.columns[name]]
            return self._means(np.where(is_missing, np.nan, keys == level))
        if level and (name := match(column, self.measured.classified)):
            return self.measured.classified[name]
        return None

    def images(self, column: str | None, table: Path) -> list[Path | None]:
        folder = table.absolute().parent
        paths = (texts[0].replace("\\", "/") if texts else None for texts in self.texts(column))
        return [folder / path if path else None for path in paths]

    def notes(self, features: Sequence[str]) -> list[str]:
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
        return notes

    def _means(self, values: Floats) -> Floats:
        known = np.isfinite(values[self._places])
        totals = np.add.reduceat(np.where(known, values[self._places], 0), self._starts)
        with np.errstate(invalid="ignore"):
            return totals / np.add.reduceat(known.astype(int), self._starts)
