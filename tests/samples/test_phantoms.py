import cv2
import numpy as np
import openslide
import pytest

from napari_tsor.samples.phantom import make_phantom, write_phantom
from napari_tsor.slides.files import SYNTHETIC_MARK

SCORES = {
    0: {(0, 0)},
    1: {(3, 3)},
    2: {(3, 4)},
    3: {(4, 3)},
    4: {(4, 4), (3, 5), (5, 3)},
    5: {(4, 5), (5, 4), (5, 5)},
}


def absorbance(phantom):
    return -np.log(phantom.image[phantom.pattern_map > 0] / phantom.image[0, 0])


def test_the_same_arguments_give_the_same_phantom():
    first, second = (make_phantom(3, 7, length_mm=1.5) for _ in range(2))
    assert np.array_equal(first.image, second.image)
    assert np.array_equal(first.pattern_map, second.pattern_map)
    assert first.cores == second.cores


def test_grades_and_seeds_share_no_layout():
    pairs = [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert len({make_phantom(*pair, mpp=3.88).cores[0].length_mm for pair in pairs}) == len(pairs)


@pytest.mark.parametrize("isup", SCORES)
@pytest.mark.parametrize(("seed", "length_mm"), [(0, None), (1, 2), (2, 1)])
def test_the_score_is_true_of_the_pattern_map(isup, seed, length_mm):
    phantom = make_phantom(isup, seed, length_mm=length_mm)
    assert phantom.isup == isup
    assert phantom.gleason in SCORES[isup]
    assert phantom.pattern_map.shape == phantom.image.shape[:2]
    areas = np.bincount(phantom.pattern_map.ravel(), minlength=6)
    assert set(np.flatnonzero(areas)) == {0, 1, *phantom.gleason}
    primary, secondary = phantom.gleason
    if primary != secondary:
        assert 0.18 < areas[secondary] / areas[3:].sum() < 0.42
    (core,) = phantom.cores
    tumour_share = areas[3:].sum() / areas[1:].sum()
    assert core.tumour_mm / core.length_mm == pytest.approx(tumour_share, abs=0.13)


def test_the_pattern_map_lies_on_the_architecture_it_names():
    phantom = make_phantom(5, 2)
    assert set(phantom.gleason) == {4, 5}
    lumen = phantom.image[..., 1] > 225
    glass, cribriform, sheets = (lumen[phantom.pattern_map == label].mean() for label in (0, 4, 5))
    assert glass > 0.999
    assert cribriform > 0.05
    assert sheets < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_cores_lie_apart_and_are_as_long_as_stated(seed):
    phantom = make_phantom(2, seed, cores=2, mpp=3.88)
    tissue = (phantom.pattern_map > 0).astype(np.uint8)
    outlines, _ = cv2.findContours(tissue, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    measured = []
    for outline in outlines:
        if cv2.contourArea(outline) < 100:
            continue
        # The centre line joins the middles of slices cut across the core's main axis.
        rows, columns = np.nonzero(cv2.fillPoly(np.zeros_like(tissue), [outline], 1))
        points = np.column_stack([columns, rows]) * phantom.mpp / 1000
        along, across = (points @ np.linalg.eigh(np.cov(points.T))[1][:, ::-1]).T
        area, edges = np.histogram(along, 12)
        middles = np.histogram(along, edges, weights=across)[0] / area
        slopes = np.diff(middles[1:-1]) / (edges[1] - edges[0])
        measured.append(np.ptp(along) * np.hypot(1, slopes).mean())
    stated = [core.length_mm for core in phantom.cores]
    assert sorted(measured) == pytest.approx(sorted(stated), rel=0.03)


def test_a_fine_phantom_averages_down_to_the_coarse_one():
    coarse, fine = (make_phantom(3, 1, mpp=mpp, length_mm=2) for mpp in (1.94, 0.97))
    averaged = cv2.resize(fine.image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert fine.cores == coarse.cores
    assert cv2.absdiff(averaged, coarse.image)[coarse.pattern_map > 0].mean() < 1


def test_stain_varies_but_stays_haematoxylin_and_eosin():
    pixels = [absorbance(make_phantom(0, seed, length_mm=1)) for seed in range(8)]
    _, green, blue = np.array([np.median(slide, axis=0) for slide in pixels]).T
    assert green.max() / green.min() > 1.2
    assert np.ptp(blue / green) > 0.05
    for slide in pixels:
        assert (slide[slide.max(axis=1) > 0.1].argmax(axis=1) == 1).all()


@pytest.mark.parametrize("mpp", [1.94, 0.485])
def test_openslide_reads_a_written_phantom(tmp_path, mpp):
    phantom = make_phantom(1, 0, mpp=mpp, length_mm=1)
    path = tmp_path / "phantom.tiff"
    write_phantom(phantom, path)
    assert list(tmp_path.iterdir()) == [path]
    with openslide.OpenSlide(path) as slide:
        assert slide.properties["openslide.vendor"] == "generic-tiff"
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(mpp)
        assert SYNTHETIC_MARK in slide.properties["tiff.ImageDescription"]
        assert slide.level_downsamples == (1, 4, 16)
        pixels = np.array(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
    assert cv2.absdiff(pixels, phantom.image)[phantom.pattern_map > 0].mean() < 5


@pytest.mark.parametrize(
    ("name", "value"),
    [("isup", 6), ("seed", -1), ("mpp", 0), ("mpp", np.nan), ("cores", 0), ("length_mm", 0)],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make_phantom(**{"isup": 1, "seed": 0, name: value})
