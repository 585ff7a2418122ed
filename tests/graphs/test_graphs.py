import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shamisa import graphs
from tests.support import drawn_rows, expected_objective, generator, needs_shared, normal, on_each_device, seeds

GRAPHS = {
    "rd": lambda rows, h: graphs.reference_distorted_graph(
        content=rows.content, composition=rows.composition, severity=rows.severity
    ),
    "dd": lambda rows, h: graphs.distorted_distorted_graph(
        composition=rows.composition, severity=rows.severity, edges=300
    ),
    "rr": lambda rows, h: graphs.reference_reference_graph(composition=rows.composition),
    "s": lambda rows, h: graphs.same_level_graph(composition=rows.composition, level=rows.level, scale=rows.view % 2),
    "k": lambda rows, h: graphs.nearest_neighbour_graph(h, neighbours=5),
    "o": lambda rows, h: graphs.transport_graph(h.log_softmax(1)),
    "o by row": lambda rows, h: graphs.transport_graph(h.log_softmax(1), by_row=True),
    "type": lambda rows, h: graphs.same_type_graph(kind=rows.kind),
    "content": lambda rows, h: graphs.content_similarity_graph(h, threshold=0.5),
    "local": lambda rows, h: graphs.local_damage_graph(
        kind=rows.kind, severity=rows.severity, mask_ratio=h[:, 0].sigmoid()
    ),
}
each_graph = pytest.mark.parametrize("name", GRAPHS)


def features(seed, count, *, repeats, dtype=torch.float32):
    """Rows repeat in real batches too: a mild distortion can leave a crop as it was."""
    h = normal(seed, count, 6, dtype=dtype)
    if not repeats:
        return h
    return h[torch.randint(count // 4, (count,), generator=generator(seed))]


@each_graph
@on_each_device
@given(seed=seeds, repeats=st.booleans())
def test_graphs_are_symmetric_and_bounded_and_only_the_transport_graph_has_loops(name, device, seed, repeats):
    rows = drawn_rows(seed).to(device)
    graph = GRAPHS[name](rows, features(seed, len(rows), repeats=repeats).to(device))
    assert graph.equal(graph.T)
    assert 0 <= graph.min() < graph.max() <= (2 if name == "k" else 1)
    assert graph.diagonal().any() == (name in ("o", "o by row"))


@each_graph
@on_each_device
@given(seed=seeds, repeats=st.booleans())
def test_shuffling_the_rows_permutes_the_graph(name, device, seed, repeats):
    build = GRAPHS[name]
    rows = drawn_rows(seed).to(device)
    dtype = torch.float32 if repeats else torch.float64
    h = features(seed, len(rows), repeats=repeats, dtype=dtype).to(device)
    order = torch.randperm(len(rows), generator=generator(seed))
    torch.testing.assert_close(build(rows[order], h[order]), build(rows, h)[order][:, order])


@given(seed=seeds, neighbours=st.integers(1, 9))
def test_a_row_links_to_its_nearest_neighbours_and_to_all_that_tie_with_the_last(seed, neighbours):
    h = features(seed, 24, repeats=True)
    distances = (h[:, None] - h).norm(dim=2).fill_diagonal_(torch.inf)
    to_the_last = distances.kthvalue(neighbours, keepdim=True).values
    directed = (distances <= to_the_last) / (1 + distances)
    graph = graphs.nearest_neighbour_graph(h, neighbours=neighbours)
    torch.testing.assert_close(graph, directed + directed.T, atol=1e-4, rtol=0)


@given(st.floats(0, 0.49), st.floats(0.5, 1), st.sampled_from([graphs.exponential_kernel, graphs.reciprocal_kernel]))
def test_weights_fall_with_the_gap_in_severity_and_in_mask_ratio(near, far, kernel):
    gaps = torch.tensor([0, near, far])
    equal = torch.zeros(3)
    for graph in (
        graphs.reference_distorted_graph(
            content=equal, composition=torch.tensor([-1, 0, 0]), severity=gaps, kernel=kernel
        ),
        graphs.distorted_distorted_graph(composition=equal, severity=gaps, kernel=kernel),
        graphs.local_damage_graph(kind=equal, severity=gaps, mask_ratio=equal, kernel=kernel),
        graphs.local_damage_graph(kind=equal, severity=equal, mask_ratio=gaps, kernel=kernel),
    ):
        assert graph[0, 1] > graph[0, 2] > 0


def test_the_cut_keeps_the_heaviest_entries_and_their_ties():
    assert graphs.keep_heaviest(torch.tensor([[1, 2], [2, 3]]), 2).tolist() == [[0, 2], [2, 3]]


@on_each_device
@given(seed=seeds)
def test_sinkhorn_rows_sum_to_one_and_prototypes_are_used_equally(device, seed):
    logits = (0.05 * normal(seed, 40, 8)).to(device).requires_grad_()
    assert not graphs.sinkhorn_assignments(logits).requires_grad
    sharp = graphs.sinkhorn_assignments(1e2 * logits).cpu()
    torch.testing.assert_close(sharp.sum(1), torch.ones(40), atol=1e-3, rtol=0)
    converged = graphs.sinkhorn_assignments(logits, rounds=50).cpu()
    torch.testing.assert_close(converged.sum(0), torch.full((8,), 5.0), atol=1e-3, rtol=0)


def test_prototypes_start_as_the_linear_map_of_their_directions():
    prototypes = graphs.Prototypes(width=6, count=4)
    h = normal(0, 10, 6)
    torch.testing.assert_close(prototypes(h), h @ prototypes.direction.T)


def test_prototypes_give_the_same_without_torchs_private_operator(monkeypatch):
    torch.manual_seed(0)
    prototypes = graphs.Prototypes(width=6, count=4)
    torch.nn.init.uniform_(prototypes.length, 1, 2)

    def logits_and_gradients():
        logits = prototypes(normal(0, 10, 6))
        return logits, torch.autograd.grad(logits, list(prototypes.parameters()), normal(1, 10, 4))

    expected = logits_and_gradients()
    monkeypatch.delattr(torch, "_weight_norm")
    torch.testing.assert_close(logits_and_gradients(), expected)


@needs_shared
@on_each_device
def test_every_graph_matches_the_authors_values(device):
    theirs = expected_objective(device)
    logits = theirs["h"] @ theirs["prototypes"].T
    composition = torch.where(theirs["composition"] < 0, -1, 4 * theirs["item"] + theirs["composition"])
    ours = {
        "g_rd": graphs.reference_distorted_graph(
            content=6 * theirs["item"] + theirs["view"], composition=composition, severity=theirs["severity"]
        ),
        "g_dd": graphs.distorted_distorted_graph(composition=composition, severity=theirs["severity"], edges=None),
        "g_rr": graphs.reference_reference_graph(composition=composition),
        "g_s": graphs.same_level_graph(composition=composition, level=theirs["level"], scale=theirs["view"] % 2),
        "g_k": graphs.nearest_neighbour_graph(theirs["h"]),
        "g_o": graphs.transport_graph((logits / 0.1).log_softmax(1)),
        "q": graphs.sinkhorn_assignments(logits),
    }
    # These two are directed in the release.
    theirs["g_rd"] = theirs["g_rd"] + theirs["g_rd"].T
    theirs["g_o"] = (theirs["g_o"] + theirs["g_o"].T) / 2
    torch.testing.assert_close(ours, {name: theirs[name] for name in ours}, rtol=1e-4, atol=0)
