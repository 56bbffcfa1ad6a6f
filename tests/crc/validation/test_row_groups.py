"""Rows that may be one patient stay in one fold, and are shuffled together."""

from dataclasses import replace

import numpy as np
import pytest
from crc_support import LIGHT, LIGHT_PAPER, STATUS, TIME, cohort, config

from napari_tsor.crc.search.training_set import TrainingSet
from napari_tsor.crc.table import repeated_patients
from napari_tsor.crc.validation import permutation
from napari_tsor.crc.validation.outer_split import Design
from napari_tsor.crc.validation.study import run_study

QUICK = replace(LIGHT, outer_folds=3, trials=1)


@pytest.fixture(autouse=True)
def undetected(monkeypatch):
    monkeypatch.setattr(repeated_patients, "find_repeats", lambda *_, **__: None)


def cores(seed=0, step=12, noise=1.2, patients=60, repeats=True, signal=0, header="Core"):
    """Return a table of shuffled rows from a study that closed at 6 years, and their patients."""
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(patients, 20))
    death = rng.exponential(84 * np.exp(-signal * own[:, 0]))
    rows = rng.integers(2, 8, patients) if repeats else 1
    who = rng.permutation(np.repeat(np.arange(patients), rows))
    table = {
        header: [f"core {number}" for number in range(len(who))],
        TIME: (step * np.ceil(np.minimum(death, 72) / step))[who],
        STATUS: np.where(death < 72, "Died of CRC", "Alive")[who],
    }
    x = rng.normal(own[who], noise).round(3)
    return table | {f"marker {number}": values for number, values in enumerate(x.T)}, who


def draw(folder, table, budget=LIGHT):
    found = cohort(folder, table)
    return found, Design.draw(found, config(folder, table), budget)


def divided(who, folds):
    return len(set(zip(who, folds, strict=True))) - len(set(who))


@pytest.mark.parametrize("header", ["Core", "Case", "record_id"])
def test_no_outer_or_inner_fold_divides_a_patient(tmp_path, header):
    table, who = cores(step=1, noise=0.3, header=header)
    found, design = draw(tmp_path, table)
    died = found.outcome.event
    assert divided(who[died], design.folds[died]) == 0
    assert divided(who[~died], design.folds[~died]) == 0
    inner = TrainingSet.pose(found.features, found.x, found.outcome, 5, LIGHT, 0, design.groups)
    for held_out in inner.held_out:
        assert divided(who, held_out) == 0
        assert set(inner.y[held_out & inner.labelled]) == {False, True}


def test_the_papers_split_divides_no_patient(tmp_path):
    table, who = cores(step=1, noise=0.3, patients=120)
    _, design = draw(tmp_path, table, LIGHT_PAPER)
    assert divided(who, design.tested) == 0
    assert design.tested.mean() == pytest.approx(0.3, abs=0.08)


def test_a_patient_column_is_trusted(tmp_path):
    _, design = draw(tmp_path, cores(repeats=False, header="Patient")[0])
    assert np.bincount(design.folds).tolist() == [15] * 4
    assert len(set(design.groups)) == 60


def test_shuffles_of_groups_allow_for_repeated_rows(tmp_path):
    found, design = draw(tmp_path, cores()[0])
    y, weights = found.outcome.event_by(5), found.outcome.weights(5)

    def p(groups):
        rng = np.random.default_rng(0)
        chance = permutation.shuffle(
            found.x, found.outcome, design.folds, design.tested, rng, groups
        )
        assert (np.sort(chance.donors) == np.arange(len(y))).all()
        return chance.auroc_p(0.61, y, weights)

    assert p(None) < 0.05 < p(design.groups)


def judge(folder, table):
    asked = config(folder, table)
    return run_study(cohort(folder, table), asked, QUICK).metrics.horizons["5"]


def test_noise_in_repeated_rows_is_no_signal(tmp_path):
    assert judge(tmp_path, cores(2, header="Patient")[0]).status == "signal"
    assert judge(tmp_path, cores(2)[0]).status == "no_signal"


def test_an_honest_cohort_with_ties_keeps_its_auroc(tmp_path):
    honest = {"noise": 0, "patients": 200, "repeats": False, "signal": 1}
    named, unnamed = (judge(tmp_path, cores(header=h, **honest)[0]) for h in ("Patient", "Core"))
    assert unnamed.status == "signal"
    assert unnamed.auroc == pytest.approx(named.auroc, abs=0.04)
