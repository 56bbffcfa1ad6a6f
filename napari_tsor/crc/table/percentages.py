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
    rows = []
    for row in table.rows:
        cells = (shown.get((row.number, column), cell) for column, cell in enumerate(row.cells, 1))
        rows.append(Row(row.number, tuple(cells)))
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
    """Return whether this is a kind of workbook in which 82% cannot be told from 0.82."""
    return path.suffix.lower() in (".xls", ".ods")


def is_workbook(name: str) -> bool:
    """Return whether a file's name is that of a spreadsheet, which stores 82% as 0.82."""
    return name.lower().removesuffix(".gz").endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))


def may_be_shares(values: Floats, trained_up_to: float) -> bool:
    """Return whether the values could be shares of one, for a model that learned 82% as 82."""
    return bool(2 < trained_up_to <= 100 and 0 < np.fmax.reduce(values) <= 1)


def as_trained(
    shares: Floats, low: float, high: float, median: float, *, from_workbook: bool = False
) -> tuple[Floats, bool]:
    """Return 82% as 0.82 or as 82, whichever suits the training values, and whether that is sure.

    This is for a model that does not say that it learned the feature from percentages.
    `from_workbook` means that it would have read a percentage as a share without saying so.
    """
    points = np.round(100 * shares, 12)
    sizes = np.abs(points[np.isfinite(points) & (points != 0)])
    largest = max(abs(low), abs(high))
    if not len(sizes) or (from_workbook and largest <= 1):
        return shares, True
    if largest > 2 and not from_workbook and sizes.max() <= 100:
        return points, True
    if largest <= 2 and np.median(sizes) > 2 * largest:
        return shares, True
    # 0.5% suits a model of shares up to 1, and also a model of percentages up to 1%.
    # The middle value tells them apart, or the largest where most values are near zero.
    new_median = np.nanmedian(points)
    if low >= 0 and median > 0 and new_median > 0:
        ratio = new_median / median
    else:
        ratio = sizes.max() / largest
    has_evidence = len(sizes) >= _FEWEST_TO_TELL or largest > 2
    is_sure = has_evidence and not 5 < ratio < 20
    return (shares if ratio > 10 else points), bool(is_sure)
