"""Each patient's follow-up, from the time and event columns, or the reason to leave them out."""

import re
from collections import Counter

import numpy as np

from napari_tsor.crc import cells
from napari_tsor.crc.config import CohortConfig
from napari_tsor.crc.outcome import CENSORED, COMPETING, EVENT, Outcome
from napari_tsor.crc.patients import Patients
from napari_tsor.crc.roles import Roles, unit_in
from napari_tsor.errors import TableError
from napari_tsor.tables import quoted

PER_YEAR = {"days": 365.25, "months": 12.0, "years": 1.0}
SURGICAL_DAYS = 5
LONGEST_YEARS = 80
_NO = {"0", "no", "n", "false", "none", "untreated", "not treated"}


def event_values(patients: Patients, column: str) -> Counter[str]:
    """How many patients have each value, under its first spelling."""
    spelling: dict[str, str] = {}
    texts = (text for texts in patients.texts(column) for text in texts)
    return Counter(spelling.setdefault(cells.key(text), text) for text in texts)


def read_follow_up(
    patients: Patients, roles: Roles, config: CohortConfig
) -> tuple[Outcome, list[str]]:
    """The outcome, and for each patient why they are left out, or an empty text."""
    time, event, sheet = roles["time"], roles["event"], patients.sheet
    if not (time and config.time_unit):
        raise TableError("Choose the follow-up time and its unit.")
    if not event:
        raise TableError("Choose the column that says how follow-up ended.")
    if time == event:
        raise TableError("The time and the event have to be two different columns.")
    times, strays = sheet.numbers(time)
    if sheet.is_text(time):
        raise TableError(
            f'"{time}" holds {quoted([sheet.columns[time][strays[0]]])} in row '
            f"{sheet.row_numbers[strays[0]]}, not a length of time. It needs plain numbers: "
            "the days, months or years from surgery to the event or the last follow-up."
        )
    meanings = _meanings(event_values(patients, event), event, config)
    years, status, reasons = np.zeros(len(patients.ids)), np.zeros(len(patients.ids), int), []
    entries = zip(
        patients.rows, patients.texts(event), patients.texts(roles["treated"]), strict=True
    )
    for place, (rows, ends, treatments) in enumerate(entries):
        lengths = {times[row] for row in rows if np.isfinite(times[row])}
        years[place] = max(lengths, default=0) / PER_YEAR[config.time_unit]
        status[place] = meanings.get(cells.key(ends[0]), -1) if ends else -1
        is_early = years[place] * PER_YEAR["days"] <= SURGICAL_DAYS + 1e-9
        faults = {
            "has rows that disagree on the outcome": len(lengths) > 1 or len(ends) > 1,
            "has no follow-up time": not lengths,
            "has an unknown outcome": status[place] < 0,
            "has a time of zero or less": years[place] <= 0,
            f"had the event or died within {SURGICAL_DAYS} days": is_early and status[place],
            "was treated before surgery": any(cells.key(text) not in _NO for text in treatments),
        }
        reasons.append(next((reason for reason, applies in faults.items() if applies), ""))
    if years.max() > LONGEST_YEARS:
        raise TableError(
            f'In {config.time_unit}, "{time}" gives {patients.ids[years.argmax()]} a follow-up of '
            f"{years.max():.0f} years. Check the unit, and that entry."
        )
    return Outcome(years, status), reasons


def doubts(outcome: Outcome, roles: Roles, config: CohortConfig) -> list[str]:
    """Signs that the user has the coding or the unit the wrong way round."""
    notes, event, censored = [], outcome.event, outcome.status == CENSORED
    named = f'{quoted(config.event_value)} under "{roles["event"]}"'
    says_yes = {"1", "yes", "true", "y"} & set(map(cells.key, config.event_value))
    if says_yes and re.search("censor|alive", roles["event"] or "", re.IGNORECASE):
        notes.append(f"Check the event: {named} usually marks those who did not have it.")
    elif min(event.sum(), censored.sum()) >= 5 and np.median(
        outcome.years[event]
    ) > 1.25 * np.median(outcome.years[censored]):
        notes.append(f"Check the event: patients with {named} were followed longer than the rest.")
    if unit_in(roles["time"] or "") not in (None, config.time_unit):
        notes.append(f'Check the unit: "{roles["time"]}" is being read as {config.time_unit}.')
    return notes


def _meanings(values: Counter[str], column: str, config: CohortConfig) -> dict[str, int]:
    spelling = {cells.key(value): value for value in values}
    if not values:
        raise TableError(f'"{column}" is empty.')
    if not config.event_value:
        raise TableError(f'Say which value of "{column}" means the event.')
    given = {
        EVENT: config.event_value,
        COMPETING: config.competing_value,
        CENSORED: config.censored_value,
    }
    meanings: dict[str, int] = {}
    for status, texts in given.items():
        for text in texts:
            if cells.key(text) not in spelling:
                raise TableError(f'"{column}" never says {quoted([text])}, only {quoted(values)}.')
            if meanings.setdefault(cells.key(text), status) != status:
                raise TableError(f"{quoted([text])} has been given two meanings.")
    rest = [value for value in spelling if value not in meanings]
    if config.censored_value:
        return meanings
    if len(rest) > 1:
        raise TableError(
            f'"{column}" also says {quoted(spelling[value] for value in rest)}. Say which mean no '
            "event so far (--censored-value) and which another cause of death (--competing-value)."
        )
    return meanings | dict.fromkeys(rest, CENSORED)
