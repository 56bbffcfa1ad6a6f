"""Reading each patient's follow-up from the time and event columns."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from napari_tsor.crc.config import PatientCohortConfig
from napari_tsor.crc.outcome import CENSORED, COMPETING, EVENT, Outcome
from napari_tsor.crc.table import cell_values, missing_codes
from napari_tsor.crc.table.columns import OTHER_ENDPOINT, Roles, time_partner, unit_in, words
from napari_tsor.crc.table.patients import Patients
from napari_tsor.crc.types import Floats, Ints, Mask
from napari_tsor.errors import TableError
from napari_tsor.tables import quoted

PER_YEAR = {"days": 365.25, "months": 12.0, "years": 1.0}
SURGICAL_DAYS = 5
LONGEST_YEARS = 80
MOST_UNEVEN = 0.1
_UNKNOWN = -1
_NO = {"0", "no", "n", "false", "none", "untreated", "not treated"}


def event_values(patients: Patients, column: str) -> Counter[str]:
    """Count the patients with each value of a column, under the value's first spelling."""
    spelling: dict[str, str] = {}
    texts = (text for texts in patients.texts(column) for text in texts)
    return Counter(spelling.setdefault(cell_values.key(text), text) for text in texts)


def read_follow_up(
    patients: Patients, roles: Roles, config: PatientCohortConfig
) -> tuple[Outcome, list[str], list[str]]:
    """Return the outcome, each patient's reason to be left out (or an empty text), and notes."""
    time, event = roles["time"], roles["event"]
    if not (time and config.time_unit):
        raise TableError("Choose the follow-up time and its unit.")
    if not event:
        raise TableError("Choose the column that says how follow-up ended.")
    if time == event:
        raise TableError("The time and the event have to be two different columns.")
    lengths_of = _lengths(patients, time)
    meanings = _meanings(event_values(patients, event), event, config)
    ends_of = patients.texts(event)
    status = np.array(
        [meanings.get(cell_values.key(ends[0]), _UNKNOWN) if ends else _UNKNOWN for ends in ends_of]
    )
    is_death = not OTHER_ENDPOINT.search(words(" ".join([event, *config.event_value])))
    lengths_of, notes = _join_partner(patients, time, lengths_of, status, is_death)
    years = np.array([max(lengths, default=0) for lengths in lengths_of], dtype=float)
    years /= PER_YEAR[config.time_unit]
    _refuse_blank_survivors(np.array([not ends for ends in ends_of]), status, event)
    _refuse_uneven_gaps(np.array([not lengths for lengths in lengths_of]), years, status, time)
    entries = zip(lengths_of, ends_of, years, status, patients.texts(roles["treated"]), strict=True)
    reasons = [_reason_to_leave_out(*entry) for entry in entries]
    if years.max() > LONGEST_YEARS:
        raise TableError(
            f'In {config.time_unit}, "{time}" gives {patients.ids[years.argmax()]} a follow-up of '
            f"{years.max():.0f} years. Check the unit, and that entry."
        )
    return Outcome(years, status), reasons, notes


def _reason_to_leave_out(
    lengths: set[float], ends: list[str], years: float, status: int, treatments: list[str]
) -> str:
    if len(lengths) > 1 or len(ends) > 1:
        return "has rows that disagree on the outcome"
    if not lengths:
        return "has no follow-up time"
    if status == _UNKNOWN:
        return "has an unknown outcome"
    if years <= 0:
        return "has a time of zero or less"
    if status != CENSORED and years * PER_YEAR["days"] <= SURGICAL_DAYS + 1e-9:
        return f"had the event or died within {SURGICAL_DAYS} days"
    if any(cell_values.key(text) not in _NO for text in treatments):
        return "was treated before surgery"
    return ""


def _join_partner(
    patients: Patients, time: str, lengths_of: list[set[float]], status: Ints, is_death: bool
) -> tuple[list[set[float]], list[str]]:
    """Return the times, completed if the dead and the living have a column each, and notes."""
    pair = time_partner(patients.sheet, time)
    if not pair:
        return lengths_of, []
    chose_death = time == pair[0]
    to_death, to_contact = (_lengths(patients, name) for name in pair)
    if not (chose_death or is_death) or not _goes_with_events(to_death, status):
        return lengths_of, []
    joined = []
    for own, death, contact in zip(status, to_death, to_contact, strict=True):
        has_death = max(death, default=0) > 0
        if chose_death:
            joined.append(contact if own == CENSORED and not has_death else death)
        else:  # the last contact of a patient who died may lie long before the death
            joined.append(death if own != CENSORED and death else contact)
    return joined, [f'Follow-up is "{pair[0]}" for the dead, and "{pair[1]}" for the living.']


def _lengths(patients: Patients, column: str) -> list[set[float]]:
    """Return each patient's different times. There should be exactly one."""
    sheet = patients.sheet
    times, strays = sheet.numbers(column)
    if sheet.is_text(column):
        raise TableError(
            f'"{column}" holds {quoted([sheet.columns[column][strays[0]]])} in row '
            f"{sheet.row_numbers[strays[0]]}, not a length of time. It needs plain numbers: "
            "the days, months or years from surgery to the event or the last follow-up."
        )
    # Many patients can share a real time, as on a study's closing date, so repeats prove nothing.
    usual = replace(missing_codes.Usual.of(times), most_repeats=None, codes=(9999,))
    times = missing_codes.without(times, missing_codes.codes_in(times, usual))
    return [{times[row] for row in rows if np.isfinite(times[row])} for rows in patients.rows]


def _goes_with_events(to_death: list[set[float]], status: Ints) -> bool:
    """Return whether the patients with a time of death are those who had the event."""
    has_time = np.array([max(lengths, default=0) > 0 for lengths in to_death])
    events, censored = has_time[status == EVENT], has_time[status == CENSORED]
    return bool(events.sum() > len(events) / 2 and censored.sum() <= len(censored) / 10)


def _refuse_blank_survivors(is_blank: Mask, status: Ints, column: str) -> None:
    """Refuse an outcome that is filled in only for the patients who had the event."""
    censored, events = np.sum(status == CENSORED), np.sum(status == EVENT)
    if is_blank.sum() > max(censored, len(status) / 20) and censored < events / 4:
        raise TableError(
            f'"{column}" is empty for {is_blank.sum()} patients, and nearly all the others had the '
            "event, so every risk would be too high. Write a value such as 0 for each patient who "
            "did not have it, and remove the patients whose outcome is not known."
        )


def _refuse_uneven_gaps(is_absent: Mask, years: Floats, status: Ints, column: str) -> None:
    """Refuse a time that is lacking far more often for one outcome than for the others."""
    names = {CENSORED: "with no event", EVENT: "with the event", COMPETING: "who died otherwise"}
    # Zero stands in for "none", except for the few deaths in the first month or year.
    is_zero = years <= 0
    if np.sum(is_zero & (status == EVENT)) < np.sum(status == EVENT) / 2:
        is_zero &= status == CENSORED
    lacks = is_absent | is_zero
    for kind, name in names.items():
        own, others = lacks[status == kind], lacks[(status != kind) & (status != _UNKNOWN)]
        if not (own.any() and len(others)):
            continue
        share, excess = lacks[status != _UNKNOWN].mean(), own.mean() - others.mean()
        by_chance = np.sqrt(share * (1 - share) * (1 / len(own) + 1 / len(others)))
        if excess > max(MOST_UNEVEN, 3 * by_chance):
            raise TableError(
                f'"{column}" gives no time for {own.sum()} of the {len(own)} patients {name}, '
                f"against {others.sum()} of the other {len(others)}. Leaving them out would make "
                "every risk false. Choose or make one column that holds, for every patient, the "
                "time to the event or else to the last follow-up."
            )


def doubts(outcome: Outcome, roles: Roles, config: PatientCohortConfig) -> list[str]:
    """Return warnings where the event's coding or the unit of time seems to be wrong."""
    notes, event, censored = [], outcome.event, outcome.status == CENSORED
    named = f'{quoted(config.event_value)} under "{roles["event"]}"'
    says_yes = {"1", "yes", "true", "y"} & set(map(cell_values.key, config.event_value))
    events_came_later = min(event.sum(), censored.sum()) >= 5 and (
        np.median(outcome.years[event]) > 1.25 * np.median(outcome.years[censored])
    )
    if says_yes and re.search("censor|alive", roles["event"] or "", re.IGNORECASE):
        notes.append(f"Check the event: {named} usually marks those who did not have it.")
    elif events_came_later:
        notes.append(f"Check the event: patients with {named} were followed longer than the rest.")
    if unit_in(roles["time"] or "") not in (None, config.time_unit):
        notes.append(f'Check the unit: "{roles["time"]}" is being read as {config.time_unit}.')
    return notes


def _meanings(values: Counter[str], column: str, config: PatientCohortConfig) -> dict[str, int]:
    """Return the status that each value of the event column stands for."""
    spelling = {cell_values.key(value): value for value in values}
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
            if cell_values.key(text) not in spelling:
                raise TableError(f'"{column}" never says {quoted([text])}, only {quoted(values)}.')
            if meanings.setdefault(cell_values.key(text), status) != status:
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
