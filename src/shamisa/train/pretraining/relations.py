"""Graphs, a merger and a loss, wired together. This is SHAMISA's whole objective apart from the networks."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from shamisa.distortions import Rows
from shamisa.errors import ShamisaError
from shamisa.graphs import Merged
from shamisa.losses import GraphVICReg, Loss
from shamisa.signatures import takes_argument
from shamisa.train.loop.checks import enforce
from shamisa.train.pretraining.graph_checks import check_factors, metadata_check, refuse_other_shape, weight_checks
from shamisa.train.pretraining.row_graphs import Assignments, Graph, Transport, TransportGraph, is_metadata_graph

Merger = Callable[[list[Tensor]], Merged | Tensor]
"""Maps the list of graphs, each ``(N, N)``, to a :class:`~shamisa.graphs.Merged` or to one graph."""

_MERGED = "the merger's graph"


def modules_among(functions: Mapping[str, Any]) -> nn.ModuleList:
    """Those that are modules, or methods of one, so that they are moved, trained and saved with their owner."""
    owners = (getattr(function, "__self__", function) for function in functions.values())
    return nn.ModuleList(owner for owner in owners if isinstance(owner, nn.Module))


class Relations(nn.Module):
    r"""Builds graphs of a batch, merges them, and gives the loss under the result (Naseri and Wang, arXiv 2603.13669).

    .. math:: L = \operatorname{criterion}(z, \operatorname{merger}(G_1(h, r), \dots, G_M(h, r))) + \lambda P

    Here r is the rows, P the merger's penalty and :math:`\lambda` its weight.

    Args:
        graphs: By name, each maps ``(h, rows)`` to ``(N, N)``. See :mod:`~shamisa.train.pretraining.row_graphs`.
            One that has a parameter named ``images`` is also given those.
        merger: Maps the list of graphs to a :class:`~shamisa.graphs.Merged`, or to one graph.
        criterion: The loss, with its terms' weights.
        factors: By name, what some of the graphs are multiplied by before they are merged.
        prototypes: Gives the transport term, unless its weight in ``criterion`` is 0.
        penalty: The weight of the merger's penalty. With None it is left out.
        items: The variance and covariance terms are summed over this many of the batch's items.
        detach: Give the graphs h without its gradient.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> from shamisa.graphs import FixedMerger
        >>> from shamisa.train import row_graphs
        >>> rows = describe_plan(Composer(compositions=1, levels=1).draw(items=1, seed=0), views=2)
        >>> relations = Relations({"clean": row_graphs.reference_reference}, FixedMerger(weights=[1]), GraphVICReg())
        >>> relations(torch.eye(4), torch.eye(4), rows).terms["invariance"]
        tensor(0.2500)
    """

    def __init__(
        self,
        graphs: Mapping[str, Graph],
        merger: Merger,
        criterion: GraphVICReg,
        *,
        factors: Mapping[str, float] | None = None,
        prototypes: Transport | None = None,
        penalty: float | None = 1.0,
        items: int = 1,
        detach: bool = False,
    ) -> None:
        super().__init__()
        self.merger = merger
        self.prototypes = prototypes
        self.criterion = criterion
        self.graphs = dict(graphs)
        self.graph_modules = modules_among(graphs)
        self.factors = dict(factors or {})
        check_factors(self.factors, self.graphs)
        self._seeing_images = {name for name, graph in graphs.items() if takes_argument(graph, "images")}
        self.penalty = penalty
        self.items = items
        self.detach = detach

    @property
    def needs_images(self) -> bool:
        """Whether any graph asks for the images."""
        return bool(self._seeing_images)

    def relation_graphs(self, h: Tensor, rows: Rows, images: Tensor | None = None) -> dict[str, Tensor]:
        """Build the graphs that the merger is given.

        Args:
            h: Features, ``(N, width)``.
            rows: Their N rows.
            images: In [0, 1], ``(N, 3, H, W)``, if a graph asks for them.

        Returns:
            Each graph by its name, ``(N, N)``.

        Raises:
            ShamisaError: A graph has another shape.
        """
        return self._build_graphs(h, rows, images, assignments=None)

    def forward(self, h: Tensor, z: Tensor, rows: Rows, images: Tensor | None = None) -> Loss:
        """Compute the loss of a whole batch.

        Args:
            h: Features, ``(N, width)``.
            z: Their embeddings, ``(N, D)``.
            rows: Their N rows.
            images: In [0, 1], ``(N, 3, H, W)``, if a graph asks for them.

        Returns:
            The loss, with ``weight/NAME`` for each graph and ``prototypes_used`` among its measures.

        Raises:
            ShamisaError: A graph, or the merger's, has another shape or a weight that is negative or not finite, or
                all the built-in metadata graphs are empty. Under :func:`run` the weights are checked at the end of the
                step, before any parameter changes; elsewhere the check waits for the device here.
        """
        assignments = None if self.prototypes is None else self.prototypes.assign(h)
        graphs = self._build_graphs(h, rows, images, assignments)
        merged = self.merger(list(graphs.values()))
        graph = getattr(merged, "graph", merged)
        refuse_other_shape(_MERGED, graph, len(h))
        assert isinstance(graph, Tensor)
        self._check_weights(graphs, graph, h)

        measures = {}
        transport = None
        if self.prototypes is not None and assignments is not None and self.criterion.transport:
            transport, measures["prototypes_used"] = self.prototypes.alignment_of(assignments, rows)
        loss = self.criterion(z, graph, membership=self._membership(rows), transport=transport).logging(measures)
        if isinstance(merged, Tensor):
            return loss
        return self._with_merger(loss, merged)

    def _build_graphs(
        self, h: Tensor, rows: Rows, images: Tensor | None, assignments: Assignments | None
    ) -> dict[str, Tensor]:
        """``assignments``, if given, are those of ``h`` by our prototypes, and save computing them again."""
        if self.detach:
            h = h.detach()
            assignments = None  # They carry the gradient too.
        built = {}
        for name, graph in self.graphs.items():
            if assignments is not None and isinstance(graph, TransportGraph) and graph.prototypes is self.prototypes:
                built[name] = graph.of_assignments(assignments)
            elif name not in self._seeing_images:
                built[name] = graph(h, rows)
            elif images is not None:
                built[name] = graph(h, rows, images=images)
            else:
                raise ShamisaError(f"the graph {name!r} asks for the images; give them after the rows")
            refuse_other_shape(f"the graph {name!r}", built[name], len(h))
            if name in self.factors:
                built[name] = self.factors[name] * built[name]
        return built

    def _check_weights(self, graphs: dict[str, Tensor], merged: Tensor, h: Tensor) -> None:
        # The merger's comes last, because a bad graph spoils it too.
        described = {f"the graph {name!r}": graph for name, graph in graphs.items()} | {_MERGED: merged}
        checks = weight_checks(described, h)
        from_metadata = {name: graph for name, graph in graphs.items() if is_metadata_graph(self.graphs[name])}
        if from_metadata:
            checks.append(metadata_check(from_metadata))
        enforce(checks)

    def _membership(self, rows: Rows) -> Tensor:
        """Each row's group, one-hot ``(N, items)``. Any further items join the last."""
        group = rows.item.clamp(max=self.items - 1)
        return group[:, None] == torch.arange(self.items, device=group.device)

    def _with_merger(self, loss: Loss, merged: Merged) -> Loss:
        if len(merged.weights) != len(self.graphs):
            raise ShamisaError(f"the merger gives {len(merged.weights)} weights for {len(self.graphs)} graphs")
        weights = {f"weight/{name}": weight for name, weight in zip(self.graphs, merged.weights, strict=True)}
        loss = loss.logging(weights)
        if self.penalty is None:
            return loss
        return loss.plus("merger", merged.penalty, weight=self.penalty)
