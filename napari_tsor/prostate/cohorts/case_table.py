"""Read which slides belong to which case. Only a table can say so, not names or folders."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from napari_tsor.errors import SlideError, TableError
from napari_tsor.prostate.cohorts import redcap
from napari_tsor.prostate.cohorts.case_columns import (
    Columns,
    find_columns,
    is_header,
    unknown_columns,
)
from napari_tsor.prostate.cohorts.folder_owners import WantedSlide
from napari_tsor.prostate.cohorts.label_table import id_key, note_rows, slide_key
from napari_tsor.prostate.cohorts.slide_folder import SlideFolder, SlideMatch
from napari_tsor.prostate.cohorts.table_columns import is_blank
from napari_tsor.slides.files import SLIDE_SUFFIXES, find_slides, is_annotation_mask, slide_name
from napari_tsor.tables import Row, Table, quoted, read_table

_AND = " / "
_DOUBTFUL = (
    "Columns that differ within a block, whose slides still count as the same cores "
    '(if one says where the cores were taken, head it "site")'
)
_HEADER_HELP = 'A case table needs a header row with a "slide" and a "case" column.'


@dataclass(frozen=True, slots=True)
class CaseSlide:
    """A slide, with the case and the place that it belongs to."""

    path: Path
    name: str
    """The file's name without its extension, with as much of its path as tells it from others."""
    case: str
    site: str = ""
    block: str = ""
    """The block as the table writes it. Only `by_block` can tell which slides share one."""
    patient: str = ""
    problem: str = ""
    """Why no file stands for this row. It stays in its case, which is incomplete without it."""
    part: str = ""
    """The jar that the cores came in, within which many labs number their blocks."""
    doubtful_columns: tuple[str, ...] = ()
    """The headers of unknown meaning under which the rows of this slide's block differ."""


@dataclass(frozen=True)
class CaseList:
    """The slides of a folder or case table, and what the user should be told about them."""

    slides: tuple[CaseSlide, ...]
    notices: tuple[str, ...] = ()


def list_cases(source: Path) -> CaseList:
    """Return the slides below a folder, or those of a case table."""
    if not source.is_dir():
        return read_cases(source)
    paths = [path for path in find_slides(source.absolute()) if not is_annotation_mask(path)]
    if not paths:
        raise SlideError(f"There are no slide files in {source}.")
    return CaseList(without_table(paths))


def without_table(paths: Sequence[Path]) -> tuple[CaseSlide, ...]:
    """Return each slide as a case of its own."""
    names = _distinct_names(paths)
    return tuple(CaseSlide(path, name, case=name) for path, name in zip(paths, names, strict=True))


def by_case(slides: Iterable[CaseSlide]) -> dict[str, list[CaseSlide]]:
    """Group the slides by their case."""
    cases = defaultdict(list)
    for slide in slides:
        cases[slide.case].append(slide)
    return dict(cases)


def by_block(slides: Sequence[CaseSlide]) -> list[list[int]]:
    """Group the slides that are sections of the same cores, and return their positions.

    Labs number blocks within a case, a part or a site, so all of these must agree.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to load

    blocks = DisjointSet(range(len(slides)))
    for first, second in combinations(range(len(slides)), 2):
        if _share_block(slides[first], slides[second], slides):
            blocks.merge(first, second)
    return sorted(map(sorted, blocks.subsets()))


def _share_block(one: CaseSlide, other: CaseSlide, slides: Sequence[CaseSlide]) -> bool:
    if not one.block or _block_name(one) != _block_name(other):
        return False
    if one.site and other.site:
        return bool(_labels(one.site) & _labels(other.site))
    namesakes = [slide for slide in slides if _block_name(slide) == _block_name(one)]
    sites = {_labels(slide.site) for slide in namesakes if slide.site}
    if len(sites) != 1:
        return not sites
    # An empty site could be any site, unless the part or the block's name says which.
    return bool(one.part) or _is_numbered_by_case(slides)


def _is_numbered_by_case(slides: Sequence[CaseSlide]) -> bool:
    """Return whether there are several sites, and no block's name is used at two of them."""
    placed = {(_labels(one.site), _block_name(one)) for one in slides if one.site and one.block}
    sites, names = {site for site, _ in placed}, {name for _, name in placed}
    return len(sites) > 1 and len(names) == len(placed)


def _block_name(slide: CaseSlide) -> tuple[str, frozenset[str], frozenset[str]]:
    return slide.case, _labels(slide.part), _labels(slide.block)


def _labels(cell: str) -> frozenset[str]:
    """Return the labels in a cell, without differences of case, spacing or leading zeros."""
    labels = (re.findall(r"[^\W\d_]+|\d+|[^\w\s,-]", id_key(one)) for one in cell.split(_AND))
    return frozenset(" ".join(word.lstrip("0") or "0" for word in words) for words in labels)


def read_cases(table: Path, slides: Path | None = None) -> CaseList:
    """Read a case table, and find its files below `slides` or else below the table's folder."""
    if table.name.lower().endswith(SLIDE_SUFFIXES):
        raise TableError(f"{table.name} is a slide. Choose its folder, or a table of cases.")
    sheet = read_table(table, is_header, _HEADER_HELP)
    columns = find_columns(sheet)
    sheet = redcap.slide_rows(sheet, columns["slide"], columns["patient"], columns["case"])
    cells = {row.number: _cells(sheet, row, columns) for row in sheet.rows}
    wanted = {n: WantedSlide(one["slide"], one["case"], one["patient"]) for n, one in cells.items()}
    folder = SlideFolder((slides or table.parent).absolute(), list(wanted.values()))
    found = {number: _find(row, folder) for number, row in wanted.items()}
    with_files = {number for number, one in found.items() if one.files}
    if not with_files:
        raise TableError(
            f"None of the slides in {sheet.source} is in or below {folder.root}. Put the table "
            "in the slides' folder, or write each file's whole path. Row "
            f"{sheet.rows[0].number}: {found[sheet.rows[0].number].why_none}."
        )
    notes = set(found) - with_files
    if notes:
        notes.intersection_update(note_rows(sheet, with_files, columns["slide"][0]))
    rows = {
        row.number: _listed(sheet, row, cells[row.number], found[row.number], folder)
        for row in sheet.rows
        if row.number not in notes
    }
    listed = _without_repeats(sheet, _with_doubts(sheet, columns, rows))
    names = _distinct_names([slide.path for slide in listed])
    listed = [
        slide if slide.problem or slide.name == name else replace(slide, name=name)
        for slide, name in zip(listed, names, strict=True)
    ]
    unlisted = set(folder.files).difference(*(one.files for one in found.values()))
    listed, clashes = _in_cases(listed)
    remarks = {
        "Rows whose file was not found": [slide.name for slide in listed if slide.problem],
        "Slides with no case, each taken as its own": [s.name for s in listed if not s.case],
        "Cases with several patients, kept apart": clashes,
        _DOUBTFUL: sorted({header for slide in listed for header in slide.doubtful_columns}),
        "Slide files that are not in the table": sorted(path.name for path in unlisted),
        "Rows read as notes": [str(number) for number in sorted(notes)],
    }
    return CaseList(
        tuple(one if one.case else replace(one, case=f"{one.name} (no case)") for one in listed),
        tuple(
            f"{kind}: {len(items):,} ({quoted(items, limit=3)})."
            for kind, items in remarks.items()
            if items
        ),
    )


def _cells(sheet: Table, row: Row, columns: Columns) -> dict[str, str]:
    """Return what the row says for each role, which is "" if nothing."""
    cells = {}
    for role, indices in columns.items():
        filled = [" ".join(row.cells[i].split()) for i in indices if not is_blank(row.cells[i])]
        if role == "part":  # a specimen, its jar and its side may each have a column
            cells[role] = " ".join(filled)
            continue
        distinct = {slide_key(one)[-1:] if role == "slide" else one.casefold() for one in filled}
        if len(distinct) > 1:
            raise TableError(
                f"{sheet.source} has two columns for the {role} "
                f"({quoted(sheet.header.cells[i] for i in indices)}). Rename or delete one."
            )
        cells[role] = max(filled, key=len, default="")
    if not columns["case"]:
        cells["case"] = cells["patient"]
    return cells


def _find(row: WantedSlide, folder: SlideFolder) -> SlideMatch:
    """Return the files that fit a row. A whole path may lead out of the folder."""
    found = folder.find(row)
    if not row.cell.lower().endswith(SLIDE_SUFFIXES):
        return found
    # os.path, since a cell may be a sentence too long to be any file's name.
    path = Path(os.path.normpath(folder.root / row.cell.replace("\\", os.sep)))
    is_bare_name = path.name == row.cell
    if path in found.files or (not is_bare_name and os.path.exists(path)):  # noqa: PTH110
        return SlideMatch((path,))
    # A search passes over some files, such as all but the first of a DICOM slide.
    if not found.files and os.path.exists(path) and path not in folder.files:  # noqa: PTH110
        return SlideMatch((path,))
    return found


def _listed(
    sheet: Table, row: Row, cells: dict[str, str], found: SlideMatch, folder: SlideFolder
) -> CaseSlide:
    if len(row.cells) > len(sheet.header.cells):
        raise TableError(
            f"{sheet.source}, row {row.number} has more cells than the header "
            f"({quoted(row.cells)}). Remove the extra separator, or give the column a header."
        )
    name, paths, problem = cells["slide"], found.files, ""
    if not name:
        name, problem = f"row {row.number}", "it names no slide"
    elif not paths:
        problem = found.why_none
    elif len(paths) > 1:
        files = quoted(map(folder.relative, paths), limit=3)
        problem = f"several files fit ({files}); write the folder and the extension too"
    case, patient = cells["case"], cells["patient"]
    slide = CaseSlide(Path(), name, case, cells["site"], cells["block"], patient, "", cells["part"])
    if problem:
        # With the owner, since two patients' missing slides may share a name.
        owner = re.sub(r"\W", "_", f"{case} {patient}".casefold())
        nowhere = folder.root / owner / f"{name.replace('/', ' ')}.missing"
        return replace(slide, path=nowhere, problem=f"Row {row.number}: {problem}.")
    return replace(slide, path=paths[0])


def _with_doubts(
    sheet: Table, columns: Columns, slides: dict[int, CaseSlide]
) -> dict[int, CaseSlide]:
    """Mark the slides of each block whose rows differ in a column of unknown meaning."""
    unknown = unknown_columns(sheet, columns)
    if not unknown:
        return slides
    blocks = defaultdict(list)
    for row in sheet.rows:
        slide = slides.get(row.number)
        if slide and slide.block:
            blocks[_owner(slide), *map(_labels, (slide.part, slide.site, slide.block))].append(row)
    marked = dict(slides)
    for rows in blocks.values():
        if len({slides[row.number].path for row in rows}) > 1:
            headers = tuple(
                sheet.header.cells[index]
                for index in unknown
                if len({id_key(row.cells[index]) for row in rows} - {""}) > 1
            )
            for row in rows:
                marked[row.number] = replace(slides[row.number], doubtful_columns=headers)
    return marked


def _without_repeats(sheet: Table, rows: dict[int, CaseSlide]) -> list[CaseSlide]:
    """Return each slide once. One that has a row for each of its cores gets all their sites."""
    slides: dict[Path, CaseSlide] = {}
    for number, slide in rows.items():
        first = slides.setdefault(slide.path, slide)
        if first is slide:
            continue
        if _owner(first) != _owner(slide):
            raise TableError(
                f"{sheet.source}, row {number}: {quoted([slide.name])} is listed for two cases "
                "or patients. Keep the right row, or write the folder of each slide."
            )
        slides[slide.path] = replace(
            first,
            site=_joined(first.site, slide.site),
            block=_joined(first.block, slide.block),
            part=_joined(first.part, slide.part),
        )
    return list(slides.values())


def _joined(first: str, second: str) -> str:
    if not second or _labels(second) <= _labels(first):
        return first
    return f"{first}{_AND}{second}" if first else second


def _owner(slide: CaseSlide) -> tuple[str, str]:
    return _owner_key(slide.case), _owner_key(slide.patient)


def _owner_key(text: str) -> str:
    """Return an id without letter case or a final ".0". "07" and "7" may be two people."""
    return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFKC", text).casefold())


def _in_cases(slides: list[CaseSlide]) -> tuple[list[CaseSlide], list[str]]:
    """Give each case one spelling. Also return the cases that had to be split between patients."""
    spelling: dict[str, str] = {}
    patients: dict[str, dict[str, str]] = defaultdict(dict)
    for slide in slides:
        case, patient = _owner(slide)
        spelling.setdefault(case, slide.case)
        if case and patient:
            patients[case].setdefault(patient, slide.patient)

    def placed(slide: CaseSlide) -> CaseSlide:
        case, patient = _owner(slide)
        if len(patients[case]) > 1:
            whose = patients[case].get(patient, f"no patient, {slide.name}")
            return replace(slide, case=f"{spelling[case]} ({whose})")
        owner = spelling[case], next(iter(patients[case].values()), slide.patient)
        if owner == (slide.case, slide.patient):
            return slide
        return replace(slide, case=owner[0], patient=owner[1])

    clashes = [spelling[case] for case, theirs in patients.items() if len(theirs) > 1]
    return list(map(placed, slides)), clashes


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return the slides' names, each with as much of its path as tells it from the others."""
    names = list(map(slide_name, paths))
    for depth in range(1, max((len(path.parts) for path in paths), default=0) + 1):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        names = [
            Path(*path.parts[-depth:]).as_posix() if counts[name] > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
    return names
