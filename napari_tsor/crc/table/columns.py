"""Proposals for what each column is. Which value means the event is never proposed."""

import re
from collections.abc import Callable
from typing import cast

import numpy as np

from napari_tsor.crc.config import TablesConfig, TimeUnit
from napari_tsor.crc.table.cell_values import is_missing, key
from napari_tsor.crc.table.clinical import FACTORS
from napari_tsor.crc.table.sheet import Sheet

Roles = dict[str, str | None]

ROLES = (
    "time",
    "event",
    "patient",
    "stage",
    "pt",
    "differentiation",
    "metastasis",
    "treated",
    "image",
)
MOST_EVENT_VALUES = 12

_NUMBER = "( (id|identifier|no|nr|num|number|code|name|barcode))"
# For each role, patterns of headers from the surest down.
_HEADERS = {
    "time": (r"^(?!.*\b(age|birth|date)\b).*\b(time|follow\w*|fu|days|months|survival|surv)\b",
             r"^(?!.*\b(age|birth|date)\b).*\b(years|os|pfs|dfs|dss|rfs|futime)\b"),
    "event": (r"^(?!.*\b(msi|mmr|kras|braf|redcap|event name)\b)"
              r".*\b(event|status|censor\w*|vital|outcome)\b",
              r"\b(death|dead|died|recur\w*|relapse|progression|os|pfs|dfs|dss)\b"),
    "patient": (rf"^(bcr )?(patient|pat|subject|participant|donor){_NUMBER}?$|^pt{_NUMBER}$",
                r"^(cases? )?(\d+ )?submitter id$|^record id$",
                rf"^(pid|mrn|patientid|(cases )?(case|study){_NUMBER}|case)$"),
    "sample": (rf"^(id|name|(sample|slide|specimen|block){_NUMBER}?)$",
               r"\b(id|no|nr|(lab|hospital|record) number)$"),
    "stage": (r"^(?!.*\b(t|n|m|pt|pn|pm|edition|version|node|metastasis|cancer tumou?r)\b)"
              r".*(stage|\buicc|\bajcc)",),
    "pt": (r"^(p ?t|t)$|\b(p ?t|t) (stage|category)|\btstage|\bpath\w* p?t$|cancer tumou?r stage",
           r"\b(p ?t|p?tnm)\b|\bt$"),
    "differentiation": (r"differen|\bdiff\b", r"(^|\b(tumou?r|histolog\w*) )grad(e|ing)$"),
    "metastasis": (r"(^| )m (stage|category)|^[cp]? ?m$",
                   r"\bpath\w* p?m$|cancer metastasis stage",
                   r"^(?=.*\b(mets|metasta))(?=.*(diagnosis|synchronous|baseline))(?!.*time)"),
    "treated": (r"^(pre ?)?treated$|\bneo ?adjuvant|\bpre ?op\w* (\w*therapy|treatment)",),
    "image": (".",),
}  # fmt: skip
_IMAGE_FILE = re.compile(r"\.(q?p?tiff?|btf|svs|ndpi|scn|czi|png|jpe?g)$", re.IGNORECASE)


def words(header: str) -> str:
    """`PFSCensor` becomes "pfs censor", and `HTMA402ID` "htma 402 id"."""
    return " ".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", header)).casefold()


def unit_in(header: str) -> TimeUnit | None:
    units = [unit for unit in ("days", "months", "years") if unit[:-1] in header.casefold()]
    return cast(TimeUnit, units[0]) if len(units) == 1 else None


def names_patients(header: str) -> bool:
    return any(re.search(pattern, words(header)) for pattern in _HEADERS["patient"])


def time_partner(sheet: Sheet, time: str) -> tuple[str, str] | None:
    """Return the columns of time to death and to last contact, if `time` is one of such a pair.

    The GDC and TCGA fill in one for the dead, and the other for the living.
    """
    if not (unit := unit_in(time)):
        return None
    pair = []
    for pattern in (r"\bdeath\b", r"\blast (follow|contact|known alive)"):
        named = [n for n in sheet.columns if unit_in(n) == unit and re.search(pattern, words(n))]
        filled = {name: int(np.isfinite(sheet.numbers(name)[0]).sum()) for name in named}
        usable = [name for name in named if filled[name] and not sheet.is_text(name)]
        if not usable:
            return None
        pair.append(time if time in usable else max(usable, key=filled.__getitem__))
    return (pair[0], pair[1]) if time in pair and pair[0] != pair[1] else None


def assign(sheet: Sheet, config: TablesConfig) -> Roles:
    """The columns that the user named, and proposals for the other roles that the job has."""
    given = {role: getattr(config, role) for role in ROLES if hasattr(config, role)}
    roles: Roles = {
        role: sheet.find(name, role) if name else None
        for role, name in given.items()
        if name is not None
    }
    for role in given:
        if role not in roles:
            roles[role] = _propose(sheet, role, roles)
    return roles


def _propose(sheet: Sheet, role: str, roles: Roles) -> str | None:
    free = [name for name in sheet.columns if role == "image" or name not in roles.values()]

    def headed(kind: str) -> list[str]:
        return [
            name for pattern in _HEADERS[kind] for name in free if re.search(pattern, words(name))
        ]

    def mostly(name: str, test: Callable[[str], object]) -> bool:
        filled = [cell for cell in sheet.columns[name][:200] if not is_missing(cell)]
        return sum(bool(test(cell)) for cell in filled) > 0.7 * len(filled)

    def distinct(name: str) -> int:
        return len({key(cell) for cell in set(sheet.columns[name]) if not is_missing(cell)})

    found = headed(role)
    if role == "patient":
        found = _ids_first(sheet, [name for name in found if distinct(name)], free)
    elif role in (*FACTORS, "metastasis"):  # the pathologist's finding before the clinician's
        found.sort(key=lambda name: re.search(r"\bclin", words(name)) is not None)
    if role == "time":
        found = [name for name in found if not sheet.is_text(name) and distinct(name) > 4]
        found.sort(key=lambda name: time_partner(sheet, name) is None)
    elif role == "event":
        found = [name for name in found if 2 <= distinct(name) <= MOST_EVENT_VALUES]
        partner = words(roles.get("time") or "").split()[:1]
        found.sort(key=lambda name: words(name).split()[:1] != partner)
    elif role == "patient" and not found:
        named, rows = headed("sample"), len(sheet.row_numbers)
        texts = [name for name in free if sheet.is_text(name) and not mostly(name, _is_date)]
        found = [name for name in named + texts if _repeats_with_outcome(sheet, name, roles)]
        found.sort(key=distinct)
        # Without outcomes to check it by, a sample's name is trusted to repeat.
        trusted = "" if "time" in roles else _HEADERS["sample"][0]
        found += [n for n in named if distinct(n) > 0.8 * rows or re.fullmatch(trusted, words(n))]
        found += [name for name in texts if distinct(name) == rows > 2]
    elif role == "metastasis":
        found = [name for name in found if 0 < distinct(name) <= 8]
    elif role in FACTORS:
        rank = FACTORS[role].rank
        found = [n for n in found if mostly(n, lambda cell, n=n: not np.isnan(rank(cell, n)))]  # type: ignore[misc]
    elif role == "image":
        found = [name for name in found if mostly(name, _IMAGE_FILE.search)]
    return found[0] if found else None


def _ids_first(sheet: Sheet, headed: list[str], free: list[str]) -> list[str]:
    """Return the columns that may name the patient, without a study's own name."""
    first = next(iter(sheet.columns))
    # REDCap puts the record's id first, under whatever name the project gave it.
    if first in free and any(words(name).startswith("redcap ") for name in sheet.columns):
        return [first]
    return [
        name
        for name in headed
        if not words(name).startswith("study") or len(set(sheet.columns[name])) > 1
    ]


def _is_date(cell: str) -> bool:
    return re.match(r"\d{1,4}([-./ ])(\d{1,2}|\w{3})\1\d{2,4}\b", cell) is not None


def _repeats_with_outcome(sheet: Sheet, name: str, roles: Roles) -> bool:
    """Rows that share a name and always a follow-up too are one patient, whatever the header."""
    if not (time := roles.get("time")):
        return False
    pairs = [
        (key(cell), followed)
        for cell, followed in zip(sheet.columns[name], sheet.columns[time], strict=True)
        if not is_missing(cell) and not is_missing(followed)
    ]
    groups = len({cell for cell, _ in pairs})
    repeats, conflicts = len(pairs) - groups, len(set(pairs)) - groups
    return groups > 10 and conflicts < 0.1 * repeats and len(pairs) > len(sheet.row_numbers) / 2
