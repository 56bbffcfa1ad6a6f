"""The job that applies a saved model to new patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from napari_tsor.crc.config import CrcPredictConfig, TablesConfig
from napari_tsor.crc.model import units
from napari_tsor.crc.model.files import CrcModel, fingerprints, load_model, used_features
from napari_tsor.crc.model.patient_risk import PatientResult, assess, write_predictions
from napari_tsor.crc.table import percentages
from napari_tsor.crc.table.missing_codes import Usual
from napari_tsor.crc.table.patients import Patients
from napari_tsor.crc.table.read_patients import group_patients, open_sheet
from napari_tsor.crc.table.sheet import match
from napari_tsor.crc.types import Floats
from napari_tsor.errors import TableError, TsorError
from napari_tsor.progress import Listener, Notice, ignore
from napari_tsor.storage import prepare_output
from napari_tsor.tables import quoted


@dataclass(frozen=True)
class CrcPredictions:
    """The risks that a saved model gives to new patients.

    Attributes
    ----------
    model : CrcModel
        The model that was applied. Its `card` says what it was trained on and how well it did.
    patients : list of PatientResult
        Each patient's `status`, the `reason` for it, and `risks` by horizon, such as "5".
    notes : list of str
        Remarks on how the table was read.
    """

    model: CrcModel
    patients: list[PatientResult]
    notes: list[str]


def crc_predict(config: CrcPredictConfig, listener: Listener = ignore) -> CrcPredictions:
    """Apply a saved colorectal risk model to the patients in a table.

    Columns are matched to the model's features by name, in any order or letter case.

    Parameters
    ----------
    config : CrcPredictConfig
        The table, the model, and the CSV file to write, if any.
    listener : callable, optional
        Called with each `Progress` and `Notice`. It may raise `CancelledError` to stop the job.

    Returns
    -------
    CrcPredictions
        The `patients` with their risks, the `model`, and `notes` on how the table was read.

    Raises
    ------
    TsorError
        If the model or the table cannot be read, a column that the model needs is absent, or the
        output file exists and `overwrite` is not set.
    """
    model = load_model(config.model)
    if config.out:
        if config.out.resolve() in map(Path.resolve, (config.table, *config.measurements)):
            raise TsorError(
                f"The predictions would replace {config.out.name}. Choose another name."
            )
        prepare_output(config.out, overwrite=config.overwrite)
    predictions = apply_model(model, config, listener)
    for note in predictions.notes:
        listener(Notice(note))
    if config.out:
        write_predictions(
            config.out, predictions.patients, list(model.card.horizons), model.card.simulated
        )
    return predictions


def apply_model(
    model: CrcModel, config: TablesConfig, listener: Listener = ignore
) -> CrcPredictions:
    """Return the risks that a loaded model gives to a table's patients, and write nothing."""
    sheet, roles = open_sheet(config, listener)
    if config.patient is None and model.card.patient_column:
        roles["patient"] = match(model.card.patient_column, sheet.columns) or roles["patient"]
    table = group_patients(config, sheet, roles, listener)
    trained = _training_ranges(model)
    values, unsure = _model_values(model, table, trained)
    if any(map(percentages.hides_signs, (config.table, *config.measurements))):
        unsure += [
            name for name in values if percentages.may_be_shares(values[name], trained[name].high)
        ]

    def columns(names: Sequence[str]) -> Floats:
        return np.array([values[name] for name in names]).T

    images = table.images(roles["image"], config.table)
    patients = [
        PatientResult(id_, image=image) for id_, image in zip(table.ids, images, strict=True)
    ]
    shifted: dict[str, None] = dict.fromkeys(unsure)
    spoiled: dict[str, None] = {}
    for risk in model.horizons.values():
        x = columns(risk.features)
        shifted |= dict.fromkeys(compress(risk.features, units.shifted_columns(risk, x)))
        if model.card.format_version == 1:
            spoiled |= dict.fromkeys(compress(risk.features, units.learned_a_code(risk)))
    doubted = {
        "Check the unit, which may differ from that in training": list(shifted),
        "Fit the model again, since it took a code for missing as a measurement": list(spoiled),
    }
    assess(patients, model.horizons, columns, doubted)
    patients += [PatientResult(row, reason=f"This row {why}.") for row, why in table.skipped]
    notes = table.notes(list(values), trained)
    own = fingerprints(table.ids, np.array(list(values.values())).T) if values else ()
    seen = len(set(own) & set(model.card.fingerprints))
    if seen:
        notes.append(
            f"The model was trained on {seen} of these patients: their risks are no test of it."
        )
    return CrcPredictions(model, patients, notes)


def _training_ranges(model: CrcModel) -> dict[str, Usual]:
    card, ranges = model.card, {}
    for risk in model.horizons.values():
        for name, (low, high) in zip(risk.features, risk.seen.T.tolist(), strict=True):
            ranges[name] = Usual(low, high, card.patients, codes=card.missing_codes.get(name, ()))
    return ranges


def _model_values(
    model: CrcModel, table: Patients, trained: dict[str, Usual]
) -> tuple[dict[str, Floats], list[str]]:
    """Return each feature on the scale that the model learned, and those whose scale is unsure."""
    is_format_1 = model.card.format_version == 1
    from_workbook = is_format_1 and percentages.is_workbook(model.card.table)
    medians: dict[str, float] = {}
    for risk in model.horizons.values():
        medians.update(zip(risk.features, risk.scaling.median, strict=True))
    values, absent, unsure = {}, [], []
    for name in used_features(model.horizons):
        usual = trained[name]
        found = table.values(name, usual)
        if found is None:
            absent.append(name)
            continue
        if table.is_percentage(name) and name not in model.card.percentages:
            found, is_sure = percentages.as_trained(
                found, usual.low, usual.high, medians[name], from_workbook=from_workbook
            )
            if not is_sure:
                unsure.append(name)
        # Models of format 1 learned a class's share among the cells that have any class.
        classified = table.classified(name) if is_format_1 else None
        if classified is not None:
            with np.errstate(invalid="ignore"):
                found = found / classified
        values[name] = found
    if absent:
        raise TableError(
            f"{table.sheet.source} lacks columns that the model needs: {quoted(absent, 30)}."
        )
    return values, unsure
