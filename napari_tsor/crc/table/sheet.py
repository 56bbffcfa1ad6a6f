"""Looking up a table's columns by name, and reading their numbers."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from napari_tsor.crc.table import cell_values
from napari_tsor.crc.types import Floats, Ints
from napari_tsor.errors import TableError
from napari_tsor.tables import Table, quoted


class Sheet:
    """A table's cells by column. A header that occurs again gets a number, as in `Area (2)`."""

    def __init__(self, table: Table) -> None:
        self.source = table.source
        width = len(table.header.cells)
        rows = [row for row in table.rows if len(row.cells) == width and row.cells[0] != "```"]
        self.overlong = [row.number for row in table.rows if len(row.cells) > width]
        if not rows:
            raise TableError(f"{self.source}: every row has more cells than the header.")
        self.row_numbers = [row.number for row in rows]
        names, seen = [], Counter[str]()
        for number, name in enumerate(table.header.cells, 1):
            name = " ".join(name.split()) or f"Unnamed {number}"
            seen[name.casefold()] += 1
            count = seen[name.casefold()]
            names.append(name if count == 1 else f"{name} ({count})")
        self.repeated = {name for name, count in seen.items() if count > 1}
        self.columns = dict(zip(names, zip(*(row.cells for row in rows), strict=True), strict=True))
        self._marks = {
            name: cell_values.decimal_mark(column) for name, column in self.columns.items()
        }
        votes = Counter(filter(None, self._marks.values()))
        self.mark = None if votes["."] == votes[","] else votes.most_common()[0][0]
        self._numbers: dict[str, tuple[Floats, Ints]] = {}

    def find(self, name: str, role: str) -> str:
        """Return the column that the user means by `name`. `role` is for the error message."""
        found = match(name, self.columns)
        if found is None:
            raise TableError(f"{self.source} has {no_such_column(name, role, self.columns)}")
        namesake = self.columns.get(f"{found} (2)")
        if found.casefold() in self.repeated and self.columns[found] != namesake:
            raise TableError(f"{self.source} has several columns {quoted([found])}. Rename them.")
        return found

    def numbers(self, name: str) -> tuple[Floats, Ints]:
        """Return a column's values, and the places of cells that are neither numbers nor empty."""
        if name not in self._numbers:
            self._numbers[name] = self.read(name, self.columns[name])
        return self._numbers[name]

    def read(self, name: str, texts: Sequence[str]) -> tuple[Floats, Ints]:
        """Read any texts as numbers, with the decimal mark of the column `name`."""
        try:
            return cell_values.numbers(texts, self._marks[name] or self.mark)
        except cell_values.AmbiguousNumberError as error:
            rows = dict(zip(self.columns[name][::-1], self.row_numbers[::-1], strict=True))
            where = f", row {rows[str(error)]}" if str(error) in rows else ""
            raise TableError(
                f'{self.source}{where}: "{error}" under "{name}" could have a decimal comma or a '
                "thousands separator. Save the table as .xlsx."
            ) from error

    def is_text(self, name: str) -> bool:
        """Return whether more than a fifth of a column's filled cells are not numbers."""
        values, strays = self.numbers(name)
        return len(strays) > 0.25 * int(np.isfinite(values).sum())


def match(name: str, names: Iterable[str]) -> str | None:
    """Return the name itself, or else the only one that differs by letter case and spacing."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if _plain(other) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def no_such_column(name: str, role: str, names: Iterable[str]) -> str:
    """Return the end of a message about an absent column, with the names that come close."""
    names = list(names)
    close = difflib.get_close_matches(name, names, cutoff=0.7)
    hint = f"Did you mean {quoted(close)}?" if close else f"Its columns are {quoted(names)}."
    return f"no column {quoted([name])} for the {role}. {hint}"


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
