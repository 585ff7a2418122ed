"""The quick kernels for the CPU give what the plain layers do, and step aside where they cannot."""

import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad

import shamisa
from shamisa.models import Encoder, Features, Scorer, scale_moments, squash
from shamisa.models.networks import quick_linear
from shamisa.models.networks.heads import unsquash
from shamisa.models.networks.quick_linear import QuickLinear
from shamisa.runtime.kernels import has_quick_bfloat16
from tests.support import as_floats, normal, photo


@pytest.fixture
def images():
    return torch.cat([as_floats(photo(96, number).resize((301, 203))) for number in range(4)])


@pytest.mark.parametrize("onednn", [True, False])
def test_scores_are_those_of_the_plain_layers_with_onednn_and_without(scorer, images, monkeypatch, onednn):
    expected = scorer(images.clone().requires_grad_()).detach()
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", onednn)
    if not onednn:  # It would be right, but many times as slow.
        monkeypatch.delattr(torch.nn.functional, "conv2d")
    for each in (scorer, scorer.for_many_images()):
        torch.testing.assert_close(each(images), expected, atol=2e-3, rtol=0)


class ThreeMaps(nn.Module):
    def forward(self, images):
        return [images, 2 * images, 3 * images]


@pytest.mark.parametrize("count", [1, 2, 12, 16, 17])
def test_the_first_maps_alone_are_those_of_a_whole_pass(scorer, images, count):
    for encoder in (scorer.features.each_branch()[0].encoder, Encoder(ThreeMaps())):
        expected = encoder.stages(images[:1])[:count]
        torch.testing.assert_close(list(encoder.each_stage(images[:1], count)), expected)


def test_the_copy_for_many_images_shares_memory_but_is_converted_alone(images):
    scorer = shamisa.load()
    expected = scorer(images)
    prepared = scorer.for_many_images()
    assert next(prepared.parameters()).data_ptr() == next(scorer.parameters()).data_ptr()
    prepared.to(torch.bfloat16)
    assert torch.equal(scorer(images), expected)


def test_a_result_does_not_depend_on_the_files_that_share_its_pass(scorer, tmp_path):
    for number in range(9):
        photo(96, number).resize((96, 64) if number % 3 else (70, 90)).save(tmp_path / f"{number}.png")
    score_files = scorer.file_scorer(faults=True)
    for path, together in score_files(tmp_path):
        [(_, alone)] = score_files(path)
        assert together == pytest.approx(alone, abs=1e-3)


def test_derivatives_reach_the_picture_in_both_directions_even_after_inference_mode(scorer, images):
    image = images[:1, :, :61, :83]
    direction = normal(0, *image.shape)
    prepared = scorer.for_many_images()
    with torch.inference_mode():
        prepared(image)
    [gradient] = torch.autograd.grad(prepared(followed := image.clone().requires_grad_()), followed)
    with torch.no_grad(), forward_ad.dual_level():
        slope = forward_ad.unpack_dual(prepared(forward_ad.make_dual(image, direction))).tangent
    assert gradient.abs().max() > 0
    assert slope.item() == pytest.approx((gradient * direction).sum().item(), rel=0.02)


def test_a_map_from_the_cells_alone_is_the_map_from_all_features(scorer, images):
    class Unknown(Features):
        pass

    features = Unknown(*scorer.features.each_branch(), viewing=scorer.features.viewing, tiles=scorer.features.tiles)
    general = Scorer(features, scorer.head, map_head=scorer.map_head)
    expected = shamisa.quality_map(general, images[:2])
    torch.testing.assert_close(shamisa.quality_map(scorer, images[:2]), expected, atol=0.01, rtol=0)


@given(st.floats(-300, 400))
def test_unsquash_undoes_squash(raw):
    assert unsquash(squash(torch.tensor(raw, dtype=torch.float64))).item() == pytest.approx(raw, abs=1e-6)


@given(st.floats(-1e6, 1e6, width=32))
def test_means_are_on_the_scale_of_asinh_with_its_slope(value):
    mean = torch.tensor([[value]], requires_grad=True)
    scaled = scale_moments([(mean, torch.zeros(1, 1))])[0, 0]
    [slope] = torch.autograd.grad(scaled, mean)
    assert scaled.item() == pytest.approx(torch.asinh(10 * mean).item(), abs=1e-5)
    assert slope.item() == pytest.approx(10 / (100 * value**2 + 1) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("rounds", [False, True])
def test_a_quick_linear_layer_gives_the_layers_outputs_and_keeps_its_state(monkeypatch, rounds):
    if rounds and not has_quick_bfloat16():
        pytest.skip("needs a CPU with bfloat16")
    monkeypatch.setattr(quick_linear, "has_quick_bfloat16", lambda: rounds)
    layer = nn.Linear(32, 48)
    x = normal(0, 2, 5, 32)
    expected = nn.functional.gelu(layer(x), approximate="tanh")
    quick = pickle.loads(pickle.dumps(QuickLinear(layer, "gelu")))
    with torch.no_grad():
        assert quick(x).dtype == (torch.bfloat16 if rounds else torch.float32)
        torch.testing.assert_close(quick(x).float(), expected, atol=0.03 if rounds else 1e-5, rtol=0)
    assert quick.state_dict().keys() == layer.state_dict().keys()

    trained = copy.deepcopy(quick).train()
    trained(x).sum().backward()
    with torch.no_grad():
        trained.weight.zero_()
        assert torch.equal(trained.eval()(x)[0, 0], trained(x)[1, 1])
