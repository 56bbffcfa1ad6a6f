"""Saving and loading a model, as a JSON card and plain arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field

from napari_tsor.crc.model.predictor import Predictor
from napari_tsor.crc.model.risk_model import RiskModel
from napari_tsor.crc.model.scaling import Scaling
from napari_tsor.crc.results import Status, StoredPart
from napari_tsor.crc.types import Floats
from napari_tsor.errors import ModelError, TsorError
from napari_tsor.stats import Estimate
from napari_tsor.storage import atomic, read_versioned

CARD_FILE = "crc-card.json"
ARRAYS_FILE = "arrays.safetensors"
_NUMBERS = ("centre", "spread", "intercept", "slope", "cutoff")


class HorizonCard(StoredPart):
    """What the card says about one horizon."""

    years: float
    status: Status
    verdict: list[str]
    auroc: Estimate | None = None
    classifier: str | None = None
    settings: dict[str, Any] | None = None
    kind: Literal["linear", "radial", "bayes", "neighbours", "forest"] | None = None
    """The kind of predictor, or None where the horizon gives no risk."""
    features: tuple[str, ...] = ()


class CrcCard(StoredPart):
    """What a model was trained on, and how well it did."""

    format_version: Literal[1, 2] = 2
    """Format 1 lacks `percentages` and `missing_codes`, and left out cells with no class."""
    created: date
    created_with: str
    table: str
    patients: int
    endpoint: str
    simulated: bool
    stage_ii_only: bool
    patient_column: str | None
    warnings: list[str]
    horizons: dict[str, HorizonCard]
    fingerprints: tuple[str, ...] = ()
    """A hash of each training patient's id and values, which gives away neither."""
    percentages: tuple[str, ...] = ()
    """The features that were written with a percent sign. The model learned 82% as 0.82."""
    missing_codes: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """The numbers that meant "missing" in the training table, by feature."""
    arrays_sha256: str = ""

    def caveats(self) -> list[str]:
        """Return the warnings that have to stand beside each of this model's results."""
        if self.stage_ii_only:
            return [*self.warnings, "Tested on stage II patients only."]
        return list(self.warnings)

    def describe(self) -> list[str]:
        """Return a few lines on the training table and each horizon's verdict."""
        verdicts = (" ".join(horizon.verdict[:2]) for horizon in self.horizons.values())
        return [f"Model from {self.table} ({self.patients} patients).", *verdicts]


@dataclass(frozen=True)
class CrcModel:
    """A risk model for each horizon, with the card that describes them."""

    card: CrcCard
    horizons: dict[str, RiskModel]
    """The model of each horizon that has a signal, the earliest first."""


def fingerprints(ids: Sequence[str], x: Floats) -> tuple[str, ...]:
    """Return a hash of each patient's id and values, by which to recognise training patients."""
    texts = (f"{name.casefold()} {row.tolist()}" for name, row in zip(ids, x, strict=True))
    return tuple(hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts)


def used_features(models: Mapping[str, RiskModel]) -> list[str]:
    """Return the features that any of the models needs."""
    return list(dict.fromkeys(name for model in models.values() for name in model.features))


def save_model(model: CrcModel, folder: Path) -> None:
    """Write the model into a folder that does not exist yet."""
    if folder.exists():
        raise TsorError(f"{folder} already exists. Choose another folder.")
    arrays: dict[str, Any] = {}
    for key, risk in model.horizons.items():
        own = {name: getattr(risk, name) for name in (*_NUMBERS, "reference", "seen")}
        parts = {"risk": own, "scaling": vars(risk.scaling), "predictor": risk.predictor.arrays}
        for part, named in parts.items():
            for name, array in named.items():
                arrays[f"{key}/{part}/{name}"] = np.ascontiguousarray(array)
    content = safetensors.numpy.save(arrays)
    card = model.card.model_copy(update={"arrays_sha256": hashlib.sha256(content).hexdigest()})
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / ARRAYS_FILE).write_bytes(content)
        (draft / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_model(path: Path) -> CrcModel:
    """Load a model from its folder, its card, or the results folder that holds it."""
    places = [path.parent] if path.is_file() else [path, path / "model"]
    folder = next((place for place in places if (place / CARD_FILE).is_file()), None)
    if folder is None:
        problem = f"it has no {CARD_FILE}" if path.exists() else "it does not exist"
        raise ModelError(f"{path} is not a risk model: {problem}.")
    card = read_versioned(folder / CARD_FILE, CrcCard, ModelError)
    if "format_version" not in card.model_fields_set:
        raise ModelError(
            f"{folder / CARD_FILE} is damaged: it has no format version. Copy the model again."
        )
    try:
        content = (folder / ARRAYS_FILE).read_bytes()
        if hashlib.sha256(content).hexdigest() != card.arrays_sha256:
            raise ValueError(ARRAYS_FILE)
        arrays = safetensors.numpy.load(content)
        by_year = sorted(card.horizons.items(), key=lambda item: item[1].years)
        models = {
            key: _risk_model(key, horizon, arrays) for key, horizon in by_year if horizon.kind
        }
        return CrcModel(card, models)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"The model in {folder} is damaged. Copy it again.") from error


def _risk_model(key: str, card: HorizonCard, arrays: dict[str, Any]) -> RiskModel:
    def part(name: str) -> dict[str, Any]:
        start = f"{key}/{name}/"
        return {n.removeprefix(start): array for n, array in arrays.items() if n.startswith(start)}

    own, scaling = part("risk"), Scaling(**part("scaling"))
    if len(scaling.mean) != len(card.features):
        raise ValueError(card.features)
    own |= {name: own[name].item() for name in _NUMBERS}
    return RiskModel(card.features, scaling, Predictor(str(card.kind), part("predictor")), **own)
