import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from containers import spoil_tile
from hypothesis import given
from hypothesis import strategies as st
from support import noise, write_slide

from napari_tsor import slide_info
from napari_tsor.errors import SlideError
from napari_tsor.slides.files import find_slides
from napari_tsor.slides.formats.openslide_source import OpenSlideSource
from napari_tsor.slides.identity import fingerprint
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.source import downsample_of

IMAGE = noise(701, 1103)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    with Slide(write_slide(tmp_path_factory.mktemp("slide") / "a.tiff", IMAGE)) as opened:
        yield opened


@given(st.integers(-300, 1200), st.integers(-300, 800), st.integers(1, 600), st.integers(1, 600))
def test_any_region_is_the_image_on_white(slide, x, y, width, height):
    padded = np.pad(IMAGE, ((300, 700), (300, 700), (0, 0)), constant_values=255)
    expected = padded[y + 300 : y + 300 + height, x + 300 : x + 300 + width]
    assert np.array_equal(slide.read(0, x, y, width, height), expected)


def test_rounded_level_sizes_give_whole_factors(slide):
    assert [level.downsample for level in slide.levels] == [1, 4, 16]
    assert [slide.level_for(step) for step in (0.5, 3.5, 3.99, 4, 100)] == [0, 0, 1, 1, 2]
    assert downsample_of((3000, 1500), (2000, 1000)) == 1.5


def test_a_slide_with_no_pyramid_is_reduced_without_seams(tmp_path):
    image = noise(2400, 4400)
    with Slide(write_slide(tmp_path / "flat.tiff", image, factors=[1])) as flat:
        reduced = flat.read_scaled(0, 0, (8, 8), (550, 300))
    assert np.abs(reduced - image.reshape(300, 8, 550, 8, 3).mean(axis=(1, 3))).max() <= 1


@pytest.mark.parametrize(
    ("stated", "believed"),
    [(0.25, 0.25), (1.94, 1.94), (None, None), (0.05, None), (352.8, None), (1000, None)],
)
def test_only_a_believable_pixel_size_is_used(tmp_path, stated, believed):
    info = slide_info(write_slide(tmp_path / "a.tiff", IMAGE, stated))
    assert info.mpp == pytest.approx(believed)


def test_pixel_size_in_ome_and_imagej_metadata(tmp_path):
    sizes = {f"PhysicalSize{axis}": 500 for axis in "XY"}
    units = {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    tifffile.imwrite(tmp_path / "a.ome.tif", IMAGE, metadata=sizes | units)
    tifffile.imwrite(
        tmp_path / "b.tif", IMAGE, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    assert [slide_info(tmp_path / name).mpp for name in ("a.ome.tif", "b.tif")] == [0.5, 0.5]


@pytest.mark.parametrize("layout", ["strips", "planes", "16-bit"])
def test_tiff_layouts_give_the_same_pixels(tmp_path, layout):
    image, options = {
        "strips": (IMAGE, {"rowsperstrip": 37}),
        "planes": (IMAGE.transpose(2, 0, 1), {"planarconfig": "separate", "tile": (64, 128)}),
        "16-bit": (IMAGE.astype(np.uint16) * 257, {"tile": (256, 256)}),
    }[layout]
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb", **options)
    with Slide(tmp_path / "a.tif") as opened:
        assert np.array_equal(opened.read(0, 0, 0, 1103, 701), IMAGE)


def test_unscanned_tiles_are_white_in_both_sources(tmp_path):
    tiles = iter([IMAGE[:256, :256], None])
    path = tmp_path / "sparse.tiff"
    tifffile.imwrite(
        path, tiles, shape=(256, 512, 3), dtype="u1", tile=(256, 256), compression="zlib"
    )
    expected = np.hstack([IMAGE[:256, :256], np.full((256, 256, 3), 255)])
    with Slide(path) as opened:
        assert np.array_equal(opened.read(0, 0, 0, 512, 256), expected)
    assert np.array_equal(OpenSlideSource(path).read_tile(0, 0, 1), expected[:, 256:])


def test_the_scanned_area_of_a_larger_canvas_is_the_slide(slide, monkeypatch):
    bounds = {"x": 100, "y": 40, "width": 800, "height": 600}
    stated = dict(openslide.OpenSlide(slide.path).properties)
    stated |= {f"openslide.bounds-{name}": str(value) for name, value in bounds.items()}
    monkeypatch.setattr(openslide.OpenSlide, "properties", stated)
    source = OpenSlideSource(slide.path)
    assert (source.levels[0].width, source.levels[0].height) == (800, 600)
    assert np.array_equal(source.read_tile(0, 0, 0), IMAGE[40:552, 100:612])


def test_first_reads_from_many_threads_agree(phantom_file):
    with openslide.OpenSlide(phantom_file) as reference:
        expected = np.asarray(reference.read_region((0, 256), 0, (1024, 256)))[..., :3]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(100):
            with Slide(phantom_file) as opened:
                places = range(0, 1024, 256)
                parts = list(pool.map(lambda x, at=opened: at.read(0, x, 256, 256, 256), places))
            assert np.array_equal(np.hstack(parts), expected)


def test_unreadable_files_name_their_cause(tmp_path, slide):
    whole = slide.path.read_bytes()
    for name, content, cause in [
        ("empty.svs", b"", "is empty"),
        ("text.svs", b"not a slide", "not in a known slide format"),
        ("cut.tiff", whole[: len(whole) // 2], "cut short"),
        ("header.tiff", whole[:12], "cut short"),
        ("alone.mrxs", b"\xff\xd8\xff\xe0", "needs its folder 'alone'"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(SlideError, match=cause):
            Slide(tmp_path / name)
    with pytest.raises(SlideError, match="No such file"):
        Slide(tmp_path / "absent.svs")


def test_a_corrupt_tile_spoils_only_itself(tmp_path, slide):
    path = spoil_tile(shutil.copy(slide.path, tmp_path / "corrupt.tiff"), 0)
    with Slide(path) as opened:
        with pytest.raises(SlideError, match=r"damaged: tile \(0, 0\)"):
            opened.read(0, 0, 0, 10, 10)
        assert np.array_equal(opened.read(0, 512, 0, 10, 10), IMAGE[:10, 512:522])
    source = OpenSlideSource(path)
    with pytest.raises(openslide.OpenSlideError):
        source.read_tile(0, 0, 0)
    assert np.array_equal(source.read_tile(0, 0, 1), IMAGE[:256, 256:512])


def test_a_fingerprint_follows_content_and_not_names(tmp_path, slide):
    assert fingerprint(shutil.copy(slide.path, tmp_path / "b.svs")) == fingerprint(slide.path)
    prints = set()
    for shade in (0, 1):
        glass = np.full((3000, 3000, 3), 255, np.uint8)
        glass[1234, 567] = shade
        tifffile.imwrite(tmp_path / "plain.tif", glass)
        prints.add(fingerprint(tmp_path / "plain.tif"))
    assert len(prints) == 2


def test_real_slides_read_as_openslide_reads_them(real_data, panda_slide):
    (dicom,) = find_slides(real_data / "slides/CMU-1-Small-Region-dicom")
    for path in (panda_slide, dicom, *(real_data / "slides").glob("*.svs")):
        with Slide(path) as opened, openslide.OpenSlide(path) as reference:
            assert len(opened.levels) == reference.level_count
            expected = np.asarray(reference.read_region((700, 900), 0, (600, 600)))[..., :3]
            assert np.array_equal(opened.read(0, 700, 900, 600, 600), expected), path.name


def test_real_pixel_sizes(real_data, panda_slide):
    assert slide_info(panda_slide).mpp == pytest.approx(0.486, abs=1e-3)
    assert slide_info(real_data / "slides/CMU-1-Small-Region.svs").mpp == 0.499
    assert slide_info(real_data / "slides/boxes.tiff").mpp is None
    assert slide_info(real_data / "slides/tcga-cr-7395-01a-01-ts1.svs").mpp is None
