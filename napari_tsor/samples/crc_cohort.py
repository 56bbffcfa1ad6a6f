"""A simulated colorectal cohort of the paper's shape, in which the true risk is known."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_tsor.storage import data_dir
from napari_tsor.tables import write_csv

SETTINGS: dict[str, Any] = {
    "time": "Follow-up (months)",
    "time_unit": "months",
    "event": "Status",
    "event_value": "Died of CRC",
    "endpoint": "death from CRC",
}
"""What the columns of a simulated cohort mean."""

_OBJECTS = ("Tumour gland", "Tumour bud", "PDC", "Vessel", "Stroma", "Tumour nuclei", "Bud nuclei")
_MEASURES = (
    *("count", "sum area", "mean area", "relative area", "perimeter", "length", "width"),
    *("compactness", "roundness", "asymmetry", "border index", "density", "spacing"),
    *(f"{stain} intensity" for stain in ("DAPI", "CK", "D2-40")),
    *(f"{stain} texture" for stain in ("DAPI", "CK")),
)
_PLANTED = {
    "Bud nuclei DAPI intensity": 0.9,
    "Tumour gland relative area": -0.8,
    "Vessel sum area": 0.7,
    "PDC count": 0.6,
}


@dataclass(frozen=True)
class SimulatedCohort:
    """A simulated table of patients, and the truth about it.

    Attributes
    ----------
    columns : dict of list
        Each column's values, by its header.
    planted : tuple of str
        The features that the outcome depends on.
    true_score : ndarray
        Each patient's log hazard, which is the best that any model could do.
    """

    columns: dict[str, list[object]]
    planted: tuple[str, ...]
    true_score: NDArray[np.float64]

    def write(self, path: Path) -> Path:
        """Write the table as a CSV file, and return its path."""
        rows = zip(*self.columns.values(), strict=True)
        write_csv(path, list(self.columns), (dict(zip(self.columns, r, strict=True)) for r in rows))
        return path


def simulate_cohort(
    seed: int = 0, patients: int = 173, features: int = 123, signal: float = 1.0
) -> SimulatedCohort:
    """Simulate a colorectal cohort in which four of the features drive the risk of death.

    Parameters
    ----------
    seed : int, default=0
        The same arguments give the same cohort.
    patients : int, default=173
        The number of rows.
    features : int, default=123
        The number of image features, which must be at least 4.
    signal : float, default=1.0
        How strongly the four features act. Zero gives pure noise.

    Returns
    -------
    SimulatedCohort
        The table, with follow-up and clinical columns, and its true risks. Its `write` method
        saves it as a CSV file.
    """
    rng = np.random.default_rng(seed)
    names = [" ".join(words) for words in product(_OBJECTS, _MEASURES)]
    others = [name for name in names if name not in _PLANTED]
    others += [f"Texture {number}" for number in range(features - len(names))]
    names = sorted([*_PLANTED, *others[: features - len(_PLANTED)]])
    # Measurements of one kind of object go together, and many are skewed.
    kinds = np.unique([name.rsplit(" ", 1)[0][:8] for name in names], return_inverse=True)[1]
    shared = rng.normal(size=(patients, kinds.max() + 1))[:, kinds]
    latent = 0.5 * shared + np.sqrt(0.75) * rng.normal(size=shared.shape)
    values = np.exp(latent * rng.uniform(0.1, 0.7, features) + rng.uniform(0, 7, features))
    score = signal * latent @ np.array([_PLANTED.get(name, 0) for name in names])

    years = rng.exponential(1 / (0.032 * np.exp(score)))
    is_lost = rng.random(patients) < 0.1
    cut_short, complete = rng.uniform((1, 11.5), (11, 15), (patients, 2)).T
    followed = np.where(is_lost, cut_short, complete)
    stage = rng.choice(["I", "II", "III"], patients, p=[0.07, 0.87, 0.06])
    is_deep, is_poor = (0.3 * score + rng.normal(size=patients) > cut for cut in (0.85, 1.2))
    columns = {
        "Patient": [f"SIMULATED-{number:03}" for number in range(1, patients + 1)],
        "Follow-up (months)": np.maximum(12 * np.minimum(years, followed), 0.5).round(1),
        "Status": np.where(years <= followed, "Died of CRC", "Alive"),
        "Stage": stage,
        "pT": np.where(stage == "I", "pT2", np.where(is_deep, "pT4", "pT3")),
        "Differentiation": np.where(is_poor, "Poor", "Moderate"),
        "Age": rng.normal(67, 11, patients).clip(30, 96).astype(int),
        "Sex": rng.choice(["F", "M"], patients),
        **dict(zip(names, values.round(4).T, strict=True)),
    }
    lists = {name: np.asarray(column).tolist() for name, column in columns.items()}
    return SimulatedCohort(lists, tuple(_PLANTED) if signal else (), score)


def sample_cohort() -> Path:
    """Write the demo's table, and return its path."""
    return simulate_cohort().write(data_dir() / "demo" / "simulated-crc-cohort.csv")
