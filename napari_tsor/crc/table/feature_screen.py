"""Deciding which columns are features, and why the others stay out unless the user names them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from napari_tsor.crc.outcome import CENSORED, Outcome
from napari_tsor.crc.table.columns import Roles, words
from napari_tsor.crc.table.patients import Patients
from napari_tsor.crc.table.sheet import match, no_such_column
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.errors import TableError
from napari_tsor.tables import quoted

LEAKS = "may give the outcome away"
TEXT = "holds text"
ESSENTIAL = {"patient": "is the patient", "time": "is the follow-up time", "event": "is the event"}

_CLINICAL, _IDENTIFIER = "is clinical", "is an identifier"
_BY_HEADER = {
    _IDENTIFIER: r"\b(id|ids|mrn|barcode|uuid|accession|batch|plate|scanner|hospital|unnamed)\b"
    r"|^((patient|case|sample|slide|block|record|study|row|lab) ?)?(no|nr|number|code|index|id)$",
    "is bookkeeping": r"\b(redcap|repeat (instance|instrument))\b|\bcomplete$|\bsample count$",
    _CLINICAL: r"\b(age|birth|sex|gender|\w*stage|grade|tnm|tsize|p?nodes|lvi|pni|deposits|mets"
    r"|metasta\w+|msi|mmr|cea|bmi|ecog|asa|\w*therapy|chemo\w*|treat\w+|\w*adjuvant)\b"
    r"|^(p ?[tnm]|tumou?r size( [cm]m)?)$",
    LEAKS: r"(?<!cell )(?<!programmed )\b(death|dead(?! cell)|died|deceased|alive|vital|surviv\w+"
    r"|surv|censor\w*|recur\w*|relaps\w+|progress\w+|events?|status|outcome|follow\w*|fu|futime"
    r"|os|pfs|dfs|dss|rfs|css|ttr|time|days?|months?|years?|date|mortality|prognos\w+)\b"
    r"|^(label|target)$",
    "is another model's score": r"(?<!\bh )(?<!\bh)score|\b(risk|predict\w+)\b",
    "is a position or a setting": r"\b(centroid|position|coordinate|confidence)\b"
    r"|(^| )([xy]t?|[xy] (min|max)|col|column|row|frame)$",
}


def screen(patients: Patients, roles: Roles, kept: Mask, outcome: Outcome | None) -> dict[str, str]:
    """Return the reason why each column stays out. A feature has an empty reason."""
    taken = {name: ESSENTIAL.get(role, _CLINICAL) for role, name in reversed(roles.items())}
    reasons = {}
    for name in patients.columns:
        header = words(name.partition("=")[0])
        by_header = [reason for reason, pattern in _BY_HEADER.items() if re.search(pattern, header)]
        if name in taken and (name != roles["image"] or name == roles["patient"]):
            reasons[name] = taken[name]
        elif by_header:
            reasons[name] = by_header[0]
        elif patients.is_text(name):
            reasons[name] = TEXT
        elif re.sub(r" \(\d+\)$", "", name).casefold() in patients.sheet.repeated:
            reasons[name] = "shares its name with another column"
        else:
            values = patients.values(name)
            assert values is not None
            reasons[name] = _by_values(values[kept], outcome)
    return reasons


def choose(patients: Patients, reasons: dict[str, str], wanted: Sequence[str]) -> list[str]:
    """Return the columns that the user's names and patterns pick, in the table's order."""
    chosen = set()
    for pattern in wanted or ["*"]:
        if name := match(pattern, reasons):
            if reasons[name] in ESSENTIAL.values():
                raise TableError(f'"{name}" {reasons[name]}, so it cannot be a feature.')
            chosen.add(name)
            continue
        matching = _matching(pattern, list(reasons))
        if not matching:
            raise TableError(f"The table has {no_such_column(pattern, 'features', reasons)}")
        if all(reasons[name] for name in matching):
            why = "; ".join(f"{quoted([name])} {reasons[name]}" for name in matching[:8])
            column = f"column matching {quoted([pattern])}" if wanted else "column"
            raise TableError(
                f"No {column} is a feature by default: {why}. "
                "Add the measurements, or pick features by their full names."
            )
        chosen |= {name for name in matching if not reasons[name]}
    return [name for name in reasons if name in chosen]


def _matching(pattern: str, names: list[str]) -> list[str]:
    # Brackets are common in headers, so they are taken as they stand before being taken as a set.
    for glob in (pattern.replace("[", "[[]"), pattern):
        if found := [name for name in names if fnmatchcase(name.casefold(), glob.casefold())]:
            return found
    return []


def _by_values(values: Floats, outcome: Outcome | None) -> str:
    """Return the reason why a column's values make it no feature, or an empty text."""
    known = np.isfinite(values)
    distinct = np.unique(values[known])
    if outcome is not None and _gives_away(values, known, outcome):
        return LEAKS
    if known.mean() < 0.5:
        return "is mostly empty"
    if len(distinct) < 2:
        return "is the same for all"
    if (distinct % 1 == 0).all():
        if len(distinct) <= 4 and len(values) > 10:
            return "is a code, not a measurement"
        in_order = (np.diff(values[known]) > 0).all()
        has_few_gaps = np.ptp(distinct) < 1.2 * len(distinct)
        if len(distinct) == known.sum() > 10 and (in_order or has_few_gaps):
            return _IDENTIFIER
    return ""


def _gives_away(values: Floats, known: Mask, outcome: Outcome) -> bool:
    event = outcome.event
    if min(event.sum(), (~event).sum()) < 5:
        return False
    # Filled in for one kind of outcome only, or marked with a stand-in such as 0 for the other.
    distinct, counts = np.unique(values, return_counts=True)
    for marked in (~known, values == distinct[counts.argmax()]):
        if abs(marked[event].mean() - marked[~event].mean()) > 0.8:
            return True
    # A second follow-up time agrees with the first, at least for the events or the censored.
    for group in (known, known & event, known & (outcome.status == CENSORED)):
        if group.sum() >= 15 and _rank_correlation(values[group], outcome.years[group]) > 0.95:
            return True
    # The two outcomes' values do not overlap at all.
    sides = values[known & event], values[known & ~event]
    lowest = [side.min(initial=np.inf) for side in sides]
    highest = [side.max(initial=-np.inf) for side in sides]
    return bool(known.sum() >= 30 and max(lowest) > min(highest))


def _rank_correlation(a: Floats, b: Floats) -> float:
    if not (np.ptp(a) and np.ptp(b)):
        return 0
    return abs(np.corrcoef(_ranks(a), _ranks(b))[0, 1])


def _ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
