import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from shamisa import graphs
from shamisa.losses import GraphVICReg, transport_alignment, vicreg, weighted_invariance
from shamisa.train import PRESETS, override
from tests.support import expected_objective, generator, needs_shared, normal, on_each_device, seeds


def inputs(seed, width=5, device="cpu"):
    z = 0.7 * normal(seed, 9, width, dtype=torch.float64)
    graph = normal(seed + 1, 9, 9, dtype=torch.float64).relu()
    membership = F.one_hot(torch.arange(9) % 2)
    return z.to(device), graph.to(device), membership.to(device)


def literal_variance(z):
    return (1 - (z.var(0) + 1e-4).sqrt()).clamp(min=0).mean() / 2


def literal_covariance(z):
    return torch.cov(z.T).fill_diagonal_(0).square().sum() / z.shape[1]


@on_each_device
@given(seed=seeds, width=st.integers(2, 20))
def test_terms_equal_their_literal_formulas(device, seed, width):
    z, graph, membership = inputs(seed, width, device)
    pulled = sum(graph[i, j] * (z[i] - z[j]).square().sum() for i, j in itertools.product(range(9), repeat=2))
    literal = {
        "invariance": pulled / (9 * width),
        "variance": literal_variance(z[::2]) + literal_variance(z[1::2]),
        "covariance": literal_covariance(z[::2]) + literal_covariance(z[1::2]),
        "energy": (graph * graph).sum(),
    }
    torch.testing.assert_close(GraphVICReg()(z, graph, membership=membership).terms, literal)
    torch.testing.assert_close(weighted_invariance(z, graph, normalization="weight"), pulled / (graph.sum() * width))
    torch.testing.assert_close(weighted_invariance(z, graph, normalization="pairs"), pulled / 81)


@on_each_device
@given(seed=seeds)
def test_transport_alignment_equals_its_literal_formula(device, seed):
    logits, graph, _ = inputs(seed, device=device)
    log_p = logits.log_softmax(1)
    q = logits.flip(0).softmax(1)
    partners = torch.stack([(q[i] * log_p[j]).mean() for i, j in graph.nonzero()]).mean()
    torch.testing.assert_close(transport_alignment(log_p, q, graph > 0), -((q * log_p).mean() + partners) / 2)


def test_the_total_has_the_releases_weights():
    z, graph, membership = inputs(0)
    loss = GraphVICReg()(z, graph, membership=membership, transport=z.new_tensor(0.3))
    terms = loss.terms
    graph_terms = terms["invariance"] + 2 * 0.4906 * 0.3 - 0.03419 * terms["energy"]
    expected = 11.976 * terms["variance"] + 57.212 * terms["covariance"] + 88.369 * graph_terms
    torch.testing.assert_close(loss.total, expected)


@on_each_device
@given(seed=seeds, shift=st.floats(-100, 100))
def test_terms_ignore_translation_and_row_order(device, seed, shift):
    z, graph, membership = inputs(seed, device=device)
    order = torch.randperm(9, generator=generator(seed))
    moved = GraphVICReg()(z[order] + shift, graph[order][:, order], membership=membership[order])
    torch.testing.assert_close(moved.terms, GraphVICReg()(z, graph, membership=membership).terms)


@on_each_device
@given(seed=seeds)
def test_a_pair_graph_gives_plain_vicreg(device, seed):
    a, b = (0.7 * normal(seed, 2, 8, 5, dtype=torch.float64)).to(device)
    plain = 25 * F.mse_loss(a, b) + sum(25 * literal_variance(view) + literal_covariance(view) for view in (a, b))
    torch.testing.assert_close(vicreg(a, b).total, plain)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [0, 1e-6, 1e4])
def test_collapsed_or_huge_embeddings_stay_finite_under_autocast(device, dtype, scale):
    z = (scale * normal(0, 40, 16)).to(device).requires_grad_()
    with torch.autocast(device, dtype):
        log_p = z.to(dtype).float().log_softmax(1)
        graph = graphs.nearest_neighbour_graph(z.to(dtype)) + graphs.transport_graph(log_p)
        transport = transport_alignment(log_p, graphs.sinkhorn_assignments(z.to(dtype).tanh()), graph > 0)
        assert GraphVICReg()(z.to(dtype), graph, transport=transport).total.isfinite()
        total = GraphVICReg()(z, graphs.nearest_neighbour_graph(z) + graphs.transport_graph(z.log_softmax(1))).total
    assert torch.autograd.grad(total, z)[0].isfinite().all()


@on_each_device
def test_gradients_pass_gradcheck_through_the_feature_graphs(device):
    z, graph, membership = inputs(0, device=device)

    def total(z):
        log_p = z.log_softmax(1)
        mixed = graphs.nearest_neighbour_graph(z, neighbours=3) + graphs.transport_graph(log_p, edges_per_row=3)
        transport = transport_alignment(log_p, graph[:, :5].softmax(1), graph > 0)
        return GraphVICReg()(z, mixed, membership=membership, transport=transport).total

    assert torch.autograd.gradcheck(total, z.requires_grad_(), nondet_tol=1e-8)


@needs_shared
@on_each_device
def test_every_term_matches_the_authors_values(device):
    theirs = expected_objective(device)
    log_p = (theirs["h"] @ theirs["prototypes"].T / 0.1).log_softmax(1)
    transport = transport_alignment(log_p, theirs["q"], theirs["g_s"])
    ours = GraphVICReg()(theirs["z"], theirs["g"], membership=F.one_hot(theirs["item"]), transport=transport).terms
    names = {
        "invariance": "loss_inv",
        "variance": "loss_var",
        "covariance": "loss_cov",
        "energy": "graph_energy",
        "transport": "loss_ot",
    }
    torch.testing.assert_close(ours, {term: theirs[name] for term, name in names.items()}, rtol=1e-4, atol=0)


def test_three_vicreg_weights_give_the_vicreg_loss():
    z, graph, _ = inputs(0)
    loss = GraphVICReg(invariance=25, variance=25, covariance=1)(z, graph, transport=z.new_tensor(0.3))
    invariance = (graph * torch.cdist(z, z).square()).sum() / z.numel()
    torch.testing.assert_close(loss.total, 25 * invariance + 25 * literal_variance(z) + literal_covariance(z))


@pytest.mark.parametrize(
    ("weights", "transport", "energy"),
    [
        ({}, 88.369 * 2 * 0.4906, 88.369 * -0.03419),
        ({"variance": 5, "covariance": 1}, 88.369 * 2 * 0.4906, 88.369 * -0.03419),
        ({"invariance": 10}, 10 * 2 * 0.4906, 10 * -0.03419),
        ({"invariance": 25, "variance": 25, "covariance": 1}, 0, 0),
        ({"invariance": 25, "variance": 25, "covariance": 1, "energy": -2}, 0, -2),
        ({"invariance": 10, "transport": 3}, 3, 10 * -0.03419),
    ],
)
def test_default_transport_and_energy_weights_in_constructor_and_settings(weights, transport, energy):
    for loss in (GraphVICReg(**weights), override(PRESETS["paper"], {"loss": weights}).loss):
        assert (loss.transport, loss.energy) == (transport, energy)


def test_settings_keep_explicit_weights_of_a_preset():
    loss = override(PRESETS["cpu"], {"loss": {"invariance": 1, "variance": 11.976, "covariance": 3}}).loss
    assert (loss.transport, loss.energy) == (20, 0)
