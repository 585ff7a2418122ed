from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shamisa.gram import gram_matrix, squared_distances
from tests.support import normal, on_each_device, seeds


@on_each_device
@given(seed=seeds, count=st.integers(1, 40), width=st.integers(1, 40))
def test_distances_and_their_gradients_equal_the_literal_ones_far_from_the_origin(device, seed, count, width):
    rows = (normal(seed, count, width) + 100).to(device).requires_grad_()
    weights = normal(seed + 1, count, count).to(device)

    def with_gradient(distances):
        return distances, torch.autograd.grad(distances, rows, weights)

    ours = with_gradient(squared_distances(rows))
    literal = with_gradient((rows[:, None] - rows).square().sum(2))
    torch.testing.assert_close(ours, literal, atol=1e-4, rtol=1e-4)


def test_the_backward_pass_keeps_its_precision_under_autocast():
    rows = normal(0, 9, 5).requires_grad_()
    total = gram_matrix(rows).sum()
    with torch.autocast("cpu", torch.bfloat16):
        total.backward()
    torch.testing.assert_close(rows.grad, 2 * rows.sum(0).expand(9, 5))


@pytest.mark.parametrize("function", [gram_matrix, squared_distances])
def test_second_derivatives(function):
    assert torch.autograd.gradgradcheck(function, normal(0, 4, 3, dtype=torch.float64).requires_grad_())


def test_a_torch_that_cannot_tell_whether_torch_func_is_active_gives_the_same(monkeypatch):
    rows = normal(0, 9, 5).requires_grad_()
    with monkeypatch.context() as patch:
        patch.delattr(torch._C, "_are_functorch_transforms_active")
        products = gram_matrix(rows)
    products.sum().backward()
    torch.testing.assert_close(products, rows @ rows.T)
    torch.testing.assert_close(rows.grad, 2 * rows.sum(0).expand(9, 5))


@pytest.mark.parametrize("error", [AttributeError, NotImplementedError])
def test_a_torch_without_onednns_layout_gives_the_same(monkeypatch, error):
    monkeypatch.setattr(torch.Tensor, "to_mkldnn", Mock(side_effect=error))
    rows = normal(0, 9, 5)
    torch.testing.assert_close(gram_matrix(rows), rows @ rows.T)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs a torch with oneDNN")
@pytest.mark.parametrize("enabled", [True, False])
def test_onednn_is_used_only_while_it_is_enabled(monkeypatch, enabled):
    rows = normal(0, 9, 5)
    to_mkldnn = Mock(return_value=rows.to_mkldnn())
    monkeypatch.setattr(torch.Tensor, "to_mkldnn", to_mkldnn)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", enabled)
    torch.testing.assert_close(gram_matrix(rows), rows @ rows.T)
    assert to_mkldnn.called == enabled
