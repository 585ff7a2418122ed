"""Three ways to merge M graphs, each ``(N, N)``, into one symmetric graph with a zero diagonal."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shamisa.errors import ShamisaError
from shamisa.graphs.edges import symmetrize, without_loops

# Weights stay this far from 0 and 1, where the logit is infinite.
_LOGIT_MARGIN = 1e-3


class Merged(NamedTuple):
    """What a merger returns.

    Attributes:
        graph: The merged graph, ``(N, N)``, symmetric and with a zero diagonal.
        weights: Each input's weight, ``(M,)``.
        penalty: A non-negative scalar for the loss, which keeps a trained merger from degenerating.

    Example:
        >>> graph, weights, penalty = FixedMerger(weights=[0.5])([torch.ones(2, 2)])
        >>> weights, penalty
        (tensor([0.5000]), tensor(0.))
    """

    graph: Tensor
    weights: Tensor
    penalty: Tensor


def _expect(built_for: int, given: int, what: str) -> None:
    if built_for != given:
        raise ShamisaError(f"this merger was built for {built_for} {what}, and is given {given}")


def _mix(graphs: Sequence[Tensor], weights: Tensor) -> Tensor:
    _expect(len(weights), len(graphs), "graphs")
    mixed = torch.zeros_like(graphs[0])
    for graph, weight in zip(graphs, weights, strict=True):
        mixed = torch.addcmul(mixed, graph, weight)
    return without_loops(symmetrize(mixed))


class FixedMerger(nn.Module):
    r"""A weighted sum.

    .. math:: G_{ij} = [i \ne j] \sum_m w_m (G^m_{ij} + G^m_{ji}) / 2

    Args:
        weights: One non-negative number for each of the M graphs.

    Example:
        >>> FixedMerger(weights=[0.5, 0.25])([torch.ones(2, 2), torch.ones(2, 2)]).graph[0]
        tensor([0.0000, 0.7500])
    """

    weights: Tensor

    def __init__(self, *, weights: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))

    def forward(self, graphs: Sequence[Tensor]) -> Merged:
        """Merge the graphs.

        Args:
            graphs: M graphs, each ``(N, N)``.

        Returns:
            Their sum, the fixed weights, and a penalty of 0.

        Raises:
            ShamisaError: If there is not one graph for each weight.
        """
        no_penalty = self.weights.new_zeros(())
        return Merged(_mix(graphs, self.weights), self.weights, no_penalty)


class HypernetworkMerger(nn.Module):
    r"""SHAMISA's merger (arXiv 2603.13669): a small network turns each graph's edge count and sum into its weight.

    .. math:: w = \operatorname{softmax} f \Bigl( \bigl( \lVert G^m \rVert_0, \sum_{ij} G^m_{ij} \bigr)_m \Bigr), \quad
        \text{penalty} = -\operatorname{mean}_m \log (M w_m)

    The graphs are then summed as by :class:`FixedMerger`. Trained on the invariance term alone, it would pick the one
    easiest graph. Its penalty, the Kullback-Leibler divergence from uniform weights to its own, grows without bound as
    any weight nears zero.

    Args:
        graphs: The number of graphs, M.
        hidden: The width of the network's hidden layer.

    Example:
        >>> merged = HypernetworkMerger(graphs=2)([torch.ones(3, 3), torch.eye(3)])
        >>> merged.graph.shape, round(merged.weights.sum().item(), 3)
        (torch.Size([3, 3]), 1.0)
    """

    def __init__(self, *, graphs: int, hidden: int = 24) -> None:
        super().__init__()
        self.graphs = graphs
        self.network = nn.Sequential(
            nn.LayerNorm(2 * graphs),
            nn.Linear(2 * graphs, hidden),
            nn.LayerNorm(hidden),
            nn.PReLU(),
            nn.Linear(hidden, graphs),
        )

    def forward(self, graphs: Sequence[Tensor]) -> Merged:
        """Merge the graphs.

        Args:
            graphs: M graphs, each ``(N, N)``.

        Returns:
            Their weighted sum, weights that sum to 1, and the penalty.

        Raises:
            ShamisaError: If the merger was built for another number of graphs.
        """
        _expect(self.graphs, len(graphs), "graphs")
        summary = []
        for graph in graphs:
            summary += [graph.count_nonzero(), graph.detach().sum()]
        log_weights = self.network(torch.stack(summary)).float().log_softmax(0)
        weights = log_weights.exp()
        mixed = _mix(graphs, weights)
        log_count = weights.new_full((), len(graphs)).log()
        penalty = -(log_weights + log_count).mean()
        return Merged(mixed, weights, penalty)


class LearnableAdjacency(nn.Module):
    r"""The graphs' average, moved by a learned offset for each pair of batch positions and squashed to (0, 1).

    .. math:: G_{ij} = [i \ne j] \, \sigma \bigl( \operatorname{logit} \bar G_{ij} + (O_{ij} + O_{ji}) / 2 \bigr), \quad
        \text{penalty} = \operatorname{mean}_{ij} O_{ij}^2

    Left alone, the offsets :math:`O` would take every weight to zero. The penalty holds the result near the average.

    Args:
        rows: The batch size N, which must not change.

    Example:
        >>> merged = LearnableAdjacency(rows=2)([torch.ones(2, 2), torch.zeros(2, 2)])
        >>> merged.graph.detach()[0]
        tensor([0.0000, 0.5000])
    """

    def __init__(self, *, rows: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(rows, rows))

    def forward(self, graphs: Sequence[Tensor]) -> Merged:
        """Merge the graphs.

        Args:
            graphs: Any number of graphs, each ``(N, N)``. Their average is clamped to [0.001, 0.999].

        Returns:
            A graph with weights from 0 to 1, equal weights for the inputs, and the penalty.

        Raises:
            ShamisaError: If the merger was built for another number of rows.
        """
        _expect(len(self.offsets), len(graphs[0]), "rows")
        weights = self.offsets.new_full((len(graphs),), 1 / len(graphs))
        start = _mix(graphs, weights).clamp(_LOGIT_MARGIN, 1 - _LOGIT_MARGIN).logit()
        graph = without_loops((start + symmetrize(self.offsets)).sigmoid())
        penalty = self.offsets.square().mean()
        return Merged(graph, weights, penalty)
