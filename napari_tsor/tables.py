"""Read a table as people save it, and write one that spreadsheets open safely."""

import csv
import datetime
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from pathlib import Path

from napari_tsor.errors import TableError
from napari_tsor.storage import atomic

MAX_MEGABYTES = 50
MAX_UNPACKED_MEGABYTES = 500
HEADER_SEARCH_ROWS = 100

# A table has too little prose to choose among all encodings: even UTF-8 gets taken for Korean.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_INVISIBLE = re.compile("[\x00\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff\x1a]")
# The two ways in which exports keep a spreadsheet from interpreting a cell: ="007" and '007.
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([-=+@\d].*(?<!'))""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As a spreadsheet shows it: from 1, with empty rows counted."""
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    source: str
    """The file, and the sheet if there are several, for use in messages."""
    header: Row
    rows: tuple[Row, ...]
    """The filled rows below the header, padded to its width.

    A longer row has a stray separator, so its cells may be in the wrong columns.
    """


def read_table(path: Path, is_header: HeaderTest, header_help: str) -> Table:
    """Read the table in a CSV, TSV, text, Excel or ODS file.

    Only the caller knows what its header looks like, so `is_header` picks the separator, the
    sheet and the header row. `header_help` tells the user what to do when no row passes.
    """
    content = _read_bytes(path)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        sheets = _workbook_sheets(path, content)
    else:
        sheets = {"": _text_rows(path, content, is_header)}
    tables = {}
    for name, rows in sheets.items():
        source = f'{path.name}, sheet "{name}"' if len(sheets) > 1 else path.name
        if table := _below_header(source, rows, is_header):
            tables[name] = table
    if not tables:
        raise TableError(f"{path.name}: {_describe_top(sheets.values())} {header_help}")
    filled = {name: table for name, table in tables.items() if table.rows}
    if not filled:
        raise TableError(f"{path.name} has no rows below its header.")
    if len({(table.header, table.rows) for table in filled.values()}) > 1:
        raise TableError(
            f"{path.name} has such a table on several sheets ({quoted(filled)}). "
            "Put all the rows on one sheet, and hide or delete the others."
        )
    return next(iter(filled.values()))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table in one step. None, NaN and absent keys become empty cells."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_written, columns))
    writer.writerows([_written(row.get(column)) for column in columns] for row in rows)
    text = buffer.getvalue()
    # Excel needs the byte-order mark to see UTF-8, but scripts trip over it.
    content = text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace")
    try:
        with atomic(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise TableError(
            f"{path} cannot be written ({error.strerror}). If it is open in Excel, close it."
        ) from error


def quoted(texts: Iterable[str], limit: int = 12) -> str:
    """Cells or names for a message, cut short enough to read."""
    first = list(islice(texts, limit + 1))
    shown = [f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."' for text in first[:limit]]
    return " ".join(", ".join(shown).split()) + (", ..." if len(first) > limit else "")


def _written(value: object) -> str:
    if isinstance(value, Real):
        return "" if math.isnan(value) else str(value)
    text = "" if value is None else str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _read_bytes(path: Path) -> bytes:
    limit = MAX_MEGABYTES * 10**6
    try:
        with path.open("rb") as handle:
            content = handle.read(limit + 1)
    except OSError as error:
        raise TableError(f"The table {path} cannot be opened: {error.strerror}.") from error
    if len(content) > limit:
        raise _too_large(path)
    return content


def _too_large(path: Path) -> TableError:
    return TableError(
        f"{path.name} is too large: a table can have up to {MAX_MEGABYTES} MB, and a workbook "
        f"{MAX_UNPACKED_MEGABYTES} MB once unpacked. Save a copy with only the columns needed."
    )


def _text_rows(path: Path, content: bytes, is_header: HeaderTest) -> list[Row]:
    import charset_normalizer

    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None:
        raise TableError(f'{path.name} cannot be read. Save it as "CSV UTF-8" or as .xlsx.')
    text = str(decoded)

    def fit(separator: str) -> tuple[int, int]:
        top: list[Row] = []
        # The right separator meets the same fault again below, and reports it.
        with suppress(TableError):
            top.extend(islice(_split(path, text, separator), HEADER_SEARCH_ROWS))
        header = next((row.cells for row in top if is_header(row.cells)), ())
        return len(header), sum(len(row.cells) > 1 for row in top)

    return list(_split(path, text, max(_SEPARATORS, key=fit)))


def _split(path: Path, text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    number = 0
    try:
        # Unless strict, a quotation mark that is never closed swallows the rows below it.
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            if any(cleaned := tuple(map(_clean, cells))):
                yield Row(number, cleaned)
    except csv.Error as error:
        raise TableError(
            f'{path.name}, row {number + 1}: a quotation mark (") is out of place, or a cell is '
            "far too long. Correct the row, or save the table as .xlsx."
        ) from error


def _workbook_sheets(path: Path, content: bytes) -> dict[str, list[Row]]:
    import python_calamine as calamine

    sheets = {}
    try:
        is_ods = False
        if content.startswith(_ZIP):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                is_ods = "content.xml" in archive.namelist()
                unpacked = sum(part.file_size for part in archive.infolist())
            if unpacked > MAX_UNPACKED_MEGABYTES * 10**6:
                raise _too_large(path)
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for about in workbook.sheets_metadata:
            is_visible = about.visible == calamine.SheetVisibleEnum.Visible
            if is_visible and about.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
                grid = sheet.to_python(skip_empty_area=False)
                # A cell merged down over several rows holds its value only in the first.
                for (top, left), (bottom, _) in [] if is_ods else sheet.merged_cell_ranges:
                    for cells in grid[top + 1 : bottom + 1]:
                        cells[left : left + 1] = grid[top][left : left + 1]
                rows = (
                    Row(number, tuple(map(_cell_text, cells)))
                    for number, cells in enumerate(grid, 1)
                    if cells.count("") < len(cells)
                )
                sheets[about.name] = [row for row in rows if any(row.cells)]
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise TableError(
            f"{path.name} cannot be read as a workbook; it may be damaged, have a password, or "
            "have a stray cell far outside the table. Copy the table into a new .xlsx file."
        ) from error
    return sheets


def _cell_text(value: object) -> str:
    # Spreadsheets keep 15 digits, so a longer id is damaged and should not look whole.
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return _clean(str(value))


def _clean(cell: str) -> str:
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).replace("\u00a0", " ")
    cell = cell.strip()
    if cell.startswith(("=", "'")) and (kept := _KEPT_AS_TEXT.fullmatch(cell)):
        return kept[1] or kept[2] or ""
    return cell


def _below_header(source: str, rows: list[Row], is_header: HeaderTest) -> Table | None:
    for index, header in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if is_header(header.cells):
            body = (_fitted(row, len(header.cells)) for row in rows[index + 1 :])
            # Tables that were pasted together repeat their header.
            return Table(source, header, tuple(row for row in body if row.cells != header.cells))
    return None


def _fitted(row: Row, width: int) -> Row:
    if len(row.cells) == width or any(row.cells[width:]):
        return row
    return Row(row.number, (row.cells + ("",) * width)[:width])


def _describe_top(sheets: Iterable[list[Row]]) -> str:
    top = [row for rows in sheets for row in rows[:HEADER_SEARCH_ROWS]]
    if not top:
        return "the file is empty."
    widest = max(top, key=lambda row: sum(map(bool, row.cells)))
    return f"no header was found; row {widest.number} holds {quoted(filter(None, widest.cells))}."
