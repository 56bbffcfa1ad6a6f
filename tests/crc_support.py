"""Small cohorts, and a search light enough to run many times."""

from napari_tsor import CrcFitConfig, simulate_cohort
from napari_tsor.crc.budget import SearchBudget
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.crc.validation.study import run_study
from napari_tsor.samples.crc_cohort import SETTINGS, SimulatedCohort

LIGHT = SearchBudget(
    nested=True, folds=3, repeats=1, trials=2, runs=3, most_trees=10,
    shortlist=8, most_features=4, outer_folds=4,
)  # fmt: skip
LIGHT_PAPER = SearchBudget(nested=False, folds=10, repeats=2, trials=6, runs=2, most_trees=10)
TIME, STATUS = SETTINGS["time"], SETTINGS["event"]


def columns(seed=1, patients=80, features=8, signal=1.5):
    return simulate_cohort(seed, patients, features, signal).columns


def config(folder, table, **settings):
    path = SimulatedCohort(table, (), None).write(folder / "cohort.csv")
    return CrcFitConfig(**{"table": path, "horizons": 5, **SETTINGS, **settings})


def cohort(folder, table, **settings):
    return load_cohort(config(folder, table, **settings))


def study(folder, table, budget=LIGHT, **settings):
    asked = config(folder, table, **settings)
    return run_study(load_cohort(asked), asked, budget)
