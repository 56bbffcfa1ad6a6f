"""The job that applies a saved model to new patients."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_tsor.crc.assessment import PatientResult, assess, write_predictions
from napari_tsor.crc.config import CrcPredictConfig, Tables
from napari_tsor.crc.model_files import CrcModel, fingerprints, load_model, used_features
from napari_tsor.crc.reading import group_patients, open_sheet
from napari_tsor.crc.sheet import match
from napari_tsor.errors import TableError, TsorError
from napari_tsor.progress import Listener, Notice, ignore
from napari_tsor.storage import prepare_output
from napari_tsor.tables import quoted


@dataclass(frozen=True)
class CrcPredictions:
    model: CrcModel
    patients: list[PatientResult]
    notes: list[str]


def crc_predict(config: CrcPredictConfig, listener: Listener = ignore) -> CrcPredictions:
    """Each patient's risk. Columns are matched by name, and a missing one is refused."""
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


def apply_model(model: CrcModel, config: Tables, listener: Listener = ignore) -> CrcPredictions:
    sheet, roles = open_sheet(config, listener)
    if config.patient is None and model.card.patient_column:
        roles["patient"] = match(model.card.patient_column, sheet.columns) or roles["patient"]
    table = group_patients(config, sheet, roles, listener)
    values = {name: table.values(name) for name in used_features(model.horizons)}
    if absent := [name for name, found in values.items() if found is None]:
        raise TableError(
            f"{sheet.source} lacks columns that the model needs: {quoted(absent, 30)}."
        )
    images = table.images(roles["image"], config.table)
    patients = [
        PatientResult(id_, image=image) for id_, image in zip(table.ids, images, strict=True)
    ]
    assess(patients, model.horizons, lambda names: np.array([values[name] for name in names]).T)
    patients += [PatientResult(row, reason=f"This row {why}.") for row, why in table.skipped]
    notes = table.notes(list(values))
    own = fingerprints(table.ids, np.array(list(values.values())).T) if values else ()
    if seen := len(set(own) & set(model.card.fingerprints)):
        notes.append(
            f"The model was trained on {seen} of these patients: their risks are no test of it."
        )
    return CrcPredictions(model, patients, notes)
