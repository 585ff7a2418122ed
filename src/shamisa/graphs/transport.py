"""Optimal-transport guidance: prototypes, balanced assignments, and the graph that they induce (arXiv 2603.13669)."""

import torch
from torch import Tensor, nn

from shamisa.graphs.edges import keep_heaviest, symmetrize


class Prototypes(nn.Module):
    r"""A weight-normalised linear map from features to logits over K learned prototypes.

    .. math:: \ell_k = g_k \, h \cdot v_k / \lVert v_k \rVert

    Args:
        width: The features' width D.
        count: The number of prototypes K.

    Attributes:
        length: The lengths :math:`g`, ``(K, 1)``.
        direction: The directions :math:`v`, ``(K, D)``.

    Example:
        >>> Prototypes(width=16, count=4)(torch.randn(10, 16)).shape
        torch.Size([10, 4])
    """

    def __init__(self, *, width: int, count: int = 32) -> None:
        super().__init__()
        # Not torch's parametrization, which cannot be pickled.
        direction = nn.Linear(width, count, bias=False).weight
        self.length = nn.Parameter(_row_norms(direction.detach()))
        self.direction = direction

    def forward(self, h: Tensor) -> Tensor:
        """Compare features with the prototypes.

        Args:
            h: Features, ``(N, D)``.

        Returns:
            Logits, ``(N, K)``.
        """
        return nn.functional.linear(h, self._weight())

    def _weight(self) -> Tensor:
        # The fused operator is private, so a later torch may not have it.
        if hasattr(torch, "_weight_norm"):
            return torch._weight_norm(self.direction, self.length)
        return self.direction * (self.length / _row_norms(self.direction))


def _row_norms(matrix: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(matrix, dim=1, keepdim=True)
    return norms


@torch.no_grad()
def sinkhorn_assignments(logits: Tensor, *, epsilon: float = 0.05, rounds: int = 6) -> Tensor:
    r"""Spread the rows evenly over the prototypes, by Sinkhorn's iteration.

    .. math:: q = \arg\max_q \sum_{ik} q_{ik} (\ell_{ik} - \varepsilon \log q_{ik}), \quad
        \sum_k q_{ik} = 1, \quad \sum_i q_{ik} = N / K

    Args:
        logits: Each row's affinity :math:`\ell` to each prototype, ``(N, K)``.
        epsilon: The weight of the entropy. The less, the nearer the assignments are to one-hot.
        rounds: The number of iterations. The more, the more evenly the prototypes are used.

    Returns:
        The assignments q, ``(N, K)``, as float32 and without gradient. Each row sums to 1.

    Example:
        >>> sinkhorn_assignments(torch.tensor([[1.0, 0.0], [0.0, 1.0]])).round()
        tensor([[1., 0.],
                [0., 1.]])
    """
    import ot  # Takes seconds, so only those who need it pay.

    rows, prototypes = logits.shape
    cost = -logits.float()
    supply = cost.new_full((rows,), 1 / rows)
    demand = cost.new_full((prototypes,), 1 / prototypes)
    with torch.autocast(logits.device.type, enabled=False):
        # POT's default method overflows, and reads the device at every round.
        plan: Tensor = ot.sinkhorn(supply, demand, cost, epsilon, "sinkhorn_log", rounds, _NoEarlyStop(), warn=False)
    return plan * rows


class _NoEarlyStop:
    """A threshold for which POT's ``error < threshold`` is false without reading ``error`` from the device."""

    def __gt__(self, error: Tensor) -> bool:
        return False


def transport_graph(log_p: Tensor, *, edges_per_row: int = 8, by_row: bool = False) -> Tensor:
    r"""Link the rows that agree on their prototypes: SHAMISA's G_o.

    .. math:: S_{ij} = \operatorname{mean}_k p_{jk} \log p_{ik}

    S is scaled to [0, 1], cut to its largest entries, and averaged with its transpose.

    Args:
        log_p: Log-probabilities over the prototypes, ``(N, K)``.
        edges_per_row: Keeps this many times N entries.
        by_row: Keep each row's largest entries instead of the matrix's.

    Returns:
        Symmetric weights in [0, 1], ``(N, N)``. It has a diagonal, as in the release, and mergers drop it.

    Example:
        >>> p = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]])
        >>> transport_graph(p.log())[0].round(decimals=3)
        tensor([1., 1., 0.])
    """
    rows, prototypes = log_p.shape
    with torch.autocast(log_p.device.type, enabled=False):
        log_p = log_p.to(torch.promote_types(log_p.dtype, torch.float32))
        agreement = log_p @ log_p.exp().T / prototypes
    agreement = agreement - agreement.min()
    agreement = agreement / agreement.max().clamp(min=1e-6)
    if by_row:
        lightest_kept = agreement.detach().topk(min(edges_per_row, rows)).values[:, -1:]
        return symmetrize(agreement * (agreement >= lightest_kept))
    return symmetrize(keep_heaviest(agreement, edges_per_row * rows))
