"""Files whose header, taken at its word, gives the wrong picture."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from containers import TILED, as_planes, drop_tile, write_ome, write_philips, write_zarr
from PIL import Image, ImageOps
from pylibCZIrw import czi
from scanner_files import (
    core,
    jpeg,
    jpeg_2000_of_ycbcr,
    padded,
    shrunk,
    tiles_of,
    without_jfif,
    write_bif,
    write_czi,
    write_czi_pyramid,
    write_dicom,
    write_scn,
)
from support import write_slide

from napari_tsor import slide_info
from napari_tsor.errors import SlideError
from napari_tsor.slides.display.channels import channel_colours, channel_names
from napari_tsor.slides.display.slide_view import SlideView
from napari_tsor.slides.files import find_slides, parts_of
from napari_tsor.slides.first_use import first_use
from napari_tsor.slides.slide import Slide

CORE = core(520, 300)
MARKERS = np.random.default_rng(0).integers(0, 60, (3, 40, 50), np.uint8)
NAMES = ["CD8", "CD3", "DAPI"]


def whole(path, level=0):
    """Return a level as a model reads it, having checked that the viewer shows the same."""
    with Slide(path) as slide:
        grid = slide.levels[level]
        pixels = slide.read(level, 0, 0, grid.width, grid.height)
    view = SlideView(path)
    number = [one.stored for one in view.levels].index(level)
    assert np.array_equal(view.read(number, view.whole(number)), pixels)
    view.release()
    return pixels


def error(picture, expected):
    assert picture.shape == expected.shape
    return cv2.absdiff(picture, expected).mean()


def write_jpeg_levels(path, picture, dropped, description, encode=jpeg, photometric="ycbcr"):
    """Write a JPEG pyramid. `dropped` maps each downsample to the tiles that get no bytes."""
    with tifffile.TiffWriter(path, shaped=False) as tiff:
        for factor, indices in dropped.items():
            level = shrunk(picture, factor)
            tiles = [b"" if n in indices else encode(t) for n, t in enumerate(tiles_of(level, 128))]
            tiff.write(iter(tiles), shape=level.shape, dtype="u1", tile=(128, 128),
                       compression="jpeg", description=description)  # fmt: skip
            if factor == 1:
                tiff.write(shrunk(picture, 16), description=description)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages[0].tags[262].overwrite(tifffile.PHOTOMETRIC[photometric.upper()])
    return path


@pytest.mark.parametrize("maker", ["Aperio", "Other"])
def test_empty_tiles_of_reduced_levels_are_redrawn(tmp_path, maker):
    picture = core(1024, 512)
    path = write_jpeg_levels(tmp_path / "a.svs", picture, {1: [], 2: [6, 7], 4: [1]}, f"{maker} x")
    assert error(whole(path, 1), shrunk(picture, 2)) < 2
    assert error(whole(path, 2), shrunk(picture, 4)) < 3
    with Slide(path) as slide:
        assert error(slide.decode(1, 3, 0, reduction=2), shrunk(picture, 4)[192:, :64]) < 2


def test_an_empty_full_size_tile_is_damage_only_where_there_was_tissue(tmp_path):
    path = write_jpeg_levels(tmp_path / "a.svs", core(1024, 512), {1: [0, 21], 4: []}, "Aperio x")
    with Slide(path, allow_gaps=True) as slide:
        assert slide.read(0, 0, 0, 512, 1024)[:128, :128].min() == 255
        assert list(slide.gaps) == [(0, 5, 1)]


@pytest.mark.parametrize("factors", [(1, 2, 4), (1, 4)])
@pytest.mark.parametrize("kind", ["dicom", "resolution", "no resolution", "svs", "ome"])
def test_padded_levels_keep_their_true_scale(tmp_path, kind, factors):
    picture, path = core(1100, 700), tmp_path / "a.tif"
    levels = {factor: padded(shrunk(picture, factor), 256) for factor in factors}
    with tifffile.TiffWriter(path, ome=kind == "ome", shaped=False) as tiff:
        for factor, level in levels.items():
            if kind == "dicom":
                path = write_dicom(tmp_path / f"{factor}.dcm", level, 0.499 * factor)
                continue
            options = {
                "resolution": {"resolution": (2e4 / factor,) * 2},
                "svs": {"description": "Aperio x"},
                "ome": {"subifds": len(factors) - 1} if factor == 1 else {"subfiletype": 1},
            }
            tiff.write(level, **options.get(kind, {}), **TILED)
    assert tuple(level.downsample for level in slide_info(path).levels) == factors
    assert error(whole(path, len(factors) - 1), shrunk(levels[1], 4)) < 2


def test_padded_dicom_levels_of_one_size_are_told_apart(tmp_path):
    picture = padded(core(500, 200), 256)
    for factor in (1, 2, 4):
        write_dicom(tmp_path / f"{factor}.dcm", padded(shrunk(picture, factor), 256), factor / 2)
    assert find_slides(tmp_path) == [tmp_path / "1.dcm"]
    assert slide_info(tmp_path).mpp == 0.5
    for level in range(3):
        assert error(whole(tmp_path, level), shrunk(picture, 2**level)) < 3


def test_a_pyramid_of_thirds_is_not_taken_for_a_padded_one(tmp_path):
    path = write_slide(tmp_path / "a.tif", core(768, 768), None, [1, 3])
    assert [level.downsample for level in slide_info(path).levels] == [1, 3]


def write_pyramid(path, levels, tile, resolutions):
    """Write levels as sub-images of an OME-TIFF; `resolutions` has one for each, or None."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for number, (level, resolution) in enumerate(zip(levels, resolutions, strict=True)):
            options = {"subfiletype": 1} if number else {"subifds": len(levels) - 1}
            if resolution:
                options |= {"resolution": (resolution,) * 2, "resolutionunit": "centimeter"}
            layout = {"tile": (tile, tile)} if tile else {"rowsperstrip": len(level)}
            tiff.write(level, **options, **{**TILED, "tile": None, **layout})
    return path


def test_any_pyramid_keeps_its_true_scale_whether_padded_or_not(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(120):
        tile, is_padded = int(rng.choice([0, 32, 64, 128])), rng.random() < 0.5
        factors = [1, *np.cumprod(rng.choice([2, 3, 4], rng.integers(1, 3))).tolist()]
        # Sizes that are whole tiles on every level are the easiest to mistake.
        unit = int(rng.choice([1, 96]))
        picture = core(*(rng.integers(200, 600, 2) // unit * unit))
        levels = [shrunk(picture, factor) for factor in factors]
        if tile and is_padded:
            levels = [padded(level, tile) for level in levels]
        resolutions = [
            [None for _ in factors],
            [2e4 / factor for factor in factors],
            [2e4 if factor == 1 else None for factor in factors],
            [2e4 if factor == 1 else 1 for factor in factors],
            [2e4 for _ in factors],
        ][trial % 5]
        with Slide(write_pyramid(tmp_path / f"{trial}.tif", levels, tile, resolutions)) as slide:
            for level, factor in zip(slide.levels, factors, strict=True):
                # The rounded size of a tiny unpadded level fits the next whole factor too.
                slack = 1 if max(picture.shape) < 2 * factor**2 and not (tile and is_padded) else 0
                assert abs(level.downsample - factor) <= slack, trial
                assert level.height >= len(picture) // factor, trial
                assert level.width >= picture.shape[1] // factor, trial


def test_an_exact_ratio_stands_where_the_content_says_nothing(tmp_path):
    levels = [np.full((576 // n, 384 // n, 3), 244, np.uint8) for n in (1, 3, 9)]
    path = write_pyramid(tmp_path / "a.tif", levels, 64, [None] * 3)
    found = [(level.downsample, level.height) for level in slide_info(path).levels]
    assert found == [(1, 576), (3, 192), (9, 64)]


@pytest.mark.parametrize(
    ("description", "size"),
    [("Overview", (1000, 750)), ("Overview", (1024, 1024)), (None, (1000, 750))],
)
def test_a_tiled_side_picture_is_no_level(tmp_path, description, size):
    picture, side = core(*size), np.full((256, 256, 3), 244, np.uint8)
    side[100:140, 100:130] = core(40, 30)
    with tifffile.TiffWriter(tmp_path / "a.tif", shaped=False) as tiff:
        tiff.write(picture, **TILED)
        tiff.write(shrunk(picture, 2), **TILED)
        tiff.write(side, description=description, **TILED)
    assert [level.downsample for level in slide_info(tmp_path / "a.tif").levels] == [1, 2]


@pytest.mark.parametrize("kind", ["philips", "dicom", "mislabelled dicom"])
def test_missing_tiles_of_sparse_formats_are_redrawn(tmp_path, kind):
    picture, missing = core(2048, 512), {1: 0, 2: 2, 4: 1}
    if kind == "philips":
        path = write_philips(tmp_path / "a.tiff", picture, 0.5, list(missing))
        for level, index in enumerate(missing.values()):
            drop_tile(path, index, level)
    else:
        label = "YBR_FULL_422" if kind == "dicom" else "RGB"
        for n, index in missing.items():
            level = shrunk(picture, n)
            path = write_dicom(tmp_path / f"{n}.dcm", level, n, label, jpeg, True, [index])
    assert whole(path)[:256, :256].min() == 255
    assert error(whole(path, 1), shrunk(picture, 2)) < 2
    assert error(whole(path, 2), shrunk(picture, 4)) < 3


def cells_on(background, peak, dtype):
    rng = np.random.default_rng(0)
    planes = rng.normal(background, background / 20, (3, 256, 256))
    for plane in planes:
        for centre in rng.integers(0, 256, (40, 2)).tolist():
            cv2.circle(plane, centre, 6, peak * rng.uniform(0.7, 1), -1)
    return planes.astype(dtype)


@pytest.mark.parametrize(
    "planes",
    [
        cells_on(2000, 3900, "u2"),
        cells_on(8000, 15_000, "u2"),
        cells_on(0.45, 1, "f4"),
        cells_on(130, 250, "u1"),
        np.random.default_rng(0).integers(0, 4000, (3, 256, 256), "u2"),
    ],
)
def test_fluorescence_with_a_high_background_is_not_taken_for_colour(tmp_path, planes):
    assert len(slide_info(write_ome(tmp_path / "a.ome.tif", planes, 1, "CYX")).channel_names) == 3


def test_split_colour_needs_no_glass_unless_it_is_an_imagej_composite(tmp_path):
    field, composite = CORE[100:400, 50:200], {"axes": "CYX", "mode": "composite"}
    deep = as_planes(field).astype("u2") * 16
    assert np.array_equal(whole(write_ome(tmp_path / "a.ome.tif", deep, 1, "CYX")), field)
    tifffile.imwrite(tmp_path / "deep.tif", deep, imagej=True, metadata=composite)
    assert len(slide_info(tmp_path / "deep.tif").channel_names) == 3
    tifffile.imwrite(tmp_path / "glass.tif", as_planes(CORE), imagej=True, metadata=composite)
    assert np.array_equal(whole(tmp_path / "glass.tif"), CORE)


def test_a_czi_in_plain_jpeg_says_how_to_convert_it(tmp_path):
    path = write_czi_pyramid(tmp_path / "a.czi", {1: CORE}, (0, 0), compression=1)
    with pytest.raises(SlideError, match=r"CZI.*unsupported compression; export it from ZEN"):
        Slide(path)


@pytest.mark.parametrize(
    ("label", "fields", "cause"),
    [
        ("MONOCHROME2", {"SamplesPerPixel": 1}, "greyscale or fluorescence"),
        ("RGB", {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15}, "16-bit"),
    ],
)
def test_grey_and_16_bit_dicom_say_how_to_convert_them(tmp_path, label, fields, cause):
    def encode(tile):
        samples = tile[..., 0] if label == "MONOCHROME2" else tile.astype("u2") * 257
        return imagecodecs.jpeg2k_encode(np.ascontiguousarray(samples), codecformat="j2k")

    with pytest.raises(SlideError, match=f"it is a {cause} DICOM slide.*as OME-TIFF"):
        Slide(write_dicom(tmp_path / "a.dcm", CORE, 1, label, encode, **fields))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["stated", "unstated", "png", "czi"])
def test_colour_of_any_depth_gives_the_same_picture(tmp_path, kind, bits):
    deep, path = CORE.astype("u2") << (bits - 8), tmp_path / "a.tif"
    if kind == "stated":
        write_ome(path, deep, 0.5, SignificantBits=min(bits, 12))
    elif kind == "unstated":
        tifffile.imwrite(path, deep)
    elif kind == "png":
        (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep, level=1))
    else:
        path = write_czi(tmp_path / "a.czi", [(deep, {})])
    assert np.array_equal(whole(path), CORE)


def test_deep_colour_in_separate_channels_or_floats(tmp_path):
    planes = as_planes(CORE).astype("u2") * 16
    assert np.array_equal(whole(write_zarr(tmp_path / "a.zarr", planes, 0.5)), CORE)
    assert np.array_equal(whole(write_ome(tmp_path / "a.ome.tif", CORE / np.float32(255), 1)), CORE)
    dim = write_ome(tmp_path / "b.ome.tif", MARKERS.astype("u2") + 150, 0.5, "CYX")
    assert len(slide_info(dim).channel_names) == 3


def test_a_dark_picture_is_not_brightened_to_look_like_glass(tmp_path):
    dark = np.zeros((64, 64, 3), "u2") + 512
    dark[:9] = 15_360
    tifffile.imwrite(tmp_path / "a.tif", dark)
    assert np.array_equal(whole(tmp_path / "a.tif"), dark >> 8)


@pytest.mark.parametrize(
    ("label", "encode", "shuffled"),
    [
        ("RGB", jpeg, False),
        ("RGB", jpeg, True),
        ("RGB", without_jfif, False),
        ("YBR_FULL_422", lambda tile: jpeg(tile, keep_rgb=True), False),
        ("YBR_ICT", jpeg_2000_of_ycbcr, False),
        ("YBR_ICT", lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k"), False),
    ],
)
def test_dicom_colours_follow_the_frames_and_not_the_label(tmp_path, label, encode, shuffled):
    assert error(whole(write_dicom(tmp_path / "a.dcm", CORE, 1, label, encode, shuffled)), CORE) < 2


def test_tiff_colours_follow_the_tiles_and_not_the_tag(tmp_path):
    path = write_jpeg_levels(tmp_path / "a.tif", CORE, {1: []}, "x", without_jfif, "rgb")
    assert error(whole(path), CORE) < 2


@pytest.mark.parametrize("is_ycbcr", [True, False])
def test_jpeg_2000_tiles_in_either_colour_space(tmp_path, is_ycbcr):
    """libvips stores YCbCr under the tag RGB."""
    samples = np.asarray(Image.fromarray(CORE).convert("YCbCr")) if is_ycbcr else CORE
    tifffile.imwrite(tmp_path / "a.tif", samples, tile=(256, 256), compression=33004)
    assert error(whole(tmp_path / "a.tif"), CORE) < 2


def test_jpeg_2000_levels_that_were_converted_twice_are_not_used(tmp_path):
    level = CORE
    with tifffile.TiffWriter(tmp_path / "a.tif", shaped=False) as tiff:
        for factor in (1, 2):
            level = np.asarray(Image.fromarray(shrunk(level, factor)).convert("YCbCr"))
            tiff.write(level, tile=(256, 256), compression=33004)
    with Slide(tmp_path / "a.tif") as slide:
        assert error(slide.overview(260), shrunk(CORE, 2)) < 2


def channels_of(path):
    view = SlideView(path)
    source = view.slide.source
    planes = [view.read(0, view.whole(0), channel) for channel in range(source.channels)]
    assert np.array_equal(planes, MARKERS[: len(planes)])
    return list(channel_names(source)), channel_colours(source), source.is_stack


@pytest.mark.parametrize("count", [1, 3])
def test_an_imagej_palette_is_only_the_first_channels_tint(tmp_path, count):
    ramps = [np.outer(colour, np.arange(256)).astype("u1") for colour in np.eye(3)[:count]]
    stated = {"axes": "CYX", "LUTs": ramps, "Labels": NAMES[:count]}
    tifffile.imwrite(tmp_path / "a.tif", MARKERS[:count], imagej=True, metadata=stated,
                     colormap=ramps[0].astype("u2") * 256)  # fmt: skip
    primaries = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    assert channels_of(tmp_path / "a.tif") == (NAMES[:count], primaries[:count], False)


@pytest.mark.parametrize("scale", [1, 257])
def test_a_palette_of_colours_is_still_a_colour_picture(tmp_path, scale):
    palette = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", MARKERS[0], colormap=palette * scale)
    assert np.array_equal(whole(tmp_path / "a.tif"), palette.T[MARKERS[0]])


@pytest.mark.parametrize("shaped", [False, True])
@pytest.mark.parametrize("place", ["page name", "description", "json"])
def test_channel_names_in_page_tags(tmp_path, place, shaped):
    with tifffile.TiffWriter(tmp_path / "a.tif", shaped=shaped) as tiff:
        for name, plane in zip(NAMES, MARKERS, strict=True):
            options = {
                "page name": {"extratags": [(285, "s", 0, name)]},
                "description": {"description": name},
                "json": {"description": json.dumps({"channel.target": name})},
            }
            tiff.write(plane, **options[place])
    names, _, is_stack = channels_of(tmp_path / "a.tif")
    assert (names, is_stack) == (NAMES, False)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, orientation):
    stored = Image.fromarray(CORE)
    stored.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    tags = {"extratags": [(274, 3, 1, orientation)]}
    path = write_slide(tmp_path / "a.tif", CORE, (0.5, 0.55), [1, 4], (128, 64), **tags)
    assert np.array_equal(whole(path), expected)
    assert error(whole(path, 1), shrunk(expected, 4)) < 0.5
    assert slide_info(path).mpp == pytest.approx(0.55 if orientation > 4 else 0.5)
    for name in ("a.jpg", "a.png"):
        stored.save(tmp_path / name, exif=stored.getexif(), quality=95, compress_level=1)
        assert error(whole(tmp_path / name), expected) < 2


@pytest.mark.parametrize("fields", ["|AppMag = 5|MPP = 2.000000", "\nAppMag=5|MPP=2,0|Date=1"])
def test_aperio_fields_under_another_makers_name(tmp_path, fields):
    info = slide_info(write_slide(tmp_path / "a.svs", CORE, 352.8, description=f"Motic V1{fields}"))
    assert (info.mpp, info.objective) == (2, 5)


@pytest.mark.parametrize("ways", [("LEFT", "UP"), ("LEFT", "DOWN")])
def test_ventana_joints_in_any_direction_read_as_openslide_reads_the_usual(tmp_path, ways):
    usual = write_bif(tmp_path / "usual.bif", core(512, 1024), overlap=16)
    path = write_bif(tmp_path / "a.bif", core(512, 1024), ways, overlap=16)
    with pytest.raises(openslide.OpenSlideError):
        openslide.OpenSlide(path)
    assert error(whole(path), whole(usual)) < 1
    assert error(whole(path, 1), whole(usual, 1)) < 1
    assert (slide_info(path).mpp, slide_info(path).objective) == (0.5, 20)


@pytest.mark.parametrize(
    "fault",
    [
        {"confidence": 0},
        {"ways": ("RIGHT", None)},  # OpenSlide gives it a negative height
        {"second_at": (1_900_000, 1_900_000)},
        {"ways": ("LEFT", "UP"), "overlap": 900},
        {"ways": ("LEFT", "UP"), "second_at": (0, 10**12)},
    ],
)
def test_an_absurd_bif_is_refused_at_once(tmp_path, fault):
    with pytest.raises(SlideError, match=r"claim.*copy or export the slide again"):
        Slide(write_bif(tmp_path / "a.bif", core(512, 1024), **fault))


def test_a_leica_overview_need_not_cover_the_glass(tmp_path):
    usual, path = (write_scn(tmp_path / f"{inset}.scn", CORE, inset) for inset in (0, 1000))
    for level in (0, 1):
        assert np.array_equal(whole(path, level), whole(usual, level))
    with Slide(path) as slide:
        assert (slide.pixel_size.x, slide.source.other_regions) == (0.5, 0)
        assert np.array_equal(slide.source.read_side_picture("macro"), shrunk(CORE, 4))


@pytest.mark.parametrize("compression", ["uncompressed:", "zstd0:", "zstd1:"])
def test_czi_scenes_lie_in_their_places_on_white(tmp_path, compression):
    places = [{"location": (-901, -33), "scene": 0}, {"location": (0, 100), "scene": 1}]
    path = write_czi(tmp_path / "a.czi", [(CORE, place) for place in places], compression)
    expected = np.full((653, 1201, 3), 255, np.uint8)
    expected[:520, :300] = expected[133:, 901:] = CORE
    assert np.array_equal(whole(path), expected)
    assert slide_info(path).mpp == 0.5


def test_czi_scenes_that_lie_on_each_other_are_counted(tmp_path):
    path = write_czi(tmp_path / "a.czi", [(CORE, {"scene": 0}), (CORE[:99] // 2, {"scene": 1})])
    assert np.array_equal(whole(path), CORE)
    with Slide(path) as slide:
        assert slide.source.other_regions == 1


@pytest.mark.parametrize("step", [2, 3])
def test_a_czi_pyramid_in_jpeg_xr(tmp_path, step):
    picture = core(360, 540)
    levels = {factor: shrunk(picture, factor) for factor in (1, step, step**2)}
    path = write_czi_pyramid(tmp_path / "a.czi", levels, (-7001, -55))
    for number, level in enumerate(levels.values()):
        assert error(whole(path, number), level) < 0.5


def test_czi_fluorescence_has_its_names_colours_and_middle_plane(tmp_path):
    blocks = [
        (plane.astype("u2") + 9 * abs(z - 1), {"plane": {"C": channel, "Z": z}})
        for channel, plane in enumerate(MARKERS)
        for z in range(3)
    ]
    colours = [(255, 128, 0), (0, 255, 0), (0, 0, 255)]
    shown = {
        n: czi.ChannelDisplaySettingsDataClass(True, czi.TintingMode.Color, czi.Rgb8Color(*c), 0, 1)
        for n, c in enumerate(colours)
    }
    names = dict(enumerate(NAMES))
    path = write_czi(tmp_path / "a.czi", blocks, channel_names=names, display_settings=shown)
    assert channels_of(path)[:2] == (NAMES, colours)


@pytest.mark.parametrize(
    ("name", "maker"),
    [("a.vsi", "Olympus"), ("a.iSyntax", "Philips"), ("a.kfb", "KFBIO"), ("a.nd2", "Nikon")],
)
def test_an_unreadable_format_is_listed_and_named_until_it_is_converted(tmp_path, name, maker):
    tifffile.imwrite(tmp_path / name, CORE[:9])
    assert find_slides(tmp_path) == [tmp_path / name]
    with pytest.raises(SlideError, match=f"{maker}.*To convert it"):
        Slide(tmp_path / name)
    converted = write_ome(tmp_path / "a.ome.tif", CORE[:9], 0.5)
    assert find_slides(tmp_path) == [converted]


def test_dicom_files_with_no_extension_are_one_slide(tmp_path):
    files = [write_dicom(tmp_path / f"IM{n}", shrunk(CORE, n), n) for n in (1, 2)]
    (tmp_path / "README").write_text("not a slide")
    assert find_slides(tmp_path) == files[:1]
    assert parts_of(files[1]) == files
    assert error(whole(tmp_path), CORE) < 2


def test_the_parts_of_a_slide_in_several_files(tmp_path):
    names = ["a.mrxs", "a/Data0000.dat", "a/Slidedat.ini", "b(1,0).jpg", "b.jpg", "b.opt", "b.vms"]
    (tmp_path / "a").mkdir()
    for name in [*names, "a/Thumbs.db", "c.jpg"]:
        (tmp_path / name).touch()
    fields = "ImageFile=b.jpg\r\nImageFile(1,0)=b(1,0).jpg\r\nOptimisationFile=b.opt\r\n"
    (tmp_path / "b.vms").write_text(f"[Virtual Microscope Specimen]\r\n{fields}")
    assert parts_of(tmp_path / "a.mrxs") == sorted(tmp_path / name for name in names[:3])
    assert parts_of(tmp_path / "b.vms") == sorted(tmp_path / name for name in names[3:])


def test_only_the_first_use_of_a_library_runs_alone():
    library, first_done, together = object(), threading.Event(), threading.Barrier(3, timeout=10)
    arrivals = []

    def use(_):
        with first_use(library):
            arrivals.append(first_done.is_set())
            if len(arrivals) == 1:
                first_done.wait(0.05)
                first_done.set()
            else:
                together.wait()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))
    assert arrivals == [False, True, True, True]
