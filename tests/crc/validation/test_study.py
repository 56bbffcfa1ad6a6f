"""Whole runs: no leak, honest verdicts, and the same answer every time."""

import dataclasses
import threading

import numpy as np
import pytest
from crc_support import LIGHT, LIGHT_PAPER, STATUS, TIME, cohort, columns, config, study
from scipy import stats
from sklearn.metrics import roc_auc_score

from napari_tsor import CancelledError, CrcFitConfig, crc_fit, simulate_cohort
from napari_tsor.crc import wording
from napari_tsor.crc.budget import BUDGETS
from napari_tsor.crc.report.page import methods
from napari_tsor.crc.search import run_tasks
from napari_tsor.crc.validation import outer_split
from napari_tsor.errors import TableError


@pytest.fixture(autouse=True)
def without_tukeys_test(monkeypatch):
    """It takes a third of a light study's time, and test_statistics.py checks it."""
    monkeypatch.setattr(stats.studentized_range, "sf", lambda ranges, *_: np.ones(len(ranges)))


def test_the_default_preset_finds_the_planted_features(tmp_path):
    truth = simulate_cohort(7)
    result = crc_fit(config(tmp_path, truth.columns))
    horizon, outcome = result.metrics.horizons["5"], cohort(tmp_path, truth.columns).outcome
    y, weights = outcome.event_by(5), outcome.weights(5)
    assert set(truth.planted) <= set(horizon.search.features)
    best = roc_auc_score(y, truth.true_score, sample_weight=weights)
    assert horizon.auroc == pytest.approx(best, abs=0.05)
    held_out = [patient.percentiles["5"] for patient in result.patients]
    assert horizon.auroc == pytest.approx(roc_auc_score(y, held_out, sample_weight=weights))
    is_deep = np.array(truth.columns["pT"]) == "pT4"
    sensitivity = np.average(is_deep[y], weights=weights[y])
    assert horizon.comparators[0].sensitivity.value == pytest.approx(sensitivity)
    assert horizon.verdict[0].endswith("within 5 years, better than pT stage.")


def test_noise_scores_one_half_and_gets_no_risk_groups(tmp_path):
    light = dataclasses.replace(LIGHT, outer_folds=3)
    results = [study(tmp_path, columns(seed, 173, 50, 0), light) for seed in range(20)]
    horizons = [result.metrics.horizons["5"] for result in results]
    assert 0.45 < np.mean([horizon.auroc for horizon in horizons]) < 0.55
    silent = [r for r in results if r.metrics.horizons["5"].status == "no_signal"]
    assert len(silent) >= 18
    for result in silent:
        assert result.metrics.horizons["5"].verdict[0].startswith("No reliable signal")
        assert not result.model.horizons
        assert not any(patient.risks for patient in result.patients)


def test_nothing_about_a_fold_reaches_the_model_that_predicts_it(tmp_path, monkeypatch):
    table = columns()
    drawn = outer_split.Design.draw(cohort(tmp_path, table), config(tmp_path, table), LIGHT)
    monkeypatch.setattr(outer_split.Design, "draw", lambda *_: drawn)
    before = study(tmp_path, table).patients
    watched, *mates = np.flatnonzero(drawn.folds == 0)
    for row in (watched, *mates):
        table[STATUS][row], table[TIME][row] = "Died of CRC", 1 + row / 7
    for row in mates:
        table["PDC count"][row] *= 30
    after = study(tmp_path, table).patients
    assert after[watched].percentiles == before[watched].percentiles
    others = np.flatnonzero(drawn.folds > 0)
    assert [after[row].percentiles for row in others] != [before[row].percentiles for row in others]


def test_the_result_depends_on_the_seed_and_not_on_the_cores(tmp_path, monkeypatch):
    def run(cores, seed):
        monkeypatch.setattr(run_tasks.joblib, "cpu_count", lambda: cores)
        result = study(tmp_path, columns(), seed=seed)
        return result.metrics.horizons, result.patients

    assert run(1, 0) == run(5, 0) != run(1, 1)


def test_a_classifier_wins_where_cox_cannot_see_the_signal(tmp_path):
    table, rng = columns(patients=200, signal=0), np.random.default_rng(0)
    table["PDC count"] = rng.normal(size=200).tolist()
    table[TIME] = np.where(np.abs(table["PDC count"]) > 1, 10, 100) + 20 * rng.random(200)
    table[STATUS] = np.where(table[TIME] < 110, "Died of CRC", "Alive")
    result = study(tmp_path, table, dataclasses.replace(LIGHT, trials=4))
    horizon = result.metrics.horizons["5"]
    assert horizon.auroc > 0.9
    assert horizon.search.classifier != "Cox"
    assert horizon.search.features[0] == "PDC count"


def test_risks_allow_for_censoring_and_competing_deaths_and_rise_with_time(tmp_path):
    table, rng = columns(patients=700, signal=1), np.random.default_rng(0)
    other_death, lost = rng.exponential(150, 700), rng.exponential(50, 700)
    truth = np.mean(
        (np.array(table[STATUS]) != "Alive") & (table[TIME] < np.minimum(other_death, 60))
    )
    ends = np.c_[table[TIME], other_death, lost]
    table[STATUS] = np.choose(ends.argmin(axis=1), [table[STATUS], "Other", "Alive"])
    table[TIME] = ends.min(axis=1).round(2)
    result = study(tmp_path, table, competing_value="Other", horizons=[5, 4.5])
    horizon = result.metrics.horizons["5"]
    risks = np.array([[risk.risk for risk in p.risks.values()] for p in result.patients])
    assert risks[:, 1].mean() == pytest.approx(truth, abs=0.04)
    assert horizon.events / horizon.n > truth + 0.05
    assert (risks[:, 0] <= risks[:, 1]).all()


def test_features_that_only_mirror_stage_are_called_out(tmp_path):
    table, rng = columns(patients=200, signal=0), np.random.default_rng(1)
    spread = rng.random(200) < 0.4
    table["Stage"] = np.where(spread, "IV", "II")
    table["PDC count"] = 3 * spread + rng.normal(size=200)
    table[TIME] = np.minimum(1 + rng.exponential(np.where(spread, 35, 300)), 100).round(2)
    table[STATUS] = np.where(table[TIME] < 100, "Died of CRC", "Alive")
    horizon = study(tmp_path, table).metrics.horizons["5"]
    assert horizon.auroc > 0.7
    assert horizon.verdict[0].endswith("This may only reflect stage.")


def test_too_few_events_or_survivors(tmp_path):
    result = study(tmp_path, columns(), horizons=[0.1, 20])
    early, late = result.metrics.horizons.values()
    assert early.verdict[0].startswith("Too few events")
    assert late.verdict[0].startswith("Too few survivors")
    assert (early.auroc, late.auroc, result.model.horizons) == (None, None, {})


def test_the_papers_protocol_tests_on_stage_ii_patients_that_it_never_saw(tmp_path):
    result = study(tmp_path, columns(patients=173), LIGHT_PAPER, preset="paper")
    tested = [patient for patient in result.patients if patient.risks]
    stage_ii = [patient for patient in result.patients if patient.facts["stage"] == "II"]
    assert all(patient in stage_ii for patient in tested)
    assert len(tested) == pytest.approx(0.3 * len(stage_ii), abs=2)
    assert len(result.model.card.fingerprints) == 173 - len(tested)
    horizon = result.metrics.horizons["5"]
    assert horizon.n_tested <= len(tested)
    assert not horizon.splits[0].by_permutation
    assert [len(c.scores) for c in horizon.search.comparisons] == [6] * 4
    assert "30% of the patients, held out once. Only stage II" in methods(result.metrics)
    assert "stage II patients" in wording.summary(result.metrics)[2]


def test_limits_are_refused_before_any_work(tmp_path):
    with pytest.raises(TableError, match="400 features"):
        study(tmp_path, columns(features=401), BUDGETS["paper"])
    with pytest.raises(TableError, match="choose the stage column"):
        study(tmp_path, columns(), stage="", test_on="stage-ii")
    with pytest.raises(TableError, match="the limit is 5,000"):
        cohort(tmp_path, columns(patients=5001, features=4))


def test_cancelling_stops_every_thread_and_writes_nothing(tmp_path):
    def cancel(event):
        if getattr(event, "done", 0):
            raise CancelledError

    threads = threading.active_count()
    with pytest.raises(CancelledError):
        crc_fit(
            config(tmp_path, columns(features=123), preset="paper", out=tmp_path / "out"), cancel
        )
    assert threading.active_count() == threads
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("table", "settings", "status", "low", "high"),
    [
        ("orion_if.csv", ("PFSDays", "days", "PFSCensor", 0, 2, "norm_*"), "signal", 0.76, 1),
        ("wpbc.csv", ("time", "months", "status", "R", 5, ()), "signal", 0.65, 0.8),
        (
            "tcga_tissue_classes.xlsx",
            ("days_to_event", "days", "vital_status", 1, 5, ()),
            "no_signal",
            0.35,
            0.6,
        ),
    ],
)
def test_real_tables(real_data, table, settings, status, low, high):
    names = ("time", "time_unit", "event", "event_value", "horizons", "features")
    asked = CrcFitConfig(table=real_data / "crc" / table, **dict(zip(names, settings, strict=True)))
    (horizon,) = crc_fit(asked).metrics.horizons.values()
    assert horizon.status == status
    assert low < horizon.auroc < high
