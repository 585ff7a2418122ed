"""Graphs from the distances between features."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.gram import squared_distances
from shamisa.graphs.edges import reciprocal_kernel, symmetrize, without_loops

_ROUNDINGS = 8
# This floor keeps the root's gradient finite for identical rows.
_LEAST_SQUARE = 1e-12


def nearest_neighbour_graph(h: Tensor, *, neighbours: int = 31) -> Tensor:
    r"""Link each row to its nearest neighbours: SHAMISA's G_k (arXiv 2603.13669).

    .. math:: G = A + A^T, \quad A_{ij} = 1 / (1 + \lVert h_i - h_j \rVert) \text{ if } j \text{ is near } i

    Args:
        h: Features, ``(N, D)``. Gradients flow to them through the weights.
        neighbours: How many each row has. Rows that tie with the last count too, so that row order does not matter.

    Returns:
        Symmetric weights with a zero diagonal, ``(N, N)``. A mutual pair counts twice, so they lie in [0, 2].

    Example:
        >>> nearest_neighbour_graph(torch.tensor([[0.0], [1.0], [4.0]]), neighbours=1)[1]
        tensor([1.0000, 0.0000, 0.2500])
    """
    with torch.autocast(h.device.type, enabled=False):
        squares = squared_distances(h.to(torch.promote_types(h.dtype, torch.float32)))
        near, identical = _near_and_identical(squares.detach(), neighbours)
        distances = squares.masked_fill(identical, _LEAST_SQUARE).clamp(min=_LEAST_SQUARE).sqrt()
        directed = near * reciprocal_kernel(distances)
        return directed + directed.T


def _near_and_identical(squares: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    """Which other rows are each row's neighbours, and which are equal to it. All three are ``(N, N)``."""
    count = len(squares)
    to_others = squares.diagonal_scatter(squares.new_full((count,), torch.inf))
    nearest = to_others.topk(min(neighbours, count - 1), largest=False, sorted=False).values
    # The added zero gives a maximum to a row that has no neighbours.
    to_the_last = F.pad(nearest, (0, 1)).amax(1, keepdim=True)
    # Equal rows are equally far only to within the rounding of the inner products.
    rounding = _ROUNDINGS * torch.finfo(squares.dtype).eps * squares.mean(1, keepdim=True)
    return to_others <= to_the_last + rounding, to_others <= rounding


def content_similarity_graph(features: Tensor, *, threshold: float = 0.7) -> Tensor:
    r"""Link the rows that show similar things.

    .. math:: G_{ij} = [i \ne j] \, [\cos(f_i, f_j) > \tau]

    Args:
        features: Content features from any frozen backbone, ``(N, D)``. They get no gradient.
        threshold: The cosine :math:`\tau` above which rows are linked, from -1 to 1.

    Returns:
        Symmetric weights of 0 or 1 with a zero diagonal, ``(N, N)``.

    Example:
        >>> content_similarity_graph(torch.tensor([[1.0, 0.0], [2.0, 1.0], [0.0, 1.0]]))[0]
        tensor([0., 1., 0.])
    """
    unit = F.normalize(features.detach().float(), dim=1)
    cosines = symmetrize(unit @ unit.T)
    return without_loops((cosines > threshold).float())
