import shlex
import shutil

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from support import python, read_rows, write_slide
from typer.testing import CliRunner

from napari_tsor import GradeConfig, grade
from napari_tsor.cli.commands import app
from napari_tsor.slides.files import SYNTHETIC_MARK


@pytest.fixture
def ready(panel, demo, phantom_file):
    panel.model.choose(demo.model)
    panel.slide.open(phantom_file)
    return panel


def test_the_window_outlives_its_worker(ready, press_grade, qtbot):
    """This comes first, since the worker that it kills has not yet loaded a model."""
    with qtbot.waitSignal(ready.grading.failed, timeout=60_000):
        ready.grade_button.click()
        ready.grading.worker.process.kill()
    assert "stopped unexpectedly" in ready.problem.text()
    assert press_grade().isup is not None
    assert not ready.problem.isVisible()


def test_the_panda_slide_is_graded_in_a_real_window(
    viewer, panel, press_grade, mosaic_model, panda_slide
):
    viewer.open(panda_slide, plugin="napari-tsor")
    panel.model.choose(mosaic_model)
    panel.device.setCurrentText("CPU")
    bare = viewer.screenshot(flash=False)
    result = press_grade()
    assert result.status in ("graded", "review")
    assert result.runtime == "cpu fp32 (OpenVINO)"
    assert panel.result.headline.text().startswith(result.headline)
    assert panel.result.notes.isVisible()
    assert "never saw ISUP 5" in panel.result.notes.text()
    assert (viewer.screenshot(flash=False) != bare).any(axis=2).mean() > 0.03


def test_the_widget_python_and_its_command_agree(
    ready, press_grade, demo, phantom_file, tmp_path, monkeypatch
):
    result = press_grade()
    assert [result] == grade(GradeConfig(slides=[phantom_file], model=demo.model))
    assert ready.result.headline.text() == f"Grade group {result.isup} (ISUP {result.isup})"
    shown = [bar.value() / 1000 for bar in ready.result.bars]
    assert shown == pytest.approx(result.probabilities, abs=1e-3)
    assert ready.result.cancer.text().startswith("Probability of cancer: ")
    assert ready.model.name.text() == "Demo model (synthetic)"
    assert "Quadratic kappa 0.9" in ready.model.figures.text()

    ready.copy_button.click()
    monkeypatch.chdir(tmp_path)
    command = shlex.split(QApplication.clipboard().text())
    assert CliRunner().invoke(app, command[1:]).exit_code == 0
    (row,) = read_rows(tmp_path / "results/grades.csv")
    assert float(row["p_cancer"]) == pytest.approx(result.p_cancer, abs=1e-6)


def test_attention_a_region_and_an_exclusion(viewer, ready, press_grade, qtbot):
    attention = press_grade().attention
    ready.tabs.setCurrentWidget(ready.attention)
    heatmap = viewer.layers[-1]
    assert heatmap.visible
    for rank in (0, 3):
        qtbot.mouseClick(ready.attention.gallery[rank], Qt.MouseButton.LeftButton)
        index = np.argsort(-attention.weights)[rank]
        centre = (attention.cells[index] + 0.5) * 256 * 1.94
        assert viewer.scene.camera.center[-2:] == pytest.approx(centre)

    point = heatmap.data_to_world(np.argwhere(heatmap.data == np.nanmax(heatmap.data))[0])
    viewer.cursor.position = point
    assert ready.attention.hover.text().startswith(f"{np.nanmax(heatmap.data):.1f}× average")
    viewer.cursor.position = (-50, -50)
    assert "Point at the tissue" in ready.attention.hover.text()

    ready.attention.opacity.setValue(80)
    assert heatmap.opacity == pytest.approx(0.8)
    heatmap.opacity, heatmap.contrast_limits = 0.2, (0, 1.5)
    assert (ready.attention.opacity.value(), ready.attention.high.text()) == (20, "1.5× average")

    whole = ready.graded.result
    left, top, right, bottom = whole.findings.foci[0].bounds
    ring = ((left, top), (right, top), (right, bottom), (left, bottom))
    with qtbot.waitSignal(ready.grading.finished, timeout=60_000):
        ready.grade_region(ring)
    assert ready.cores.region.text().startswith("Region alone")
    assert ready.graded.result is whole
    with qtbot.waitSignal(ready.result_changed, timeout=60_000):
        ready.correct(ready.corrections.adding(exclusions=ring))
    less = ready.graded.result
    assert less.probabilities != whole.probabilities
    assert less.findings.totals.tumour_mm < whole.findings.totals.tumour_mm
    with qtbot.waitSignal(ready.grading.finished, timeout=60_000):
        ready.correct(ready.corrections.adding(exclusions=((-1, -1), (1e5, -1), (-1, 1e5))))
    assert "Nothing was changed" in ready.problem.text()
    assert press_grade() == less


def test_cancelling_drops_the_result(viewer, ready, press_grade):
    delivered = []
    ready.grading.finished.connect(delivered.append)
    ready.grade_button.click()
    assert ready.progress.isVisible()
    ready.progress.button.click()
    assert ready.grade_button.isVisible()
    press_grade()
    assert (len(delivered), len(viewer.layers)) == (1, 2)


def test_a_result_is_shown_only_with_its_own_slide_and_model(
    viewer, ready, press_grade, demo, qtbot, tmp_path
):
    first = viewer.layers[0]
    press_grade()
    headline = ready.result.headline.text()
    ready.slide.open(demo.slide.with_name("synthetic-isup0.tiff"))
    assert not ready.result.isVisible()
    assert [layer.visible for layer in viewer.layers] == [False, False, True]

    ready.grade_button.click()
    viewer.layers.selection.active = first
    with qtbot.assertNotEmitted(ready.grading.finished, wait=1500):
        pass
    assert ready.result.headline.text() == headline
    assert [layer.visible for layer in viewer.layers] == [True, True, False]
    assert viewer.layers[1].name.endswith(first.name.removesuffix(" (synthetic)"))

    viewer.layers.remove(first)
    assert [layer.visible for layer in viewer.layers] == [False, True]
    assert not viewer.layers[0].data.any()
    assert press_grade().headline == "No carcinoma detected"
    ready.model.choose(shutil.copytree(demo.model, tmp_path / "other"))
    assert (len(viewer.layers), ready.result.isVisible()) == (1, False)


def test_a_missing_pixel_size_is_asked_for(viewer, ready, press_grade, phantom, tmp_path, qtbot):
    paths = [
        write_slide(tmp_path / name, phantom.image, None, description=SYNTHETIC_MARK)
        for name in ("a.tiff", "b.tiff")
    ]
    ready.slide.open(paths[0])
    layer = viewer.layers[-1]
    ready.grade_button.click()
    assert not ready.grading.is_busy
    assert "Enter the microns per pixel" in ready.problem.text()
    qtbot.keyClicks(ready.slide.mpp, "1,94")
    assert press_grade().isup is not None
    assert list(layer.scale) == [1.94, 1.94]
    ready.slide.open(paths[1])
    assert ready.slide.mpp.isVisible()
    assert ready.slide.mpp.text() == ""


def test_a_refusal_shows_its_reason_and_no_numbers(viewer, ready, press_grade, tmp_path):
    press_grade()
    ready.slide.open(write_slide(tmp_path / "<b>.tiff", np.full((600, 600, 3), 250, np.uint8)))
    press_grade()
    assert ready.result.headline.text() == "No grade"
    assert "looks blank" in ready.result.reason.text()
    hidden = (ready.result.cancer, ready.result.bars[0], ready.attention)
    assert not any(widget.isVisible() for widget in hidden)


def test_missing_choices_are_explained(panel, phantom_file, tmp_path):
    panel.grade_button.click()
    assert "Open a slide first" in panel.problem.text()
    panel.slide.open(phantom_file)
    panel.model.choose(tmp_path)
    assert "is not a model" in panel.model.problem.text()
    panel.grade_button.click()
    assert "Choose a model first" in panel.problem.text()


def test_tsor_demo_opens_graded_without_torch_in_the_window(demo):
    program = """
import sys, napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication
from napari_tsor.cli import main

def run(event_loop=napari.run):
    viewer = napari.current_viewer()
    panel = viewer.window.dock_widgets["Grade biopsy (napari-tsor)"]

    def report():
        print(viewer.title, panel.result.headline.text(), len(viewer.layers), sep="|")
        print("torch" in sys.modules)
        QApplication.exit()

    panel.grading.finished.connect(report)
    QTimer.singleShot(120_000, report)
    event_loop()

napari.run = run
sys.argv = ["tsor", "demo"]
main()
"""
    expected = ["napari-tsor demo (synthetic data)|Grade group 3 (ISUP 3)|2", "False"]
    assert python(program).splitlines() == expected
