import dask.array
import numpy as np
import psutil
import pytest
import tifffile
from containers import as_planes, spoil_tile, write_ome, write_zarr
from PIL import Image
from support import noise, write_slide

from napari_tsor.errors import SlideError
from napari_tsor.gui.reader import get_reader
from napari_tsor.slides.display import pyramid, slide_view
from napari_tsor.slides.slide import Slide


def test_a_slide_opens_in_microns_with_a_scale_bar(viewer, tmp_path):
    image = noise(1200, 2000)
    (layer,) = viewer.open(write_slide(tmp_path / "a.tiff", image, 0.5), plugin="napari-tsor")
    assert layer.multiscale
    assert all(isinstance(level, dask.array.Array) for level in layer.data)
    assert np.array_equal(layer.data[0][100:700, 300:900].compute(), image[100:700, 300:900])
    assert [str(unit) for unit in layer.units] == ["micrometer"] * 2
    assert layer.data_to_world((1199.5, 1999.5)) == pytest.approx((600, 1000))
    assert viewer.canvas.overlays.scale_bar.visible


def test_opening_a_long_thin_slide_reads_only_a_thumbnail(viewer, tmp_path, monkeypatch, qtbot):
    path = write_slide(tmp_path / "a.tiff", np.full((1024, 32768, 3), 200, np.uint8), 0.5)
    levels, decode = [], Slide.decode
    monkeypatch.setattr(
        Slide, "decode", lambda self, *at: levels.append(at[0]) or decode(self, *at)
    )
    monkeypatch.setattr(slide_view, "_REST_BEFORE_ZOOM_S", 60)
    viewer.open(path, plugin="napari-tsor")
    viewer.screenshot(flash=False)
    qtbot.wait(200)
    viewer.layers.clear()
    assert levels == [2] * 8  # each tile of the 2048 x 64 level, once


def test_a_slide_with_no_pixel_size_opens_in_pixels(viewer, tmp_path):
    path = write_slide(tmp_path / "a.tiff", noise(300, 300), 352.8)
    (layer,) = viewer.open(path, plugin="napari-tsor")
    assert (list(layer.scale), str(layer.units[0])) == ([1, 1], "pixel")


def test_other_pictures_are_left_to_napari_and_broken_slides_explained(tmp_path):
    tifffile.imwrite(tmp_path / "photo.tif", noise(64, 64))
    tifffile.imwrite(tmp_path / "stack.tif", np.ones((5, 64, 64), np.uint16))
    tifffile.imwrite(tmp_path / "cmyk.tif", np.ones((64, 64, 4), np.uint8), photometric="separated")
    write_ome(tmp_path / "volume.ome.tif", np.ones((5, 2, 64, 64), np.uint16), 0.5, "ZCYX")
    Image.fromarray(noise(64, 64)).save(tmp_path / "photo.png", dpi=(300, 300))
    (tmp_path / "scan.dcm").write_bytes(bytes(128) + b"DICM")
    assert [get_reader(str(path)) for path in (tmp_path, *tmp_path.iterdir())] == [None] * 7
    (empty := tmp_path / "empty.svs").touch()
    with pytest.raises(SlideError, match="the file is empty"):
        get_reader(str(empty))(str(empty))


def test_a_format_that_cannot_be_read_is_named(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "scan.vsi", noise(64, 64))
    with pytest.raises(Exception, match=r"Olympus VSI.*QuPath"):
        viewer.open(tmp_path / "scan.vsi", plugin="napari-tsor")
    assert not viewer.layers


def test_the_sample_is_marked_as_synthetic(viewer):
    (layer,) = viewer.open_sample("napari-tsor", "biopsy")
    assert "synthetic" in layer.name
    assert layer.multiscale


def test_fluorescence_opens_as_named_additive_channels(viewer, tmp_path):
    planes = as_planes(noise(600, 600)).astype(np.uint16) * 4
    channels = {"DAPI": "", "CD8": "ff8000", "CK": ""}
    path = write_zarr(tmp_path / "if.ome.zarr", planes, 0.5, channels)
    layers = viewer.open(path, plugin="napari-tsor")
    assert [layer.name for layer in layers] == ["DAPI – if", "CD8 – if", "CK – if"]
    assert [layer.colormap.name for layer in layers] == ["#0000ff", "#ff8000", "#00ff00"]
    for layer, plane in zip(layers, planes, strict=True):
        assert (layer.blending, layer.contrast_limits[1]) == ("additive", 1020)
        assert layer.contrast_limits_range[1] > 1020
        assert np.array_equal(layer.data[0].compute(), plane)


def test_the_panel_keeps_a_slides_channels_together(viewer, panel, tmp_path):
    panel.slide.open(write_ome(tmp_path / "if.ome.tif", np.ones((9, 64, 64), "u2"), 0.5, "CYX"))
    shown = [True] * 7 + [False] * 2
    assert [layer.visible for layer in viewer.layers] == shown
    Image.fromarray(noise(64, 64)).save(tmp_path / "field.png")
    viewer.open(tmp_path / "field.png")  # by napari's own reader
    assert [layer.visible for layer in viewer.layers] == [False] * 9 + [True]
    assert "no believable pixel size" in panel.slide.size_request.text()
    assert [panel.slide.choices.itemText(n) for n in range(3)] == ["if", "field", ""]
    viewer.layers.selection.active = viewer.layers[3]
    assert [layer.visible for layer in viewer.layers[:9]] == shown


def test_a_file_is_closed_when_its_last_layer_goes(viewer, tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", np.ones((2, 300, 300), np.uint16), 0.5, "CYX")
    first, second = viewer.open(path, plugin="napari-tsor")
    for layer in (first, second):
        assert str(path) in [file.path for file in psutil.Process().open_files()]
        viewer.layers.remove(layer)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    assert np.asarray(first.data[0]).min() == 1


def test_a_flat_slide_sharpens_on_screen_and_damage_is_told(viewer, tmp_path, monkeypatch, qtbot):
    monkeypatch.setattr(pyramid, "_QUICK_PIXELS", 4 * 256**2)
    monkeypatch.setattr(slide_view, "_PATIENCE_S", 0)
    monkeypatch.setattr("napari_tsor.gui.viewing.opening.show_warning", (told := []).append)
    path = write_slide(tmp_path / "a.tiff", noise(1024, 3072), 0.5, [1])
    (layer,) = viewer.open(spoil_tile(path, 0), plugin="napari-tsor")
    qtbot.waitUntil(lambda: bool(told), timeout=20_000)
    assert "shown striped" in told[0]
    viewer.screenshot(flash=False)
    assert layer.data_level < len(layer.data) - 1
    exact = layer.data[layer.data_level].compute()
    qtbot.waitUntil(lambda: np.array_equal(layer._data_view, exact), timeout=20_000)
