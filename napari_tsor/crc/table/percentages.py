"""Percentages in workbooks, and in tables for a model that may have learned them either way."""

import re
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_tsor.crc.types import Floats
from napari_tsor.errors import TableError
from napari_tsor.tables import Row, Table

_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
_LITERAL = re.compile(r'"[^"]*"|\\.')
_FEWEST_TO_TELL = 5


def with_percent_signs(table: Table, path: Path) -> Table:
    """Give the cells of an .xlsx file the percent signs that Excel shows, as a CSV file has."""
    if table.separator or not zipfile.is_zipfile(path):
        return table
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        has_styles = "xl/styles.xml" in names and "xl/workbook.xml" in names
        if not (has_styles and _PERCENT_STYLE.search(archive.read("xl/styles.xml"))):
            return table
    shown = _percent_cells(path, table.source)
    rows = (
        Row(row.number, tuple(shown.get((row.number, n), c) for n, c in enumerate(row.cells, 1)))
        for row in table.rows
    )
    return replace(table, rows=tuple(rows))


def _percent_cells(path: Path, source: str) -> dict[tuple[int, int], str]:
    """Return the text of each percentage by row and column. Calamine reads no number formats."""
    import openpyxl

    shown = {}
    try:
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            named = [sheet for sheet in visible if source.endswith(f', sheet "{sheet.title}"')]
            sheet = (named or visible)[0]
            sheet.reset_dimensions()  # some programs state them wrongly
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                is_number = type(cell.value) in (int, float)
                if is_number and "%" in _LITERAL.sub("", cell.number_format):
                    shown[cell.row, cell.column] = f"{100 * cell.value:.14g}%"
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError) as error:
        raise TableError(
            f"The percentages in {path.name} cannot be read. Copy the table into a new .xlsx file."
        ) from error
    return shown


def hides_signs(path: Path) -> bool:
    """Whether this is a kind of workbook in which 82% cannot be told from a plain 0.82."""
    return path.suffix.lower() in (".xls", ".ods")


def may_be_shares(values: Floats, trained_up_to: float) -> bool:
    """Whether the values could be shares of one, for a model that learned them as percentages."""
    return bool(2 < trained_up_to <= 100 and 0 < np.fmax.reduce(values) <= 1)


def as_trained(shares: Floats, low: float, high: float) -> tuple[Floats, bool]:
    """Return 82% as 0.82 or as 82, whichever suits the training range, and whether that is sure.

    This is for a model that does not say that it learned the feature from percentages.
    """
    points = np.round(100 * shares, 12)
    telling = np.abs(points[np.isfinite(points) & (points != 0)])
    largest = max(abs(low), abs(high))
    if not len(telling):
        return shares, True
    if largest > 2:
        return points, True
    if np.median(telling) > 2 * largest:
        return shares, True
    # 0.5% suits a model of shares up to 1, and also a model of percentages up to 1%.
    return points, len(telling) >= _FEWEST_TO_TELL and np.median(telling) > largest / 20
