"""Read REDCap exports, in which a record has a row for each event and each repeated form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from napari_tsor.prostate.cohorts.table_columns import columns_named, is_blank
from napari_tsor.tables import Row, Table

RECORD_NAMES = "recordid"
_EVENT_NAMES, _FORM_NAMES = "(redcap)?eventname", "(redcap)?repeatinstrument"


def record_column(headers: Sequence[str]) -> list[int]:
    """Return the column of record ids if this is an export with several rows for a record."""
    if not columns_named(headers, _FORM_NAMES, "redcapeventname"):
        has_events = columns_named(headers[1:2], _EVENT_NAMES)
        return columns_named(headers, RECORD_NAMES) if has_events else []
    # A project may rename the record id, but it stays the first column.
    return columns_named(headers, RECORD_NAMES) or [0]


def slide_rows(
    table: Table, slide: Sequence[int], of_patient: Sequence[int], of_visit: Sequence[int]
) -> Table:
    """Keep the rows of the forms that name slides. Any other table is returned as it is.

    The columns `of_patient` are filled in from the record's other rows, and those `of_visit`
    from its other rows of the same event.
    """
    headers = table.header.cells
    if not (record := record_column(headers)):
        return table
    event = columns_named(headers, _EVENT_NAMES)
    form = [*event, *columns_named(headers, _FORM_NAMES)]
    slide_forms = {
        _cells(row, form) for row in table.rows if not all(map(is_blank, _cells(row, slide)))
    }
    other_rows: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in table.rows:
        if _cells(row, form) not in slide_forms:
            other_rows[_cells(row, record)].append(row)

    def completed(row: Row) -> Row:
        cells = list(row.cells)
        for column in (*of_patient, *of_visit):
            values = {
                other.cells[column]
                for other in other_rows[_cells(row, record)]
                if not is_blank(other.cells[column])
                and (column not in of_visit or _cells(other, event) == _cells(row, event))
            }
            if is_blank(cells[column]) and len(values) == 1:
                cells[column] = values.pop()
        return Row(row.number, tuple(cells))

    rows = tuple(completed(row) for row in table.rows if _cells(row, form) in slide_forms)
    return replace(table, rows=rows or table.rows)


def _cells(row: Row, columns: Sequence[int]) -> tuple[str, ...]:
    return tuple(row.cells[column] for column in columns)
