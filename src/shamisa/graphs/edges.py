"""Operations on edge weights that several graphs share."""

from collections.abc import Callable

import torch
from torch import Tensor

Kernel = Callable[[Tensor], Tensor]
"""Maps non-negative gaps of any shape to edge weights, which fall from 1 at a gap of 0."""


def exponential_kernel(gap: Tensor, *, kappa: float = 3.0) -> Tensor:
    r"""Turn gaps into weights that fall exponentially.

    .. math:: w(u) = \exp(-\kappa u)

    Args:
        gap: Non-negative, of any shape.
        kappa: How fast the weight falls. The default is the paper's.

    Returns:
        Weights in (0, 1], of the same shape.

    Example:
        >>> exponential_kernel(torch.tensor([0.0, 0.5, 1.0]))
        tensor([1.0000, 0.2231, 0.0498])
    """
    return torch.exp(-kappa * gap)


def reciprocal_kernel(gap: Tensor) -> Tensor:
    """Turn gaps into weights that fall slowly.

    .. math:: w(u) = 1 / (1 + u)

    Args:
        gap: Non-negative, of any shape.

    Returns:
        Weights in (0, 1], of the same shape.

    Example:
        >>> reciprocal_kernel(torch.tensor([0.0, 1.0, 3.0]))
        tensor([1.0000, 0.5000, 0.2500])
    """
    return (1 + gap).reciprocal()


def same(values: Tensor) -> Tensor:
    """Which pairs of rows have equal values: ``(N,)`` to boolean ``(N, N)``."""
    return values[:, None] == values


def gap(values: Tensor) -> Tensor:
    """How far apart the values of each pair of rows are: ``(N,)`` to ``(N, N)``."""
    return (values[:, None] - values).abs()


def without_loops(graph: Tensor) -> Tensor:
    r"""Remove each row's edge to itself.

    .. math:: G'_{ij} = [i \ne j] \, G_{ij}

    Args:
        graph: Edge weights, ``(N, N)``.

    Returns:
        A copy with a zero diagonal.

    Example:
        >>> without_loops(torch.ones(2, 2))
        tensor([[0., 1.],
                [1., 0.]])
    """
    return graph.diagonal_scatter(graph.new_zeros(len(graph)))


def symmetrize(graph: Tensor) -> Tensor:
    """The mean of ``(N, N)`` and its transpose."""
    return (graph + graph.T) / 2


def keep_heaviest(graph: Tensor, count: int) -> Tensor:
    r"""Keep the heaviest entries and all that tie with the last, so that row order does not matter.

    .. math:: G'_{ij} = [G_{ij} \ge G_{(k)}] \, G_{ij}

    Args:
        graph: Edge weights, ``(N, N)``.
        count: The rank :math:`k` of the lightest entry to keep. A symmetric graph has two entries for each edge.

    Returns:
        ``(N, N)``, with zeros for the other entries.

    Example:
        >>> keep_heaviest(torch.tensor([[1.0, 2.0], [2.0, 3.0]]), 2)
        tensor([[0., 2.],
                [2., 3.]])
    """
    if count >= graph.numel():
        return graph
    lightest_kept = graph.detach().flatten().topk(count, sorted=False).values.min()
    return graph * (graph >= lightest_kept)
