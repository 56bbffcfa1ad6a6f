"""The panel's preview of a table: its first rows, the proposed columns, and the counts."""

from dataclasses import dataclass, field

import numpy as np

from napari_tsor.crc.config import PatientCohortConfig
from napari_tsor.crc.table import feature_screen
from napari_tsor.crc.table.cohort import build_cohort
from napari_tsor.crc.table.columns import MOST_EVENT_VALUES, Roles, unit_in
from napari_tsor.crc.table.follow_up import event_values
from napari_tsor.crc.table.read_patients import group_patients, open_sheet
from napari_tsor.crc.wording import SIMULATED, horizon_counts
from napari_tsor.errors import TableError
from napari_tsor.progress import Listener, ignore

PREVIEW_ROWS = 30


@dataclass
class Survey:
    """What a table holds under the user's choices so far."""

    source: str
    preview: dict[str, tuple[str, ...]]
    roles: Roles
    time_unit: str | None
    values: dict[str, int] = field(default_factory=dict)
    """The values of the event column, each with its number of patients."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each column is not a feature by default. It is empty for a feature."""
    counts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problem: str = ""
    """What keeps the run from starting."""


def survey(config: PatientCohortConfig, listener: Listener = ignore) -> Survey:
    """Preview a table. A choice that is wrong or still lacking is told in `problem`."""
    sheet, roles = open_sheet(config, listener)
    unit = config.time_unit or unit_in(roles["time"] or "")
    preview = {name: cells[:PREVIEW_ROWS] for name, cells in sheet.columns.items()}
    found = Survey(sheet.source, preview, roles, unit)
    try:
        patients = group_patients(config, sheet, roles, listener)
        try:
            if event := roles["event"]:
                values = event_values(patients, event)
                if len(values) > MOST_EVENT_VALUES:
                    raise TableError(f'"{event}" has too many different values to be the event.')
                found.values = dict(sorted(values.items()))
            cohort = build_cohort(patients, roles, config.model_copy(update={"time_unit": unit}))
        except TableError:
            found.reasons = feature_screen.screen(
                patients, roles, np.ones(len(patients.ids), bool), None
            )
            raise
    except TableError as error:
        found.problem = str(error)
        return found
    found.reasons = dict.fromkeys(patients.columns, "") | cohort.not_features
    found.counts = cohort.counts() + [
        horizon_counts(cohort.outcome, years) for years in config.horizons
    ]
    if cohort.is_simulated:
        found.warnings.append(SIMULATED)
    found.warnings += cohort.warnings
    return found
