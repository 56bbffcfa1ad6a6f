"""The paper's equations against cases worked by hand. Equations 9 to 11 are in test_module3.py."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from napari_tsor.prostate.cohorts.cohort import LabelledSlide
from napari_tsor.prostate.gleason import Gleason
from napari_tsor.prostate.training.engine.bag_tasks import split_to_fit
from napari_tsor.prostate.training.engine.depthwise import Depthwise
from napari_tsor.prostate.training.engine.trainer import rate_factor
from napari_tsor.prostate.tsor.augmentation import PIPELINES, Pipeline, augment, draw
from napari_tsor.prostate.tsor.module1 import (
    LabelledPatch,
    PatternHead,
    bag_probabilities,
    balance,
    pattern_loss,
    pattern_targets,
    pseudo_label,
)
from napari_tsor.prostate.tsor.module2 import StudentTeacher, spread, teacher_momentum, view_loss
from napari_tsor.prostate.tsor.module3 import cumulative, grade_loss
from napari_tsor.prostate.tsor.ordinal import grade_probabilities
from napari_tsor.prostate.tsor.stain import restain, stain_matrices
from napari_tsor.slides.stain import STAINS

PATCHES = torch.tensor([[[0.1, 0.6, 0.2, 0.1], [0.2, 0.1, 0.7, 0.0], [0.5, 0.4, 0.1, 0.0]]])


@pytest.mark.parametrize(
    ("shares", "k", "expected"),
    [
        ([1, 1, 1], 2, [0.5, 0.45, 0.05]),
        ([1, 1, 1], 1, [0.6, 0.7, 0.1]),
        ([1, 1, 1], 5, [1.1 / 3, 1 / 3, 0.1 / 3]),  # a bag smaller than k
        ([1, 0, 1], 3, [0.5, 0.15, 0.05]),  # padding
        ([0.01, 1, 1], 1, [0.4, 0.7, 0]),  # a sliver
        ([0.01, 0, 0], 2, [0.6, 0.2, 0.1]),  # nothing but a sliver
    ],
)
def test_equation_1_is_the_mean_of_the_top_k(shares, k, expected):
    found = bag_probabilities(PATCHES, torch.tensor([shares], dtype=torch.float32), k)
    assert found[0].tolist() == pytest.approx(expected)


def test_equation_2_is_binary_cross_entropy_over_the_known_patterns():
    bags = torch.tensor([[0.5, 0.8, 0.1]])
    loss = pattern_loss(bags, torch.tensor([[1.0, 1.0, 0.0]]))
    assert loss.item() == pytest.approx(-math.log(0.5 * 0.8 * 0.9) / 3)
    loss = pattern_loss(bags, torch.tensor([[math.nan, 1.0, 0.0]]))
    assert loss.item() == pytest.approx(-math.log(0.8 * 0.9) / 3)
    assert pattern_loss(bags * math.nan, torch.ones(1, 3)).isnan()


@pytest.mark.parametrize(
    ("isup", "gleason", "expected"),
    [
        (4, Gleason(3, 5), (1, 0, 1)),
        (0, None, (0, 0, 0)),
        (3, None, (1, 1, 0)),
        (4, None, (math.nan,) * 3),
        (5, None, (0, math.nan, 1)),
    ],
)
def test_a_grade_alone_says_only_what_all_its_scores_share(isup, gleason, expected):
    slide = LabelledSlide("", Path(), "", isup, gleason, None, "train")
    assert pattern_targets(slide) == pytest.approx(expected, nan_ok=True)


def test_pseudo_labels_leave_out_slivers_and_patterns_that_the_score_rules_out():
    head = PatternHead(4).requires_grad_(False)
    head.classify.weight[:], head.classify.bias[:] = math.log(7) * torch.eye(4), 0
    slide = LabelledSlide("a", Path(), "f", 2, Gleason(3, 4), None, "train")
    embeddings = np.eye(4)[[0, 1, 2, 3, 2]]  # benign, 3, 4, 5, and a sliver of 4
    shares, cells = np.array([1, 0.5, 1, 1, 0.1]), np.arange(10).reshape(5, 2)
    assert pseudo_label(head, slide, embeddings, shares, cells) == [
        LabelledPatch("a", "f", 0, 1, 0, 0.7, 1),
        LabelledPatch("a", "f", 2, 3, 3, 0.7, 0.5),
        LabelledPatch("a", "f", 4, 5, 4, 0.7, 1),
    ]


def test_the_patch_set_is_balanced_and_ranked_by_tissue():
    sizes = {0: 50, 3: 6, 4: 4}
    patches = [LabelledPatch("", "", 0, i, p, 1, i / 50) for p in sizes for i in range(sizes[p])]
    chosen = [(patch.pattern, patch.column) for patch in balance(patches, 2)]
    assert chosen == [(0, 49), (0, 48), (3, 5), (3, 4), (4, 3), (4, 2)]
    assert [patch.pattern for patch in balance(patches, 4000)] == [0] * 6 + [3] * 6 + [4] * 4


def test_equation_3_scales_and_shifts_each_stain():
    pixel = 255 * np.exp(-np.array([0.5, 0.3, 0.1]) @ STAINS)
    settings = draw(Pipeline(), 1, np.random.default_rng(0))
    settings[0, :12] = stain_matrices(np.array([[2, 0.5, 1]]), np.array([[0, 0.1, -0.1]])).ravel()
    pixels = torch.tensor(pixel).expand(1, 2, 2, 3)
    changed, _ = augment(PIPELINES["aug2"], pixels, torch.ones(1, 2, 2), torch.tensor(settings))
    expected = 255 * np.exp(-np.array([1.0, 0.25, 0.0]) @ STAINS)
    assert changed[0, 0, 0].tolist() == pytest.approx(expected, rel=1e-4)


def test_equation_7_is_the_mean_squared_error_of_unit_vectors():
    student = torch.tensor([[3.0, 4.0], [2.0, 0.0]])
    teacher = torch.tensor([[0.0, 9.0], [5.0, 0.0]])
    # (0.6, 0.8) against (0, 1), and (1, 0) against (1, 0): four squared errors.
    assert view_loss(student, teacher).item() == pytest.approx((0.6**2 + 0.2**2 + 0 + 0) / 4)


def test_equations_6_and_7_compare_each_pair_of_views_both_ways():
    network = StudentTeacher(torch.nn.Identity(), torch.nn.Identity(), 2, stain_weight=0.02)
    network.student = lambda x: x
    network.teacher = lambda x: x * torch.tensor([1, 0])  # always (1, 0) once it is normalised
    d1, d2, sd1, sd2 = torch.tensor([[[3.0, 4.0]], [[4.0, 3.0]], [[5.0, 0.0]], [[7.0, 24.0]]])
    aug1 = ((0.4**2 + 0.8**2) / 2 + (0.2**2 + 0.6**2) / 2) / 2
    aug2 = (0 + (0.72**2 + 0.96**2) / 2) / 2
    assert network.loss([d1, d2, sd1, sd2]).item() == pytest.approx(aug1 + 0.02 * aug2)


def test_the_schedules():
    assert [teacher_momentum(share) for share in (0, 0.5, 1)] == pytest.approx([0.996, 0.998, 1])
    assert [rate_factor(step, 100) for step in (0, 50, 100)] == pytest.approx([0.2, 0.5, 0])


def test_spread_is_zero_only_when_all_embeddings_point_one_way():
    assert spread(torch.tensor([[1.0, 2.0], [3.0, 6.0]])) == pytest.approx(0, abs=1e-6)
    assert spread(torch.tensor([[1.0, 0.0], [-4.0, 0.0]])) == pytest.approx(1)


def test_a_cross_entropy_head_gives_its_own_probabilities():
    wanted = [0.05, 0.1, 0.4, 0.25, 0.15, 0.05]
    outputs = torch.tensor([wanted]).log() + 7
    assert grade_probabilities(cumulative(outputs).numpy())[0] == pytest.approx(wanted, abs=1e-6)
    assert grade_loss(outputs, torch.tensor([3])).item() == pytest.approx(-math.log(0.25))


@pytest.mark.parametrize(("side", "stride", "size"), [(5, 1, 8), (5, 2, 8), (5, 2, 9), (3, 2, 7)])
def test_the_fast_depthwise_gradients_are_torchs(side, stride, size):
    torch.manual_seed(0)
    inputs = torch.randn(3, 4, size, size + 1, requires_grad=True)
    weight = torch.randn(4, 1, side, side, requires_grad=True)
    ours = Depthwise.apply(inputs, weight, stride)
    theirs = functional.conv2d(inputs, weight, None, stride, side // 2, 1, 4)
    gradient = torch.randn_like(theirs)
    gradients = (torch.autograd.grad(out, (inputs, weight), gradient) for out in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def views_of(patch, mask, pipeline, count=16):
    settings = torch.tensor(draw(pipeline, count, np.random.default_rng(0)))
    pixels, masks = (torch.tensor(part).expand(count, *part.shape) for part in (patch, mask))
    return [part.numpy() for part in augment(pipeline, pixels, masks, settings)]


@pytest.mark.parametrize("name", ["paper", "strong", "aug1", "aug2"])
def test_each_patch_gets_a_view_of_its_own_and_its_mask_follows(name):
    mask = np.zeros((64, 64), np.uint8)
    mask[5:35, 20:60] = 1
    patch = np.where(np.kron(mask, np.ones((2, 2)))[..., None], [150, 70, 160], 250).astype("u1")
    pixels, masks = views_of(patch, mask, PIPELINES[name])
    assert len({view.tobytes() for view in pixels}) == 16
    assert pixels.mean(axis=(1, 2, 3)).min() > 60
    for view, moved in zip(pixels, masks, strict=True):
        assert np.corrcoef(view[::2, ::2, 1].ravel(), moved.ravel())[0, 1] < -0.9


def test_flips_give_all_eight_orientations_without_blur():
    patch = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    pixels, _ = views_of(patch, np.ones((4, 4), np.uint8), Pipeline(flips=True), 64)
    turned = {np.rot90(side, turn).tobytes() for side in (patch, patch[::-1]) for turn in range(4)}
    assert {view.round().astype("u1").tobytes() for view in pixels} == turned


def test_the_device_and_the_cache_change_stain_alike(phantom):
    patch = np.ascontiguousarray(phantom.image[:256, :256])
    pixels, _ = views_of(patch, np.ones((4, 4), np.uint8), PIPELINES["aug2"], 1)
    assert np.abs(pixels[0] - restain(patch, np.random.default_rng(0))).max() < 1


@given(st.lists(st.integers(1, 36), min_size=2, max_size=16), st.integers(1, 300))
def test_parts_hold_every_slide_once_and_none_alone(sizes, room):
    parts = split_to_fit(sizes, room)
    assert [index for part in parts for index in part] == list(range(len(sizes)))
    assert all(len(part) > 1 for part in parts)
    assert all(len(part) <= 3 or sum(sizes[index] for index in part) <= room for part in parts)
