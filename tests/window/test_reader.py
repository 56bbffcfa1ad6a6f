import dask.array
import numpy as np
import pytest
import tifffile
from support import noise, write_slide

from napari_tsor.errors import SlideError
from napari_tsor.gui.reader import get_reader
from napari_tsor.slides.tiff_source import TiffSource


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
    levels, read_tile = [], TiffSource.read_tile
    monkeypatch.setattr(
        TiffSource, "read_tile", lambda self, *at: levels.append(at[0]) or read_tile(self, *at)
    )
    viewer.open(path, plugin="napari-tsor")
    viewer.screenshot(flash=False)
    qtbot.wait(200)
    assert levels == [2] * 8  # each tile of the 2048 x 64 level, once


def test_a_slide_with_no_pixel_size_opens_in_pixels(viewer, tmp_path):
    path = write_slide(tmp_path / "a.tiff", noise(300, 300), 352.8)
    (layer,) = viewer.open(path, plugin="napari-tsor")
    assert (list(layer.scale), str(layer.units[0])) == ([1, 1], "pixel")


def test_other_pictures_are_left_to_napari_and_broken_slides_explained(tmp_path):
    tifffile.imwrite(tmp_path / "photo.tif", noise(64, 64))
    tifffile.imwrite(tmp_path / "stack.tif", np.ones((5, 64, 64), np.uint16))
    assert (
        get_reader(str(tmp_path / "photo.tif")) is get_reader(str(tmp_path / "stack.tif")) is None
    )
    (empty := tmp_path / "empty.svs").touch()
    with pytest.raises(SlideError, match="the file is empty"):
        get_reader(str(empty))(str(empty))


def test_the_sample_is_marked_as_synthetic(viewer):
    (layer,) = viewer.open_sample("napari-tsor", "biopsy")
    assert "synthetic" in layer.name
    assert layer.multiscale
