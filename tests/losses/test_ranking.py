import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from shamisa.losses import fidelity, thurstone_probability


@given(st.floats(-5, 5), st.floats(0.1, 9))
def test_pair_probabilities_follow_thurstones_model(difference, variance):
    probability = thurstone_probability(torch.tensor(difference), variance).item()
    assert probability == pytest.approx(norm.cdf(difference / variance**0.5), abs=1e-6)


@given(st.floats(0, 1), st.floats(0, 1))
def test_fidelity_is_symmetric_least_at_agreement_and_has_finite_gradients(first, second):
    p = torch.tensor(first)
    other = torch.tensor(second, requires_grad=True)
    assert fidelity(p, other) == fidelity(other, p)
    assert abs(fidelity(p, p)) < 2e-4
    assert fidelity(p, p) - 2e-4 <= fidelity(p, other) <= 1
    assert torch.autograd.grad(fidelity(p, other), other)[0].isfinite()
