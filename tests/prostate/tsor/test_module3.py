import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_tsor.prostate.tsor.encoder import Encoder
from napari_tsor.prostate.tsor.module1 import PatternHead
from napari_tsor.prostate.tsor.module3 import GradeHead, ordinal_loss
from napari_tsor.prostate.tsor.ordinal import grade_probabilities, most_likely_grade
from napari_tsor.prostate.tsor.readout import CompositionHead, Readout
from napari_tsor.prostate.tsor.stain import View, restain


@pytest.fixture
def head():
    head = GradeHead(2, 1).requires_grad_(False)
    head.project.weight[:] = torch.tensor([[1.0, 0.0]])
    head.project.bias[:] = 0
    head.score.weight[:] = 2
    head.ordinal.weight[:] = torch.tensor([1.0, -1.0])
    head.ordinal.bias[:] = -torch.arange(5)
    return head


def test_attention_pooling_matches_a_worked_case(head):
    logits, attention = head(torch.eye(2)[None], torch.ones(1, 2))
    first = math.exp(2 * math.tanh(1)) / (math.exp(2 * math.tanh(1)) + 1)
    assert attention[0].tolist() == pytest.approx([first, 1 - first])
    assert logits[0].tolist() == pytest.approx([2 * first - 1 - k for k in range(5)])


def test_padding_draws_no_attention_and_slivers_little(head):
    padded = torch.tensor([[[0.0, 1.0], [0.0, 5.0], [9.0, 9.0]]])
    logits, attention = head(padded, torch.tensor([[1, 0.25, 0]]))
    assert attention[0].tolist() == pytest.approx([0.8, 0.2, 0])
    assert logits[0, 0].item() == pytest.approx(-1.8)


def test_the_ordinal_loss_matches_a_worked_case():
    logits = torch.logit(torch.tensor([[0.9, 0.8, 0.3, 0.2, 0.1]]))
    expected = -math.log(0.9 * 0.8 * 0.7 * 0.8 * 0.9) / 5
    assert ordinal_loss(logits, torch.tensor([2])).item() == pytest.approx(expected)


def test_an_ensemble_takes_the_mean_of_its_heads(head):
    other = GradeHead(2, 1).requires_grad_(False)
    other.ordinal.bias[:] = 4
    readout = Readout.from_state(Readout([head, other], PatternHead(2), torch.eye(2)).state_dict())
    logits, attention, _ = readout(torch.eye(2), torch.ones(2))
    own = head(torch.eye(2)[None], torch.ones(1, 2))
    torch.testing.assert_close((logits, attention), ((own[0][0] + 4) / 2, (own[1][0] + 0.5) / 2))


def test_composition_weighs_patterns_by_tissue():
    patches = torch.tensor([[[0.0, 1.0, 0.0, 0.0], [0.2, 0.0, 0.8, 0.0], [1.0, 0.0, 0.0, 0.0]]])
    found = CompositionHead.describe(patches, torch.tensor([[0.4, 1.0, 1.0]]))
    assert found[0].tolist() == pytest.approx([0.9, 0.5, 0.4, 0, 0.3, 0.6, 0])
    alone = CompositionHead.describe(patches[:, :1], torch.ones(1, 1))
    assert alone[0].tolist() == pytest.approx([1, 1, 0, 0, 1, 0, 0])


def test_distance_is_between_directions(head):
    readout = Readout([head], PatternHead(2), torch.tensor([[3.0, 0.0]]))
    for embedding, distance in (([7.0, 0.0], 0), ([0.0, 7.0], math.sqrt(2))):
        assert readout(torch.tensor([embedding]), torch.ones(1))[2] == pytest.approx(
            distance, abs=1e-3
        )


def test_distance_is_the_root_mean_square_of_euclidean_distances(head):
    readout = Readout([head], PatternHead(2), torch.tensor([[0.0, 3.0], [-2.0, 0.0]]))
    # (1, 0) lies √2 and 2 from these, and (0, 1) lies 0 and √2.
    first, second = math.sqrt((2 + 4) / 2), math.sqrt((0 + 2) / 2)
    distance = readout(torch.eye(2), torch.tensor([1, 0.5]))[2].item()
    assert distance == pytest.approx((first + 0.25 * second) / 1.25)


def test_an_embedding_is_the_mean_over_tissue():
    backbone = torch.nn.Module()
    backbone.forward_features = torch.nn.AvgPool2d(32)
    patches = torch.full((1, 256, 256, 3), 255, dtype=torch.uint8)
    patches[:, :, :64] = 51
    masks = torch.zeros(1, 64, 64, dtype=torch.uint8)
    masks[:, :, :16] = 1
    embeddings, features = Encoder(backbone, (0.5,) * 3, (0.5,) * 3)(patches, masks)
    assert embeddings[0].tolist() == pytest.approx([-0.6] * 3, abs=1e-4)
    assert features.shape == (1, 3, 8, 8)


def test_probabilities_are_differences_of_the_outputs():
    above = np.array([0.9, 0.8, 0.3, 0.2, 0.05])
    probabilities = grade_probabilities(np.log(above / (1 - above)))
    assert probabilities == pytest.approx([0.1, 0.1, 0.5, 0.1, 0.15, 0.05])


@given(st.lists(st.floats(-1e4, 1e4), min_size=5, max_size=5))
def test_any_outputs_give_probabilities_that_agree_with_the_grade(logits):
    probabilities = grade_probabilities(np.array(logits))
    grade = most_likely_grade(probabilities)
    assert probabilities.min() >= 0
    assert probabilities.sum() == pytest.approx(1)
    assert (grade == 0) == (probabilities[0] > 0.5)
    assert probabilities[grade] >= probabilities[1:].max()


def test_restaining_varies_colour_and_keeps_the_picture(phantom):
    random, image = np.random.default_rng(0), phantom.image
    tissue = phantom.pattern_map > 0
    views = [restain(image, random)[tissue] for _ in range(12)]
    assert np.std([view.mean() for view in views]) > 4
    assert all(np.corrcoef(view[:, 1], image[tissue][:, 1])[0, 1] > 0.95 for view in views)
    assert restain(np.full((8, 8, 3), 255, np.uint8), random).min() > 235


@given(st.integers(1, 7), st.integers(0, 1000))
def test_a_view_turns_the_mask_with_the_patch(number, index):
    mask = np.zeros((64, 64), bool)
    mask[5:20, 30:60] = True
    patch = np.where(np.kron(mask, np.ones((4, 4)))[..., None], [120, 40, 130], 255).astype("u1")
    patch, mask = View("abc", number).apply(index, patch, mask)
    assert np.array_equal(patch[2::4, 2::4, 1] < 160, mask)
