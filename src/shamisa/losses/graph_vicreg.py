"""Graph-weighted VICReg (Naseri and Wang, arXiv 2603.13669). Time is O(N^2 D) and memory O(N^2 + N D)."""

from typing import Literal

import attrs
import torch
from torch import Tensor

from shamisa.gram import gram_matrix, squared_distances
from shamisa.losses.loss import Loss
from shamisa.losses.precision import full_precision

Normalization = Literal["rows", "weight", "pairs"]
"""What the invariance term is divided by. See :func:`weighted_invariance`."""

# With it, the root has a finite gradient for a collapsed dimension.
_LEAST_VARIANCE = 1e-4

_RELEASE_INVARIANCE = 88.369
_RELEASE_VARIANCE = 11.976
_RELEASE_COVARIANCE = 57.212
# The release defines these weights as multiples of its invariance weight.
_RATIOS_TO_INVARIANCE = {"transport": 2 * 0.4906, "energy": -0.03419}


@full_precision
def weighted_invariance(z: Tensor, graph: Tensor, *, normalization: Normalization = "rows") -> Tensor:
    r"""Pull embeddings together in proportion to their edge weight.

    .. math:: \frac{1}{ND} \sum_{ij} G_{ij} \lVert z_i - z_j \rVert^2

    Args:
        z: Embeddings, ``(N, D)``.
        graph: Non-negative edge weights, ``(N, N)``.
        normalization: Divide by N D (``rows``, the paper's), D times the sum of G (``weight``), or N^2 (``pairs``).

    Returns:
        A non-negative scalar.

    Example:
        >>> weighted_invariance(torch.eye(2), torch.ones(2, 2))
        tensor(1.)
    """
    rows, width = z.shape
    graph = graph.to(z.dtype)
    total = (graph * squared_distances(z)).sum()
    if normalization == "weight":
        return total / (width * graph.sum().clamp(min=1e-12))
    divisors = {"rows": rows * width, "pairs": rows * rows}
    return total / divisors[normalization]


class _Groups:
    """What the variance and covariance terms share.

    Attributes:
        members: Each row's group, one-hot ``(N, groups)``.
        centred: The embeddings less their group's mean, ``(N, D)``.
        shares: Each row's weight in its group's unbiased variance, ``(N, groups)``.
        variances: ``(groups, D)``.
    """

    def __init__(self, z: Tensor, membership: Tensor | None) -> None:
        self.members = z.new_ones(len(z), 1) if membership is None else membership.to(z.dtype)
        sizes = self.members.sum(0)
        means = (self.members / sizes.clamp(min=1)).T @ z
        self.centred = z.addmm(self.members, means, alpha=-1)
        self.shares = self.members / (sizes - 1).clamp(min=1)
        self.variances = self.shares.T @ (self.centred * self.centred)

    def variance_hinge(self) -> Tensor:
        deviations = (self.variances + _LEAST_VARIANCE).sqrt()
        shortfall = (1 - deviations).relu()
        return shortfall.mean(1).sum() / 2

    def covariance_penalty(self) -> Tensor:
        # Z Z^T has the norm of Z^T Z, which saves a D x D matrix for each group.
        within_groups = gram_matrix(self.centred) * (self.shares @ self.members.T)
        all_entries = within_groups.square().sum()
        diagonals = self.variances.square().sum()
        return (all_entries - diagonals) / self.centred.shape[1]


@full_precision
def variance_hinge(z: Tensor, membership: Tensor | None = None) -> Tensor:
    r"""Keep every dimension's standard deviation at 1 or more, within each group.

    .. math:: \sum_g \operatorname{mean}_d \max(0, 1 - \sqrt{\operatorname{var}_{gd} + 10^{-4}}) / 2

    Args:
        z: Embeddings, ``(N, D)``.
        membership: Each row's group, one-hot ``(N, groups)``. By default all rows are one group.

    Returns:
        A scalar from 0 to half the number of groups.

    Example:
        >>> variance_hinge(torch.zeros(4, 2))
        tensor(0.4950)
    """
    return _Groups(z, membership).variance_hinge()


@full_precision
def covariance_penalty(z: Tensor, membership: Tensor | None = None) -> Tensor:
    r"""Decorrelate the dimensions within each group.

    .. math:: \sum_g \frac{1}{D} \sum_{d \ne e} C_{gde}^2

    Args:
        z: Embeddings, ``(N, D)``. :math:`C_g` is the covariance matrix of those in group :math:`g`.
        membership: Each row's group, one-hot ``(N, groups)``. By default all rows are one group.

    Returns:
        A non-negative scalar.

    Example:
        >>> covariance_penalty(torch.tensor([[1.0, 1.0], [-1.0, -1.0]]))
        tensor(4.)
    """
    return _Groups(z, membership).covariance_penalty()


@full_precision
def graph_energy(graph: Tensor) -> Tensor:
    r"""Measure how heavy a graph is.

    .. math:: \sum_{ij} G_{ij}^2

    Args:
        graph: Edge weights, ``(N, N)``.

    Returns:
        A non-negative scalar.

    Example:
        >>> graph_energy(torch.full((2, 2), 0.5))
        tensor(1.)
    """
    return graph.square().sum()


@attrs.frozen(kw_only=True)
class GraphVICReg:
    r"""SHAMISA's whole loss (arXiv 2603.13669). The default weights are the release's.

    .. math:: \lambda_\text{inv} L_\text{inv} + \lambda_\text{var} L_\text{var} + \lambda_\text{cov} L_\text{cov}
        + \lambda_\text{ot} L_\text{ot} + \lambda_\text{energy} \sum_{ij} G_{ij}^2

    By default, ``transport`` and ``energy`` are 0.9812 and -0.03419 times ``invariance``, as in the release. If
    ``invariance``, ``variance`` and ``covariance`` are all changed, both default to 0, which leaves VICReg's terms.
    :func:`vicreg` sums the variance and covariance terms over its two views. To match it, pass each sample's view as
    ``membership``; without that, these two terms are about half as large.

    Attributes:
        invariance: The weight of :func:`weighted_invariance`.
        variance: The weight of :func:`variance_hinge`.
        covariance: The weight of :func:`covariance_penalty`.
        transport: The weight of :func:`transport_alignment`.
        energy: The weight of :func:`graph_energy`. A negative value rewards large edge weights.
        normalization: What the invariance term is divided by.

    Example:
        >>> loss = GraphVICReg()(torch.eye(4), torch.ones(4, 4))
        >>> list(loss.terms)
        ['invariance', 'variance', 'covariance', 'energy']
        >>> GraphVICReg(invariance=25, variance=25, covariance=1).energy
        0.0
    """

    invariance: float = _RELEASE_INVARIANCE
    variance: float = _RELEASE_VARIANCE
    covariance: float = _RELEASE_COVARIANCE
    transport: float = attrs.Factory(lambda self: _compute_default_weight(self, "transport"), takes_self=True)
    energy: float = attrs.Factory(lambda self: _compute_default_weight(self, "energy"), takes_self=True)
    normalization: Normalization = "rows"

    @full_precision
    def __call__(
        self, z: Tensor, graph: Tensor, *, membership: Tensor | None = None, transport: Tensor | None = None
    ) -> Loss:
        """Compute every term.

        Args:
            z: Embeddings, ``(N, D)``.
            graph: Non-negative edge weights, ``(N, N)``.
            membership: Each row's group for the variance and covariance terms, one-hot ``(N, groups)``.
            transport: The value of :func:`~shamisa.losses.transport_alignment`, where that is used.

        Returns:
            The terms and their weights. Its ``total`` is the scalar to minimise.
        """
        groups = _Groups(z, membership)
        terms = {
            "invariance": weighted_invariance(z, graph, normalization=self.normalization),
            "variance": groups.variance_hinge(),
            "covariance": groups.covariance_penalty(),
            "energy": graph_energy(graph),
        }
        if transport is not None:
            terms["transport"] = transport
        return Loss(terms, {name: getattr(self, name) for name in terms})


def _compute_default_weight(loss: GraphVICReg, name: str) -> float:
    has_custom_vicreg_weights = (
        loss.invariance != _RELEASE_INVARIANCE
        and loss.variance != _RELEASE_VARIANCE
        and loss.covariance != _RELEASE_COVARIANCE
    )
    return 0.0 if has_custom_vicreg_weights else loss.invariance * _RATIOS_TO_INVARIANCE[name]


def get_derived_weight_names(loss: GraphVICReg) -> list[str]:
    """Return the names of the nonzero weights of ``loss`` that are the release's multiples of ``invariance``."""
    return [
        name for name, ratio in _RATIOS_TO_INVARIANCE.items() if getattr(loss, name) == loss.invariance * ratio != 0
    ]


def vicreg(
    first: Tensor, second: Tensor, *, invariance: float = 25, variance: float = 25, covariance: float = 1
) -> Loss:
    r"""Compute plain VICReg on two views: the case where the graph links only pairs.

    .. math:: \frac{\lambda_\text{inv}}{ND} \sum_i \lVert a_i - b_i \rVert^2
        + \sum_{z \in \{a, b\}} \bigl( \lambda_\text{var} L_\text{var}(z) + \lambda_\text{cov} L_\text{cov}(z) \bigr)

    Args:
        first: The embeddings :math:`a` of one view, ``(N, D)``.
        second: The embeddings :math:`b` of the other view, in the same order, ``(N, D)``.
        invariance: The weight of the mean squared difference between the views.
        variance: The weight of :func:`variance_hinge`.
        covariance: The weight of :func:`covariance_penalty`.

    Returns:
        The terms and their weights. Its ``total`` is the scalar to minimise.

    Example:
        >>> vicreg(torch.eye(4), torch.eye(4) + 2).terms["invariance"]
        tensor(4.)
    """
    count = len(first)
    loss = GraphVICReg(invariance=invariance, variance=variance, covariance=covariance, energy=0)
    pairs = torch.eye(2 * count, device=first.device).roll(count, dims=0)
    views = torch.eye(2, device=first.device).repeat_interleave(count, dim=0)
    return loss(torch.cat([first, second]), pairs, membership=views)
