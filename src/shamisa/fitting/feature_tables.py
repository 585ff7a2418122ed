"""Statistics of a table of features, taken a few rows at a time so that no step holds a second copy of it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError

_VALUES_AT_ONCE = 2**22
# The share of the mean deviation that is added to each feature's own.
_FLOOR = 0.1


def checked_features(features: Tensor | ArrayLike, rated: RatedSet | Sequence[RatedSet]) -> Tensor:
    """Give some sets' features as floats on the CPU, ``(N, D)`` or ``(N, crops, D)``, or refuse them."""
    sets = [rated] if isinstance(rated, RatedSet) else rated
    paths = [path for each in sets for path in each.paths]
    try:
        table = (
            features
            if isinstance(features, Tensor)
            else torch.from_numpy(np.require(features, requirements=["C", "W"]))
        )
    except (TypeError, ValueError) as error:
        raise ShamisaError(f"features must be an array or a tensor of numbers: {error}") from error
    if table.requires_grad:
        table = table.detach()
    table = table.cpu().to(torch.promote_types(table.dtype, torch.float32))

    if table.ndim not in (2, 3) or not table.numel():
        raise ShamisaError(f"features must be shaped (N, D) or (N, crops, D), not {tuple(table.shape)}")
    if len(table) != len(paths):
        raise ShamisaError(f"there are {len(table)} rows of features for {len(paths)} rated images")
    is_finite = torch.cat([rows.isfinite().all(1) for rows in pieces(table.flatten(1), used=None)])
    broken = (~is_finite).nonzero().flatten().tolist()
    if broken:
        raise ShamisaError(
            f"the features of {len(broken)} of {len(paths)} images are not finite (NaN or infinite); "
            f"the first is row {broken[0]}, {paths[broken[0]]}"
        )
    return table


def rows_at_once(features: Tensor) -> int:
    """Say how many rows of ``(N, D)`` features make one of their :func:`pieces`."""
    return max(1, _VALUES_AT_ONCE // features.shape[1])


def pieces(features: Tensor, used: Tensor | None) -> Iterator[Tensor]:
    """Yield the rows of ``(N, D)`` features a few at a time: all, or those that the boolean ``(N,)`` marks."""
    if used is None:
        yield from features.split(rows_at_once(features))
        return
    for numbers in used.nonzero().flatten().split(rows_at_once(features)):
        yield features[numbers]


def feature_means(features: Tensor, used: Tensor | None) -> Tensor:
    """Average ``(N, D)`` features over all rows or those ``used``, to ``(D,)`` in float64."""
    sums = [rows.sum(0, dtype=torch.float64) for rows in pieces(features, used)]
    return torch.stack(sums).sum(0) / _count(features, used)


def feature_scale(features: Tensor, used: Tensor | None = None) -> Tensor:
    r"""Find divisors that give every feature a like share of a total variance of about 1, whatever their number.

    .. math:: (\sigma_d + 0.1 \bar\sigma) \sqrt{D}

    The floor keeps a feature that barely moves in these images from swamping the score of others.

    Args:
        features: ``(N, D)``.
        used: The rows to measure, boolean ``(N,)``. By default, all.

    Returns:
        Positive divisors, ``(D,)``.

    Example:
        >>> feature_scale(torch.tensor([[0.0], [2.0], [4.0]]))
        tensor([2.2000])
    """
    means = feature_means(features, used).to(features.dtype)
    squares = [(rows - means).square_().sum(0) for rows in pieces(features, used)]
    variances = torch.stack(squares).sum(0) / (_count(features, used) - 1)
    deviations = variances.sqrt()
    return (deviations + _FLOOR * deviations.mean() + 1e-12) * math.sqrt(features.shape[1])


def _count(features: Tensor, used: Tensor | None) -> int:
    return len(features) if used is None else int(used.sum())
