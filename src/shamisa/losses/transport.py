"""Aligning predicted prototypes with their optimal-transport assignments."""

from torch import Tensor

from shamisa.losses.precision import full_precision


@full_precision
def transport_alignment(log_p: Tensor, q: Tensor, graph: Tensor) -> Tensor:
    r"""Make each row predict its own assignment and those of its partners: SHAMISA's L_ot (arXiv 2603.13669).

    .. math:: -(\operatorname{mean}_{ik} q_{ik} \log p_{ik} + \operatorname{mean}_{ij \in G, k} q_{ik} \log p_{jk}) / 2

    Args:
        log_p: Log-probabilities over K prototypes, ``(N, K)``.
        q: Balanced assignments, ``(N, K)``.
        graph: The partners, ``(N, N)``; G_s in the paper.

    Returns:
        A non-negative scalar.

    Example:
        >>> import torch
        >>> transport_alignment(torch.full((2, 2), 0.5).log(), torch.eye(2), 1 - torch.eye(2))
        tensor(0.3466)
    """
    q = q.to(log_p.dtype)
    graph = graph.to(log_p.dtype)
    over_all_edges = (q * (graph @ log_p)).sum()
    edges = graph.sum().clamp(min=1e-12)
    partners = over_all_edges / (edges * q.shape[1])
    own = (q * log_p).mean()
    return -(own + partners) / 2
