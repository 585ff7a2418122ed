"""The contrastive losses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.losses.precision import full_precision


@full_precision
def supervised_contrast(z: Tensor, positive: Tensor, *, temperature: float = 0.1) -> Tensor:
    r"""Contrast each row's positives with all other rows (Khosla et al., arXiv 2004.11362).

    .. math:: L_i = -\operatorname{mean}_{p \in P(i)} \log \frac{e^{z_i z_p / T}}{\sum_{j \ne i} e^{z_i z_j / T}}

    Where every row has one positive, this is NT-Xent.

    Args:
        z: Embeddings, ``(N, D)``. They are scaled to unit length.
        positive: Marks each row's positives :math:`P`, boolean ``(N, N)``. Its diagonal is not read.
        temperature: :math:`T`, above 0.

    Returns:
        A non-negative scalar: the mean over the rows that have a positive, or 0 if none has.

    Example:
        >>> classes = torch.tensor([0, 0, 1, 1])
        >>> supervised_contrast(torch.eye(2)[classes], classes[:, None] == classes, temperature=1)
        tensor(0.5514)
    """
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    return _contrast(z, z, positive=positive, ignored=itself, temperature=temperature)


@full_precision
def bounded_contrast(
    queries: Tensor,
    keys: Tensor,
    *,
    query_kind: Tensor,
    key_kind: Tensor,
    query_ratio: Tensor,
    key_ratio: Tensor,
    gamma: float = 0.3,
    temperature: float = 0.2,
    ignore: Tensor | None = None,
) -> Tensor:
    r"""Contrast kinds of damage, with SLIDE-IQA's threshold-bounded exclusion (arXiv 2606.29162).

    .. math:: L_i = -\operatorname{mean}_{p \in P(i)} \log \frac{e^{q_i k_p / T}}{\sum_{j \notin V(i)} e^{q_i k_j / T}}

    Keys of the query's kind are its positives :math:`P`, unless their mask ratio is over ``gamma`` away. Those,
    :math:`V`, are ignored.

    Args:
        queries: Embeddings, ``(N, D)``. They are scaled to unit length.
        keys: Embeddings, ``(M, D)``. They are scaled to unit length.
        query_kind: A number for each query's distortion, ``(N,)``.
        key_kind: A number for each key's distortion, ``(M,)``.
        query_ratio: The damaged share of each query's image, from 0 to 1, ``(N,)``.
        key_ratio: The damaged share of each key's image, from 0 to 1, ``(M,)``.
        gamma: The largest gap between the ratios of a positive pair. At 1, no pair is excluded.
        temperature: :math:`T`, above 0.
        ignore: Further pairs to leave out, boolean ``(N, M)``.

    Returns:
        A non-negative scalar: the mean over the queries that have a positive, or 0 if none has.

    Example:
        >>> z = torch.eye(2)
        >>> kind = torch.arange(2)
        >>> ratio = torch.ones(2)
        >>> bounded_contrast(z, z, query_kind=kind, key_kind=kind, query_ratio=ratio, key_ratio=ratio)
        tensor(0.0067)
    """
    same_kind = query_kind[:, None] == key_kind
    ratio_gap = (query_ratio[:, None] - key_ratio).abs()
    ignored = same_kind & (ratio_gap > gamma)
    if ignore is not None:
        ignored = ignored | ignore
    return _contrast(queries, keys, positive=same_kind, ignored=ignored, temperature=temperature)


def _contrast(queries: Tensor, keys: Tensor, *, positive: Tensor, ignored: Tensor, temperature: float) -> Tensor:
    positive = positive & ~ignored
    logits = F.normalize(queries, dim=1) @ F.normalize(keys, dim=1).T / temperature
    # A finite floor, so that a row whose keys are all ignored stays finite.
    log_share = logits.masked_fill(ignored, torch.finfo(logits.dtype).min).log_softmax(1)
    positives = positive.sum(1)
    per_query = -log_share.masked_fill(~positive, 0).sum(1) / positives.clamp(min=1)
    queries_with_a_positive = positives.count_nonzero()
    return per_query.sum() / queries_with_a_positive.clamp(min=1)
