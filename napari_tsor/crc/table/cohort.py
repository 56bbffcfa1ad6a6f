"""Building the cohort: the patients, features and outcomes of a run, and who was left out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_tsor.crc.config import PatientCohortConfig
from napari_tsor.crc.outcome import CENSORED, COMPETING, Outcome
from napari_tsor.crc.table import feature_screen, repeated_patients
from napari_tsor.crc.table.clinical import FACTORS, is_metastatic
from napari_tsor.crc.table.columns import Roles, names_patients, words
from napari_tsor.crc.table.follow_up import doubts, read_follow_up
from napari_tsor.crc.table.patients import Patients
from napari_tsor.crc.table.read_patients import group_patients, open_sheet
from napari_tsor.crc.types import Floats, Mask
from napari_tsor.errors import TableError
from napari_tsor.progress import Listener, ignore
from napari_tsor.tables import quoted

MOST_PATIENTS = MOST_FEATURES = 5000


@dataclass(frozen=True)
class PatientCohort:
    """The patients of a run, with their features and outcomes."""

    ids: list[str]
    features: tuple[str, ...]
    x: Floats
    """The values by patient and feature, with NaN where one is missing."""
    outcome: Outcome
    clinical: dict[str, Floats]
    """The ranks of stage, pT and differentiation, by role."""
    adjustments: dict[str, Floats]
    """The terms that the hazard ratio is adjusted for, by column. Each has a row per patient."""
    images: list[Path | None]
    roles: Roles
    not_features: dict[str, str]
    """Why each column would stay out by default."""
    percentages: set[str]
    """The features that were written with a percent sign."""
    missing_codes: dict[str, tuple[float, ...]]
    """The numbers that were read as missing, by feature."""
    left_out: list[tuple[str, str]]
    """Each patient or row that was left out, with the reason."""
    notes: list[str]
    warnings: list[str]

    @property
    def is_simulated(self) -> bool:
        return all(patient.startswith("SIMULATED-") for patient in self.ids)

    def values(self, rows: Mask, names: Sequence[str]) -> Floats:
        """Return the values of the named features for some patients."""
        places = {name: place for place, name in enumerate(self.features)}
        return self.x[rows][:, [places[name] for name in names]]

    def counts(self) -> list[str]:
        """Return lines that count the patients, and say who was left out and why."""
        status = Counter(self.outcome.status.tolist())
        competing = f", {status[COMPETING]} with a competing event" if status[COMPETING] else ""
        lines = [
            f"{len(self.ids)} patients: {self.outcome.event.sum()} with the event, "
            f"{status[CENSORED]} censored{competing}. Features: {len(self.features)}."
        ]
        for reason, count in Counter(reason for _, reason in self.left_out).items():
            who = quoted((who for who, why in self.left_out if why == reason), 3)
            lines.append(f"Left out, {count}: {reason} ({who}).")
        return lines + self.notes


def load_cohort(config: PatientCohortConfig, listener: Listener = ignore) -> PatientCohort:
    """Read the config's tables and build their cohort."""
    sheet, roles = open_sheet(config, listener)
    return build_cohort(group_patients(config, sheet, roles, listener), roles, config)


def build_cohort(patients: Patients, roles: Roles, config: PatientCohortConfig) -> PatientCohort:
    """Choose the features, and leave out the patients who cannot be used."""
    if len(patients.ids) > MOST_PATIENTS:
        raise TableError(
            f"The table has {len(patients.ids):,} patients; the limit is {MOST_PATIENTS:,}. "
            "If its rows are cells or fields, choose the patient column."
        )
    outcome, reasons, time_notes = read_follow_up(patients, roles, config)
    if patients.measured.means:
        unmeasured = np.isnan(np.fmax.reduce(list(patients.measured.means.values())))
        for place in np.flatnonzero(unmeasured):
            reasons[place] = reasons[place] or "has no measurements"
    kept = _kept(reasons)
    excluded = feature_screen.screen(patients, roles, kept, outcome[kept])
    columns = feature_screen.choose(patients, excluded, config.features)
    features = tuple(name for column in columns for name in _terms(patients, column))
    if len(features) > MOST_FEATURES:
        raise TableError(f"There are {len(features):,} features; the limit is {MOST_FEATURES:,}.")
    x = np.array([patients.values(feature) for feature in features]).T
    _leave_out_unusable(x, reasons)
    kept = _kept(reasons)
    _refuse_hidden_repeats(patients, roles, config, excluded, columns, outcome, kept)
    clinical, notes = _clinical(patients, roles, kept)
    warnings = doubts(outcome[kept], roles, config)
    if leaking := [column for column in columns if excluded[column] == feature_screen.LEAKS]:
        warnings.append(
            f"You added {quoted(leaking)}, which {feature_screen.LEAKS}. "
            "If so, no result here holds."
        )
    left_out = [(who, why) for who, why in zip(patients.ids, reasons, strict=True) if why]
    images = patients.images(roles["image"], config.table)
    return PatientCohort(
        ids=[patients.ids[place] for place in np.flatnonzero(kept)],
        features=features,
        x=x[kept],
        outcome=outcome[kept],
        clinical=clinical,
        adjustments=_adjustments(patients, roles, config, clinical, kept),
        images=[images[place] for place in np.flatnonzero(kept)],
        roles=roles,
        not_features={name: reason for name, reason in excluded.items() if reason},
        percentages=set(filter(patients.is_percentage, features)),
        missing_codes={name: tuple(codes) for name in features if (codes := patients.codes(name))},
        left_out=patients.skipped + left_out,
        notes=time_notes + patients.notes(features) + notes,
        warnings=warnings,
    )


def _kept(reasons: list[str]) -> Mask:
    if all(reasons):
        commonest = Counter(reasons).most_common(1)[0][0]
        raise TableError(f"No patient is left. The commonest reason: {commonest}.")
    return np.array([not reason for reason in reasons])


def _terms(patients: Patients, column: str) -> list[str]:
    """Return the features that a column gives: itself, or one for each word in it."""
    return patients.levels(column) if patients.is_text(column) else [column]


def _leave_out_unusable(x: Floats, reasons: list[str]) -> None:
    seen = set()
    for place, row in enumerate(x):
        if reasons[place]:
            continue
        if np.isnan(row).mean() > 0.5:
            reasons[place] = "lacks most of the features"
        elif np.sum(row % 1 > 0) >= 5:  # too fine to agree by chance
            if row.tobytes() in seen:
                reasons[place] = "is a copy of another patient"
            seen.add(row.tobytes())


def _refuse_hidden_repeats(
    patients: Patients,
    roles: Roles,
    config: PatientCohortConfig,
    excluded: dict[str, str],
    chosen: list[str],
    outcome: Outcome,
    kept: Mask,
) -> None:
    """Refuse a table whose rows would put one patient on both sides of a split."""
    measured = {name: patients.values(name) for name, reason in excluded.items() if not reason}
    sets = dict.fromkeys([tuple(measured), tuple(name for name in chosen if name in measured)])
    views = [np.array([measured[name] for name in names]).T[kept] for names in sets if names]
    traits = [
        np.unique([" ".join(texts) for texts in patients.texts(name)], return_inverse=True)[1][kept]
        for name in patients.sheet.columns
        if re.search(r"\b(age|birth|sex|gender)\b", words(name))
    ]
    is_named = bool(config.patient) or names_patients(roles["patient"] or "")
    if pair := repeated_patients.find_repeats(views, outcome[kept], traits, events_only=is_named):
        ids = quoted(patients.ids[place] for place in np.flatnonzero(kept)[list(pair)])
        raise TableError(
            f"Patients seem to have several rows: too many, such as {ids}, look like one person "
            "with one follow-up. The model would learn to recognise them, and seem better than it "
            "is. Add a column that is the same in all of a patient's rows, and choose it as the "
            "patient (--patient)."
        )


def _clinical(patients: Patients, roles: Roles, kept: Mask) -> tuple[dict[str, Floats], list[str]]:
    """Return each patient's worst rank of each clinical factor, and notes."""
    clinical, notes = {}, []
    for role, factor in FACTORS.items():
        if column := roles[role]:
            entries = patients.texts(column)
            ranks = {text: factor.rank(text, column) for texts in entries for text in texts}
            unread = [text for text, rank in ranks.items() if np.isnan(rank)]
            if len(unread) == len(ranks):
                raise TableError(f'"{column}" gives no {factor.name}: it says {quoted(unread, 5)}.')
            if unread:
                notes.append(f'{quoted(unread, 5)} under "{column}" counts as unknown.')
            worst = [np.fmax.reduce([np.nan, *map(ranks.__getitem__, texts)]) for texts in entries]
            clinical[role] = np.array(worst)[kept]
    if "stage" in clinical:
        m_stages = patients.texts(roles["metastasis"])
        has_spread = np.array([any(map(is_metastatic, texts)) for texts in m_stages])
        restaged = has_spread[kept] & (clinical["stage"] != 4)
        if restaged.any():
            clinical["stage"][restaged] = 4
            notes.append(f'Counted as stage IV for "{roles["metastasis"]}": {restaged.sum()} more.')
    return clinical, notes


def _adjustments(
    patients: Patients,
    roles: Roles,
    config: PatientCohortConfig,
    clinical: dict[str, Floats],
    kept: Mask,
) -> dict[str, Floats]:
    """Return the terms that the hazard ratio is adjusted for, by column."""
    ranked = {str(roles[role]): ranks[:, None] for role, ranks in clinical.items()}
    if config.adjust is None:
        return ranked
    terms = {}
    for column in (patients.sheet.find(name, "adjustment") for name in config.adjust):
        if column in (roles["time"], roles["event"], roles["patient"]):
            raise TableError(f'The hazard ratio cannot be adjusted for "{column}".')
        values = np.array([patients.values(name) for name in _terms(patients, column)]).T[kept]
        if patients.is_text(column):  # the commonest word is the one that others are set against
            values = np.delete(values, np.nansum(values, axis=0).argmax(), axis=1)
        terms[column] = ranked.get(column, values)
    return terms
