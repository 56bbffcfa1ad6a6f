"""The speed of the CRC search beside scikit-learn and mlxtend, on simulated cohorts."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import optuna
import pandas as pd
from common import describe_machine, print_row
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from napari_tsor import CrcFitConfig, crc_fit, simulate_cohort
from napari_tsor.crc.search import floating_selection, tpe
from napari_tsor.crc.search.classifiers import CLASSIFIERS, estimator, fold_scores, suggest, untuned
from napari_tsor.crc.search.folds import Folds, held_out_masks
from napari_tsor.crc.table.cohort import load_cohort
from napari_tsor.samples.crc_cohort import SETTINGS

SEED = 500
FOLDS = 200
FOREST_FOLDS = 2  # scikit-learn's forest is timed on so many of the 200, and scaled up
DRAWS = 8


def timed(work, *arguments, clock=time.process_time, **options):
    """Return the seconds that `work` took, and its result.

    The default is CPU time, so that neither side gains from cores or loses to other programs.
    """
    start = clock()
    result = work(*arguments, **options)
    return clock() - start, result


def config_for(folder, patients=173, features=123, **settings):
    table = simulate_cohort(SEED, patients, features).write(Path(folder, "simulated.csv"))
    return CrcFitConfig(table=table, **SETTINGS, **settings)


class Training:
    """A training set like the paper's: 121 patients and 123 features in 20 x 10 folds."""

    def __init__(self, folder):
        cohort = load_cohort(config_for(folder))
        rows = np.flatnonzero(cohort.outcome.known_at(5))[:121]
        self.x, self.y = cohort.x[rows], cohort.outcome.event_by(5)[rows]
        self.held_out = held_out_masks(self.y.astype(int), 10, 20, np.random.default_rng(SEED))
        self.splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in self.held_out]

    def baseline_trial(self, classifier, settings, features=123, folds=FOLDS):
        pipeline = make_pipeline(StandardScaler(), estimator(classifier, settings))
        x, splits = self.x[:, :features], self.splits[:folds]
        seconds, scores = timed(cross_val_score, pipeline, x, self.y, cv=splits, scoring="roc_auc")
        return seconds * FOLDS / folds, scores

    def baseline_selection(self, features, until, backward, k, floating=True):
        pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(k))
        selector = SequentialFeatureSelector(
            pipeline, until, not backward, floating, scoring="roc_auc", cv=self.splits[:10]
        )
        return timed(selector.fit, self.x[:, :features], self.y)


def trials(data):
    """Time one tuning trial of each classifier, beside scikit-learn's `cross_val_score`."""
    print_row("classifier", "scikit-learn, s", "ours, s", "ratio", "least ratio", "most AUROC gap")
    batches = list(Folds.prepare(data.x, data.y, data.held_out).batches(10))

    def ours(classifier, settings):
        return np.concatenate([fold_scores(classifier, settings, batch) for batch in batches])

    for classifier in CLASSIFIERS:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(SEED))
        fold_scores(classifier, untuned(classifier, 123), batches[0])
        rows = []
        for _ in range(2 if classifier == "NB" else DRAWS):
            settings = suggest(classifier, study.ask(), 123, 108, 1000)
            folds = FOREST_FOLDS if classifier == "RF" else FOLDS
            baseline, expected = data.baseline_trial(classifier, settings, folds=folds)
            seconds, scores = timed(ours, classifier, settings)
            rows.append((baseline, seconds, abs(scores[:folds].mean() - expected.mean())))
        baseline, seconds, gaps = np.transpose(rows)
        print_row(
            classifier,
            *(f"{baseline.mean():.2f}", f"{seconds.mean():.4f}"),
            *(f"{baseline.sum() / seconds.sum():.0f}x", f"{min(baseline / seconds):.0f}x"),
            "own random numbers" if classifier == "RF" else f"{gaps.max():.4f}",
        )


def time_selection(data):
    """Time floating selection, beside mlxtend."""
    print_row("selection", "subsets", "mlxtend, s", "ours, s", "ratio", "same features")

    def ours(features, until, backward):
        folds = Folds.prepare(data.x[:, :features], data.y, data.held_out[:10])
        return floating_selection.floating_search(folds, 21, backward, until)[until][1]

    ours(3, 2, False)
    for features, until, backward in ((123, 4, False), (25, 15, True)):
        baseline, selector = data.baseline_selection(features, until, backward, 21)
        with patch.object(
            floating_selection, "scores_of_changes", wraps=floating_selection.scores_of_changes
        ) as steps:
            seconds, chosen = timed(ours, features, until, backward)
        subsets = sum(len(step.args[2]) for step in steps.call_args_list)
        name = f"{'SFBS' if backward else 'SFFS'}, {until} of {features}"
        same = chosen == tuple(selector.k_feature_idx_)
        print_row(
            name, subsets, f"{baseline:.1f}", f"{seconds:.3f}", f"{baseline / seconds:.0f}x", same
        )


def whole_runs(folder):
    """Time the commands `tsor crc fit` and `tsor crc predict`."""
    print_row("patients x features", "horizons", "tsor crc fit, s", "tsor crc predict, s")
    command = [sys.executable, "-m", "napari_tsor.cli", "crc"]
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]

    def run(words):
        start = time.perf_counter()
        subprocess.run(command + words, check=True, capture_output=True)
        return time.perf_counter() - start

    for patients, features, years in (
        (60, 20, [5]),
        (173, 123, [5, 10]),
        (1730, 123, [5]),
        (173, 1230, [5]),
    ):
        table = config_for(folder, patients, features).table
        out = Path(folder, f"{patients}x{features}")
        fit = ["fit", table, *options, *(f"--horizon={year}" for year in years), "--out", out]
        predict = ["predict", table, "--model", out, "--out", out / "new.csv"]
        seconds = [f"{run(words):.1f}" for words in (fit, predict)]
        print_row(f"{patients} x {features}", len(years), *seconds)


def cell_exports(folder):
    """Time the joining of a per-cell export, beside pandas."""
    print_row("cells x columns", "MB", "ours, s", "pandas read_csv and groupby, s")
    rng, config = np.random.default_rng(SEED), config_for(folder)
    ids = np.char.add(load_cohort(config).ids, "_field1.tif")
    for rows in (30_000, 300_000):
        cells = pd.DataFrame(rng.uniform(0, 99, (rows, 40)).round(3)).add_prefix("Marker ")
        cells.insert(0, "Image", np.sort(rng.choice(ids, rows)))
        path = Path(folder, f"cells-{rows}.csv")
        cells.to_csv(path, index=False)
        ours, _ = timed(load_cohort, config.model_copy(update={"measurements": (path,)}))
        plain, _ = timed(lambda path: pd.read_csv(path).groupby("Image").mean(), path)
        print_row(f"{rows} x 40", f"{path.stat().st_size / 1e6:.0f}", f"{ours:.2f}", f"{plain:.2f}")


def paper_protocol(folder, data):
    """Time the whole `paper` preset, and estimate the baseline from a sample of its trials."""
    made, subsets = defaultdict(list), []
    scores_of_changes = floating_selection.scores_of_changes

    def record_trial(classifier, trial, features, *limits):
        settings = suggest(classifier, trial, features, *limits)
        made[classifier, features].append(settings)
        return settings

    def record_subsets(folds, subset, changes, sign, k):
        subsets.extend([len(subset) + sign] * len(changes))
        return scores_of_changes(folds, subset, changes, sign, k)

    config = config_for(folder, preset="paper", horizons=5)
    start = time.process_time()
    with (
        patch.object(tpe, "suggest", record_trial),
        patch.object(floating_selection, "scores_of_changes", record_subsets),
    ):
        wall, result = timed(crc_fit, config, clock=time.perf_counter)
    ours = time.process_time() - start
    horizon = result.metrics.horizons["5"]
    print(f"Ours: {ours:.0f} s of CPU, {wall:.0f} s in all. {horizon.verdict[1]}")
    print(f"Trials stopped early: {horizon.search.trials_stopped_early} of {horizon.search.trials}")
    print_row("baseline", "count", "hours")
    rng, total = np.random.default_rng(SEED), 0
    for (classifier, features), settings in sorted(made.items()):
        sample = rng.choice(settings, 20, replace=False)
        folds = FOREST_FOLDS if classifier == "RF" else 10
        seconds = [data.baseline_trial(classifier, one, features, folds)[0] for one in sample]
        hours = np.mean(seconds) * len(settings) / 3600
        total += hours
        print_row(f"{classifier} trials, {features} features", len(settings), f"{hours:.2f}")
    # One backward step from a size scores that many subsets, and the whole set.
    sizes = np.quantile(subsets, [1 / 6, 1 / 2, 5 / 6]).astype(int) + 1
    each = [data.baseline_selection(n, int(n) - 1, True, 21, False)[0] / (n + 1) for n in sizes]
    hours = np.mean(each) * len(subsets) / 3600
    total += hours
    print_row("feature subsets", len(subsets), f"{hours:.2f}")
    print(f"Baseline: {total:.1f} core-hours, {3600 * total / ours:.0f}x ours")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("trials", "selection", "runs", "exports", "paper")
    parser.add_argument("--only", choices=parts, action="append", help="all but paper by default")
    wanted = parser.parse_args().only or parts[:-1]
    warnings.filterwarnings("ignore", module="sklearn")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        data = Training(folder)
        if "trials" in wanted:
            trials(data)
        if "selection" in wanted:
            time_selection(data)
        if "runs" in wanted:
            whole_runs(folder)
        if "exports" in wanted:
            cell_exports(folder)
        if "paper" in wanted:
            paper_protocol(folder, data)
