"""Find which columns of a case table give the slide, case, patient, site, part and block."""

import re
from collections import defaultdict
from collections.abc import Sequence

from napari_tsor.prostate.cohorts import redcap
from napari_tsor.prostate.cohorts.label_table import id_key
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
    without_database_keys,
)
from napari_tsor.tables import Table

Columns = dict[str, list[int]]
"""The positions of the columns for each role."""

_PATIENT_NAMES = f"{PATIENT_NAMES}|patientname|mrn"
_LABEL = f"({ID}|label|letter)"
_SITE_NAMES = "(biopsy|core|anatomic(al)?)?(site|location)"
_TISSUE = "(biopsy|bx|core|anatomic(al)?|specimen|sample|sampling|tissue|prostate|prostatic|part)"
_PLACE = "(site|location|locali[sz]ation|region|zone|sextant|sector|quadrant|lobe|topography)"
_OTHER_SITE_NAMES = (
    f"{_TISSUE}*{_PLACE}({_LABEL}|description|(of|in)(the)?{_TISSUE}+)"
    f"|(part|specimen|jar|core)description|{_TISSUE}+position"
)
_CORE_NAMES = f"(biopsy|needle)?core{_LABEL}"
_BLOCK_NAMES = f"(paraffin|tissue|ffpe)?(block|cassette){_LABEL}"
_PART_NAMES = f"(specimen)?(part|specimen|jar|pot|container|vial){_LABEL}|side|laterality"
# Sections of one block may well differ in these.
_ABOUT_A_SECTION = re.compile(
    "level|section|stain|recut|deeper|marker|antibody|ihc|scan|slide|file|image|barcode|date|time"
    "|magnif|mpp|note|comment|remark|diagnos|gleason|isup|grade|tumou?r|cancer|length|redcap"
    "|pathologist|review|reader|signed|result|finding"
)
_PLACE_WORD = re.compile(
    r"\b(left|right|lt|rt|apex|apical|base|basal|mid|lateral|medial|anterior|posterior|transition"
    r"|peripheral|links|rechts|basis|gauche|droite?|izquierd[oa]|derech[oa]|sinistr[oa]|destr[oa])\b"
)
_MOST_WORDS_OF_A_PLACE = 4
_PLACE_INITIALS = re.compile(r"[lr][abmlp]{0,3}\d{0,2}")


def is_header(cells: Sequence[str]) -> bool:
    """Return whether a row is the header of a case table."""
    columns = _columns_by_name(cells)
    return bool(columns["slide"] and (columns["case"] or columns["patient"]))


def find_columns(sheet: Table) -> Columns:
    """Return the columns for each role.

    Every column that says where tissue was taken is used, whether its header or its cells show
    that. The first is the site, and any other that tells slides apart counts with the part.
    """
    headers = sheet.header.cells
    columns = _columns_by_name(headers)
    columns["slide"] = without_database_keys(sheet, columns["slide"])
    if gdc_case := columns_named(headers, GDC_PATIENT_NAMES):
        columns["case"] = without_database_keys(sheet, columns["case"] + gdc_case)[:1]
    places = [
        *columns_named(headers, _OTHER_SITE_NAMES),
        *(index for index in unknown_columns(sheet, columns) if _holds_places(sheet, index)),
        *columns_named(headers, _CORE_NAMES),
    ]
    for index in places:
        if any(index in taken for taken in columns.values()):
            continue
        if not columns["site"]:
            columns["site"].append(index)
        elif _tells_slides_apart(sheet, columns, index):
            columns["part"].append(index)
    return columns


def _tells_slides_apart(sheet: Table, columns: Columns, column: int) -> bool:
    """Return whether a column puts two slides of one block in different places.

    A cell that was left empty on a block's further levels does not.
    """
    of_block = [index for role in ("case", "site", "block", "part") for index in columns[role]]
    places: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in sheet.rows:
        if not is_blank(row.cells[column]):
            block = tuple(id_key(row.cells[index]) for index in of_block)
            places[block][row.cells[columns["slide"][0]]].add(id_key(row.cells[column]))
    return any(
        len(by_slide) > 1 and not set.intersection(*by_slide.values())
        for by_slide in places.values()
    )


def unknown_columns(sheet: Table, columns: Columns) -> list[int]:
    """Return the columns that have no role, and are not known to describe a single section."""
    taken = {index for indices in columns.values() for index in indices}
    return [
        index
        for index, header in enumerate(sheet.header.cells)
        if header and index not in taken and not _ABOUT_A_SECTION.search(letters(header))
    ]


def _columns_by_name(headers: Sequence[str]) -> Columns:
    case = columns_named(headers, CASE_NAMES)
    patient = columns_named(headers, _PATIENT_NAMES, GDC_PATIENT_NAMES)
    patient = patient or redcap.record_column(headers)
    if not (case or patient):  # beside a case column, a record may be a single slide
        patient = columns_named(headers, redcap.RECORD_NAMES)
    return {
        "slide": columns_named(headers, SLIDE_NAMES, SAMPLE_NAMES, GDC_PATIENT_NAMES),
        "case": case,
        "patient": patient,
        "site": columns_named(headers, _SITE_NAMES),
        "block": columns_named(headers, "block", f"block{ID}", "cassette", _BLOCK_NAMES),
        "part": columns_named(headers, _PART_NAMES),
    }


def _holds_places(sheet: Table, column: int) -> bool:
    """Return whether most cells of a column name a place, as "Left apex" or "RB" do."""
    cells = [row.cells[column].casefold() for row in sheet.rows if not is_blank(row.cells[column])]
    short = [cell for cell in cells if len(cell.split()) <= _MOST_WORDS_OF_A_PLACE]
    named = [cell for cell in short if _PLACE_WORD.search(cell.replace("_", " "))]
    initials = [cell for cell in cells if _PLACE_INITIALS.fullmatch(letters(cell))]
    # "L1" and "L2" alone are levels.
    if {letters(cell)[0] for cell in initials} == {"l", "r"}:
        named += initials
    return 2 * len(named) > len(cells)
