"""Each patient's risk, its drivers and its doubts, and the CSV file that lists them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from napari_tsor.crc.model import units
from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.types import Floats
from napari_tsor.tables import quoted, write_csv

MOST_DRIVERS = 5


@dataclass(frozen=True)
class Driver:
    """A feature that moved a patient's risk away from that of a typical value."""

    feature: str
    value: float
    typical: float
    effect: float
    """The risk, less what it would be with the typical value."""


@dataclass(frozen=True)
class Risk:
    """A patient's chance of the event by one horizon. Above `cutoff` the group is high."""

    risk: float
    group: Literal["low", "high"]
    cutoff: float
    drivers: tuple[Driver, ...]


@dataclass
class PatientResult:
    """One patient's risks, or the reason why they are doubtful or not given."""

    patient: str
    status: Literal["assessed", "review", "refused"] = "refused"
    reason: str = ""
    risks: dict[str, Risk] = field(default_factory=dict)
    """The risk at each horizon that has one."""
    percentiles: dict[str, float] = field(default_factory=dict)
    """The patient's place among the training cohort's scores, by horizon."""
    image: Path | None = None
    facts: dict[str, str | float] = field(default_factory=dict)
    """What the table says of the patient, for the columns of the list."""


def assess(
    patients: Sequence[PatientResult],
    models: Mapping[str, RiskModel],
    columns: Callable[[Sequence[str]], Floats],
    doubted: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Fill in the patients' results. `columns` gives their values of the named features.

    `doubted` names, under each reason, the features that cannot be trusted for any patient.
    """
    missing: list[dict[str, None]] = [{} for _ in patients]
    far: list[dict[str, None]] = [{} for _ in patients]
    small: list[dict[str, None]] = [{} for _ in patients]
    floor = np.zeros(len(patients))
    for key, model in models.items():
        x = columns(model.features)
        # Each horizon has its own model, but an event by five years is one by ten.
        risks = np.maximum(model.risks(x), floor)
        usable = np.isnan(x).mean(axis=1) <= 0.5
        floor = np.where(usable, risks, floor)
        percentiles, effects = model.percentiles(x), model.effects(x)
        checks = (missing, np.isnan(x)), (far, model.far_out(x)), (small, units.too_small(model, x))
        for flags, found in checks:
            for place, column in np.argwhere(found).tolist():
                flags[place][model.features[column]] = None
        for place in np.flatnonzero(usable).tolist():
            strongest = np.argsort(-np.abs(effects[place]))[:MOST_DRIVERS]
            drivers = tuple(
                Driver(model.features[c], x[place, c], model.scaling.median[c], effects[place, c])
                for c in strongest
                if effects[place, c]
            )
            is_high = risks[place] > model.cutoff + 1e-9
            patients[place].risks[key] = Risk(
                float(risks[place]), "high" if is_high else "low", model.cutoff, drivers
            )
            patients[place].percentiles[key] = float(percentiles[place])
    for patient, lacking, outlying, tiny in zip(patients, missing, far, small, strict=True):
        if not models:
            patient.reason = "The model showed no reliable signal, or had too few patients."
        elif not patient.risks:
            patient.reason = f"Most of the model's features are missing: {quoted(lacking, 5)}."
        else:
            doubts: dict[str, Collection[str]] = {}
            if outlying or tiny:
                doubts["Far outside the training range"] = outlying or tiny
            elif doubted:
                doubts.update(doubted)
            doubts["Missing"] = lacking
            patient.reason = " ".join(
                f"{doubt}: {quoted(names, 5)}." for doubt, names in doubts.items() if names
            )
            patient.status = "review" if patient.reason else "assessed"


def write_predictions(
    path: Path, patients: Sequence[PatientResult], horizons: Sequence[str], simulated: bool
) -> None:
    """Write a CSV file with a row for each patient, and columns for each horizon."""
    facts = list(dict.fromkeys(name for patient in patients for name in patient.facts))
    kinds = ("risk", "group", "percentile", "drivers")
    columns = [
        "patient",
        "status",
        "reason",
        *facts,
        *(f"{kind}_{horizon}y" for horizon in horizons for kind in kinds),
    ]
    if simulated:
        columns.append("model")
    rows = []
    for patient in patients:
        row: dict[str, object] = {**vars(patient), **patient.facts, "model": "simulated"}
        row |= {f"percentile_{key}y": round(value, 3) for key, value in patient.percentiles.items()}
        for key, risk in patient.risks.items():
            drivers = "; ".join(f"{d.feature} ({100 * d.effect:+.1f})" for d in risk.drivers)
            values = {"risk": round(risk.risk, 4), "group": risk.group, "drivers": drivers}
            row |= {f"{kind}_{key}y": value for kind, value in values.items()}
        rows.append(row)
    write_csv(path, columns, rows)
