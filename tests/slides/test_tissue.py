import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scanner_files import shrunk
from support import noise, restained, write_slide

from napari_tsor import make_phantom
from napari_tsor.errors import RefusedError
from napari_tsor.prostate.findings.attention import AttentionMap
from napari_tsor.prostate.inference.trim_glass import Window
from napari_tsor.slides import tissue as tissue_module
from napari_tsor.slides.screening import doubts_about, screen
from napari_tsor.slides.slide import Slide
from napari_tsor.slides.stain import glass_colour
from napari_tsor.slides.tissue import Grid, find_tissue

GRID = Grid(1.94, 256)
RAW = {"compression": None, "compressionargs": None}
PENS = {
    "black": (25, 25, 30),
    "blue": (35, 45, 160),
    "green": (20, 130, 90),
    "red": (210, 30, 40),
    "purple": (120, 50, 160),
    "pink": (240, 120, 190),
}


def tissue_of(path):
    slide = Slide(path)
    return screen(slide, slide.pixel_size, GRID)


def found(tissue, shape):
    """Return the tissue mask at 1.94 microns per pixel, from the slide's corner."""
    values, _ = AttentionMap.of(tissue, tissue.shares).render()
    mask = np.kron(~np.isnan(values), np.ones((4, 4), bool))
    return np.pad(mask, ((0, shape[0]), (0, shape[1])))[: shape[0], : shape[1]]


def with_margin(phantom):
    """Return the phantom with 600 rows of glass below it, and where its tissue is."""
    image = np.pad(phantom.image, ((0, 600), (0, 0), (0, 0)), mode="edge")
    return image, np.pad(phantom.pattern_map > 0, ((0, 600), (0, 0)))


def solid(image, truth):
    """Return the tissue without its lumina, which may or may not be counted."""
    return truth & (image[..., 1] < 0.85 * image[0, 0, 1])


@pytest.mark.parametrize("strength", [1.0, 0.4, 0.15])
@pytest.mark.parametrize("glass", [(255, 255, 255), (236, 228, 234), (238, 232, 205)])
def test_tissue_is_kept_however_pale_and_whatever_the_glass(tmp_path, phantom, strength, glass):
    image = (np.minimum(phantom.image / phantom.image[0, 0], 1) ** strength * glass).astype("u1")
    mask = found(tissue_of(write_slide(tmp_path / "a.tiff", image)), image.shape)
    truth = phantom.pattern_map > 0
    assert mask[solid(phantom.image, truth)].mean() > 0.99
    assert (mask & ~truth).sum() < 0.05 * truth.sum()


def test_dense_blue_tumour_is_not_taken_for_ink(tmp_path):
    phantom = make_phantom(5, 5002, length_mm=3)
    tumour = phantom.pattern_map == 5
    blue = (restained(phantom.image, "haematoxylin", None) / 245) ** 3 * 245
    image = np.where(tumour[..., None], blue.astype(np.uint8), phantom.image)
    mask = found(tissue_of(write_slide(tmp_path / "a.tiff", image)), image.shape)
    assert np.median(image[tumour][:, 1]) < 90
    assert mask[solid(image, tumour)].mean() > 0.98


@pytest.mark.parametrize("pen", PENS)
def test_a_pen_mark_on_the_glass_is_left_out(tmp_path, phantom, pen):
    image, truth = with_margin(phantom)
    row = len(image) - 300
    cv2.line(image, (150, row), (image.shape[1] - 150, row + 60), PENS[pen], 220, cv2.LINE_AA)
    tissue = tissue_of(write_slide(tmp_path / "a.tiff", image))
    mask = found(tissue, image.shape)
    assert not mask[-550:].any()
    assert mask[solid(image, truth)].mean() > 0.99
    assert doubts_about(tissue, reads_benign=True) == []


@pytest.mark.parametrize("pen", ["black", "blue", "green"])
def test_ink_across_the_core_is_hidden_from_the_model_and_reported(tmp_path, phantom, pen):
    image = phantom.image.copy()
    y, x = np.argwhere(phantom.pattern_map).mean(axis=0)
    rows, columns = np.indices(image.shape[:2])
    ink = np.hypot(rows - y, columns - x) < 210
    image[ink] = image[ink] * np.divide(PENS[pen], 255)
    tissue = tissue_of(write_slide(tmp_path / "a.tiff", image))
    assert found(tissue, image.shape)[ink].mean() < 0.03
    assert "Ink or pen covers" in doubts_about(tissue)[0]
    seen = np.stack([tissue.patch(index) for index in range(len(tissue.cells))])
    assert (seen[..., :2].max(axis=-1) < 30).mean() < 0.002


@pytest.fixture(scope="module")
def long_benign():
    return make_phantom(0, 5003, length_mm=12)


@pytest.mark.parametrize("place", ["middle", "tip"])
@pytest.mark.parametrize(("cover", "microns"), [("black", 200), ("green", 700), ("blue", 1100)])
def test_a_benign_slide_is_doubted_for_any_dot_on_its_tissue(
    tmp_path, long_benign, place, cover, microns
):
    image, points = long_benign.image.copy(), np.argwhere(long_benign.pattern_map)
    x = int(np.median(points[:, 1])) if place == "middle" else points[:, 1].min() + 30
    centre = (int(x), int(points[points[:, 1] == x, 0].mean()))
    cv2.circle(image, centre, round(microns / 2 / 1.94), PENS[cover], -1, cv2.LINE_AA)
    tissue = tissue_of(write_slide(tmp_path / "a.tiff", image))
    assert "Ink" in " ".join(doubts_about(tissue, reads_benign=True))


@pytest.fixture(scope="module")
def benign():
    """Return a benign core at 7.76 microns per pixel, and the (x, y) of its middle."""
    phantom = make_phantom(0, 5003, length_mm=5)
    points = np.argwhere(phantom.pattern_map[::4, ::4])
    x = int(np.median(points[:, 1]))
    image = np.pad(phantom.image, ((0, 600), (0, 0), (0, 0)), mode="edge")
    return shrunk(image, 4), (x, int(points[points[:, 1] == x, 0].mean()))


def unseen_mm2(folder, image, glass=None):
    with Slide(write_slide(folder / "a.tiff", image.astype(np.uint8), 7.76, [1])) as slide:
        return find_tissue(slide, slide.pixel_size, GRID, glass or glass_colour(image)).unseen_mm2


@pytest.mark.parametrize(
    "colour", [(200, 200, 200), (228, 228, 228), (248, 244, 226), (248, 220, 235)]
)
def test_a_pale_dot_is_unseen_on_tissue_and_not_on_glass(tmp_path, benign, colour):
    image, (x, y) = benign
    on_tissue = cv2.circle(image.copy(), (x, y), 45, colour, -1)
    assert unseen_mm2(tmp_path, on_tissue) == pytest.approx(np.pi * 0.35**2, rel=0.15)
    assert unseen_mm2(tmp_path, cv2.circle(image.copy(), (x, len(image) - 60), 45, colour, -1)) == 0


@pytest.mark.parametrize("cover", ["black tile", "white tile", "blur", "highlighter", "bubble"])
def test_other_covers_on_a_core_are_unseen(tmp_path, benign, cover):
    image, (x, y) = benign[0].copy(), benign[1]
    band = np.s_[:, x - 32 : x + 32]
    if cover == "bubble":
        cv2.circle(image, (x, y), 45, (70, 70, 70), 16)
    else:
        image[band] = {
            "black tile": 0,
            "white tile": 255,
            "blur": cv2.GaussianBlur(image, (0, 0), 5)[band],
            "highlighter": image[band] * (1, 0.98, 0.6),
        }[cover]
    assert unseen_mm2(tmp_path, image) > 0.1


def test_a_dot_that_leaves_only_a_corner_of_a_fragment_is_unseen(tmp_path, benign):
    image, (x, _) = benign[0].copy(), benign[1]
    y = len(image) - 60
    image[y - 6 : y + 6, x : x + 30] = noise(12, 30)[..., :1] // 8 + (190, 110, 170)
    image[y - 30 : y + 30, x + 7 : x + 67] = PENS["black"]
    assert unseen_mm2(tmp_path, image) > 0.2


def test_uneven_light_grey_lumina_and_the_edge_of_the_scan_hide_nothing(tmp_path, benign):
    image, (x, y) = benign
    shaded = (image * np.linspace(1, 0.87, image.shape[1])[:, None]).astype(np.uint8)
    assert unseen_mm2(tmp_path, shaded) == 0
    assert unseen_mm2(tmp_path, image[:, :x]) == 0
    whitened = np.where(image[..., 1:2] > 240, 255, image).astype(np.uint8)
    cv2.circle(whitened, (x, y), 15, (220, 215, 215), -1)
    assert unseen_mm2(tmp_path, whitened, (255, 255, 255)) == 0


def test_black_unscanned_area_is_neither_tissue_nor_fluorescence(tmp_path, phantom):
    image = np.pad(phantom.image, ((0, 2000), (0, 1500), (0, 0)))
    plain = tissue_of(write_slide(tmp_path / "plain.tiff", phantom.image))
    assert np.array_equal(tissue_of(write_slide(tmp_path / "a.tiff", image)).masks, plain.masks)


def test_blocks_leave_no_seams(phantom_file, monkeypatch):
    whole = tissue_of(phantom_file)
    monkeypatch.setattr(tissue_module, "_BLOCK_PX", 128)
    assert np.array_equal(found(tissue_of(phantom_file), (4000, 4000)), found(whole, (4000, 4000)))


@pytest.fixture(scope="module")
def fine():
    return make_phantom(2, 5001, mpp=0.485, length_mm=2).image


@pytest.mark.parametrize(
    ("mpp", "factors"),
    [
        ((0.485, 0.485), (1, 4, 16)),
        ((0.6, 0.6), (1,)),
        ((0.7, 0.62), (1, 2, 4)),
        ((1.0, 1.0), (1, 4)),
    ],
)
def test_any_scanner_gives_the_same_patches(tmp_path, fine, mpp, factors):
    def scanned(size, factors):
        image = cv2.resize(
            fine, None, fx=0.485 / size[0], fy=0.485 / size[1], interpolation=cv2.INTER_AREA
        )
        tissue = tissue_of(write_slide(tmp_path / f"{size}.tiff", image, size, factors, **RAW))
        full = np.flatnonzero(tissue.shares > 0.3)
        return {tuple(tissue.cells[index]): tissue.patch(index) for index in full}

    expected, patches = scanned((1.94, 1.94), (1, 4)), scanned(mpp, factors)
    assert patches.keys() == expected.keys()
    for cell, patch in patches.items():
        assert np.corrcoef(patch.ravel(), expected[cell].ravel())[0, 1] > 0.97


def test_refusals_name_their_cause(tmp_path, phantom):
    glass = np.random.default_rng(0).normal(243, 1.5, phantom.image.shape).astype(np.uint8)
    pen = cv2.circle(glass.copy(), (600, 500), 300, PENS["blue"], 120)
    nuclei = np.zeros_like(glass)
    nuclei[..., 2] = 255 - phantom.image[..., 0]
    speck = glass.copy()
    y, x = np.argwhere(phantom.pattern_map).mean(axis=0).astype(int)
    speck[:150, :150] = phantom.image[y : y + 150, x : x + 150]
    red, blue = (restained(phantom.image, dye, dye) for dye in ("eosin", "aniline blue"))
    trichrome = np.where(cv2.blur(phantom.image, (9, 9))[..., :1] < 170, red, blue)
    other_stain = "other than H&E|another stain"
    refusals = [
        (glass, 1.94, "looks blank"),
        (np.full_like(glass, 255), 1.94, "looks blank"),
        (pen, 1.94, "only ink and pen"),
        (speck, 1.94, "at least 0.2 mm²"),
        (nuclei, 1.94, "fluorescence"),
        (255 - phantom.image, 1.94, "fluorescence"),
        (restained(phantom.image, "haematoxylin", None), 1.94, other_stain),
        (restained(phantom.image, "haematoxylin", "dab"), 1.94, other_stain),
        (trichrome, 1.94, other_stain),
        (skimage.data.immunohistochemistry(), 1.94, other_stain),
        (phantom.image[..., [1, 1, 1]], 1.94, other_stain),
        (phantom.image, None, "no pixel size"),
        (phantom.image, 352.8, r"impossible pixel size \(352.8"),
        (phantom.image, 4.0, "too coarse"),
    ]
    for number, (image, mpp, cause) in enumerate(refusals):
        with pytest.raises(RefusedError, match=cause):
            tissue_of(write_slide(tmp_path / f"{number}.tiff", image, mpp, [1], **RAW))
    tifffile.imwrite(tmp_path / "channels.ome.tif", np.ones((5, 64, 64), np.uint16))
    with pytest.raises(RefusedError, match="fluorescence"):
        tissue_of(tmp_path / "channels.ome.tif")


def test_real_tissue_agrees_with_the_published_mask(panda_slide):
    labels = tifffile.imread(panda_slide.with_stem(f"{panda_slide.stem}_mask"), key=1)[..., 0]
    mask, truth = found(tissue_of(panda_slide), labels.shape), labels > 0
    # The published outline is loose: it takes in a rim of glass.
    stained = tifffile.imread(panda_slide, key=1)[..., 1] < 215
    assert mask[truth & stained].mean() > 0.99
    assert mask[labels >= 3].all()
    assert truth[mask].mean() > 0.99


def test_real_ink_is_left_out(real_data):
    for prefix in ("7fdda19f", "80c676be"):
        (path,) = (real_data / "prostate/biopsies").glob(f"{prefix}*.tiff")
        image = tifffile.imread(path).astype(int)
        ink = image[..., 1] - image[..., 0] > 25
        assert ink.sum() > 5000
        assert found(tissue_of(path), image.shape)[ink].mean() < 0.08


@given(st.lists(st.tuples(st.integers(0, 63), st.integers(0, 63)), min_size=1, max_size=4))
def test_trimming_loses_no_tissue(points):
    mask = np.zeros((64, 64), bool)
    mask[tuple(np.transpose(points))] = True
    patch = np.kron(mask, np.ones((4, 4), np.uint8))[..., None].repeat(3, axis=2)
    cut_patch, cut_mask = Window.around(mask).cut(patch, mask)
    assert cut_mask.sum() == mask.sum()
    assert np.array_equal(cut_patch[::4, ::4, 0], cut_mask)
    if len(points) == 1:
        assert cut_patch.shape == (64, 160, 3)
