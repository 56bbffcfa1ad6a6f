"""A patch shows the place that its cell names, for any scanner and any grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_slide

from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import PixelSize
from napari_tsor.slides.tissue import MASK_SIDE, Grid, Tissue

SIDE, PIXELS_PER_SHADE = 1024, 4


@pytest.fixture(scope="module")
def ruler(tmp_path_factory):
    """Yield a slide whose red says how far right a pixel is, and whose green how far down."""
    y, x = np.indices((SIDE, SIDE)) // PIXELS_PER_SHADE
    image = np.dstack([x, y, 0 * x]).astype(np.uint8)
    with Slide(write_slide(tmp_path_factory.mktemp("ruler") / "ruler.tiff", image)) as slide:
        yield slide


@given(
    mpp=st.floats(0.2, 2),
    ratio=st.floats(0.85, 1.15),
    step=st.floats(0.8, 4.5) | st.sampled_from([1, 1.015, 3.95, 4]),
    patch_px=st.integers(32, 48),
    shift=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    cell=st.tuples(st.integers(1, 2), st.integers(1, 2)),
)
def test_a_patch_covers_its_cell(ruler, mpp, ratio, step, patch_px, shift, cell):
    size, side_um = PixelSize(mpp, mpp * ratio), mpp * step * patch_px
    grid = Grid(mpp * step, patch_px, (shift[0] * side_um, shift[1] * side_um))
    masks = np.ones((1, MASK_SIDE, MASK_SIDE), bool)
    tissue = Tissue(ruler, size, grid, (255,) * 3, np.array([cell]), masks, {}, 1, 0, 0, 0, 1)
    patch = (tissue.patch(0) + 0.5) * PIXELS_PER_SHADE
    along = (np.arange(patch_px) + 0.5) / patch_px
    x, y = (cell[1] - shift[0] + along) * side_um, (cell[0] - shift[1] + along) * side_um
    assert np.abs(patch[..., 0] - x / size.x).max() < 7
    assert np.abs(patch[..., 1] - y[:, None] / size.y).max() < 7


@given(
    patch_um=st.floats(50, 1000),
    cells=st.lists(st.tuples(*[st.integers(0, 9)] * 2), min_size=1, max_size=5, unique=True),
    within=st.tuples(*[st.floats(0.01, 0.99)] * 2),
    longest_side=st.integers(10, 700),
)
def test_a_point_finds_its_patch_and_its_value_in_the_heatmap(
    patch_um, cells, within, longest_side
):
    weights, masks = np.arange(1.0, len(cells) + 1), np.full((len(cells), 64, 8), 255, np.uint8)
    attention = AttentionMap(patch_um, np.array(cells), weights, np.ones(len(cells)), masks)
    picture, mpp = attention.render(longest_side)
    for index in range(len(cells)):
        y, x = np.add(attention.corner_um(index), np.multiply(within, patch_um))
        assert attention.patch_at(y, x) == index
        assert picture[int(y / mpp), int(x / mpp)] == attention.relative[index]
