import numpy as np
import pytest
import tifffile
from containers import write_qptiff
from qtpy.QtCore import QPoint, Qt, QUrl
from qtpy.QtWidgets import QLabel
from support import noise, write_slide

from napari_tsor.gui.window.workspace import add_navigator, open_slides_unasked


@pytest.fixture
def navigator(viewer):
    return add_navigator(viewer)


def test_the_buttons_and_the_map_move_the_view(viewer, navigator, tmp_path, qtbot):
    bar, overview, camera = navigator.magnification, navigator.overview, viewer.scene.camera
    assert not bar.buttons[10].isEnabled()
    viewer.open(write_slide(tmp_path / "a.tiff", noise(1000, 2000), 0.5), plugin="napari-tsor")
    for power, text in [(20, "20x"), (2, "2.0x"), (40, "40x (digital zoom)")]:
        bar.buttons[power].click()
        assert 1 / camera.zoom == pytest.approx(10 / power)  # microns on a screen pixel
        qtbot.waitUntil(lambda text=text: bar.current.text() == text)

    frame = overview.frame()
    place = QPoint(round(frame.left() + frame.width() * 0.75), round(frame.center().y()))
    qtbot.mouseClick(overview, Qt.MouseButton.LeftButton, pos=place)
    assert camera.center[-2:] == pytest.approx((250, 750), abs=8)
    mark = overview.view_outline().boundingRect()
    assert mark.center().x() == pytest.approx(place.x(), abs=1)
    assert mark.width() / frame.width() == pytest.approx(viewer.canvas.size[1] * 0.25 / 1000)
    bar.fit.click()
    assert overview.view_outline().boundingRect().contains(frame)

    viewer.open(write_slide(tmp_path / "b.tiff", noise(300, 300), None), plugin="napari-tsor")
    assert (bar.current.text(), bar.buttons[10].isEnabled()) == ("No pixel size", False)


def test_a_label_is_shown_only_on_request_and_is_never_a_layer(viewer, navigator, tmp_path):
    planes = np.stack([noise(300, 300)[..., 0]] * 2)
    path = write_qptiff(tmp_path / "a.qptiff", planes, 0.5, {"DAPI": "0,0,255", "CK": "0,255,0"})
    viewer.open(path, plugin="napari-tsor")
    centre = navigator.overview.grab().toImage().pixelColor(navigator.overview.rect().center())
    assert centre.red() == 0 < centre.green()
    navigator.information.click()
    dialog = navigator.dialog
    texts = [label.text() for label in dialog.findChildren(QLabel)]
    assert {"DAPI, CK", "0.5 µm", "20x", "qptiff"} <= set(texts)
    assert not dialog.picture.pixmap() or dialog.picture.pixmap().isNull()
    dialog.buttons["label"].click()
    assert dialog.picture.pixmap().toImage().pixelColor(5, 5).red() == 20
    assert len(viewer.layers) == 2
    viewer.open(write_slide(tmp_path / "b.tiff", noise(300, 300)), plugin="napari-tsor")
    assert navigator.dialog is None


def test_a_dropped_slide_opens_without_a_choice_of_readers(viewer, tmp_path):
    open_slides_unasked(viewer)
    tifffile.imwrite(photo := tmp_path / "photo.tiff", noise(64, 64))
    paths = [write_slide(tmp_path / "slide.tiff", noise(300, 300)), photo]
    urls = [QUrl.fromLocalFile(str(path)) for path in paths]
    viewer.window._qt_viewer._open_from_list_of_urls_data(urls, stack=False, choose_plugin=False)
    assert [layer.source.reader_plugin for layer in viewer.layers] == ["napari-tsor", "napari"]
