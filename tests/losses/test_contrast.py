import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from shamisa.losses import bounded_contrast
from tests.support import generator, normal, on_each_device, seeds


def inputs(seed, device="cpu"):
    queries, keys = F.normalize(normal(seed, 2, 10, 4, dtype=torch.float64), dim=-1).to(device)
    kind = torch.arange(10, device=device) % 3
    ratio = torch.rand(10, generator=generator(seed)).to(device)
    return queries, keys, kind, ratio


def contrast(queries, keys, kind, ratio, **settings):
    return bounded_contrast(
        queries, keys, query_kind=kind, key_kind=kind, query_ratio=ratio, key_ratio=ratio, **settings
    )


@on_each_device
@given(seed=seeds, gamma=st.floats(0, 1))
def test_equals_the_literal_formula(device, seed, gamma):
    q, k, kind, ratio = inputs(seed, device)
    losses = []
    for i in range(10):
        ignored = {j for j in range(10) if kind[j] == kind[i] and abs(ratio[i] - ratio[j]) > gamma}
        positives = {j for j in range(10) if kind[j] == kind[i]} - ignored
        denominator = sum((q[i] @ k[j] / 0.2).exp() for j in set(range(10)) - ignored)
        losses.append(-sum(((q[i] @ k[p] / 0.2).exp() / denominator).log() for p in positives) / len(positives))
    torch.testing.assert_close(contrast(q, k, kind, ratio, gamma=gamma), sum(losses) / 10)


@given(seeds)
def test_an_ignored_sample_has_no_effect_on_its_anchors_loss_or_gradient(seed):
    queries, keys, kind, _ = inputs(seed)
    ratio = torch.tensor([0.1] * 9 + [0.9])

    def anchor(count):
        query = queries[:1].clone().requires_grad_()
        used = keys[:count].clone().requires_grad_()
        loss = bounded_contrast(
            query, used, query_kind=kind[:1], key_kind=kind[:count], query_ratio=ratio[:1], key_ratio=ratio[:count]
        )
        return loss, *torch.autograd.grad(loss, (query, used))

    loss, query_gradient, key_gradients = anchor(10)
    loss_without_it, query_gradient_without_it, _ = anchor(9)
    torch.testing.assert_close(loss, loss_without_it)
    torch.testing.assert_close(query_gradient, query_gradient_without_it)
    assert not key_gradients[9].any()


@given(seeds, st.floats(1, 5))
def test_a_gamma_of_one_or_more_is_the_plain_class_contrastive_loss(seed, gamma):
    queries, keys, kind, ratio = inputs(seed)
    same = (kind[:, None] == kind).double()
    plain = F.cross_entropy(queries @ keys.T / 0.2, same / same.sum(1, keepdim=True))
    torch.testing.assert_close(contrast(queries, keys, kind, ratio, gamma=gamma), plain)


@on_each_device
@pytest.mark.parametrize("key_kind", [0, 1], ids=["all ignored", "all negative"])
def test_an_anchor_with_no_positive_stays_finite(device, key_kind):
    queries, keys, _, _ = inputs(0, device)
    zeros = torch.zeros(10, device=device)
    loss = bounded_contrast(
        queries.requires_grad_(),
        keys,
        query_kind=zeros,
        key_kind=zeros + key_kind,
        query_ratio=zeros,
        key_ratio=zeros + 1,
    )
    assert loss == 0
    assert torch.autograd.grad(loss, queries)[0].isfinite().all()
