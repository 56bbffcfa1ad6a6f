"""The map as the model makes it."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, write_slide

from napari_tsor import make_phantom
from napari_tsor.progress import ignore
from napari_tsor.prostate.config import JobConfig
from napari_tsor.prostate.findings.corrections import Corrections
from napari_tsor.prostate.findings.statement import describe_region, statement
from napari_tsor.prostate.inference.loaded_model import LoadedModel, warm_loaded_model
from napari_tsor.prostate.inference.trim_glass import Window
from napari_tsor.prostate.outputs import pictures
from napari_tsor.slides.files import SYNTHETIC_MARK


@pytest.fixture(scope="module")
def grade_with(demo):
    grader = warm_loaded_model(demo.model, "cpu", False, ignore)
    return lambda path, **options: grader.grade(path, JobConfig(), **options)


@pytest.fixture(scope="module")
def four_three(tmp_path_factory):
    phantom = make_phantom(3, 5001, length_mm=4)
    path = tmp_path_factory.mktemp("map") / "a.tiff"
    return phantom, write_slide(path, phantom.image, description=SYNTHETIC_MARK)


def ring_around(phantom, pattern):
    mask = cv2.dilate((phantom.pattern_map == pattern).view(np.uint8), np.ones((41, 41)))
    return (cv2.convexHull(cv2.findNonZero(mask)).reshape(-1, 2) * phantom.mpp).tolist()


@given(*[st.integers(0, 63)] * 4)
def test_trimmed_features_return_to_their_place(top, left, height, width):
    mask = np.zeros((64, 64), bool)
    mask[top : top + height + 1, left : left + width + 1] = True
    window, places = Window.around(mask), np.indices((8, 8), np.float32).transpose(1, 2, 0).copy()
    features, _ = window.cut(places, mask)
    tissue = mask.reshape(8, 8, 8, 8).any(axis=(1, 3))
    assert np.array_equal(window.restore(features, 8)[tissue], places[tissue])


def test_the_map_shows_the_patterns_where_they_are(grade_with, four_three):
    phantom, path = four_three
    result = grade_with(path)
    assert result.findings.pattern_map.cell_um <= 64
    picture, _ = result.findings.pattern_map.render()
    truth = phantom.pattern_map[2::4, 2::4][: len(picture), : picture.shape[1]]
    picture = picture[: len(truth), : truth.shape[1]]
    assert np.mean((picture == truth)[picture > 0]) > 0.92
    assert np.mean(picture[truth == 0] > 0) < 0.02

    x, y = np.divide(result.findings.foci[0].centre, phantom.mpp).astype(int)
    assert phantom.pattern_map[y, x] == 4
    (caption, patch), *_ = pictures.key_patches(result, side=258)
    assert caption.startswith("Pattern 4")
    true_patch = cv2.getRectSubPix(phantom.image, (258, 258), (float(x), float(y)))
    small = [cv2.resize(one, (16, 16), interpolation=cv2.INTER_AREA) for one in (patch, true_patch)]
    assert np.corrcoef(small[0][..., 1].ravel(), small[1][..., 1].ravel())[0, 1] > 0.9
    bare, mapped = (pictures.overview(result, 400, with_map=flag) for flag in (False, True))
    assert max(bare.shape) <= 400
    assert np.mean(bare[np.abs(mapped.astype(int) - bare).max(axis=2) > 30][:, 1] < 235) > 0.8


def test_excluding_and_grading_a_region_change_the_grade(grade_with, four_three):
    phantom, path = four_three
    three = ring_around(phantom, 3)
    assert statement(grade_with(path)).score_text == "Gleason 4+3 = 7"
    without = grade_with(path, corrections=Corrections(exclusions=[three]))
    assert (without.isup, statement(without).score_text) == (4, "Gleason 4+4 = 8")
    centre = np.mean(three, axis=0)
    alone = grade_with(path, region=(centre + 0.75 * (three - centre)).tolist())
    assert "Grade group 1. Gleason 3+3" in describe_region(alone)
    glass = grade_with(path, region=((0, 0), (90, 0), (0, 90)))
    assert "less than 0.05 mm² of tissue in the region" in describe_region(glass)


def test_a_second_section_of_a_core_is_not_added(grade_with, four_three, tmp_path):
    phantom = four_three[0]
    mirrored = cv2.resize(phantom.image[::-1], None, fx=1.03, fy=0.98) ** 1.2 / 250**0.2
    other = make_phantom(3, 5002, length_mm=4).image
    parts = [phantom.image, np.minimum(mirrored, 250).astype(np.uint8), other]
    image = np.full((max(map(len, parts)), sum(p.shape[1] + 600 for p in parts), 3), 250, np.uint8)
    left = 0
    for part in parts:
        image[: len(part), left : left + part.shape[1]] = np.minimum(part * (250 / part[0, 0]), 255)
        left += part.shape[1] + 600
    findings = grade_with(
        write_slide(tmp_path / "a.tiff", image, description=SYNTHETIC_MARK)
    ).findings
    first, second, third = sorted(findings.cores, key=lambda core: core.anchor)
    assert (first.repeat_of, second.repeat_of) in ((second.number, None), (None, first.number))
    assert third.repeat_of is None
    assert findings.totals.length_mm == pytest.approx(8, abs=0.3)


def test_a_model_of_format_1_maps_a_specimen_that_gets_no_score():
    stored = FIXTURES / "model-format-1"
    result = LoadedModel(stored, "cpu").grade(
        stored / "synthetic.tiff", JobConfig(specimen="other")
    )
    assert (result.status, result.isup, result.findings.cores) == ("refused", None, ())
    found = result.findings.pattern_map
    assert found.cell_um <= 64
    assert found.areas_mm2.sum() == pytest.approx(result.tissue_mm2, rel=0.05)
