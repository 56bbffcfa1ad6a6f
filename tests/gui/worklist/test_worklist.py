import gc
import random
import shutil
import sqlite3
from dataclasses import replace

import pytest
from made_up import MODEL, as_if_graded, made_up
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QLabel, QPlainTextEdit, QPushButton
from support import read_rows

from napari_tsor.gui.parts import open_dock
from napari_tsor.gui.preferences import load_preferences, save_preferences
from napari_tsor.gui.worklist.exporter import THIS_CASE
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.case_report.export import export_worklist
from napari_tsor.prostate.findings.answer import Grade
from napari_tsor.prostate.findings.corrections import Corrections, Length
from napari_tsor.prostate.review.reviewer_view import ReviewerView
from napari_tsor.prostate.review.store import REVIEW_FILE
from napari_tsor.prostate.review.worklist import ChosenModel, Worklist
from napari_tsor.slides.identity import checksum, fingerprint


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


@pytest.fixture
def export(worklist, qtbot, monkeypatch, tmp_path):
    """Export in this process, and return the rows by slide, or None if the export is refused."""
    exporter = worklist.exporter
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    monkeypatch.setattr(exporter.runner, "start", lambda _, config: export_worklist(config))

    def export():
        exporter.folder = None
        with qtbot.waitSignal(exporter.files_checked):
            worklist.export("Results and cores (CSV)")
        if exporter.folder is None:
            return None
        return {row["slide"]: row for row in read_rows(exporter.folder / "results.csv")}

    return export


@pytest.fixture
def swap(folder):
    """Put one of three other graded slides in the place of a listed one."""
    cores = {"tall": ("554", "55"), "long": ("444433",), "short": ("33",)}
    others = {name: made_up(folder.parent / f"{name}.tiff", *cores[name]) for name in cores}
    as_if_graded(*others.values())

    def swap(name, other):
        others[other].path.replace(folder / f"{name}.tiff")
        return others[other]

    return swap


def rows(worklist):
    model = worklist.slides.model()
    role = Qt.ItemDataRole.AccessibleTextRole
    return [model.index(row).data(role) for row in range(model.rowCount())]


def stored(folder, name):
    """What another window finds."""
    other = Worklist(folder, ChosenModel.of(MODEL)).load()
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
    worklist.form.features.buttons["cribriform"].button(0).click()
    panel = worklist.link.panel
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
    panel = worklist.link.panel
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


def test_a_correction_made_outside_the_list_joins_the_saved_ones(worklist, folder, press):
    saved, later = (Length(at=(2000, 800), **one) for one in ({"length_mm": 9}, {"tumour_mm": 1}))
    worklist.open(folder)
    press(until="s1")
    worklist.form.correct(Corrections(lengths=[saved]))
    press("End", until="s10")
    worklist.link.panel.slide.open(folder / "s1.tiff")
    worklist.link.panel.clear(Corrections(lengths=[later]))
    worklist.session.go_to(worklist.session.reviewer_view.worklist.entries[0])
    press(until="s1")
    assert stored(folder, "s1")[2].corrections.lengths == (saved, later)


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
    assert worklist.link.panel.graded is None
    assert not worklist.link.panel.grade_button.isEnabled()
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
    worklist.link.panel.slide.open(folder / "s2.tiff")
    qtbot.waitUntil(lambda: not worklist.link.panel.grade_button.isEnabled())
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
    assert worklist.link.panel.graded.result.slide == "t3"
    assert rows(worklist)[3] == "t1, Cannot open"
    assert not worklist.problem.text()

    press("1")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    worklist.exporter.runner.worker = queue.runner.worker  # which has already started
    with qtbot.waitSignal(worklist.exporter.runner.finished, timeout=60_000):
        worklist.export("Results and cores (CSV)")
    row = read_rows(worklist.exporter.folder / "results.csv")[-1]
    assert (row["slide"], row["reviewed_isup"], row["reviewer"]) == ("t3", "1", "Ann")
    assert row["isup"] == str(worklist.link.panel.graded.result.isup)


def test_a_key_means_one_thing_and_changes_no_decision_unasked(
    viewer, worklist, folder, press, qtbot
):
    worklist.open(folder)
    press(until="s1")
    window, panel = viewer.window, worklist.link.panel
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
    press("4", "Period", "5", "Return")  # a length, typed without opening its cell
    assert decided() is None
    assert not panel.visibleRegion().isEmpty()
    assert "only in the Worklist" in viewer.status

    open_dock(viewer, "Worklist")
    other = QPushButton()
    window.add_dock_widget(other, area="left")
    qtbot.waitUntil(other.isVisible)
    other.setFocus()
    press("1", "0", "N")
    assert (decided(), window._qt_window.focusWidget()) == (None, other)

    # Agreeing with a colleague takes no question, unless one is open already.
    colleague, entry, seen = stored(folder, "s1")
    ReviewerView(colleague, "Ben").decide(entry, seen, Grade(isup=4))
    worklist.session.look_for_reviews()
    qtbot.waitUntil(lambda: "Ben" in worklist.form.decision.text())
    worklist.slides.setFocus()
    press("1", "4", "4")
    assert worklist.form.confirmation.question.text() == "Record “Grade group 4”?"
    assert stored(folder, "s1")[2].by("Ann").decision is None
    press("Return")
    assert stored(folder, "s1")[2].by("Ann").decision.isup == decided() == 4

    window.remove_dock_widget(worklist)
    viewer.layers.selection.active = viewer.layers[0]
    window._qt_viewer.canvas.native.setFocus()
    QApplication.setActiveWindow(window._qt_window)
    QTest.keyClick(window._qt_viewer.canvas.native, Qt.Key.Key_2)
    assert (viewer.layers[0].mode, decided()) == ("transform", 4)


def test_the_screen_follows_the_map_and_the_decision(viewer, worklist, folder, press):
    worklist.open(folder)
    press(until="s1")
    panel, legend = worklist.link.panel, worklist.form.legend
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
    panel.tabs.setCurrentWidget(panel.attention)
    worklist.form.details.click()
    assert panel.tabs.currentWidget() is panel.cores
    open_dock(viewer, "Worklist")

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
        worklist.link.panel.slide.open(entry.listed.path)
        grading = other.grading
        worklist.link.panel.present(Graded(grading.config, grading.card, other.result(entry)))
    worklist.blind.setChecked(True)
    first = worklist.session.reviewer_view
    worklist.open(folder)
    qtbot.waitUntil(lambda: worklist.session.reviewer_view is not first)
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


def test_a_replaced_file_is_noticed_before_a_decision_and_an_export(
    viewer, worklist, folder, press, export, swap, qtbot
):
    worklist.open(folder)
    press(until="s1")
    press("End", until="s10")
    press("1", "Home", until="s1")
    earlier, picture = worklist.form.entry.fingerprint, viewer.layers["s1"]
    worklist.form.note.setPlainText("of the earlier file")
    new = swap("s1", "tall")
    press("0")
    assert worklist.file_notice.text().startswith('The file of "s1" has changed. Any earlier')
    assert "was not saved" in worklist.file_notice.text()
    qtbot.waitUntil(lambda: not worklist.form.is_locked)
    assert viewer.layers["s1"].data.shape[0] > 2 * picture.data.shape[0]
    assert worklist.link.panel.graded.result.checksum == new.checksum
    assert rows(worklist)[0] == "s1, Grade group 5 (5+4), 90%, Graded"
    other, _, reviews = stored(folder, "s1")
    assert (reviews.each, worklist.form.note.toPlainText()) == ((), "")
    review = other.store.of(earlier).by("Ann")
    assert (review.note, review.decision) == ("of the earlier file", None)
    press("0")
    assert not worklist.file_notice.text()

    assert rows(worklist)[2] == "s10, Grade group 1 (3+3), Overridden"
    swap("s10", "long")
    exported = export()
    assert [exported[name]["review"] for name in ("s1", "s10")] == ["overridden", "not reviewed"]
    assert rows(worklist)[2] == "s10, Grade group 3 (4+3), 90%, Graded"
    assert '"s10" has changed' in worklist.file_notice.text()
    qtbot.waitUntil(lambda: worklist.status.text() == "1 of 3 reviewed")

    swap("s1", "short")
    first = worklist.session.reviewer_view
    worklist.open(folder)
    qtbot.waitUntil(lambda: worklist.session.reviewer_view is not first)
    press(until="s1")
    assert viewer.layers["s1"].data.shape[0] == picture.data.shape[0]


def test_a_repaired_copy_is_shown_anew_and_keeps_its_review(viewer, worklist, folder, press, qtbot):
    path = folder / "s1.tiff"
    result = made_up(path, "000")
    # The fingerprint samples a file of this size, and passes over the byte that is changed.
    content = bytearray(path.read_bytes() + random.Random(0).randbytes(4 << 20))

    def write(result):
        path.write_bytes(content)
        as_if_graded(replace(result, fingerprint=fingerprint(path), checksum=checksum(path)))

    write(result)
    worklist.open(folder)
    press(until="s1")
    path.touch()
    press("2")
    assert not worklist.file_notice.text()
    entry, thumbnails = worklist.form.entry, worklist.slides.thumbnails
    qtbot.waitUntil(lambda: not worklist.form.is_locked and thumbnails.get(entry) is not None)
    identity, picture, thumbnail = entry.fingerprint, viewer.layers["s1"], thumbnails.get(entry)

    content[-30_000] ^= 1
    write(made_up(folder.parent / "s1.tiff", "443"))
    press("3")
    qtbot.waitUntil(lambda: not worklist.form.is_locked and thumbnails.get(entry) is not None)
    assert entry.fingerprint == identity
    assert "review stays" in worklist.file_notice.text()
    assert viewer.layers["s1"] is not picture
    assert thumbnails.get(entry) is not thumbnail
    assert worklist.link.panel.graded.result.isup == 3
    assert rows(worklist)[0] == "s1, Grade group 2 (3+4), Overridden"


def test_blind_mode_exports_no_answer_of_a_replaced_file(worklist, folder, press, export, swap):
    frozen = gc.get_freeze_count()
    save_preferences(reviewer="Ben")  # as another window does
    worklist.blind.setChecked(True)
    worklist.open(folder)
    press(until="s1")
    press("0", "Down", until="s2")
    press("2", "Down", until="s10")
    press("5")
    assert len(export()) == 3
    swap("s2", "tall")
    assert export() is None
    assert "yet to read (1)" in worklist.exporter.message.text()
    assert rows(worklist)[1] == "s2, To read"
    kept = load_preferences()
    assert (kept.reviewer, kept.blind, kept.source) == ("Ben", True, str(folder))
    assert gc.get_freeze_count() <= frozen


def test_no_label_is_cut_off_in_a_narrow_panel(worklist, folder, press, qtbot):
    (folder / "cases.csv").write_text("slide,case,site\ns2,S-0012,Left apex")
    worklist.open(folder / "cases.csv")
    press(until="s2 · Left apex")
    worklist.setFixedWidth(worklist.minimumWidth())
    worklist.problem.say("A message that makes the panel scroll.\n" * 20)
    qtbot.waitUntil(worklist.verticalScrollBar().isVisible)
    qtbot.wait(50)
    labels = worklist.form.findChildren(QLabel)
    for label in [worklist.form.legend, *(one for one in labels if "immuno" in one.text())]:
        unwrapped = QLabel(label.text(), label.parent())
        unwrapped.ensurePolished()
        is_wrapped = label.wordWrap() and label.height() >= label.heightForWidth(label.width())
        assert label.width() >= unwrapped.sizeHint().width() or is_wrapped, label.text()
