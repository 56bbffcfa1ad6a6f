import itertools
import pickle
import threading
import time

import dask
import dask.array
import numpy as np
import psutil
import pytest
from containers import spoil_tile, swapped_profile
from hypothesis import given
from hypothesis import strategies as st
from support import noise, write_slide

from napari_tsor.slides.cache import TILES, TileCache
from napari_tsor.slides.display import pyramid, slide_view
from napari_tsor.slides.display.arrays import level_arrays
from napari_tsor.slides.display.colour_profile import to_screen
from napari_tsor.slides.display.slide_view import SlideView, warm
from napari_tsor.slides.slide import Slide

IMAGE = noise(700, 1100)
AS_NAPARI_DRAWS = {"optimization.fuse.active": False}
ends = st.none() | st.integers(-1200, 1200)
slices = st.builds(slice, ends, ends, st.sampled_from([None, 1, 1, 1, 3]))


@pytest.fixture(scope="module")
def array(tmp_path_factory):
    path = write_slide(tmp_path_factory.mktemp("view") / "a.tiff", IMAGE)
    return level_arrays(SlideView(path))[0]


@pytest.fixture
def decoded(monkeypatch):
    """Return a list that gains the (level, row, column) of each tile that is decoded."""
    places, decode = [], Slide.decode
    monkeypatch.setattr(Slide, "decode", lambda s, *at: places.append(at[:3]) or decode(s, *at))
    return places


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@given(slices, slices, slices)
def test_slices_of_slices_are_those_of_numpy(array, rows, columns, again):
    assert np.array_equal(np.asarray(array[rows, columns][again]), IMAGE[rows, columns][again])


def test_a_window_is_one_task_and_the_rest_is_chunked_dask(array):
    assert isinstance(array, dask.array.Array)
    assert (len(array[100:600, 5:900].dask), array.npartitions) == (1, 15)
    assert np.array_equal(array[100:600, 5:900].compute(), IMAGE[100:600, 5:900])
    assert array[..., 1].sum().compute() == IMAGE[..., 1].sum()
    assert np.array_equal(pickle.loads(pickle.dumps(array))[:9, -9:].compute(), IMAGE[:9, -9:])
    changed = array[:]
    changed[:5] = 0
    assert (np.asarray(changed[:5]).max(), np.asarray(array[:5]).max()) == (0, 255)
    np.asarray(array[:256, :256])[:] = 0
    assert np.array_equal(np.asarray(array[:256, :256]), IMAGE[:256, :256])


@pytest.mark.parametrize("layout", [{}, {"tile": (16, 48)}, {"tile": None, "rowsperstrip": 7}])
def test_gaps_between_levels_are_filled_by_halving(tmp_path, decoded, layout):
    image = noise(601, 4100)
    view = SlideView(write_slide(tmp_path / "a.tiff", image, factors=[1, 16], **layout))
    levels = level_arrays(view)
    assert [level.shape[1] for level in levels[:4]] == [4100, 2050, 1025, 512]
    assert not decoded
    means = image[:600, :4096].reshape(75, 8, 512, 8, 3).mean(axis=(1, 3))
    assert np.abs(np.asarray(levels[3]) - means).max() <= 1.5
    assert len(decoded) == len(set(decoded))


def test_a_slow_view_is_drafted_for_a_screen_only_and_then_sharpened(
    tmp_path, monkeypatch, decoded
):
    monkeypatch.setattr(pyramid, "_QUICK_PIXELS", 16 * 256**2)
    monkeypatch.setattr(slide_view, "_PATIENCE_S", 0)
    ramp = np.broadcast_to((np.arange(4096) // 16).astype("u1")[:, None], (1024, 4096, 3))
    view = SlideView(write_slide(tmp_path / "a.tiff", ramp + 0, factors=[1]))
    *_, small, icon = level_arrays(view)
    assert np.asarray(icon).shape == (8, 32, 3)
    assert len(decoded) <= 8
    sharper = threading.Event()
    view.on_sharper = sharper.set
    with dask.config.set(AS_NAPARI_DRAWS):
        draft = np.asarray(small)
    exact = ramp[::8, ::8]
    assert 0 < np.abs(draft.astype(int) - exact).mean() < 20
    assert sharper.wait(20)
    wait_until(lambda: len(set(decoded)) == 64)
    view.release()
    assert np.array_equal(np.asarray(small), exact)


def test_the_surroundings_and_the_next_zoom_are_read_ahead(tmp_path, decoded):
    view = SlideView(write_slide(tmp_path / "a.tiff", np.zeros((2560, 2560, 3), "u1"), 1, [1, 2]))
    view.show(1, (512, 512, 256, 256))
    around = {(1, *place) for place in itertools.product((1, 2, 3), repeat=2)}
    closer = {(0, *place) for place in itertools.product((4, 5), repeat=2)}
    wait_until(lambda: around | closer <= set(decoded))
    view.release()


def test_the_next_step_of_a_pan_is_ready_and_a_turn_is_still_right(tmp_path):
    view = SlideView(write_slide(tmp_path / "a.tiff", IMAGE))
    for x in (0, 100, 200, 300, 200):
        assert np.array_equal(view.show(0, (x, 0, 400, 300)), IMAGE[:300, x : x + 400])
        wait_until(lambda x=x: x == 0 or view._foreseen)
    view.release()


def test_a_warmed_slide_shows_without_decoding(tmp_path, decoded):
    warm(path := write_slide(tmp_path / "a.tiff", IMAGE))
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    decoded.clear()
    assert np.array_equal(SlideView(path).read(0, (0, 0, 1100, 700)), IMAGE)
    assert not decoded
    write_slide(path, IMAGE[::-1] + 0)
    assert np.array_equal(SlideView(path).read(0, (0, 0, 1100, 700)), IMAGE[::-1])


def test_a_profile_changes_the_display_and_not_what_a_model_sees(tmp_path):
    view = SlideView(write_slide(tmp_path / "a.tiff", IMAGE, iccprofile=swapped_profile()))
    shown = view.read(0, (0, 0, 1100, 700))
    assert np.abs(shown.astype(int) - IMAGE[..., [1, 0, 2]]).max() <= 1
    assert np.array_equal(view.slide.read(0, 0, 0, 1100, 700), IMAGE)
    conversion = to_screen(swapped_profile())
    conversion.prepare_table()
    conversion.convert = None
    assert np.array_equal(conversion(IMAGE), shown)
    broken = SlideView(write_slide(tmp_path / "b.tiff", IMAGE, iccprofile=b"nonsense"))
    assert "profile of b.tiff is not applied" in broken.pyramid.problem


def test_a_corrupt_tile_is_a_marked_gap(tmp_path):
    view = SlideView(spoil_tile(write_slide(tmp_path / "a.tiff", IMAGE), 0))
    view.pyramid.on_problem = (told := []).append
    shown = view.read(0, (0, 0, 1100, 700))
    assert len(np.unique(shown[:256, :256].reshape(-1, 3), axis=0)) == 2
    assert np.array_equal(shown[256:], IMAGE[256:])
    assert np.array_equal(shown[:, 256:], IMAGE[:, 256:])
    assert ["damaged: tile (0, 0)" in message for message in told] == [True]


def test_open_slides_share_one_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(TILES, "budget", 3_000_000)
    views = [SlideView(write_slide(tmp_path / f"{n}.tiff", IMAGE + n)) for n in range(3)]
    for number, view in enumerate(views):
        assert np.array_equal(view.read(0, (0, 0, 1100, 700)), IMAGE + number)
        assert 2_500_000 < TILES.size <= 3_000_000
    for view in views:
        view.release()
    assert TILES.size < 1_000_000


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans())))
def test_the_cache_keeps_its_budget_and_the_newest(requests):
    cache = TileCache(100)
    for number, costly in requests:
        tile = cache.fetch(("a", number), lambda n=number: np.full(n + 1, n, "u1"), costly=costly)
        assert (tile[0], ("a", number) in cache, cache.size <= 100) == (number, True, True)
    cache.drop("a")
    assert cache.size == 0
