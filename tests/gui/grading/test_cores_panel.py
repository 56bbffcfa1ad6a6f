"""The panel on made-up results; only an exclusion needs the model."""

import numpy as np
import pytest
from made_up import across, made_up_result, strip
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import (
    mouse_move_callbacks,
    mouse_press_callbacks,
    mouse_release_callbacks,
)
from qtpy.QtWidgets import QLineEdit
from support import FIXTURES, write_slide

from napari_tsor import GradeConfig, read_card
from napari_tsor.gui.grading.core_table import LengthDialog
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.pattern_map import COLOURS

MODEL = FIXTURES / "model-format-1"


def drag(layer, *points):
    """Through (x, y) in the world."""
    events = [("mouse_press", mouse_press_callbacks, points[0])]
    events += [("mouse_move", mouse_move_callbacks, point) for point in points[1:]]
    for kind, send, (x, y) in [*events, ("mouse_release", mouse_release_callbacks, points[-1])]:
        send(layer, read_only_mouse_event(type=kind, position=(y, x), is_dragging=True))


def column(table, place):
    return [table.item(row, place).text() for row in range(table.rowCount())]


def test_touring_correcting_and_hiding_a_stored_result(viewer, panel, tmp_path):
    path = write_slide(tmp_path / "a.tiff", np.full((512, 512, 3), 250, np.uint8))
    tissue = [strip((500, 1000), (8500, 1000)), strip((500, 2500), (7500, 2500))]
    zones = [(3, across(1000, 4000)), (4, tissue[1] & across(6000, 7000))]
    result, changes = made_up_result(2, tissue, zones, path), []
    panel.result_changed.connect(changes.append)
    panel.slide.open(path)
    viewer.layers[0].translate = np.add(viewer.layers[0].translate, (300, 0))
    panel.present(Graded(GradeConfig(slides=[path], model=MODEL), read_card(MODEL), result))
    table, layer = panel.cores.table, viewer.layers[-1]
    assert (column(table, 6), panel.result.score.text(), changes) == (["3+3", "3+4"], "3+4", [])
    places = ((2800, 6500), (1300, 6500), (1300, 2000), (900, 2000))
    assert [layer.get_value(place, world=True) for place in places] == [4, 1, 3, 0]
    drawn = [tuple(np.rint(255 * layer.get_color(label)[:3])) for label in (1, 3, 4, 5)]
    assert drawn == list(COLOURS.values())

    panel.cores.tour.next.click()
    assert viewer.scene.camera.center[-2:] == pytest.approx((2800, 6500), abs=70)
    panel.cores.tour.previous.click()
    assert panel.cores.tour.text.text().startswith("3 of 3: Pattern 3")

    table.selectAll()
    table.merge.trigger()
    assert column(table, 1) in (["15.0"], ["15.1"])
    table.undo.trigger()
    table.split.trigger()
    drag(panel.drawing.layer, (5000, 700), (5000, 1300))
    assert "parted nothing" in panel.problem.text()
    table.split.trigger()
    drag(panel.drawing.layer, (5000, 700), (5000, 1300), (5000, 1900))
    assert sorted(column(table, 1)) == ["3.5", "4.5", "7.0"]
    table.selectRow(column(table, 1).index("7.0"))
    table.lengths.trigger()
    dialog = table.findChild(LengthDialog)
    assert dialog.length.findChild(QLineEdit).selectedText() == "7.0"
    dialog.tumour.setValue(5)
    dialog.accept()
    assert "5.0" in column(table, 2)
    assert changes[-1].result.findings.corrections.describe() == "1 split, 1 corrected length"

    panel.set_blind(True)
    assert len(viewer.layers) == 1
    assert not any(part.isVisible() for part in (panel.result, panel.tabs))
    assert not any(part.isEnabled() for part in (panel.grade_button, panel.cores.tour.next))
    panel.set_blind(False)
    assert (len(viewer.layers), table.rowCount(), table.isVisible()) == (2, 3, True)
