"""Read a table of slide labels: which column is which, and what each row says."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeVar

from napari_tsor.errors import TableError
from napari_tsor.prostate.cohorts import redcap
from napari_tsor.prostate.cohorts.table_columns import (
    CASE_NAMES,
    GDC_PATIENT_NAMES,
    ID,
    PATIENT_NAMES,
    SAMPLE_NAMES,
    SLIDE_NAMES,
    columns_named,
    is_blank,
    letters,
    role_of,
    without_database_keys,
)
from napari_tsor.prostate.config import LabelColumns
from napari_tsor.prostate.gleason import (
    BENIGN,
    SCORES,
    Gleason,
    parse_gleason,
    parse_isup,
    possible_scores,
)
from napari_tsor.slides.files import SLIDE_SUFFIXES, slide_name
from napari_tsor.tables import Row, Table, quoted, read_table

Split = Literal["train", "validation", "test"]
_Value = TypeVar("_Value")

CONTRADICTORY = "contradictory label"
UNREADABLE = "unreadable label"


@dataclass(frozen=True, slots=True)
class LeftOutRow:
    """A row of a label table that is not used, with the kind of fault and an explanation."""

    slide: str
    kind: str
    detail: str


@dataclass(frozen=True, slots=True)
class Label:
    """What one row says about its slide.

    A row with a problem has no grade, but it still says whose slide is held out.
    """

    row: int
    slide: str
    isup: int | None
    gleason: Gleason | None
    patient: str | None
    split: Split | None
    problem: LeftOutRow | None
    centre: str | None = None
    case: str | None = None


@dataclass(frozen=True)
class LabelTable:
    """The rows of a label table, and how its columns were understood."""

    labels: tuple[Label, ...]
    columns: Mapping[str, tuple[str, ...]]
    """The headers that were used for each role."""
    note_rows: tuple[int, ...]
    """The numbers of the rows that were read as notes."""


_PATTERN = "(gleason|gs|pattern|grade|score)*"
USUAL_NAMES = {
    "slide": SLIDE_NAMES,
    "isup": "(who)?isup(grade)?(group)?|(gleason|who)?gradegroup|gg",
    "primary": f"{_PATTERN}(primary|major){_PATTERN}",
    "secondary": f"{_PATTERN}(secondary|minor){_PATTERN}",
    "gleason": "gleason(score|grade|sum|total)?|gs",
    "patient": PATIENT_NAMES,
    "split": "(data|dataset)?(split|partition)|(train(val(idation)?)?|is)?test(set|split)?|holdout",
    # Not "site", which is where in the prostate a core was taken.
    "centre": f"(cent(er|re)|(data)?provider|hospital|institution|lab(oratory)?){ID}",
}
_OTHER_SLIDE_NAMES = f"id|name|(specimen|biopsy){ID}|{SAMPLE_NAMES}"
_OTHER_PATIENT_NAMES = "mrn|.*patient(en)?(id|nr|number|name|code|key|pseudonym).*"
_SPLIT_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "validation": "val(id(ation|ate)?)?|dev|tun(e|ing)",
    "test": "test(ing)?|(hold|held)out",
}
_TOTALS = re.compile(r"(grand )?(total|sum|mean|average|count)s?:?", re.IGNORECASE)
_GRADE_WORDS = re.compile("isup|gleason|grade|primary|major|gg|gs", re.IGNORECASE)
_PROSE = re.compile(r"[#*`]|.*:( |$)|notes?$|(\S+\s+){2}", re.IGNORECASE)


def read_labels(path: Path, columns: LabelColumns = LabelColumns()) -> LabelTable:  # noqa: B008
    """Read every row. A bad row gets a problem; an ambiguous table raises TableError."""
    chosen: dict[str, str] = columns.model_dump(exclude_none=True)

    def is_header(cells: Sequence[str]) -> bool:
        roles = _columns_by_name(cells, chosen)
        has_grade = roles["isup"] or roles["gleason"] or (roles["primary"] and roles["secondary"])
        return bool(roles["slide"] and has_grade)

    table = read_table(path, is_header, _header_help(chosen))
    roles = _find_columns(table, chosen)
    cases = columns_named(table.header.cells, CASE_NAMES)
    of_patient = [*roles["patient"], *roles["split"], *roles["centre"]]
    table = redcap.slide_rows(table, roles["slide"], of_patient, cases)
    reader = _RowReader(table, {**roles, "case": cases})
    graded = {row.number for row in table.rows if reader.has_grade(row)}
    for row in table.rows:
        if row.number not in graded:
            _refuse_second_table(table, row, is_header, has_split=bool(reader.roles["split"]))
    notes = set(note_rows(table, graded, slide_column=reader.roles["slide"][0]))
    labels = tuple(reader.label(row) for row in table.rows if row.number not in notes)
    if columns_named(table.header.cells, GDC_PATIENT_NAMES):
        # The GDC has a row for each diagnosis and treatment, and not all of them give the grade.
        slides = {label.slide for label in labels if label.row in graded}
        empty = {row.number for row in table.rows if reader.is_ungraded(row)}
        labels = tuple(one for one in labels if one.row not in empty or one.slide not in slides)
    used = {
        role: tuple(table.header.cells[index] for index in indices)
        for role, indices in roles.items()
        if indices
    }
    return LabelTable(labels, used, tuple(sorted(notes)))


def id_key(text: str) -> str:
    """Return an id without its letter case, leading zeros or final ".0", which typing changes."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
    number = re.fullmatch(r"(\d+)([.,]0+)?", key)
    if number:
        return number[1].lstrip("0") or "0"
    return key


def slide_key(text: str) -> tuple[str, ...]:
    """Return the folders and the name in a slide cell or a path, without its extension."""
    *folders, name = text.replace("\\", "/").split("/")
    if name.lower().endswith(SLIDE_SUFFIXES):
        name = slide_name(Path(name))
    return tuple(filter(None, map(id_key, [*folders, name])))


def _header_help(chosen: Mapping[str, str]) -> str:
    asked = f" You asked for {quoted(chosen.values())}." if chosen else ""
    return (
        'The table needs a header row with a "slide" column and an "ISUP" or "Gleason" column. '
        "Rename the columns, or name them with --slide-column and --isup-column or "
        f"--gleason-column.{asked}"
    )


def _mentioned_grade(header: str) -> str | None:
    """Return the kind of grade that a header mentions, as in "ISUP revised"."""
    # REDCap's "isup_complete" and "isup___2" hold 0, 1 or 2, which are not grades.
    other = r"%|percent|pct|tertiary|primary|secondary|_complete$|___|\(choice="
    if re.search(other, header, re.IGNORECASE):
        return None
    if re.search("isup|gradegroup", letters(header)):
        return "isup"
    return "gleason" if "gleason" in letters(header) else None


def _columns_by_name(headers: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    roles: dict[str, list[int]] = {role: [] for role in USUAL_NAMES}
    for role, name in chosen.items():
        exact = [index for index, header in enumerate(headers) if header == name.strip()]
        alike = [i for i, text in enumerate(headers) if text and letters(text) == letters(name)]
        roles[role] = exact or alike
    settled = set(chosen)
    if "gleason" in chosen:
        settled |= {"primary", "secondary"}
    free = _free_columns(headers, roles)
    for index in free:
        found = role_of(headers[index], USUAL_NAMES) or _mentioned_grade(headers[index])
        if found and found not in settled:
            roles[found].append(index)
    unused = [header if index in free else "" for index, header in enumerate(headers)]
    if "slide" not in chosen and not roles["slide"]:
        roles["slide"] = columns_named(unused, _OTHER_SLIDE_NAMES, GDC_PATIENT_NAMES)
    if "patient" not in chosen and not roles["patient"]:
        roles["patient"] = (
            columns_named(headers, PATIENT_NAMES, GDC_PATIENT_NAMES)
            or columns_named(unused, _OTHER_PATIENT_NAMES)
            or redcap.record_column(headers)
            or columns_named(unused, CASE_NAMES, redcap.RECORD_NAMES)
        )
    return roles


def _free_columns(headers: Sequence[str], roles: Mapping[str, Sequence[int]]) -> list[int]:
    return [i for i in range(len(headers)) if not any(i in taken for taken in roles.values())]


def _find_columns(table: Table, chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """Return the columns for each role, going by their headers and then by their cells."""
    headers = table.header.cells
    roles = _columns_by_name(headers, chosen)
    for role, name in chosen.items():
        if not roles[role]:
            raise TableError(
                f'{table.source} has no column "{name}" (--{role}-column). '
                f"Its columns are {quoted(filter(None, headers))}."
            )
    for role in ("slide", "patient"):
        roles[role] = without_database_keys(table, roles[role])

    def mostly(index: int, parse: Callable[[str], object]) -> bool:
        cells = [row.cells[index] for row in table.rows if not is_blank(row.cells[index])]
        return 2 * sum(_reads(parse, cell) for cell in cells[:1000]) > len(cells[:1000])

    # "ISUP revised" holds grades; "ISUP comment" does not.
    for role, parse in (("isup", parse_isup), ("gleason", possible_scores)):
        if role not in chosen:
            roles[role] = [
                index
                for index in roles[role]
                if role_of(headers[index], USUAL_NAMES) or mostly(index, parse)
            ]
    if not (roles["primary"] and roles["secondary"]):
        roles["primary"] = roles["secondary"] = []
    if not (roles["isup"] or roles["gleason"] or roles["primary"]):
        raise TableError(f"{table.source}: no column holds grades. {_header_help(chosen)}")
    # Overlooking the split would train on test slides, so it counts under any header.
    if "split" not in chosen:
        free = _free_columns(headers, roles)
        roles["split"] += [index for index in free if mostly(index, _parse_split)]
    return roles


def _refuse_second_table(
    table: Table, row: Row, is_header: Callable[[Sequence[str]], bool], has_split: bool
) -> None:
    filled = [cell for cell in row.cells if cell]
    where = f"{table.source}, row {row.number}: {quoted(filled)}"
    if len(filled) == 1 and not has_split and _reads(_parse_split, filled[0]):
        raise TableError(
            f'{where} looks like a heading for the rows below it. Add a "split" column that '
            "says train, validation or test in every row."
        )
    if any(map(_GRADE_WORDS.search, filled)) and is_header(row.cells):
        raise TableError(
            f"{where} is a second header, unlike the one in row {table.header.number}. "
            "Keep one header, with all the rows in its columns."
        )


def note_rows(table: Table, graded: set[int], slide_column: int) -> Iterator[int]:
    """Yield the numbers of the rows that are totals, comments, or prose below the table.

    In doubt a row counts as a label, so that it is listed if it cannot be used.
    """
    last_graded = max(graded, default=table.rows[-1].number)
    last_label = table.header.number
    for row in table.rows:
        filled = [cell for cell in row.cells if not is_blank(cell)]
        if not filled or _TOTALS.fullmatch(row.cells[slide_column] or filled[0]):
            yield row.number
        elif row.number > last_graded and _PROSE.match(filled[0]):
            if len(filled) == 1 or row.number > last_label + 1:
                yield row.number
            else:
                last_label = row.number
        elif row.number not in graded and filled[0].startswith("# "):
            yield row.number
        else:
            last_label = row.number


def _reads(parse: Callable[[str], object], cell: str) -> bool:
    try:
        parse(cell)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=1024)
def _parse_split(text: str) -> Split:
    for split, pattern in _SPLIT_NAMES.items():
        if re.fullmatch(f"({pattern})(set|data|slides|cohort)?", letters(text)):
            return split
    raise ValueError("is not a split; write train, validation or test")


def _parse_pattern(text: str) -> int:
    if match := re.fullmatch(r"(?:gleason|pattern|gp?|\s)*([345])(?:[.,]0+)?", id_key(text)):
        return int(match[1])
    if _reads(parse_gleason, text) and parse_gleason(text) == BENIGN:
        return 0
    raise ValueError("is not a Gleason pattern; write 3, 4 or 5, or 0 for benign")


class _RowError(Exception):
    def __init__(self, reason: str, kind: str = UNREADABLE) -> None:
        self.reason, self.kind = reason, kind


@dataclass(frozen=True)
class _RowReader:
    """Reads the rows of a table whose columns are known."""

    table: Table
    roles: Mapping[str, Sequence[int]]

    def has_grade(self, row: Row) -> bool:
        parsers = (("isup", parse_isup), ("gleason", possible_scores), ("primary", _parse_pattern))
        return any(
            _reads(parse, row.cells[index]) for role, parse in parsers for index in self.roles[role]
        )

    def is_ungraded(self, row: Row) -> bool:
        return not self._describe(row, "isup", "gleason", "primary", "secondary")

    def label(self, row: Row) -> Label:
        if len(self.roles["slide"]) > 1:
            self._agreed(row, "slide", lambda cell: slide_key(cell)[-1:])
        self._agreed(row, "patient", id_key)
        slide = max((cell for _, cell in self._filled(row, "slide")), key=len, default="")
        patient = next((cell for _, cell in self._filled(row, "patient")), None)
        split = isup = gleason = problem = None
        try:
            if len(row.cells) > len(self.table.header.cells):
                raise _RowError(
                    f"it has more cells than the header ({quoted(row.cells)}); "
                    "remove the extra separator, or give the column a header"
                )
            if not slide:
                raise _RowError(f"it names no slide ({quoted(filter(None, row.cells))})")
            split = self._split(row)
            isup, gleason = self._grade(row)
        except _RowError as error:
            problem = LeftOutRow(slide, error.kind, f"Row {row.number}: {error.reason}.")
        centre = next((cell for _, cell in self._filled(row, "centre")), None)
        case = next((cell for _, cell in self._filled(row, "case")), None)
        return Label(row.number, slide, isup, gleason, patient, split, problem, centre, case)

    def _split(self, row: Row) -> Split:
        if not self.roles["split"]:
            return "train"
        split = self._agreed(row, "split", _parse_split)
        if split is None:
            raise _RowError("it has no split; write train, validation or test")
        return split

    def _grade(self, row: Row) -> tuple[int, Gleason | None]:
        isup = self._agreed(row, "isup", parse_isup)
        scores = self._scores(row)
        if isup is None and scores is None:
            raise _RowError('it has no grade; write one, or 0 or "benign" for a benign slide')
        possible = SCORES if scores is None else scores
        fitting = [score for score in possible if isup in (None, score.isup)]
        if len({score.isup for score in fitting}) != 1:
            cells = self._describe(row, "gleason", "primary", "secondary", "isup")
            if fitting:
                raise _RowError(f"{cells} could be 3+4 or 4+3; write both patterns")
            raise _RowError(f"{cells} disagree; correct one of them", CONTRADICTORY)
        gleason = fitting[0] if scores and len(fitting) == 1 else None
        return fitting[0].isup, gleason

    def _scores(self, row: Row) -> frozenset[Gleason] | None:
        """Return the scores that fit all the Gleason columns, or None if those are empty."""
        claims = list(self._parsed(row, "gleason", possible_scores))
        if claims and not frozenset.intersection(*claims):
            raise self._rival_columns(row, "gleason")
        patterns = [self._agreed(row, role, _parse_pattern) for role in ("primary", "secondary")]
        if patterns != [None, None]:
            try:
                claims.append(frozenset([Gleason(patterns[0] or 0, patterns[1] or 0)]))
            except ValueError:
                cells = self._describe(row, "primary", "secondary")
                raise _RowError(f"only one pattern is given ({cells}); write both") from None
        return frozenset.intersection(*claims) if claims else None

    def _agreed(self, row: Row, role: str, parse: Callable[[str], _Value]) -> _Value | None:
        """Return the value that all the columns of a role give, or None if they are empty."""
        values = set(self._parsed(row, role, parse))
        if len(values) > 1:
            raise self._rival_columns(row, role)
        return values.pop() if values else None

    def _parsed(self, row: Row, role: str, parse: Callable[[str], _Value]) -> Iterator[_Value]:
        for header, cell in self._filled(row, role):
            try:
                yield parse(cell)
            except ValueError as error:
                raise _RowError(f'{quoted([cell])} under "{header}" {error}') from None

    def _filled(self, row: Row, role: str) -> list[tuple[str, str]]:
        headers, cells = self.table.header.cells, row.cells
        return [(headers[i], cells[i]) for i in self.roles[role] if not is_blank(cells[i])]

    def _describe(self, row: Row, *roles: str) -> str:
        filled = (pair for role in roles for pair in self._filled(row, role))
        return " and ".join(f'{quoted([cell])} under "{header}"' for header, cell in filled)

    def _rival_columns(self, row: Row, role: str) -> TableError:
        headers = [header for header, _ in self._filled(row, role)]
        can_choose = role in LabelColumns.model_fields and len(set(headers)) == len(headers)
        fix = f"Choose one column with --{role}-column" if can_choose else "Delete one column"
        return TableError(
            f"{self.table.source}, row {row.number}: {self._describe(row, role)} disagree. {fix}."
        )
