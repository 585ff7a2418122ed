import pytest
import torch
from hypothesis import given

from shamisa.graphs import FixedMerger, HypernetworkMerger, LearnableAdjacency
from tests.support import normal, on_each_device, seeds

MERGERS = {
    "fixed": lambda: FixedMerger(weights=[0.2, 0.3, 0.5]),
    "hypernetwork": lambda: HypernetworkMerger(graphs=3),
    "adjacency": lambda: LearnableAdjacency(rows=8),
}


@pytest.mark.parametrize("build", MERGERS.values(), ids=MERGERS)
@on_each_device
@given(seed=seeds)
def test_a_merged_graph_is_the_symmetric_loopless_mix_by_weights_that_sum_to_one(build, device, seed):
    inputs = normal(seed, 3, 8, 8).sigmoid().to(device)
    graph, weights, penalty = build().to(device)(list(inputs))
    mix = torch.einsum("m,mij->ij", weights, inputs)
    torch.testing.assert_close(graph, ((mix + mix.T) / 2).fill_diagonal_(0))
    assert weights.sum().item() == pytest.approx(1)
    assert penalty >= 0


@pytest.mark.parametrize("build", MERGERS.values(), ids=MERGERS)
@pytest.mark.parametrize(("dtype", "rounding"), [(torch.bool, 1e-6), (torch.bfloat16, 2**-8)])
def test_a_narrow_first_graph_does_not_narrow_the_mix(build, dtype, rounding):
    merger = build()
    narrow = (normal(0, 8, 8) > 0).to(dtype)
    others = normal(1, 2, 8, 8).sigmoid()
    mixed = merger([narrow, *others]).graph
    expected = merger([narrow.float(), *others]).graph
    assert mixed.dtype == torch.float32
    torch.testing.assert_close(mixed, expected, atol=rounding, rtol=0)


def minimise_edge_weight(merger, penalty):
    inputs = [torch.full((8, 8), weight) for weight in (0.1, 0.5, 0.9)]
    optimizer = torch.optim.Adam(merger.parameters(), 0.03)
    for _ in range(200):
        merged = merger(inputs)
        optimizer.zero_grad()
        (merged.graph.mean() + penalty * merged.penalty).backward()
        optimizer.step()
    return merged


def test_only_its_penalty_keeps_the_hypernetwork_from_picking_one_graph():
    torch.manual_seed(0)
    assert minimise_edge_weight(HypernetworkMerger(graphs=3), penalty=0).weights.max() > 0.99
    assert 0.35 < minimise_edge_weight(HypernetworkMerger(graphs=3), penalty=1).weights.max() < 0.6


def test_only_its_penalty_keeps_the_adjacency_from_falling_to_zero():
    assert minimise_edge_weight(LearnableAdjacency(rows=8), penalty=0).graph.max() < 0.1
    assert 0.4 < minimise_edge_weight(LearnableAdjacency(rows=8), penalty=1).graph.max() < 0.5
