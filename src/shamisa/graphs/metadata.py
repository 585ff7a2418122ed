"""Graphs from what was done to each image (Naseri and Wang, arXiv 2603.13669).

Every argument has one value per row, ``(N,)``; a negative composition or kind marks a clean row. Every result is
``(N, N)``, symmetric, in [0, 1], with a zero diagonal.
"""

from torch import Tensor

from shamisa.graphs.edges import Kernel, exponential_kernel, gap, keep_heaviest, same, without_loops


def reference_distorted_graph(
    *, content: Tensor, composition: Tensor, severity: Tensor, kernel: Kernel = exponential_kernel
) -> Tensor:
    r"""Link a clean view to each of its own distorted versions, the milder the closer: SHAMISA's G_rd.

    .. math:: G_{ij} = G_{ji} = w(s_j) \text{ if } j \text{ is a distorted version of the clean row } i

    Args:
        content: The clean view that each row was made from, ``(N,)``.
        composition: Each row's composition, ``(N,)``; negative for a clean row.
        severity: Each row's severity :math:`s` from 0 to 1, ``(N,)``.
        kernel: The function :math:`w`.

    Returns:
        Symmetric weights in [0, 1] with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> reference_distorted_graph(
        ...     content=torch.zeros(2), composition=torch.tensor([-1, 0]), severity=torch.tensor([0.0, 0.5])
        ... )[0]
        tensor([0.0000, 0.2231])
    """
    clean = composition < 0
    clean_to_distorted = same(content) & clean[:, None] & ~clean
    directed = clean_to_distorted * kernel(severity)
    return directed + directed.T


def distorted_distorted_graph(
    *, composition: Tensor, severity: Tensor, kernel: Kernel = exponential_kernel, edges: int | None = 4096
) -> Tensor:
    r"""Link the rows of one composition, the nearer in severity the closer: SHAMISA's G_dd.

    .. math:: G_{ij} = [i \ne j] \, [c_i = c_j \ge 0] \, w(|s_i - s_j|)

    Args:
        composition: Each row's composition :math:`c`, ``(N,)``; negative for a clean row.
        severity: Each row's severity :math:`s` from 0 to 1, ``(N,)``.
        kernel: The function :math:`w`.
        edges: Keep only this many of the heaviest entries, and their ties. ``None`` keeps all.

    Returns:
        Symmetric weights in [0, 1] with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> severity = torch.tensor([0.25, 0.75, 0.25])
        >>> distorted_distorted_graph(composition=torch.tensor([0, 0, 1]), severity=severity)[0]
        tensor([0.0000, 0.2231, 0.0000])
    """
    graph = same_type_graph(kind=composition) * kernel(gap(severity))
    return graph if edges is None else keep_heaviest(graph, edges)


def reference_reference_graph(*, composition: Tensor) -> Tensor:
    r"""Link all pairs of clean rows: SHAMISA's G_rr.

    .. math:: G_{ij} = [i \ne j] \, [c_i < 0] \, [c_j < 0]

    Args:
        composition: Each row's composition :math:`c`, ``(N,)``; negative for a clean row.

    Returns:
        Symmetric weights of 0 or 1 with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> reference_reference_graph(composition=torch.tensor([-1, 0, -1]))[0]
        tensor([0., 0., 1.])
    """
    clean = composition < 0
    both_clean = clean[:, None] & clean
    return without_loops(both_clean.float())


def same_level_graph(*, composition: Tensor, level: Tensor, scale: Tensor) -> Tensor:
    r"""Link the rows that have the same damage on other content: SHAMISA's G_s.

    .. math:: G_{ij} = [i \ne j] \, [c_i = c_j \ge 0] \, [l_i = l_j] \, [r_i = r_j]

    Args:
        composition: Each row's composition :math:`c`, ``(N,)``; negative for a clean row.
        level: Which of its composition's severities each row has, :math:`l`, ``(N,)``.
        scale: A number :math:`r` for the resolution at which each row was cropped, ``(N,)``.

    Returns:
        Symmetric weights of 0 or 1 with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> same_level_graph(composition=torch.zeros(3), level=torch.tensor([2, 4, 2]), scale=torch.zeros(3))[0]
        tensor([0., 0., 1.])
    """
    return same_type_graph(kind=composition) * (same(level) & same(scale))


def same_type_graph(*, kind: Tensor) -> Tensor:
    r"""Link the distorted rows that have the same kind of distortion.

    .. math:: G_{ij} = [i \ne j] \, [k_i = k_j \ge 0]

    Args:
        kind: A number :math:`k` for each row's distortion, ``(N,)``; negative for a clean row.

    Returns:
        Symmetric weights of 0 or 1 with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> same_type_graph(kind=torch.tensor([7, 3, 7, -1]))[0]
        tensor([0., 0., 1., 0.])
    """
    distorted = kind >= 0
    return without_loops((same(kind) & distorted).float())


def local_damage_graph(
    *, kind: Tensor, severity: Tensor, mask_ratio: Tensor, kernel: Kernel = exponential_kernel
) -> Tensor:
    r"""Link the rows of one kind, the nearer in severity and in damaged area the closer.

    .. math:: G_{ij} = [i \ne j] \, [k_i = k_j \ge 0] \, w(|s_i - s_j|) \, w(|m_i - m_j|)

    This is the soft counterpart of SLIDE-IQA's threshold-bounded exclusion (arXiv 2606.29162), and is our addition.

    Args:
        kind: A number :math:`k` for each row's distortion, ``(N,)``; negative for a clean row.
        severity: Each row's severity :math:`s` from 0 to 1, ``(N,)``.
        mask_ratio: The share :math:`m` of each image that is damaged, from 0 to 1, ``(N,)``.
        kernel: The function :math:`w`.

    Returns:
        Symmetric weights in [0, 1] with a zero diagonal, ``(N, N)``.

    Example:
        >>> import torch
        >>> damaged_share = torch.tensor([0.5, 0.5, 1.0])
        >>> local_damage_graph(kind=torch.zeros(3), severity=torch.ones(3), mask_ratio=damaged_share)[0]
        tensor([0.0000, 1.0000, 0.2231])
    """
    return same_type_graph(kind=kind) * kernel(gap(severity)) * kernel(gap(mask_ratio))
