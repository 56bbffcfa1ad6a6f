"""Cores, lengths and scores on shapes whose true values follow from geometry."""

import json
import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import CELL_UM, across, made_up_map, made_up_result, strip
from support import FIXTURES

from napari_tsor import SlideResult
from napari_tsor.prostate.findings import codec
from napari_tsor.prostate.findings.conclusion import corrected, needs_regrading
from napari_tsor.prostate.findings.corrections import Corrections, Length, Repeat
from napari_tsor.prostate.findings.measure import measure
from napari_tsor.prostate.findings.needle_score import needle_score, plausible_grades
from napari_tsor.prostate.findings.pattern_map import COLOURS
from napari_tsor.prostate.findings.statement import statement
from napari_tsor.prostate.inference.predict_map import cleaned
from napari_tsor.prostate.model_card import MapCard
from napari_tsor.prostate.training.heads.map_limits import best_limits
from napari_tsor.slides.source import PixelSize

UPPER, LOWER = strip((500, 1000), (8500, 1000)), strip((500, 2500), (7500, 2500))
ZONES = [(3, across(1000, 4000)), (4, across(6000, 7000))]
POINTS = st.tuples(*[st.integers(800, 5000)] * 2)
LINES = st.lists(POINTS, min_size=2, max_size=4)
STORED = FIXTURES / "result-format-1.bin"


@pytest.fixture(scope="module")
def two_cores():
    return made_up_result(2, [UPPER, LOWER], ZONES)


def lengths(findings):
    return [core.length_mm for core in findings.cores]


def cores_of(*tissue, **corrections):
    return measure(made_up_map(tissue), Corrections(**corrections))


@pytest.mark.parametrize(
    ("amounts", "score"),
    [
        ((0, 0, 0), "0+0"),
        ((1, 0, 0), "3+3"),
        ((98, 2, 0), "3+4"),
        ((2, 98, 0), "4+4"),
        ((5, 95, 0), "4+3"),
        ((60, 39, 1), "3+5"),
        ((30, 68, 2), "4+5"),
        ((30, 10, 60), "5+4"),
        ((30, 2, 68), "5+3"),
        ((2, 2, 96), "5+5"),
        ((50, 50, 0), "4+3"),
    ],
)
def test_the_needle_biopsy_rule(amounts, score):
    assert str(needle_score(amounts)) == score


@given(st.lists(st.floats(0.001, 1), min_size=6, max_size=6), st.integers(0, 5))
def test_the_plausible_range_is_the_shortest_with_nine_tenths(weights, isup):
    chances = np.divide(weights, sum(weights))
    low, high = plausible_grades(chances.tolist(), isup)
    assert low <= isup <= high
    assert chances[low : high + 1].sum() >= 0.9 - 1e-9
    shorter = (
        chances[start : start + high - low] for start in range(isup + 1 - high + low, isup + 1)
    )
    assert all(run.sum() < 0.9 + 1e-9 for run in shorter)


@settings(max_examples=15)
@given(st.floats(0.2, 4.5), st.floats(0, 2 * math.pi), st.floats(6, 14), st.floats(450, 1000))
def test_length_follows_the_curve(bend, turn, length_mm, width):
    """Arcs that bend up to a horseshoe, with tumour in their middle third."""
    arc = 1000 * length_mm / bend * np.exp(1j * (turn + np.linspace(0, bend, 91)))
    points = np.column_stack([arc.real - arc.real.min(), arc.imag - arc.imag.min()]) + 1000
    zones = [(4, strip(*points[30:61], width=1200))]
    (core,) = measure(made_up_map([strip(*points, width=width)], zones), Corrections()).cores
    assert core.length_mm == pytest.approx(length_mm, rel=0.04)
    assert core.tumour_mm == pytest.approx(length_mm / 3, abs=0.15)
    assert not core.tangled or bend / length_mm > 0.6


def test_each_core_is_measured_and_discontinuous_tumour_both_ways(two_cores):
    said = statement(two_cores)
    assert (two_cores.status, said.isup, said.score_text) == ("graded", 2, "Gleason 3+4 = 7")
    number, length, tumour, share, *grades = said.cores[0].cells
    assert (number, length, tumour, grades) == ("1", "8.0 mm", "4.0 mm", ["25%", "0%", "3+4", "2"])
    assert share in ("49%", "50%", "51%")
    assert said.cores[1].remark == "Discontinuous, over 6.0 mm."
    assert (said.totals.length_mm, said.totals.tumour_mm) == pytest.approx((15, 8), abs=0.15)


def test_tumour_in_a_part_of_the_width_has_its_whole_length():
    zones = [(3, shapely.box(2000, 600, 5000, 800)), (3, across(2000, 3000))]
    (core,) = measure(made_up_map([UPPER], zones), Corrections()).cores
    assert core.tumour_mm == pytest.approx(3, abs=0.35)


def test_fragments_in_line_are_one_core_and_crumbs_add_no_length():
    fragments = [strip((a, 1000), (b, 1000)) for a, b in ((500, 4000), (4400, 4900), (5300, 9000))]
    beside, dust = strip((2000, 1600), (2500, 1600), width=200), shapely.box(50, 6000, 300, 6250)
    findings = cores_of(*fragments, beside, dust, LOWER)
    assert lengths(findings) == pytest.approx([7.7, 7], abs=0.15)
    assert len(findings.cores[0].centre_lines) == 3


def test_merging_and_splitting():
    apart = strip((500, 1000), (4000, 1000)), strip((6000, 1000), (9000, 1000))
    assert lengths(cores_of(*apart)) == pytest.approx([3.5, 3], abs=0.1)
    merged = cores_of(*apart, merges=[((900, 1000), (7000, 1000))])
    assert lengths(merged) == pytest.approx([6.5], abs=0.1)
    parted = measure(merged.pattern_map, merged.corrections.cutting([(5000, 0), (5000, 2000)]))
    assert lengths(parted) == lengths(cores_of(*apart))
    split = cores_of(UPPER, cuts=[[(3000, 0), (3000, 2000)]])
    assert lengths(split) == pytest.approx([2.5, 5.5], abs=0.1)
    assert len(cores_of(UPPER, merges=[((900, 1000), (50_000, 0))]).cores) == 1


@pytest.mark.parametrize(
    "other", [((4000, 500), (4000, 8000)), ((500, 4700), (8500, 4700)), ((500, 4000), (8000, 7500))]
)
def test_cores_that_touch_ask_for_review(other):
    result = made_up_result(0, [strip((500, 4000), (8500, 4000)), strip(*other)])
    assert result.status == "review"
    assert "several that touch" in result.reason


@settings(max_examples=25)
@given(
    st.lists(st.tuples(LINES, st.floats(40, 1500)), min_size=1, max_size=5),
    st.builds(
        Corrections,
        merges=st.lists(st.tuples(POINTS, POINTS), max_size=2),
        cuts=st.lists(LINES, max_size=2),
        exclusions=st.lists(st.lists(POINTS, min_size=3, max_size=5), max_size=2),
        specimen=st.just("needle"),
    ),
)
def test_any_tangle_and_any_drawing_can_be_measured(strips, corrections):
    tissue = [shapely.LineString(line).buffer(width / 2) for line, width in strips]
    findings = measure(made_up_map(tissue, ZONES), corrections)
    for core in findings.cores:
        assert 0 <= core.tumour_mm <= core.tumour_span_mm <= core.length_mm
        assert (core.tumour_mm > 0) == any(core.patterns_mm2)
    counted = sum(sum(core.patterns_mm2) for core in findings.cores)
    assert counted == pytest.approx(sum(findings.pattern_map.patterns_mm2), rel=0.05, abs=0.1)


def test_a_corrected_length_holds_for_its_own_core_only(two_cores):
    core = two_cores.findings.cores[0]
    fix = Corrections(lengths=[Length(at=core.anchor, of_mm=core.measured_mm, length_mm=3)])
    first, second = corrected(two_cores, fix).findings.cores
    assert (first.length_mm, first.tumour_mm, first.corrected) == (3, 3, True)
    assert second == two_cores.findings.cores[1]
    merged = corrected(two_cores, fix.adding(merges=(core.anchor, second.anchor)))
    assert lengths(merged.findings) == pytest.approx([15], abs=0.15)
    assert "corrected length is not used" in statement(merged).extent


def test_marked_sections_count_once_and_the_worst_stands(two_cores):
    result = made_up_result(2, [UPPER, LOWER], [ZONES[0], (4, shapely.box(6000, 2000, 7000, 3000))])
    marks = Corrections(repeats=[Repeat(at=(900, 1000), of=(900, 2500))])
    findings = corrected(result, marks).findings
    assert [core.repeat_of for core in findings.cores] == [2, None]
    assert (findings.totals.cores, findings.totals.tumour_mm) == (1, findings.cores[1].tumour_mm)
    apart = marks.adding(repeats=Repeat(at=(900, 1000), of=None))
    assert corrected(result, apart).findings.totals == result.findings.totals


@pytest.mark.parametrize(
    ("isup", "zones", "headline"),
    [
        (3, ZONES, "Unsettled: grade group 2 or 3"),
        (0, ZONES, "Unsettled: benign or grade group 2"),
        (4, [], "Unsettled: benign or grade group 4"),
    ],
)
def test_a_contradictory_pair_is_never_printed(isup, zones, headline):
    result = made_up_result(isup, [UPPER], zones)
    said = statement(result)
    assert (result.status, said.headline, said.isup, said.gleason) == (
        "review",
        headline,
        None,
        None,
    )
    assert said.cores[0].cells[-2:] == ("review", "–")
    assert said.plausible == tuple(sorted((isup, 2 if zones else 0)))


def test_other_specimens_get_the_map_and_no_score():
    result = made_up_result(2, [shapely.box(500, 500, 7500, 4500)], ZONES)
    assert (result.status, result.isup, result.p_cancer) == ("refused", None, None)
    assert (statement(result).cores, [focus.pattern for focus in result.findings.foci]) == (
        (),
        [4, 3],
    )
    assert statement(corrected(result, Corrections(specimen="needle"))).isup == 2


def test_an_exclusion_leaves_no_stale_grade(two_cores):
    bow_tie = Corrections(exclusions=[[(5000, 0), (7500, 3000), (7500, 0), (5000, 3000)]])
    assert needs_regrading(two_cores, bow_tie)
    stale = corrected(two_cores, bow_tie)
    assert (stale.isup, statement(stale).gleason) == (None, None)
    assert stale.findings.totals.pattern_share(4) < two_cores.findings.totals.pattern_share(4)
    assert corrected(stale, Corrections()) == two_cores


def test_specks_do_not_change_the_score_and_their_limit_is_learned():
    specks = [(5, shapely.box(2000, 900, 2250, 1150)), (4, shapely.box(6000, 900, 6150, 1050))]
    found = made_up_map([UPPER], [ZONES[0], *specks])
    assert str(needle_score(found.patterns_mm2)) == "3+5"
    findings = measure(cleaned(found, MapCard()), Corrections())
    assert str(findings.totals.map_score) == "3+3"
    assert [(focus.pattern, focus.counted) for focus in findings.foci] == [(3, True), (4, False)]
    assert best_limits([found], [1], MapCard()).smallest_pattern_mm2 == 0.1
    assert best_limits([found], [4], MapCard()).smallest_pattern_mm2 == 0.05


def test_a_speck_of_tumour_on_a_benign_slide_asks_for_review():
    result = made_up_result(0, [UPPER], [(3, shapely.box(6000, 900, 6150, 1050))])
    reading = replace(result.reading, pattern_map=cleaned(result.reading.pattern_map, MapCard()))
    result = corrected(replace(result, reading=reading), Corrections())
    assert (result.status, statement(result).isup) == ("review", 0)
    assert "too small to be measured" in result.reason


def test_polygons_and_picture_lie_on_the_tissue():
    lumen = shapely.Point(2500, 1000).buffer(200)
    found = made_up_map([UPPER - lumen], ZONES)
    (three,) = (shape for pattern, shape in found.polygons(PixelSize(0.5, 0.25)) if pattern == 3)
    true = shapely.affinity.scale((UPPER - lumen) & ZONES[0][1], 2, 4, origin=(0, 0))
    assert (three & true).area / (three | true).area > 0.95
    picture, mpp = found.render()
    assert mpp == CELL_UM / 8
    places = ((2500, 1000), (1500, 660), (1500, 640), (6500, 1000), (5000, 1000))
    assert [picture[int(y / mpp), int(x / mpp)] for x, y in places] == [0, 3, 0, 4, 1]


@pytest.mark.parametrize(
    "sight",  # Machado, Oliveira and Fernandes (2009), on linear RGB
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
)
def test_the_colours_stay_apart_for_colour_blind_readers(sight):
    from scipy.spatial.distance import pdist
    from skimage.color import rgb2lab

    seen = np.clip((np.array(list(COLOURS.values())) / 255) ** 2.2 @ np.transpose(sight), 0, 1)
    assert pdist(rgb2lab(seen ** (1 / 2.2))).min() > 25


def test_a_result_survives_storage(two_cores):
    marks = Corrections(cuts=[[(5000, 0), (5000, 1500)]], exclusions=[[(0, 0), (900, 0), (0, 900)]])
    failed = SlideResult("é", Path("caf\udce9 [1].svs"), "failed", "Damaged.", "model")
    assert codec.decode(codec.encode(failed)) == failed
    for result in (two_cores, corrected(two_cores, marks)):
        stored = codec.decode(codec.encode(result))
        assert (stored, statement(stored)) == (result, statement(result))
        assert replace(stored.findings, pattern_map=result.findings.pattern_map) == result.findings
        assert np.array_equal(*(one.findings.pattern_map.render()[0] for one in (stored, result)))


def test_a_result_stored_in_format_1_opens_and_faulty_ones_say_why():
    data = STORED.read_bytes()
    result = codec.decode(data)
    assert statement(result).cores[0].cells[:3] == ("1", "8.0 mm", "4.0 mm")
    assert result.findings.corrections.describe() == "1 corrected length, 1 section mark"
    assert corrected(result, Corrections()).findings.totals.cores == 2
    with pytest.raises(codec.StoredResultError, match="damaged"):
        codec.decode(data[:-9])
    newer = np.frombuffer(json.dumps({"format_version": 2}).encode(), np.uint8)
    with pytest.raises(codec.StoredResultError, match="newer napari-tsor"):
        codec.decode(zlib.compress(safetensors.numpy.save({"json": newer})))
