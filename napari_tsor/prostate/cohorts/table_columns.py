"""The headers and empty cells that label tables and case tables have in common."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from napari_tsor.tables import Table

ID = "(id|identifier|name|no|nr|num|number|code)?"
# Headers are compared without case, spaces, punctuation or a remark in brackets.
SLIDE_NAMES = f"(slide|image|wsi|scan|file)(file)?({ID}|path)|slides|path|slides?submitterid"
PATIENT_NAMES = (
    "(patient|subject|participant|pat|pt)(id|identifier|no|nr|num|number|code)|patient|subject|pid"
)
CASE_NAMES = f"(case|accession){ID}"
SAMPLE_NAMES = f"sample{ID}|samples?submitterid"
GDC_PATIENT_NAMES = "(cases?)?submitterid|bcrpatientbarcode"

_BLANKS = {
    "", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown",
    "not reported", "not available", "not applicable", "not evaluated",
}  # fmt: skip
# The GDC writes "diagnoses.gleason_score". Only its prefix says whose a "submitter_id" is.
_GDC_PREFIX = re.compile(r"^(cases|diagnoses|samples|slides|files)\.(?!submitter_id)")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


def is_blank(cell: str) -> bool:
    """Return whether a cell is empty, or says so with a word such as "n/a"."""
    return cell.casefold().strip("[]") in _BLANKS


def letters(text: str) -> str:
    """Return only the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def role_of(header: str, names: Mapping[str, str]) -> str | None:
    """Return the first role whose pattern in `names` fits the header."""
    if "(choice=" in header:  # one of REDCap's tick boxes
        return None
    header = _GDC_PREFIX.sub("", header)
    # Whole first, so that "Gleason (primary)" is a pattern and not a score.
    for name in (letters(header), letters(re.sub(r"[(\[].*", "", header, flags=re.DOTALL))):
        for role, pattern in names.items():
            if len(name) < 40 and re.fullmatch(pattern, name):
                return role
    return None


def columns_named(headers: Sequence[str], *patterns: str) -> list[int]:
    """Return the columns that fit the first of the patterns that any column fits."""
    for pattern in patterns:
        if found := [i for i, header in enumerate(headers) if role_of(header, {"any": pattern})]:
            return found
    return []


def without_database_keys(table: Table, columns: list[int]) -> list[int]:
    """Leave out the columns of UUIDs, which the GDC puts beside the names that people use."""
    readable = [i for i in columns if not all(_UUID.fullmatch(row.cells[i]) for row in table.rows)]
    return readable or columns
