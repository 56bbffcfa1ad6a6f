import shutil
import sqlite3

import pytest
from made_up import MODEL, as_if_graded, made_up
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QLabel, QPlainTextEdit
from support import read_rows

from napari_tsor.gui.worklist.exporter import THIS_CASE
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.findings.corrections import Corrections, Length
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.store import REVIEW_FILE
from napari_tsor.prostate.review.worklist import Grading, Worklist


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path / "home"))
    folder = tmp_path / "slides [é] 1"
    cores = {"s1": "000", "s2": "334", "s10": "555"}
    as_if_graded(*(made_up(folder / f"{name}.tiff", core) for name, core in cores.items()))
    return folder


@pytest.fixture
def worklist(viewer, folder, monkeypatch):
    # The other panel would start a process to load the model, which these tests never use.
    monkeypatch.setattr("napari_tsor.gui.grade_widget.GradeWidget._warm_up", lambda self: None)
    _, widget = viewer.window.add_plugin_dock_widget("napari-tsor", "Worklist")
    widget.model.choose(MODEL)
    widget.reviewer.setText("Ann")
    widget.reviewer.editingFinished.emit()
    yield widget
    widget.shut_down()


@pytest.fixture
def press(worklist, qtbot):
    """Keys, as the window receives them; then wait for the slide that they lead to."""

    def press(*keys, until=None):
        for key in keys:
            QApplication.setActiveWindow(worklist.window())  # other tests share the screen
            qtbot.keyClick(worklist.window().focusWidget(), getattr(Qt.Key, f"Key_{key}"))
        if until:
            qtbot.waitUntil(lambda: worklist.form.title.text() == until)
            qtbot.waitUntil(lambda: not worklist.session.scanner.is_busy)

    return press


def rows(worklist):
    model = worklist.slides.model()
    role = Qt.ItemDataRole.AccessibleTextRole
    return [model.index(row).data(role) for row in range(model.rowCount())]


def stored(folder, name):
    """What another window finds."""
    other = Worklist(folder, Grading.of(MODEL)).load()
    other.identify(other.entries)
    (entry,) = (entry for entry in other.entries if entry.listed.name == name)
    return other, entry, other.reviews(entry)


def test_a_case_is_read_from_the_keyboard(viewer, worklist, folder, press, qtbot):
    worklist.open(folder)
    press(until="s1")
    assert rows(worklist) == [
        "s1, No carcinoma detected, 90%, Graded",
        "s2, Grade group 2 (3+4), 90%, Graded",
        "s10, Grade group 5 (5+5), 90%, Graded",
    ]
    press("A", "Space", until="s2")
    assert [layer.name for layer in viewer.layers] == ["s2", "Pattern map: s2"]
    assert worklist.slides.thumbnails.get(worklist.slides.entries[0]) is not None
    press("3", "N", "A", "G", "1")
    worklist.form.features["cribriform"].button(0).click()
    panel = worklist.stage.panel
    length = Length(at=panel.graded.result.findings.cores[0].anchor, length_mm=9)
    panel.correct(Corrections(lengths=[length]))
    press("Z", "PageDown", until="s10")
    assert rows(worklist)[:2] == [
        "s1, No carcinoma detected, Accepted",
        "s2, Grade group 3 (4+3), Overridden",
    ]
    review = stored(folder, "s2")[2].by("Ann")
    assert (review.note, review.features) == ("ag1z", {"cribriform": True})
    assert not worklist.form.note.toPlainText()
    press("Up", until="s2")
    assert panel.graded.result.findings.cores[0].length_mm == 9

    other, entry, seen = stored(folder, "s2")
    ReviewerView(other, "Ben").decide(entry, seen, Grade(isup=4))
    press("2", "Return")
    assert "Ben recorded 'Grade group 4' in another window" in worklist.form.problem.text()
    assert rows(worklist)[1] == "s2, Grade group 4, Overridden"

    panel.slide.open(folder / "s1.tiff")
    press("5")
    assert [stored(folder, name)[2].settled.isup for name in ("s1", "s2")] == [0, 4]
    assert not worklist.form.accept_button.isEnabled()

    (folder / "s10.tiff").unlink()
    press("End", until="s10")
    assert "No such file" in worklist.form.answer.text()
    assert rows(worklist)[2] == "s10, Cannot open"

    press("Home", until="s1")
    viewer.window.remove_dock_widget(panel)
    assert worklist.form.entry is None
    press("Down", until="s2")
    assert [layer.name for layer in viewer.layers] == ["s2", "Pattern map: s2"]
    worklist.form.grade_button.menu().actions()[-1].trigger()
    history = worklist.form.findChild(QDialog)
    assert "Grade group 3 (4+3) (overridden)" in history.findChild(QPlainTextEdit).toPlainText()
    history.close()
    worklist.slides.step(-1)
    qtbot.waitUntil(lambda: worklist.form.title.text() == "s1")
    worklist.form.note.setPlainText("typed last")
    viewer.window.remove_dock_widget(worklist)
    assert stored(folder, "s1")[2].by("Ann").note == "typed last"


def test_an_earlier_correction_is_saved_and_named(viewer, worklist, folder, press, qtbot):
    panel = worklist.stage.panel
    panel.slide.open(folder / "s1.tiff")
    panel.clear(made := Corrections(lengths=[Length(at=(2000, 800), length_mm=9)]))
    worklist.open(folder)
    press(until="s1")
    assert stored(folder, "s1")[2].corrections == made
    qtbot.waitUntil(lambda: "corrected by hand (1 corrected length)" in worklist.form.answer.text())
    QApplication.setActiveWindow(worklist.window())
    viewer.window._qt_viewer.canvas.native.setFocus()  # as a click on the picture does
    press("2")
    assert stored(folder, "s1")[2].settled.isup == 2


def test_the_menu_opens_no_second_panel_and_stacks_none(viewer, panel, qtbot):
    from napari._app_model import get_app_model

    for command in ("grade_biopsy", "grade_biopsy", "train_grader"):  # hide, show, and another
        get_app_model().commands.execute_command(f"napari-tsor.{command}")
    first, second = (widget.parent() for widget in viewer.window.dock_widgets.values())
    qtbot.waitUntil(lambda: first.parent().tabifiedDockWidgets(first) == [second])


def test_blind_mode_gives_nothing_away(viewer, worklist, folder, press, qtbot, monkeypatch):
    other, entry, seen = stored(folder, "s10")
    ReviewerView(other, "Ben").decide(entry, seen, other.answer(entry), accept=True, note="all 5+5")
    worklist.order.setCurrentText("Most suspicious")
    worklist.blind.setChecked(True)
    worklist.open(folder)
    press(until="s1")
    press("End", "A", until="s10")
    press("A")
    assert rows(worklist) == ["s1, To read", "s2, To read", "s10, To read"]
    assert [layer.name for layer in viewer.layers] == ["s10"]
    labels = worklist.window().findChildren(QLabel)
    assert not any("5+5" in label.text() + label.toolTip() for label in labels)
    assert worklist.stage.panel.graded is None
    assert not worklist.stage.panel.grade_button.isEnabled()
    worklist.export(THIS_CASE)
    assert "yet to read" in worklist.exporter.message.text()

    press("4")
    assert "Grade group 5 (5+5)" in worklist.form.answer.text()
    assert "all 5+5" in worklist.form.decision.text()
    assert rows(worklist)[2].endswith("Reviewers differ")
    assert len(viewer.layers) == 2
    qtbot.waitUntil(lambda: "grade in 0 of 1, and on cancer in 1." in worklist.agreement.text())
    assert "beforehand" not in worklist.agreement.text()

    def full(*_, **__):
        error = sqlite3.OperationalError("full")
        error.sqlite_errorname = "SQLITE_FULL"
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", full)
        worklist.form.note.setPlainText("keep me")
        press("Up")
        assert "the disk is full" in worklist.form.problem.text()
        assert (worklist.slides.current.listed.name, worklist.form.note.toPlainText()) == (
            "s10",
            "keep me",
        )
    worklist.stage.panel.slide.open(folder / "s2.tiff")
    qtbot.waitUntil(lambda: not worklist.stage.panel.grade_button.isEnabled())
    press("Up", until="s2")
    assert [layer.name for layer in viewer.layers] == ["s2"]
    assert stored(folder, "s10")[2].by("Ann").note == "keep me"

    (folder / REVIEW_FILE).write_bytes(b"damaged" * 99)
    worklist.open(folder)
    qtbot.waitUntil(lambda: "is damaged" in worklist.problem.text())
    press("Down", "0")
    assert worklist.form.entry is None
    assert (folder / REVIEW_FILE).read_bytes() == b"damaged" * 99


def test_grading_outlives_its_worker(worklist, folder, press, qtbot, monkeypatch, tmp_path):
    for name in ("t1", "t2"):
        made_up(folder / f"{name}.tiff", "33")
    shutil.copy(MODEL / "synthetic.tiff", folder / "t3.tiff")
    queue, order = worklist.session.queue, []
    queue.ended.connect(lambda entry, graded: order.append((entry.listed.name, bool(graded))))
    queue.is_paused = True
    worklist.open(folder)
    press(until="s1")
    press("End", until="t3")
    queue.resume()
    (folder / "t1.tiff").unlink()
    queue.runner.worker.process.kill()
    qtbot.waitUntil(lambda: len(order) == 3, timeout=120_000)
    assert order == [("t3", True), ("t1", False), ("t2", True)]
    assert worklist.stage.panel.graded.result.slide == "t3"
    assert rows(worklist)[3] == "t1, Cannot open"
    assert not worklist.problem.text()

    press("1")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    with qtbot.waitSignal(worklist.exporter.runner.finished, timeout=60_000):
        worklist.export("Results and cores (CSV)")
    row = read_rows(worklist.exporter.folder / "results.csv")[-1]
    assert (row["slide"], row["reviewed_isup"], row["reviewer"]) == ("t3", "1", "Ann")
    assert row["isup"] == str(worklist.stage.panel.graded.result.isup)


def test_a_key_means_one_thing_and_changes_no_decision_unasked(viewer, worklist, folder, press):
    worklist.open(folder)
    press(until="s1")
    window, panel = viewer.window, worklist.stage.panel
    viewer.layers.selection.active = viewer.layers[-1]
    assert "<" not in window._qt_window.statusBar()._help.text()
    assert "Worklist" in viewer.help

    def decided():
        decision = stored(folder, "s1")[2].settled
        return decision and decision.isup

    window._qt_viewer.layers.setFocus()
    press("2")
    assert decided() == 2
    press("3", "Escape", "Return", "X", "Z", "Return", "A", "U")
    assert decided() == 2
    press("Return")
    assert decided() is None

    worklist.search.setFocus()
    press("1")
    assert (worklist.search.text(), decided()) == ("1", None)
    worklist.form.details.click()
    panel.cores.table.setFocus()
    press("4")
    assert worklist.form.confirmation.question.text() == "Record “Grade group 4”?"
    assert decided() is None
    press("Return")
    assert decided() == 4

    window.remove_dock_widget(worklist)
    viewer.layers.selection.active = viewer.layers[0]
    window._qt_viewer.canvas.native.setFocus()
    QApplication.setActiveWindow(window._qt_window)
    QTest.keyClick(window._qt_viewer.canvas.native, Qt.Key.Key_2)
    assert (viewer.layers[0].mode, decided()) == ("transform", 4)


def test_the_screen_follows_the_map_and_the_decision(viewer, worklist, folder, press):
    worklist.open(folder)
    press(until="s1")
    panel, legend = worklist.stage.panel, worklist.form.legend
    panel.tabs.setCurrentWidget(panel.attention)
    press("End", until="s10")
    assert legend.text().startswith("Attention")
    patterns, heatmap = viewer.layers["Pattern map: none"], viewer.layers["Attention: s10"]
    patterns.visible = True
    assert (heatmap.visible, panel.tabs.currentWidget()) == (False, panel.cores)
    assert "benign" in legend.text()
    colours = patterns.colormap.colors.copy()
    patterns.new_colormap()
    assert (patterns.colormap.colors == colours).all()
    press("G")
    assert legend.isHidden()

    def stated():
        panel.cores.tour.move_by(1)
        table = panel.cores.table
        cells = [table.item(0, column).text() for column in range(table.columnCount())]
        labels = (panel.result.headline, panel.result.score, panel.cores.tour.text)
        return " ".join([*cells, *(label.text() for label in labels)])

    assert "5+5" in stated()
    press("0")
    assert worklist.form.answer.text().startswith("Overruled")
    for _ in ("with the worklist", "graded again without it"):
        assert "No carcinoma detected, by Ann" in stated()
        assert "5+5" not in stated()
        assert "Pattern 5" not in stated()
        worklist.shut_down()
        panel.set_ruling(panel.graded.result.fingerprint, None)
        panel.correct(Corrections())


@pytest.mark.parametrize("place", ["list", "panel"])
def test_an_answer_seen_earlier_spoils_a_blind_reading(worklist, folder, press, qtbot, place):
    if place == "list":
        worklist.open(folder)
        press(until="s1")
        worklist.slides.repaint()
    else:
        other, entry, _ = stored(folder, "s2")
        worklist.stage.panel.slide.open(entry.listed.path)
        grading = other.grading
        worklist.stage.panel.present(Graded(grading.config, grading.card, other.result(entry)))
    worklist.blind.setChecked(True)
    first = worklist.session.reading
    worklist.open(folder)
    qtbot.waitUntil(lambda: worklist.session.reading is not first)
    press(until="s1")
    press("Down", until="s2")
    press("2")
    decision = stored(folder, "s2")[2].settled
    assert (decision.blind, decision.is_independent) == (True, False)
    if place == "list":  # what Ann has seen does not count against the next reviewer
        worklist.reviewer.setText("Ben")
        worklist.reviewer.editingFinished.emit()
        press("2")
        assert stored(folder, "s2")[2].by("Ben").decision.is_independent
