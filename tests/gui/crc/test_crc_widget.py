import shlex
import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDockWidget, QFileDialog, QMessageBox
from support import python, read_rows

from napari_tsor import simulate_cohort
from napari_tsor.gui.crc.risk_widget import NEW_PATIENTS, PATIENTS, RESULTS
from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.window.demo_tabs import add_simulated_cohort
from napari_tsor.samples.crc_cohort import SETTINGS


@pytest.fixture
def risk(viewer, share_worker, warm_worker):
    widget = open_dock(viewer, "CRC risk")
    share_worker(widget.job, widget.table.reading, widget.new_patients.job)
    warm_worker.submit("gui_jobs:shorten_crc_search", on_reply=lambda _: None)
    return widget


def analyse(risk, qtbot):
    qtbot.waitUntil(risk.run_button.isEnabled, timeout=30_000)
    with qtbot.waitSignal(risk.job.finished, timeout=180_000) as signal:
        risk.run()
    return signal.args[0]


@pytest.fixture
def table(tmp_path):
    cohort = simulate_cohort(1, patients=50, features=4, signal=2.5)
    cohort.columns["Image"] = ["if.ome.tif", "lost.tif"] * 25
    image = np.random.default_rng(0).integers(0, 4000, (3, 64, 64), np.uint16)
    image[:, :48] //= 40  # dark between the cells
    tifffile.imwrite(tmp_path / "if.ome.tif", image, photometric="minisblack")
    return cohort.write(tmp_path / "cohort.csv")


def map_columns(risk, table, qtbot):
    risk.table.open(table)
    qtbot.waitUntil(risk.table.columns.isVisible, timeout=30_000)
    assert not risk.run_button.isEnabled()
    risk.table.columns.values.choices["Died of CRC"].pick("event_value")
    qtbot.waitUntil(risk.run_button.isEnabled)


def test_from_a_table_to_a_patients_risk(risk, viewer, table, tmp_path, qtbot, monkeypatch):
    map_columns(risk, table, qtbot)
    risk.table.columns.horizons.setText("5, 30")
    qtbot.waitUntil(risk.run_button.isEnabled)
    with qtbot.waitSignal(risk.job.finished, timeout=180_000):
        risk.run_button.click()
    assert risk.tabs.currentIndex() == RESULTS
    assert risk.results.headline.text().startswith("The features predict")
    assert "SIMULATED" in risk.results.warnings.text()
    for name in ("Kaplan-Meier: risk group", "Classifier comparison"):
        risk.results.chart.pick(name)
        assert "within 5 years (SIMULATED)" in risk.results.plot.figure.get_suptitle()
    risk.results.save_figure(tmp_path / "figure.pdf")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    risk.results.horizon.pick("30")
    assert risk.results.headline.text().startswith("Too few survivors")
    assert not risk.results.plot.isVisible()

    risk.tabs.setCurrentIndex(PATIENTS)
    patients = risk.patients
    patients.grid.selectRow(0)
    assert [layer.name.partition(" – ")[0] for layer in viewer.layers] == [
        f"SIMULATED-001: channel {n}" for n in (1, 2, 3)
    ]
    patients.grid.selectRow(1)
    assert "lost.tif was not found" in patients.reason.text()
    assert not viewer.layers
    patients.grid.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert patients.grid.selectedIndexes()[0].data() == "SIMULATED-002"
    patients.grid.selectRow(0)
    worst = max(risk.result.patients, key=lambda patient: patient.risks["5"].risk)
    assert patients.headline.text().startswith(worst.patient)
    assert "HIGH risk" in patients.headline.text()
    assert patients.plot.isVisible()

    risk.copy_button.click()
    if sys.platform != "win32":
        assert shlex.split(QApplication.clipboard().text())[:4] == [
            "tsor",
            "crc",
            "fit",
            str(table),
        ]
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    risk.save_button.click()
    risk.save_button.click()
    risk.tabs.setCurrentIndex(NEW_PATIENTS)
    page = risk.new_patients
    page.open_model(tmp_path / "cohort-model-2")
    with qtbot.waitSignal(page.job.finished, timeout=30_000):
        page.open_table(table)
    page.save(tmp_path / "new.csv")
    shown = page.patients.headline.text()
    assert f"{read_rows(tmp_path / 'new.csv')[0]['group_5y'].upper()} risk" in shown
    (tmp_path / "other.csv").write_text("Patient,CD8\na,1\n")
    with qtbot.waitSignal(page.job.failed):
        page.open_table(tmp_path / "other.csv")
    assert "lacks columns" in page.problem.text()
    assert not page.patients.isVisible()


def test_the_counts_follow_the_mapping_and_a_run_can_be_cancelled(risk, table, qtbot):
    map_columns(risk, table, qtbot)
    columns, page = risk.table.columns, risk.table
    events = sum(row["Status"] != "Alive" for row in read_rows(table))
    assert f"{events} with the event, {50 - events} censored. Features: 4." in page.counts.text()
    assert risk.totals.text().startswith(f"50 patients: {events} with the event")
    columns.features.none.click()
    qtbot.waitUntil(lambda: page.problem.text() == "Tick at least one feature.")
    assert not risk.run_button.isEnabled()
    (item,) = columns.features.items.findItems("PDC count", Qt.MatchFlag.MatchExactly)
    item.setCheckState(Qt.CheckState.Checked)
    qtbot.waitUntil(risk.run_button.isEnabled)
    assert page.config().features == ("PDC count",)
    risk.run_button.click()
    assert not columns.isEnabled()
    risk.progress.button.click()
    assert (risk.status.text(), risk.run_button.isVisible(), risk.result) == (
        "Cancelled.",
        True,
        None,
    )
    columns.roles["event"].pick("Sex")
    qtbot.waitUntil(lambda: list(columns.values.choices) == ["F", "M"])
    assert not risk.run_button.isEnabled()


def test_no_action_loses_an_unsaved_analysis(risk, viewer, table, tmp_path, qtbot, monkeypatch):
    risk.table.open(table, **SETTINGS)
    risk.table.columns.horizons.setText("5")
    first = analyse(risk, qtbot)
    risk.table.columns.horizons.setText("30")
    analyse(risk, qtbot)
    assert risk.problem.text().startswith("Too few survivors")
    risk.table.open(table)
    assert not risk.problem.isVisible()
    risk.job.failed.emit("The worker stopped.")
    assert risk.result is first
    assert risk.results.headline.text() == first.metrics.horizons["5"].verdict[0]

    second = replace(first)
    risk.job.finished.emit(second)
    risk.save_model(tmp_path / "second")
    assert risk.result is second
    risk.analyses.pick(0)
    assert risk.result is first
    assert risk.analyses.currentText() == "Analysis 1 (not saved): cohort.csv"

    viewer.window.remove_dock_widget(risk)
    again = open_dock(viewer, "CRC risk")
    again.analyses.pick(0)
    assert again.result is first
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    assert not again.window().close()
    risk.deleteLater()


def test_a_refusal_names_the_panels_control_and_goes_with_its_table(risk, table, tmp_path, qtbot):
    cohort = simulate_cohort(1, patients=50, features=8)
    for name, cells in cohort.columns.items():
        cohort.columns[name] = [*cells] * 3
    cohort.columns["PDC count"] = np.random.default_rng(0).random(150).tolist()
    cohort.columns["Patient"] = [f"row {number}" for number in range(150)]
    risk.table.open(cohort.write(tmp_path / "thrice.csv"), **SETTINGS)
    qtbot.waitUntil(lambda: "several rows" in risk.table.request.text(), timeout=30_000)
    assert "in the “Patient” list on the Table tab" in risk.table.request.text()
    assert "--" not in risk.table.request.text()
    risk.table.open(table)
    assert not risk.table.request.isVisible()
    risk.job.failed.emit("a--stage.csv: choose (--stage), or say which (--censored-value).")
    assert risk.problem.text() == (
        "a--stage.csv: choose (in the “Stage” list on the Table tab), "
        "or say which (choose “No event so far”)."
    )


def test_the_demo_opens_the_simulated_cohort_only_when_its_tab_is_chosen(viewer, panel, qtbot):
    add_simulated_cohort(viewer)
    qtbot.wait(100)
    assert "CRC risk (napari-tsor)" not in viewer.window.dock_widgets
    panel.window().findChild(QDockWidget, "CRC risk").raise_()
    qtbot.waitUntil(lambda: "CRC risk (napari-tsor)" in viewer.window.dock_widgets)
    risk = viewer.window.dock_widgets["CRC risk (napari-tsor)"]
    qtbot.waitUntil(risk.run_button.isEnabled, timeout=30_000)
    risk.table.reading.worker.close()
    assert "SIMULATED" in risk.table.request.text()
    assert not risk.visibleRegion().isEmpty()


def test_the_window_leaves_the_heavy_libraries_to_its_worker():
    code = """import sys, napari_tsor.gui.crc.risk_widget
print({"sklearn", "optuna", "statsmodels", "torch"} & set(sys.modules))"""
    assert python(code) == "set()"
