"""Proposing a role for each column. The value that means the event is never proposed."""

import re
from collections.abc import Callable
from typing import cast

import numpy as np

from napari_tsor.crc.config import TablesConfig, TimeUnit
from napari_tsor.crc.table.cell_values import is_missing, key
from napari_tsor.crc.table.clinical import FACTORS, pt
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
_MOST_M_STAGES = 8

_NUMBER = "( (id|identifier|no|nr|num|number|code|name|barcode))"
_PERSON = rf"^(bcr )?(patient|pat|subject|participant|donor){_NUMBER}?$|^pt{_NUMBER}$|^patientid$"
_HOSPITAL_NUMBER = r"^((patient|pt) )?mrn$|^(medical record|nhs|hospital) (no|nr|num|number)$"
_SURELY_PT = (
    r"^(p ?t|t)$|\b(p ?t|t) (stage|category)|\btstage|\bpath\w* p?t$|cancer tumou?r stage",
    r"\b(p ?t|p?tnm)\b|\b(ajcc|uicc|stage|staging|clin\w*) c?t$",
)
# For each role, patterns of headers from the surest down.
_HEADERS = {
    "time": (r"^(?!.*\b(age|birth|date)\b).*\b(time|follow\w*|fu|days|months|survival|surv)\b",
             r"^(?!.*\b(age|birth|date)\b).*\b(years|os|pfs|dfs|dss|rfs|futime)\b"),
    "event": (r"^(?!.*\b(msi|mmr|kras|braf|redcap|event name)\b)"
              r".*\b(event|status|censor\w*|vital|outcome)\b",
              r"\b(death|dead|died|recur\w*|relapse|progression|os|pfs|dfs|dss)\b"),
    "patient": (_PERSON, _HOSPITAL_NUMBER,
                r"^(cases? )?(\d+ )?submitter id$",
                rf"^(pid|(cases )?(case|study){_NUMBER}|case)$",
                r"^record id$"),
    "sample": (rf"^(id|name|(sample|slide|specimen|block){_NUMBER}?)$",
               r"\b(id|no|nr|(lab|hospital|record) number)$"),
    "stage": (r"^(?!.*\b(t|n|m|pt|pn|pm|edition|version|node|metastasis|cancer tumou?r)\b)"
              r".*(stage|\buicc|\bajcc)",),
    "pt": (*_SURELY_PT, r"\bt$"),
    "differentiation": (r"differen|\bdiff\b", r"(^|\b(tumou?r|histolog\w*) )grad(e|ing)$"),
    "metastasis": (r"(^| )m (stage|category)|^[cp]? ?m$",
                   r"\bpath\w* p?m$|cancer metastasis stage",
                   r"^(?=.*\b(mets|metasta))(?=.*(diagnosis|synchronous|baseline))(?!.*time)"),
    "treated": (r"^(pre ?)?treated$|\bneo ?adjuvant|\bpre ?op\w* (\w*therapy|treatment)",),
}  # fmt: skip
_LAST_CONTACT = r"last (follow ?up|follow|contact|known alive)"
OTHER_ENDPOINT = re.compile(r"recur|relaps|progress|metasta|\bfree\b|\b(dfs|pfs|rfs|efs|ttr)\b")
_IMAGE_FILE = re.compile(r"\.(q?p?tiff?|btf|svs|ndpi|scn|czi|png|jpe?g)$", re.IGNORECASE)


def words(header: str) -> str:
    """Return a header as lower-case words: `PFSCensor` becomes "pfs censor"."""
    return " ".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", header)).casefold()


def unit_in(header: str) -> TimeUnit | None:
    """Return the unit of time that a header names, if it names exactly one."""
    units = [unit for unit in ("days", "months", "years") if unit[:-1] in header.casefold()]
    return cast(TimeUnit, units[0]) if len(units) == 1 else None


def names_patients(header: str) -> bool:
    """Return whether a header names a patient, or a patient's case or record."""
    return any(re.search(pattern, words(header)) for pattern in _HEADERS["patient"])


def surely_names_patients(header: str) -> bool:
    """Return whether a header names a person. One person may have several cases or records."""
    return any(re.search(pattern, words(header)) for pattern in (_PERSON, _HOSPITAL_NUMBER))


def time_partner(sheet: Sheet, time: str) -> tuple[str, str] | None:
    """Return the columns of time to death and to last contact, if `time` is one of such a pair.

    The GDC and TCGA fill in one for the dead, and the other for the living.
    """
    unit = unit_in(time)
    if not unit:
        return None
    same_unit = [name for name in sheet.columns if unit_in(name) == unit]
    deaths = [name for name in same_unit if _is_only_time_to("death", name)]
    contacts = [name for name in same_unit if _is_only_time_to(_LAST_CONTACT, name)]
    if time in contacts:
        contacts = [time]
    elif re.search(r"\bdeath\b", words(time)) and not re.search(_LAST_CONTACT, words(time)):
        deaths = [time]
    else:
        return None
    death, contact = _fullest_time(sheet, deaths), _fullest_time(sheet, contacts)
    return (death, contact) if death and contact else None


def _is_only_time_to(end: str, header: str) -> bool:
    """Return whether a header names this end of follow-up and no other, such as recurrence."""
    rest, found = re.subn(rf"\b{end}\b", "", words(header))
    names_another = OTHER_ENDPOINT.search(rest) or re.search(r"\b(or|death|event|last)\b", rest)
    return bool(found) and not names_another


def _fullest_time(sheet: Sheet, names: list[str]) -> str | None:
    filled = {name: int(np.isfinite(sheet.numbers(name)[0]).sum()) for name in names}
    usable = [name for name in names if filled[name] and not sheet.is_text(name)]
    return max(usable, key=filled.__getitem__, default=None)


def assign(sheet: Sheet, config: TablesConfig) -> Roles:
    """Return the columns that the user named, and proposals for the job's other roles."""
    given = {role: getattr(config, role) for role in ROLES if hasattr(config, role)}
    roles: Roles = {
        role: sheet.find(name, role) if name else None
        for role, name in given.items()
        if name is not None
    }
    for role in given:
        if role not in roles:
            roles[role] = next(iter(_proposals(sheet, role, roles)), None)
    return roles


def _proposals(sheet: Sheet, role: str, roles: Roles) -> list[str]:
    """Return the columns that could have a role, the likeliest first."""
    if role == "image":  # a file's name may also be the patient's
        return [name for name in sheet.columns if _mostly(sheet, name, _IMAGE_FILE.search)]
    free = [name for name in sheet.columns if name not in roles.values()]
    if role == "patient":
        return _patient_ids(sheet, free) or _row_names(sheet, free, roles)
    found = _headed(role, free)
    if role == "time":
        found = [name for name in found if not sheet.is_text(name) and _distinct(sheet, name) > 4]
        return sorted(found, key=lambda name: time_partner(sheet, name) is None)
    if role == "event":
        found = [name for name in found if 2 <= _distinct(sheet, name) <= MOST_EVENT_VALUES]
        first_word = words(roles.get("time") or "").split()[:1]
        return sorted(found, key=lambda name: words(name).split()[:1] != first_word)
    if role == "treated":
        return found
    if role == "metastasis":
        found = [name for name in found if 0 < _distinct(sheet, name) <= _MOST_M_STAGES]
    else:
        found = [name for name in found if _holds_factor(sheet, name, role)]
    # The pathologist's finding comes before the clinician's.
    return sorted(found, key=lambda name: re.search(r"\bclin", words(name)) is not None)


def _headed(kind: str, names: list[str]) -> list[str]:
    return [name for pattern in _HEADERS[kind] for name in names if re.search(pattern, words(name))]


def _mostly(sheet: Sheet, name: str, test: Callable[[str], object]) -> bool:
    filled = [cell for cell in sheet.columns[name][:200] if not is_missing(cell)]
    return sum(bool(test(cell)) for cell in filled) > 0.7 * len(filled)


def _distinct(sheet: Sheet, name: str) -> int:
    return len({key(cell) for cell in set(sheet.columns[name]) if not is_missing(cell)})


def _holds_factor(sheet: Sheet, name: str, role: str) -> bool:
    # "Regulatory T" counts lymphocytes, so under such a header the cells have to say "T3".
    if role == "pt" and not any(re.search(pattern, words(name)) for pattern in _SURELY_PT):
        return _mostly(sheet, name, lambda cell: "t" in key(cell) and not np.isnan(pt(cell)))
    return _mostly(sheet, name, lambda cell: not np.isnan(FACTORS[role].rank(cell, name)))


def _patient_ids(sheet: Sheet, free: list[str]) -> list[str]:
    """Return the columns whose headers say that they identify the patient."""
    found = [name for name in _headed("patient", free) if _distinct(sheet, name)]
    # A study's own name fills its column with one value.
    found = [
        name
        for name in found
        if not words(name).startswith("study") or len(set(sheet.columns[name])) > 1
    ]
    first = next(iter(sheet.columns))
    # REDCap puts the record's id first, under whatever name the project gave it.
    if first in free and any(words(name).startswith("redcap ") for name in sheet.columns):
        found = [name for name in found if re.search(_HOSPITAL_NUMBER, words(name))] + [first]
    # A number that has gaps, or that names a hospital and not a person, cannot tie the rows.
    filled = {name: sum(not is_missing(cell) for cell in sheet.columns[name]) for name in found}
    most_filled = max(filled.values(), default=0)
    most_distinct = max((_distinct(sheet, name) for name in found), default=0)

    def is_unfit(name: str) -> bool:
        if re.search(_HOSPITAL_NUMBER, words(name)):
            return filled[name] < most_filled or _distinct(sheet, name) < max(2, most_distinct / 10)
        return filled[name] < 0.9 * most_filled or _distinct(sheet, name) < 2

    return sorted(found, key=is_unfit)


def _row_names(sheet: Sheet, free: list[str], roles: Roles) -> list[str]:
    """Return the columns that can stand in for a patient id, such as the names of samples."""
    named, rows = _headed("sample", free), len(sheet.row_numbers)
    texts = [name for name in free if sheet.is_text(name) and not _mostly(sheet, name, _is_date)]
    found = [name for name in named + texts if _repeats_with_outcome(sheet, name, roles)]
    found.sort(key=lambda name: _distinct(sheet, name))
    for name in named:
        # Without outcomes to check it by, a sample's name is trusted to repeat.
        is_trusted = "time" not in roles and re.fullmatch(_HEADERS["sample"][0], words(name))
        if is_trusted or _distinct(sheet, name) > 0.8 * rows:
            found.append(name)
    return found + [name for name in texts if _distinct(sheet, name) == rows > 2]


def _is_date(cell: str) -> bool:
    return re.match(r"\d{1,4}([-./ ])(\d{1,2}|\w{3})\1\d{2,4}\b", cell) is not None


def _repeats_with_outcome(sheet: Sheet, name: str, roles: Roles) -> bool:
    """Return whether rows that share a name nearly always share their follow-up too."""
    time = roles.get("time")
    if not time:
        return False
    pairs = [
        (key(cell), followed)
        for cell, followed in zip(sheet.columns[name], sheet.columns[time], strict=True)
        if not is_missing(cell) and not is_missing(followed)
    ]
    groups = len({cell for cell, _ in pairs})
    repeats, conflicts = len(pairs) - groups, len(set(pairs)) - groups
    return groups > 10 and conflicts < 0.1 * repeats and len(pairs) > len(sheet.row_numbers) / 2
