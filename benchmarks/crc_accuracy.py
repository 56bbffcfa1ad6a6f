"""Held-out results of the default preset: on noise, on simulated cohorts and on real tables."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import print_row
from sklearn.metrics import roc_auc_score

from napari_tsor import CrcFitConfig, crc_fit, simulate_cohort
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.samples.crc_cohort import SETTINGS

REAL = {
    "orion_if.csv": ("PFSDays", "days", "PFSCensor", "0", 2, "norm_*"),
    "wpbc.csv": ("time", "months", "status", "R", 5, ()),
    "tcga_tissue_classes.xlsx": (
        *("days_to_event", "days", "vital_status", "1", 5),
        ("ADI", "BACK", "DEB", "LYM", "MUC", "MUS", "NORM", "STR", "TUM"),
    ),
}


def fit_simulated(seed, signal):
    """Fit a simulated cohort, and return it with its outcome and its results at 5 years."""
    cohort = simulate_cohort(seed, signal=signal)
    with tempfile.TemporaryDirectory() as folder:
        config = CrcFitConfig(table=cohort.write(Path(folder, "t.csv")), horizons=5, **SETTINGS)
        return cohort, load_cohort(config).outcome, crc_fit(config).metrics.horizons["5"]


def noise(tables):
    """Print the results on tables of pure noise, which should show no signal."""
    print_row("noise table", "AUROC", "p", "verdict")
    results = []
    for seed in range(100, 100 + tables):
        _, _, result = fit_simulated(seed, signal=0)
        results.append(result)
        print_row(seed, f"{result.auroc:.3f}", f"{result.permutation_p:.3f}", result.status)
    alarms = sum(result.status == "signal" for result in results)
    print_row(
        "mean", f"{np.mean([result.auroc for result in results]):.3f}", "", f"{alarms} signal"
    )


def simulated(tables):
    """Print the results on cohorts with planted features, beside the true model's."""
    print_row("cohort", "AUROC", "true model", "gap", "planted found", "features used", "model")
    gaps = []
    for seed in range(200, 200 + tables):
        cohort, outcome, result = fit_simulated(seed, signal=1)
        true = roc_auc_score(
            outcome.event_by(5), cohort.true_score, sample_weight=outcome.weights(5)
        )
        gaps.append(true - result.auroc)
        used = result.search.features
        found = f"{len(set(cohort.planted) & set(used))} of {len(cohort.planted)}"
        figures = (f"{value:.3f}" for value in (result.auroc, true, gaps[-1]))
        print_row(seed, *figures, found, len(used), result.search.classifier)
    print_row("mean", "", "", f"{np.mean(gaps):.3f}", "", "", "")


def real(folder, seeds):
    """Print the results on the real tables, with each of several seeds."""
    print_row("table", "known", "events", "AUROC", "unweighted", "other seeds", "pT", "verdict")
    names = ("time", "time_unit", "event", "event_value", "horizons", "features")
    for table, settings in REAL.items():
        given = dict(zip(names, settings, strict=True), table=folder / table)
        runs = (crc_fit(CrcFitConfig(**given, seed=seed)) for seed in range(seeds))
        first, *others = (next(iter(run.metrics.horizons.values())) for run in runs)
        pt = [str(c.auroc) for c in first.comparators if c.name == "pT stage"] or ["none"]
        figures = first.n, first.events, first.model.auroc, f"{first.auroc_unweighted:.2f}"
        repeated = ", ".join(f"{other.auroc:.2f} {other.status}" for other in others)
        print_row(table, *figures, repeated, *pt, first.status)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=int, default=0, metavar="TABLES")
    parser.add_argument("--simulated", type=int, default=0, metavar="TABLES")
    parser.add_argument("--real", type=Path, metavar="FOLDER", help=f"holds {', '.join(REAL)}")
    arguments = parser.parse_args()
    if arguments.noise:
        noise(arguments.noise)
    if arguments.simulated:
        simulated(arguments.simulated)
    if arguments.real:
        real(arguments.real, seeds=3)
