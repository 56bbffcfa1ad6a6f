import numpy as np
import pytest
from support import write_slide

from napari_tsor import GradeConfig, SlideResult
from napari_tsor.gui.grading.overlays import Overlays
from napari_tsor.jobs.display import Graded
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.slides.screening import screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.tissue import Grid

MASK_UM = 4 * 1.94


def lit_columns_and_rows(viewer, shown, qtbot):
    """Where on the screen one layer's block begins and ends, in screen pixels."""
    for layer in viewer.layers:
        layer.visible = layer is shown
    viewer.screenshot(flash=False)  # drawing makes a multiscale layer pick its level
    qtbot.wait(50)
    picture = viewer.screenshot(flash=False).astype(int)
    block = picture[..., 0] - picture[..., 1] > 35
    spans = [np.flatnonzero(block.sum(axis=axis) > 5) for axis in (0, 1)]
    return np.array([(span[0], span[-1]) for span in spans])


@pytest.mark.parametrize(("mpp", "moved"), [(0.485, False), (0.61, False), (0.485, True)])
def test_the_heatmap_lies_on_the_tissue_at_every_zoom(viewer, tmp_path, qtbot, mpp, moved):
    """A block of tissue on a slide whose level sizes are not whole, measured on the screen."""
    top, left, bottom, right = (round(cells * MASK_UM / mpp) for cells in (90, 150, 200, 310))
    image = np.full((4099, 5403, 3), 250, np.uint8)
    grain = np.random.default_rng(0).integers(-25, 25, (200, 200, 1)).repeat(24, 0).repeat(24, 1)
    image[top:bottom, left:right] = (200, 100, 170) + grain[: bottom - top, : right - left]
    path = write_slide(tmp_path / "block.tiff", image, mpp)
    with Slide(path) as slide:
        tissue = screen(slide, slide.pixel_size, Grid(1.94, 256))
    attention = AttentionMap.of(tissue, tissue.shares / tissue.shares.sum())
    result = SlideResult(
        "", path, "graded", "", "", attention=attention, pixel_size=tissue.pixel_size
    )

    (layer,) = viewer.open(path, plugin="napari-tsor")
    viewer.canvas.overlays.scale_bar.visible = False
    overlays = Overlays(viewer)
    overlays.add(layer, Graded(GradeConfig(slides=[path], model=path), None, result))
    overlays.show(layer, "Attention")
    heatmap = overlays.layer("Attention")
    heatmap.opacity = 1
    heatmap.contrast_limits = (0, 1)  # red all over
    if moved:
        layer.translate, layer.scale = (700, -300), (0.8, 0.8)

    levels = set()
    for corner in ((top, left), (bottom, right)):
        for zoom in (0.05, 0.2, 0.7, 3):
            viewer.scene.camera.center = layer.data_to_world(corner)
            viewer.scene.camera.zoom = zoom
            on_slide = lit_columns_and_rows(viewer, layer, qtbot)
            levels.add(layer.data_level)
            # Half a mask cell, the classic fault, would be 12 screen pixels at the closest zoom.
            assert np.abs(lit_columns_and_rows(viewer, heatmap, qtbot) - on_slide).max() <= 2
    assert len(levels) >= 3
