"""Saved models, written results and the commands."""

import csv
import json
import shlex
import shutil
import sys
from dataclasses import replace

import pytest
from crc_support import LIGHT, columns, config, study
from support import FIXTURES, ROOT, python, read_rows
from typer.testing import CliRunner

from napari_tsor import CrcPredictConfig, TsorError, crc_fit, crc_predict
from napari_tsor.cli.commands import app
from napari_tsor.crc.budget import BUDGETS
from napari_tsor.crc.config import PatientCohortConfig
from napari_tsor.crc.model.files import ARRAYS_FILE, CARD_FILE, load_model, save_model
from napari_tsor.crc.report import page
from napari_tsor.crc.report.write import save_results
from napari_tsor.crc.table.preview import survey
from napari_tsor.errors import ModelError, TableError

STORED = FIXTURES / "crc-format-1"
HOSTILE = "=<script>$x$"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("crc"), columns(patients=120)
    table[HOSTILE] = table.pop("Bud nuclei DAPI intensity")
    result = study(folder, table, horizons=[5, 30], endpoint=HOSTILE)
    save_results(result, folder / "out")
    return result, folder / "out", table


def predict(folder, model, table, **settings):
    return crc_predict(CrcPredictConfig(table=config(folder, table).table, model=model, **settings))


def test_what_a_run_writes(fitted):
    result, out, _ = fitted
    horizons = json.loads((out / "metrics.json").read_bytes())["horizons"]
    rows = read_rows(out / "predictions.csv")
    early = [row["outcome"] for row in rows if float(row["years"]) <= 5]
    assert horizons["5"]["events"] == early.count("event")
    assert horizons["5"]["n"] == 120 - early.count("censored")
    assert (horizons["5"]["auroc"] > 0.75, horizons["30"]["auroc"]) == (True, None)
    assert {(row["group_5y"], row["group_30y"]) for row in rows} == {("low", ""), ("high", "")}
    assert any(row["drivers_5y"].startswith(f"'{HOSTILE}") for row in rows)
    for kind, start in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
        assert (out / f"figures/5y-kaplan-meier-risk-group.{kind}").read_bytes().startswith(start)
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in report
    for text in (
        "&lt;script&gt;",
        "SIMULATED",
        "Parzen",
        str(result.metrics.horizons["5"].model.auroc),
    ):
        assert text in report


def test_nothing_is_overwritten_unasked(fitted, tmp_path):
    result, out, table = fitted
    with pytest.raises(TsorError, match="already exists"):
        crc_fit(result.config.model_copy(update={"out": out}))
    with pytest.raises(TsorError, match="would replace"):
        predict(tmp_path, out, table, out=tmp_path / "cohort.csv", overwrite=True)
    with pytest.raises(TsorError, match="already exists"):
        save_model(result.model, tmp_path)


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


@pytest.fixture
def unfitted(tmp_path):
    return study(tmp_path, columns(), horizons=30)


@pytest.mark.parametrize("failing", ["writing", "moving"])
def test_a_failed_overwrite_leaves_the_old_results(
    fitted, unfitted, tmp_path, monkeypatch, failing
):
    out = shutil.copytree(fitted[1], tmp_path / "out")
    before, move = contents(out), shutil.move

    def fail(*_):
        raise PermissionError(13, "The file is open in another program")

    if failing == "writing":
        monkeypatch.setattr(page, "write_report", fail)
    else:
        locked = out / "report.html"
        monkeypatch.setattr(shutil, "move", lambda a, b: (fail if a == locked else move)(a, b))
    with pytest.raises(PermissionError):
        save_results(unfitted, out, overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize("has_list", [True, False])
def test_an_overwrite_removes_its_own_files_only(fitted, unfitted, tmp_path, has_list):
    out = shutil.copytree(fitted[1], tmp_path / "out")
    if not has_list:  # as 0.2.0 left it
        (out / ".crc-fit-files.json").unlink()
    mine = {"figures/5y-kaplan-meier-mine.png", "figures/5y-roc-curves.ai", "model/notes.txt"}
    for name in mine:
        (out / name).write_text("mine")
    save_results(unfitted, out, overwrite=True)
    left = {name for name in contents(out) if "/" in name}
    assert left == mine | {f"model/{CARD_FILE}", f"model/{ARRAYS_FILE}"}
    assert not load_model(out).horizons


def test_columns_are_matched_by_name_and_the_saved_model_is_the_fitted_one(fitted, tmp_path):
    result, out, table = fitted
    model = result.model.horizons["5"]
    shuffled = {name.upper(): table[name] for name in ("Patient", *model.features[::-1])}
    found = predict(tmp_path, out, shuffled)
    x = list(zip(*(table[name] for name in model.features), strict=True))
    assert [patient.risks["5"].risk for patient in found.patients] == pytest.approx(model.risks(x))
    assert "trained on 120 of these patients" in found.notes[0]
    del shuffled[HOSTILE.upper()]
    with pytest.raises(TableError, match='lacks columns that the model needs: "=<script>'):
        predict(tmp_path, out, shuffled)


def test_odd_values_are_flagged_and_an_empty_row_is_refused(fitted, tmp_path):
    result, out, table = fitted
    new = {name: table[name][:1] * 4 for name in result.model.horizons["5"].features}
    new[HOSTILE][1:3] = [new[HOSTILE][0] * 1000, "n/a"]
    for values in new.values():
        values[3] = ""
    usual, far, gap, empty = predict(tmp_path, out, {"Patient": list("abcd"), **new}).patients
    assert [p.status for p in (usual, far, gap, empty)] == [
        "assessed",
        "review",
        "review",
        "refused",
    ]
    assert far.reason == f'Far outside the training range: "{HOSTILE}".'
    assert (far.risks["5"].group, far.risks["5"].drivers[0].feature) == ("high", HOSTILE)
    assert (gap.reason, empty.risks) == (f'Missing: "{HOSTILE}".', {})


def test_a_stored_model_gives_its_stored_risks_without_scikit_learn(tmp_path):
    code = """import sys, napari_tsor as t
t.crc_predict(t.CrcPredictConfig(table=sys.argv[1], model=sys.argv[2], out=sys.argv[3]))
print({"sklearn", "numba", "torch"} & set(sys.modules))"""
    assert python(code, STORED / "patients.csv", STORED, tmp_path / "risks.csv") == "set()"
    assert read_rows(tmp_path / "risks.csv") == read_rows(STORED / "expected.csv")
    assert len({h.kind for h in load_model(STORED).card.horizons.values()}) == 5


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (ARRAYS_FILE, b"F64", b"I64", "damaged"),
        (CARD_FILE, b"{", b"[", "damaged"),
        (CARD_FILE, b'"format_version": 1,', b"", "no format version"),
        (CARD_FILE, b'"format_version": 1', b'"format_version": 3', "newer napari-tsor"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, file, old, new, message):
    folder = shutil.copytree(STORED / "model", tmp_path / "model")
    (folder / file).write_bytes((folder / file).read_bytes().replace(old, new, 1))
    with pytest.raises(ModelError, match=message):
        load_model(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="splits the command as a POSIX shell does")
def test_the_copied_command_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.setitem(BUDGETS, "default", replace(LIGHT, outer_folds=2, trials=1))
    monkeypatch.setattr("napari_tsor.crc.report.figures.charts", lambda *_: [])  # slow to draw
    settings = {"seed": 3, "stage": "", "pt": "", "adjust": (), "features": ["*area", "Bud*"]}
    asked = config(tmp_path, columns(), endpoint="it's $HOME", **settings)
    command = asked.model_copy(update={"out": tmp_path / "out"}).command()
    done = CliRunner().invoke(app, shlex.split(command)[1:])
    assert done.exit_code == 0, done.output
    metrics = crc_fit(asked).metrics
    assert json.loads((tmp_path / "out/metrics.json").read_bytes()) == metrics.model_dump(
        mode="json"
    )
    assert metrics.horizons["5"].verdict[0] in done.output
    applied = CrcPredictConfig(table=asked.table, model=tmp_path / "out", out=tmp_path / "new.csv")
    assert CliRunner().invoke(app, shlex.split(applied.command())[1:]).exit_code == 0
    assert len(read_rows(tmp_path / "new.csv")) == 80
    again = CliRunner().invoke(app, shlex.split(command)[1:])
    assert (again.exit_code, "already exists" in again.output) == (2, True)


def test_the_template_is_understood():
    template = ROOT / "resources" / "crc-template.csv"
    found = survey(PatientCohortConfig(table=template))
    assert all(found.roles.values())
    with template.open() as file:
        assert [name for name, why in found.reasons.items() if not why] == next(csv.reader(file))[
            -2:
        ]
