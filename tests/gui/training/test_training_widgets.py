import shutil

import pytest
from qtpy.QtWidgets import QApplication

from napari_tsor import Run
from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.training.module_widgets import dock_name
from napari_tsor.prostate.training.module_record import read_record
from napari_tsor.storage import data_dir

LONG = 120_000


@pytest.fixture
def module_widget(viewer):
    (data_dir() / "settings.json").unlink(missing_ok=True)
    return lambda module: open_dock(viewer, dock_name(module))


def type_in(widget, **values):
    for name, value in values.items():
        field = widget.form.inputs[name]
        getattr(field, "line_edit", field).value = value if name == "preset" else str(value)


def test_each_module_shows_its_work_and_offers_it_to_the_next(
    viewer, module_widget, paper_run, share_worker, tmp_path, qtbot
):
    run = shutil.copytree(paper_run, tmp_path / "run")
    first = module_widget(1)
    first.open_run(run)
    counts = read_record(run / "module1").patch_counts
    shown = {pattern for pattern, picture in first.outcome.pictures.items() if picture.isVisible()}
    assert shown == {pattern for pattern in counts if counts[pattern]} != set()
    first.next_button.click()
    second = open_dock(viewer, dock_name(2))
    assert second.outcome.picture.isVisible()
    assert (second.config().module, second.config().alone, second.config().epochs) == (2, False, 2)
    second.form.inputs["continues"].value = False
    assert second.config().alone
    second.next_button.click()
    third = open_dock(viewer, dock_name(3))
    assert third.config().preset == "paper"

    third.outcome.evaluate_button.click()
    evaluation = open_dock(viewer, "Evaluate model")
    assert "Scored: 2 of the 2 unseen" in evaluation.summary.text()
    share_worker(evaluation.job)
    evaluation.start_button.click()
    qtbot.waitUntil(evaluation.problem.isVisible, timeout=LONG)
    assert "use “Replace earlier results” under Advanced" in evaluation.problem.text()


def test_a_worst_error_opens_graded(
    viewer, panel, demo, phantom_file, share_worker, tmp_path, qtbot
):
    (tmp_path / "labels.csv").write_text(f"slide,isup\n{phantom_file.stem},0\n", "utf-8")
    widget = open_dock(viewer, "Evaluate model")
    share_worker(widget.job)
    places = {"slides": phantom_file.parent, "labels": tmp_path / "labels.csv", "out": tmp_path}
    type_in(widget, model=demo.model, **places)
    with qtbot.waitSignal(widget.job.finished, timeout=LONG):
        widget.start_button.click()
    widget.errors.setCurrentRow(0)
    widget.errors.itemClicked.emit(widget.errors.item(0))
    with qtbot.waitSignal(panel.grading.finished, timeout=LONG) as signal:
        pass
    assert signal.args[0].result.isup == widget.evaluation.models[0].worst_errors[0].isup
    assert panel.slide.layer.name.startswith(phantom_file.stem)


def test_mistakes_are_named_in_the_forms_words(module_widget, lab, tmp_path):
    widget = module_widget(1)
    widget.start_button.click()
    assert widget.problem.text() == "Fill in “Slides”."
    type_in(widget, slides=f'"{lab["slides"]}"', out=tmp_path / "run", patches_per_class="4,000")
    widget.start_button.click()
    assert widget.problem.text().startswith("“Patches per class” under Advanced: ")
    assert not (tmp_path / "run").exists()
    type_in(widget, patches_per_class="", epochs=3, preset="quick")
    assert (widget.config().slides, widget.config().epochs) == (lab["slides"], None)


def test_a_run_outlives_its_widget_and_is_stopped_resumed_and_used(
    viewer, module_widget, lab, share_worker, tmp_path, qtbot
):
    """This comes last, since the estimate ends the worker that the tests share."""
    widget = module_widget(3)
    share_worker(widget.preview.job)
    type_in(widget, **lab, out=tmp_path, preset="best", epochs=4, learning_rate="0,001")
    qtbot.waitUntil(lambda: "Estimated time" in widget.preview.estimate.text(), timeout=LONG)
    assert "Missing slide (1)" in widget.preview.summary.text()
    assert "Slides in validation" in widget.preview.summary.text()
    widget.copy_button.click()
    assert "--preset best --module 3" in QApplication.clipboard().text()
    assert "--learning-rate 0.001" in QApplication.clipboard().text()
    widget.start_button.click()
    process = widget.monitor.process
    viewer.window.remove_dock_widget(widget)

    widget = open_dock(viewer, dock_name(3))
    assert (widget.form.value("out"), widget.monitor.process) == (tmp_path, None)
    while not (record := read_record(tmp_path / "module3")) or not record.step:
        assert process.poll() is None, (tmp_path / "log.txt").read_text()
        qtbot.wait(20)
    widget.monitor.poll()
    assert widget.form.value("preset") == "best"
    assert not widget.start_button.isVisible()
    widget.monitor.progress.button.click()
    qtbot.waitUntil(widget.monitor.resume_button.isVisible, timeout=LONG)
    assert Run(tmp_path).status().state == "stopped"
    assert widget.curves.isVisible()
    assert len(widget.curves.figure.axes[0].lines[0].get_xdata()) > 1

    widget.monitor.resume_button.click()
    qtbot.waitUntil(widget.outcome.use_button.isVisible, timeout=LONG)
    assert "Quadratic kappa" in widget.outcome.figures.text()
    widget.outcome.use_button.click()
    assert open_dock(viewer, "Grade biopsy").model.folder == tmp_path / "model"
