"""Bringing scores from their own scale onto another."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


class Scale(NamedTuple):
    """A point on a scale of scores, and a length on it.

    Attributes:
        origin: The point, such as the scores' mean.
        unit: The length, such as their standard deviation.

    Example:
        >>> Scale.of([1.0, 5.0])
        Scale(origin=3.0, unit=2.0)
    """

    origin: float
    unit: float

    @classmethod
    def of(cls, scores: ArrayLike | Tensor, *, correction: int = 0) -> "Scale":
        """Measure scores by their mean and standard deviation.

        Args:
            scores: ``(N,)``.
            correction: The variance divides by N less this.

        Returns:
            The mean as the origin, and the deviation as the unit.
        """
        values = _as_floats(scores)
        return cls(values.mean().item(), values.std(correction=correction).item())

    @classmethod
    def of_range(cls, scores: ArrayLike) -> "Scale":
        """Measure scores by their ends, which a few outliers do not move.

        Args:
            scores: ``(N,)``.

        Returns:
            The 1st percentile as the origin, and its distance to the 99th as the unit. Where those two are equal,
            the unit is the whole range.
        """
        values = np.asarray(scores, np.float64)
        low, high = np.percentile(values, [1, 99]).tolist()
        if low == high:
            return cls(low, float(np.ptp(values)))
        return cls(low, high - low)


def rescale(scores: ArrayLike | Tensor, *, source: Scale, target: Scale) -> Tensor:
    r"""Move scores from one scale to another, keeping their order.

    .. math:: o_\text{target} + u_\text{target} \frac{y - o_\text{source}}{u_\text{source}}

    Args:
        scores: ``(N,)``.
        source: Their own scale. A unit of 0, as equal scores have, counts as 1.
        target: The scale that they are wanted on.

    Returns:
        ``(N,)``, in float64 unless ``scores`` is a tensor of other floats.

    Example:
        >>> stars = [1.0, 5.0]
        >>> rescale(stars, source=Scale.of(stars), target=Scale(50, 20)).tolist()
        [30.0, 70.0]
    """
    offsets = _as_floats(scores) - source.origin
    return target.origin + target.unit * offsets / (source.unit or 1)


def _as_floats(scores: ArrayLike | Tensor) -> Tensor:
    if isinstance(scores, Tensor) and scores.is_floating_point():
        return scores
    return torch.from_numpy(np.asarray(scores, np.float64).copy())
