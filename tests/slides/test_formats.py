import pickle
import shutil
import struct

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from containers import (
    LOSSLESS,
    TILED,
    as_planes,
    spoil_tile,
    write_ome,
    write_png,
    write_qptiff,
    write_zarr,
)
from PIL import Image
from support import noise, write_slide

import napari_tsor
from napari_tsor import slide_info
from napari_tsor.errors import SlideError
from napari_tsor.slides.display.channels import channel_colours, channel_names
from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.files import find_slides
from napari_tsor.slides.identity import fingerprint
from napari_tsor.slides.slide import Slide

BRIGHT = noise(512, 768) // 2 + 120
JPEG = {"compression": "jpeg", "compressionargs": {"level": 90}}


def grade(model, *paths):
    return napari_tsor.grade(napari_tsor.GradeConfig(slides=paths, model=model))


@pytest.fixture(scope="module")
def tissue(phantom_file):
    with Slide(phantom_file) as slide:
        step = 1.94 / slide.pixel_size.x
        size = [-(-int(side / step) // 256) * 256 for side in (slide.width, slide.height)]
        return slide.read_scaled(0, 0, (step, step), size)


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_container_gives_the_same_pixels_and_size(tmp_path, name):
    with Slide(LOSSLESS[name](tmp_path / name, BRIGHT, 0.5)) as slide:
        assert (slide.width, slide.height) == (768, 512)
        assert slide.pixel_size.x == pytest.approx(0.5, rel=1e-5)
        assert np.array_equal(slide.read(0, 0, 0, 768, 512), BRIGHT)
        vendor = {"leica.scn": "leica", "philips.tiff": "philips", "ventana.bif": "ventana"}
        assert slide.source.format == vendor.get(name, slide.source.format)
        with pickle.loads(pickle.dumps(slide)) as elsewhere:
            assert np.array_equal(elsewhere.read(0, 5, 5, 9, 9), BRIGHT[5:14, 5:14])


def test_the_same_pixels_get_the_same_grade_in_any_container(tmp_path, tissue, demo):
    names = ["tiled.tiff", "split.ome.tif", "raw.zarr", "leica.scn", "field.png"]
    for name in names:
        LOSSLESS[name](tmp_path / name, tissue[:, :1280], 1.94)
    results = grade(demo.model, tmp_path)
    assert sorted(result.path.name for result in results) == sorted(names)
    assert results[0].isup is not None
    for result in results:
        assert (result.isup, result.status) == (results[0].isup, results[0].status)
        assert result.probabilities == pytest.approx(results[0].probabilities, abs=1e-3)


def test_unreadable_tissue_is_never_plainly_graded(tmp_path, phantom_file, demo):
    (sound,) = grade(demo.model, phantom_file)
    assert sound.status == "graded"
    with Slide(phantom_file) as slide:
        number = slide.level_for(1.94 / slide.pixel_size.x)
    with tifffile.TiffFile(phantom_file) as tiff:
        lengths = np.array(tiff.pages[number].databytecounts)
    one = spoil_tile(shutil.copy(phantom_file, tmp_path / "one.tiff"), lengths.argmax(), number)
    every = shutil.copy(phantom_file, tmp_path / "every.tiff")
    for index in range(len(lengths)):
        spoil_tile(every, index, number)
    partly, wholly = grade(demo.model, one, every)
    assert (partly.status, wholly.status, wholly.isup) == ("review", "failed", None)
    assert "damaged: about 0.25 mm²" in partly.reason
    assert "damaged: tile" in wholly.reason


def test_a_second_scanned_region_is_not_passed_over(tmp_path, tissue, demo):
    path, size = tmp_path / "two.ome.tif", {"PhysicalSizeX": 1.94, "PhysicalSizeY": 1.94}
    with tifffile.TiffWriter(path) as tiff:
        for name, image in {"label image": BRIGHT, "a": tissue[:256], "b": tissue}.items():
            tiff.write(image, metadata={"Name": name, **size}, **TILED)
    with Slide(path) as slide:
        assert (slide.height, slide.source.side_pictures) == (len(tissue), ("label",))
    (result,) = grade(demo.model, path)
    assert (result.status, "holds 2 scanned regions" in result.reason) == ("review", True)


@pytest.mark.parametrize("colour_space", ["rgb", "ycbcr"])
def test_jpeg_tiles_decode_as_in_openslide_whole_and_reduced(tmp_path, tissue, colour_space):
    options = {**JPEG, "compressionargs": {"level": 90, "outcolorspace": colour_space}}
    path = write_slide(tmp_path / "a.tiff", tissue, factors=[1], **options)
    with Slide(path) as slide, openslide.OpenSlide(path) as reference:
        expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions))[..., :3]
        assert np.array_equal(slide.read(0, 0, 0, slide.width, slide.height), expected)
    view = SlideView(path)
    for level in range(1, len(view.levels)):
        shown = view.read(level, view.whole(level))
        reduced = cv2.resize(expected, shown.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert cv2.absdiff(shown, reduced).mean() < 1


def test_an_svs_without_a_thumbnail_keeps_every_level(tmp_path):
    path = write_slide(tmp_path / "a.svs", BRIGHT, description="Aperio |MPP = 0.5", **JPEG)
    assert [level.downsample for level in slide_info(path).levels] == [1, 4, 16]


def test_a_jpeg_tile_spoilt_in_its_middle_is_noticed(tmp_path):
    path = spoil_tile(write_slide(tmp_path / "a.tiff", BRIGHT, **JPEG), 1, skip=0.5)
    with Slide(path) as slide, pytest.raises(SlideError, match=r"damaged: tile \(0, 1\)"):
        slide.read(0, 256, 0, 1, 1)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "u4"])
@pytest.mark.parametrize("kind", ["ome.tif", "qptiff", "zarr", "imagej.tif"])
def test_fluorescence_keeps_its_values_names_and_colours(tmp_path, kind, dtype):
    planes = (as_planes(noise(300, 520)) // 8).astype(dtype)
    names, path = ["DAPI", "CD8 <b>", "PanCK"], tmp_path / f"a.{kind}"
    colours = [(0, 0, 255), (255, 128, 0), (0, 255, 0)]
    if kind == "ome.tif":
        numbers = [struct.unpack(">i", bytes([*colour, 255]))[0] for colour in colours]
        write_ome(path, planes, 0.5, "CYX", Channel={"Name": names, "Color": numbers})
    elif kind == "qptiff":
        escaped = [name.replace("<", "&lt;") for name in names]
        stated = ["{},{},{}".format(*colour) for colour in colours]
        write_qptiff(path, planes, 0.5, dict(zip(escaped, stated, strict=True)))
    elif kind == "zarr":
        stated = [bytes(colour).hex() for colour in colours]
        write_zarr(path, planes.astype("f4" if dtype == "u4" else dtype), 0.5,
                   dict(zip(names, stated, strict=True)), levels=2)  # fmt: skip
    else:
        tables = [np.outer(colour, np.linspace(0, 1, 256)).astype("u1") for colour in colours]
        stated = {"axes": "CYX", "Labels": names, "LUTs": tables, "unit": "um"}
        planes = planes.astype("f4" if dtype == "u4" else dtype)
        tifffile.imwrite(path, planes, imagej=True, resolution=(2, 2), metadata=stated)
    view = SlideView(path)
    assert list(channel_names(view.slide.source)) == names
    assert channel_colours(view.slide.source) == colours
    assert view.slide.pixel_size.x == pytest.approx(0.5)
    for channel, plane in enumerate(planes):
        assert np.array_equal(view.read(0, (0, 0, 520, 300), channel), plane)
        means = plane.reshape(150, 2, 260, 2).mean(axis=(1, 3))
        assert np.abs(view.read(1, view.whole(1), channel) - means).max() <= 0.5


def test_three_dark_unnamed_channels_stay_fluorescence(tmp_path):
    info = slide_info(write_ome(tmp_path / "a.ome.tif", as_planes(BRIGHT) // 4, 0.5, "CYX"))
    assert info.channel_names == ("channel 1", "channel 2", "channel 3")


def test_contrast_follows_the_cells_and_not_hot_pixels(tmp_path):
    plane = np.random.default_rng(0).normal(100, 5, (1024, 1024)).astype("f4")
    plane[::16, ::16] = plane[1::16, ::16] = 3000
    plane[5, 5], plane[9, 9], plane[-200:] = 60_000, np.nan, 0
    planes = np.stack([plane, plane * 0])
    view = SlideView(write_ome(tmp_path / "a.ome.tif", planes, 0.5, "CYX"))
    low, high = view.contrast(0)
    assert (80 < low < 100, high) == (True, 3000)
    assert view.contrast(1) == (0, 1)


def test_pictures_are_turned_upright_and_put_on_white(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    Image.fromarray(BRIGHT).save(tmp_path / "a.jpg", exif=turned)
    with Slide(tmp_path / "a.jpg") as slide:
        assert (slide.width, slide.height, slide.pixel_size) == (512, 768, None)
        assert slide.decode(0, 0, 0).shape == (768, 512, 3)
    with Slide(write_png(tmp_path / "a.png", np.zeros((9, 9, 4), np.uint8), 1)) as slide:
        assert slide.read(0, 0, 0, 9, 9).min() == 255


def test_absurd_sizes_are_refused_from_the_header(tmp_path):
    path = write_slide(tmp_path / "a.tiff", BRIGHT, factors=[1])
    for side, cause in [(4_000_000_000, "each side must be"), (1_000_000, "too few tiles")]:
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            for name in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[name].overwrite(side, dtype="I")
        with pytest.raises(SlideError, match=cause):
            Slide(path)
    folder = write_zarr(tmp_path / "a.zarr", as_planes(BRIGHT), 0.5)
    stated = folder / "0/zarr.json"
    stated.write_text(stated.read_text().replace("768", "768000000000"))
    with pytest.raises(SlideError, match="claims to be 768000000000 x 512"):
        Slide(folder)
    shutil.rmtree(folder / "0")
    with pytest.raises(SlideError, match="level '0' is missing"):
        Slide(folder)


def test_a_search_takes_fields_and_zarr_but_no_previews_or_results(tmp_path):
    wanted = ["a.svs", "b.mrxs", "fields/a 2.png", "fields/c.JPG"]
    others = ["a.jpg", "small/a_low.png", "x_label.png", "b/Slidedat.ini", "b/d.jpg"]
    others += ["grades.csv", "heatmaps/c.jpg", "run/run.json", "run/more/figure.png"]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    folder = write_zarr(tmp_path / "z.ome.zarr", as_planes(BRIGHT), 0.5)
    assert find_slides(tmp_path) == [*(tmp_path / name for name in wanted), folder]
    assert find_slides(folder) == [folder]
    moved = shutil.copytree(folder, tmp_path / "moved")
    (moved / ".DS_Store").write_text("x")
    assert fingerprint(moved) == fingerprint(folder)
    assert fingerprint(write_zarr(moved, as_planes(BRIGHT), 0.6)) != fingerprint(folder)


def test_every_real_file_opens_as_its_reference_reads_it(real_data):
    found = {}
    for path in (real_data / "slides").iterdir():
        view = SlideView(path)
        source = view.slide.source
        box = (0, 0, min(600, view.slide.width), min(250, view.slide.height))
        if source.is_rgb and "ome" not in path.name:
            with openslide.OpenSlide(view.slide.path) as reference:
                expected = np.asarray(reference.read_region((0, 0), 0, box[2:]))[..., :3]
            assert np.array_equal(view.slide.read(0, *box), expected), path.name
        else:
            expected = tifffile.imread(path)
            for channel, plane in enumerate([expected] if source.is_rgb else expected):
                assert np.array_equal(view.read(0, box, channel), plane[: box[3], : box[2]])
        for name in source.side_pictures:
            assert source.read_side_picture(name).std() > 10
        assert view.pyramid.problem is None
        found[path.name[:5] + path.suffix] = (channel_names(source), source.side_pictures)
        view.release()
    assert found == {
        "2048x.tif": (("channel 1", "channel 2", "channel 3"), ()),
        "CMU-1": ((), ("label", "macro")),
        "CMU-1.svs": ((), ("label", "macro")),
        "FIHC4.tif": (("Alexa 594", "Cy3", "Cy5", "DAPI", "FITC"), ()),
        "OS-1-.tif": ((), ()),
        "boxes.tiff": ((), ()),
        "tcga-.svs": ((), ()),
        "test3.ndpi": ((), ("macro",)),
    }
