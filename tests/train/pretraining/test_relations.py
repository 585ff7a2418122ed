"""A graph depends on what it is given, and on nothing else."""

import pytest
import torch

from shamisa.graphs import FixedMerger
from shamisa.losses import GraphVICReg
from shamisa.train import RelationalLoss, Relations, row_graphs
from tests.support import drawn_rows, normal, tiny_config

ROWS = drawn_rows(0)
Z = normal(1, len(ROWS), 4)


def features():
    return normal(0, len(ROWS), 8).requires_grad_()


def recipe():
    return RelationalLoss(tiny_config("paper"), width=8)


def reaches(term, h):
    return term.requires_grad and torch.autograd.grad(term, h, allow_unused=True, retain_graph=True)[0] is not None


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize("source", ["method", "recipe"])
def test_detach_keeps_the_transport_graphs_gradient_from_h_but_not_the_terms(source, detach):
    built = recipe()
    graph = built.prototypes.graph if source == "method" else built.graphs["o"]
    merger = FixedMerger(weights=[1])
    h = features()
    loss = Relations({"o": graph}, merger, GraphVICReg(), prototypes=built.prototypes, detach=detach)(h, Z, ROWS)
    assert reaches(loss.terms["invariance"], h) != detach
    assert reaches(loss.terms["transport"], h)


def test_the_transport_graph_is_of_the_features_that_it_is_given():
    prototypes = recipe().prototypes
    seen = []

    def of_other_features(h, rows):
        seen.append(prototypes.graph(h.flip(0), rows))
        return seen[-1]

    h = features()
    Relations({"mine": of_other_features}, FixedMerger(weights=[1]), GraphVICReg(), prototypes=prototypes)(h, Z, ROWS)
    assert seen[0].equal(prototypes.graph(h.flip(0), ROWS))


def test_a_graph_of_other_prototypes_uses_those():
    graphs = {"o": recipe().graphs["o"]}
    merger = FixedMerger(weights=[1])
    alone = Relations(graphs, merger, GraphVICReg())
    beside_others = Relations(graphs, merger, GraphVICReg(), prototypes=recipe().prototypes)
    assert alone(features(), Z, ROWS).terms["energy"] == beside_others(features(), Z, ROWS).terms["energy"]


def test_a_detached_graph_passes_no_gradient_even_if_it_was_made_earlier():
    made = torch.ones(len(ROWS), len(ROWS), requires_grad=True)
    graph = row_graphs.scaled(lambda h, rows: made, features(), ROWS, factor=1, binary=False, detach=True)
    assert not graph.requires_grad
