"""What the column mapper shows: a preview, proposals, and the counts that follow from them."""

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
    source: str
    preview: dict[str, tuple[str, ...]]
    roles: Roles
    time_unit: str | None
    values: dict[str, int] = field(default_factory=dict)
    """Of the event column, each with its number of patients."""
    reasons: dict[str, str] = field(default_factory=dict)
    """For every column, why it is not a feature by default."""
    counts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problem: str = ""
    """What keeps the run from starting."""


def survey(config: PatientCohortConfig, listener: Listener = ignore) -> Survey:
    sheet, roles = open_sheet(config, listener)
    unit = config.time_unit or unit_in(roles["time"] or "")
    preview = {name: cells[:PREVIEW_ROWS] for name, cells in sheet.columns.items()}
    found = Survey(sheet.source, preview, roles, unit)
    try:
        patients = group_patients(config, sheet, roles, listener)
        try:
            if event := roles["event"]:
                if len(values := event_values(patients, event)) > MOST_EVENT_VALUES:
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
    found.counts = cohort.counts() + [horizon_counts(cohort.outcome, h) for h in config.horizons]
    found.warnings = [SIMULATED] * cohort.is_simulated + cohort.warnings
    return found
