"""Normal equations of several least-squares problems whose rows overlap, as those of cross-validation splits do."""

from collections.abc import Iterator

import torch
from torch import Tensor

from shamisa.fitting.feature_tables import feature_means, pieces, rows_at_once

# K problems hold K Gram matrices and partition the rows into up to 2 ** K groups, each with a fixed cost.
_PROBLEMS_PER_PASS = 5
# Narrower blocks skip more of the upper triangle, but make each matrix product less efficient.
_BLOCK_WIDTH = 256


def compute_normal_equations(
    features: Tensor, *, used: Tensor, targets: Tensor, centres: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    r"""Yield :math:`X^T X` and :math:`X^T y` for each problem, where X is ``features[used[k]] - centres[k]``.

    Rows are grouped by the problems that use them. Each group's scatter matrix about its own mean is computed once,
    and merged into those problems by the parallel axis theorem, which subtracts no large terms.

    Args:
        features: ``(N, D)``.
        used: Boolean row mask of each problem, ``(K, N)``.
        targets: ``(K, N)`` in float64.
        centres: ``(K, D)`` in float64.

    Yields:
        The Gram matrix, ``(D, D)``, and the moment, ``(D,)``, in float64.
    """
    for start in range(0, len(used), _PROBLEMS_PER_PASS):
        batch = slice(start, start + _PROBLEMS_PER_PASS)
        lower_grams, moments = _accumulate_row_groups(features, used[batch], targets[batch], centres[batch])
        for moment in moments:
            gram = lower_grams.pop(0).tril_()
            yield gram.add_(gram.tril(-1).T), moment


def _accumulate_row_groups(
    features: Tensor, used: Tensor, targets: Tensor, centres: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Return K Gram matrices, of which only the lower triangles are valid, and the moments ``(K, D)``."""
    width = features.shape[1]
    grams = [centres.new_zeros(width, width) for _ in centres]
    moments = torch.zeros_like(centres)
    scatter = centres.new_empty(width, width)
    memberships, group_indices = used.T.unique(dim=0, return_inverse=True)
    for group_index, membership in enumerate(memberships):
        if not membership.any():
            continue
        row_mask = group_indices == group_index
        group_mean = feature_means(features, row_mask)
        group_targets = targets[:, row_mask].where(membership[:, None], 0)
        target_chunks = group_targets.split(rows_at_once(features), dim=1)
        scatter.zero_()
        for feature_chunk, target_chunk in zip(pieces(features, row_mask), target_chunks, strict=True):
            centred_rows = feature_chunk - group_mean
            _add_lower_gram(scatter, centred_rows)
            moments.addmm_(target_chunk, centred_rows)

        offsets = group_mean - centres
        moments += group_targets.sum(1, keepdim=True) * offsets
        for problem_index in membership.nonzero().flatten().tolist():
            offset = offsets[problem_index]
            grams[problem_index].add_(scatter).addr_(offset, offset, alpha=int(row_mask.sum()))
    return grams, moments


def _add_lower_gram(gram: Tensor, rows: Tensor) -> None:
    """Add ``rows.T @ rows`` to the lower triangle of ``gram``, skipping the blocks above the diagonal."""
    for start in range(0, len(gram), _BLOCK_WIDTH):
        stop = start + _BLOCK_WIDTH
        gram[start:stop, :stop].addmm_(rows[:, start:stop].T, rows[:, :stop])
