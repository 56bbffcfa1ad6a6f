"""Read a table as people save it, and write one that spreadsheets open safely."""

import codecs
import csv
import datetime
import gzip
import io
import math
import re
import statistics
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

from napari_tsor.errors import TableError, describe, is_disk_full
from napari_tsor.storage import write_file

MAX_MEGABYTES = 50
MAX_UNPACKED_MEGABYTES = 500
HEADER_SEARCH_ROWS = 100
TOP_BYTES = 250_000

# The two libraries spell Thai differently, and "µm" in cp1252 is a common character in Big5.
_READ_AS = {"cp874": "windows-874", "Big5": "windows-1252"}
_SEPARATORS = ",;\t|"
_ZIP, _OLD_EXCEL, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"
_INVISIBLE = re.compile("[\x00\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff\x1a]")
# The two ways in which exports keep a spreadsheet from interpreting a cell: ="007" and '007.
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([-=+@\d].*(?<!'))""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_LETTER = re.compile(r"(?![eE][-+]?\d+$)[^\W\d_]")
_ANY_HEADER_HELP = "Put a name above each column."

HeaderTest = Callable[[Sequence[str]], bool]
"""A function that says whether a row's cells are the header."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, as text."""

    number: int
    """The row's number as a spreadsheet shows it: from 1, with empty rows counted."""
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A table's header and rows, as text."""

    source: str
    """The file, and the sheet if there are several, for use in messages."""
    header: Row
    rows: tuple[Row, ...]
    """The filled rows below the header, padded to its width.

    A longer row has a stray separator, so its cells may be in the wrong columns.
    """
    separator: str = ""
    encoding: str = ""
    """The separator and encoding of a text file. Both are empty for a workbook."""


def read_table(
    path: Path, is_header: HeaderTest | None = None, header_help: str = _ANY_HEADER_HELP
) -> Table:
    """Read the table in a CSV, TSV, text, Excel or ODS file, gzipped or not.

    Only the caller knows what its header looks like, so `is_header` picks the separator, the
    sheet and the header row. `header_help` tells the user what to do when no row passes.
    Without it the header is the first row of names that spans the rows below it.
    """
    limit = MAX_MEGABYTES * 10**6
    if len(content := _read_bytes(path, limit + 1)) > limit:
        raise _too_large(path)
    return _table_in(path, content, is_header, header_help)


def read_top(path: Path) -> tuple[Table, bool]:
    """Return the first rows of a table of any size, and whether they are all of it."""
    content = _read_bytes(path, TOP_BYTES)
    if len(content) < TOP_BYTES or content.startswith((_ZIP, _OLD_EXCEL)):
        return read_table(path), True
    end = (content.rfind(b"\n") + 1) or (content.rfind(b"\r") + 1)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        end += end % 2  # a line feed has two bytes there
    return _table_in(path, content[:end], None, _ANY_HEADER_HELP), False


def read_chunks(path: Path, top: Table, **options: Any) -> Iterator[tuple[Any, float]]:
    """Yield the text table that begins with `top`, as pandas frames with numbered columns.

    Each comes with the share of the file read so far. `options` go to `pandas.read_csv`.
    """
    import pandas as pd

    with _opened(path) as (content, file):
        try:
            for chunk in pd.read_csv(
                content,
                sep=top.separator,
                encoding=top.encoding,
                encoding_errors="replace",
                skiprows=top.header.number,
                names=range(len(top.header.cells)),
                index_col=False,
                chunksize=3_000_000 // len(top.header.cells),
                low_memory=False,
                **options,
            ):
                yield chunk, file.tell() / path.stat().st_size
        except pd.errors.ParserError as error:
            raise TableError(f"{path.name} cannot be read: {str(error).strip()}.") from error


def _table_in(path: Path, content: bytes, is_header: HeaderTest | None, header_help: str) -> Table:
    dialect: tuple[str, ...] = ()
    if content.startswith((_ZIP, _OLD_EXCEL)):
        sheets = _workbook_sheets(path, content)
    else:
        rows, dialect = _text_rows(path, content, is_header)
        sheets = {"": rows}
    tables = {}
    for name, rows in sheets.items():
        source = f'{path.name}, sheet "{name}"' if len(sheets) > 1 else path.name
        if table := _below_header(source, rows, is_header, dialect):
            tables[name] = table
    if not tables:
        raise TableError(f"{path.name}: {_describe_top(sheets.values())} {header_help}")
    filled = {name: table for name, table in tables.items() if table.rows}
    if not filled:
        raise TableError(f"{path.name} has no rows below its header.")
    if is_header is None:  # a key or a page of notes is far smaller than the data
        sizes = {name: len(table.rows) * len(table.header.cells) for name, table in filled.items()}
        filled = {name: filled[name] for name in filled if 5 * sizes[name] > max(sizes.values())}
    if len({(table.header, table.rows) for table in filled.values()}) > 1:
        raise TableError(
            f"{path.name} has such a table on several sheets ({quoted(filled)}). "
            "Put all the rows on one sheet, and hide or delete the others."
        )
    return next(iter(filled.values()))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table in one step. None, NaN and absent keys become empty cells."""
    write_table(path, csv_bytes(columns, rows))


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return the content of a CSV file in which no text can be taken for a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_written, columns))
    writer.writerows([_written(row.get(column)) for column in columns] for row in rows)
    text = buffer.getvalue()
    # Excel needs the byte-order mark to see UTF-8, but scripts trip over it.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace")


def write_table(path: Path, content: bytes) -> None:
    """Write a table's file in one step, or raise a TableError that says why it failed."""
    try:
        write_file(path, content)
    except OSError as error:
        if is_disk_full(error):
            raise TableError(describe(error)) from error
        raise TableError(
            f"{path} cannot be written ({error.strerror}). If it is open in Excel, close it."
        ) from error


def quoted(texts: Iterable[str], limit: int = 12) -> str:
    """Return cells or names in quotation marks for a message, cut short enough to read."""
    first = list(islice(texts, limit + 1))
    shown = [f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."' for text in first[:limit]]
    if len(first) > limit:
        shown.append("...")
    return " ".join(", ".join(shown).split())


def _written(value: object) -> str:
    if isinstance(value, Real):
        return "" if math.isnan(value) else str(value)
    text = "" if value is None else str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, io.BufferedReader]]:
    """Yield the file's content, unpacked if it is gzipped, and the file itself."""
    try:
        with path.open("rb") as file:
            content = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
            yield content, file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path.name} is damaged or cut short. Copy it again.") from error
    except OSError as error:
        raise TableError(f"The table {path} cannot be opened: {error.strerror}.") from error


def _read_bytes(path: Path, most: int) -> bytes:
    with _opened(path) as (content, _):
        return content.read(most)


def _too_large(path: Path) -> TableError:
    return TableError(
        f"{path.name} is too large: a table can have up to {MAX_MEGABYTES} MB, and a workbook "
        f"{MAX_UNPACKED_MEGABYTES} MB once unpacked. Save a copy with only the columns needed."
    )


def _decode(path: Path, content: bytes) -> tuple[str, str]:
    """Return the text and its encoding, found as Firefox finds them."""
    import chardetng_py
    import webencodings

    # A Western domain settles close calls for cp1252: a table has little prose to judge by.
    label = chardetng_py.detect(content, allow_utf8=True, tld=b"edu")
    try:
        text, encoding = webencodings.decode(content, _READ_AS.get(label, label), "strict")
    except UnicodeError as error:
        raise TableError(
            f'{path.name} cannot be read. Save it as "CSV UTF-8" or as .xlsx.'
        ) from error
    return text, encoding.codec_info.name


def _text_rows(
    path: Path, content: bytes, is_header: HeaderTest | None
) -> tuple[list[Row], tuple[str, ...]]:
    """Return the rows of a text table, with their separator and encoding."""
    text, encoding = _decode(path, content)

    def fit(separator: str) -> tuple[int, int, int]:
        """Rank a separator by how high and how wide a header it gives, then by the rows split."""
        top: list[Row] = []
        # The right separator meets the same fault again below, and reports it.
        with suppress(TableError):
            top.extend(islice(_split(path, text, separator), HEADER_SEARCH_ROWS))
        index = _header_index(top, is_header)
        # Split at decimal commas, a row of data can pass for a wider header.
        above = sum(not _is_comment(row) for row in top[:index])
        height = 0 if is_header or index is None else HEADER_SEARCH_ROWS - above
        width = 0 if index is None else len(top[index].cells)
        return height, width, sum(len(row.cells) > 1 for row in top)

    separator = max(_SEPARATORS, key=fit)
    return list(_split(path, text, separator)), (separator, encoding)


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
    """Return the filled rows of each visible sheet, by the sheet's name."""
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
                merged = [] if is_ods else sheet.merged_cell_ranges
                # A cell merged down over several rows holds its value only in the first.
                for (top, left), (bottom, _) in merged:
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


def _header_index(rows: list[Row], is_header: HeaderTest | None) -> int | None:
    """Return the position of the header among the rows, or None if there is none."""
    top = rows[:HEADER_SEARCH_ROWS]
    index = _first_like_header(top, is_header)
    if index is None or not _is_comment(top[index]):
        return index
    # cBioPortal describes its columns in "#" rows, but a header may begin with "#" too.
    below = next((i for i in range(index, len(top)) if not _is_comment(top[i])), index)
    cells = top[below].cells
    if is_header:
        return below if is_header(cells) else index
    is_all_names = len(set(filter(_LETTER.search, cells))) >= sum(map(bool, top[index].cells))
    has_more_comments = below > index + 1
    return below if is_all_names and has_more_comments else index


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _first_like_header(top: list[Row], is_header: HeaderTest | None) -> int | None:
    """Return the position of the first row that passes the test, or that names most columns."""
    if is_header:
        return next((index for index, row in enumerate(top) if is_header(row.cells)), None)
    filled = [sum(map(bool, row.cells)) for row in top]
    names = [len(set(filter(_LETTER.search, row.cells))) for row in top] + [0]
    for index, row in enumerate(top):
        below = statistics.median_high(filled[index + 1 :] or filled[index:])
        is_over_names = names[index] < names[index + 1] >= len(row.cells)
        spans = 2 <= below <= len(row.cells) and names[index] >= max(2, 0.6 * below)
        if spans and not is_over_names:
            return index
    return None


def _below_header(
    source: str, rows: list[Row], is_header: HeaderTest | None, dialect: tuple[str, ...]
) -> Table | None:
    if (index := _header_index(rows, is_header)) is None:
        return None
    header = rows[index]
    body = (_fitted(row, len(header.cells)) for row in rows[index + 1 :])
    # Tables that were pasted together repeat their header.
    return Table(source, header, tuple(row for row in body if row.cells != header.cells), *dialect)


def _fitted(row: Row, width: int) -> Row:
    """Return the row padded or cut to the header's width. No filled cell is cut off."""
    if len(row.cells) == width or any(row.cells[width:]):
        return row
    return Row(row.number, (row.cells + ("",) * width)[:width])


def _describe_top(sheets: Iterable[list[Row]]) -> str:
    top = [row for rows in sheets for row in rows[:HEADER_SEARCH_ROWS]]
    if not top:
        return "the file is empty."
    widest = max(top, key=lambda row: sum(map(bool, row.cells)))
    return f"no header was found; row {widest.number} holds {quoted(filter(None, widest.cells))}."
