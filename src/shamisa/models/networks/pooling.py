"""Turning a backbone's maps, each ``(B, C, H, W)``, into one feature vector per image."""

from collections.abc import Callable, Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.models.networks.class_tokens import pool_class_token
from shamisa.registry import Registry
from shamisa.signatures import takes_argument

Pool = Callable[..., Tensor]
Pooling = str | Pool
"""A name in ``POOLINGS``, or a function or module from the list of maps, each ``(B, C, H, W)``, to ``(B, D)``.

One that also takes ``average``, as ours do, gives all the cells of a quality map in one call. One that takes
``class_tokens`` is given a transformer's, ``(B, C)`` for each stage.
"""
Average = Callable[[Tensor], Tensor]

_MEAN_GAIN = 10
# It keeps gradients finite on a flat image.
_LEAST_DEVIATION = 0.02


def global_average(stage: Tensor) -> Tensor:
    """Average a map ``(B, C, H, W)`` to ``(B, C)``, in at least float32."""
    return stage.mean((2, 3), dtype=torch.promote_types(stage.dtype, torch.float32))


def pool_last(stages: Iterable[Tensor], average: Average = global_average) -> Tensor:
    r"""Give the paper's h: the last map's mean, at unit length.

    .. math:: h = \mu / \lVert \mu \rVert

    Args:
        stages: The maps, each ``(B, C, H, W)``, earliest first.
        average: Maps one of them to its means ``(B, C)``.

    Returns:
        ``(B, C)``, with the last map's C.

    Example:
        >>> pool_last([torch.ones(1, 4, 2, 2)])
        tensor([[0.5000, 0.5000, 0.5000, 0.5000]])
    """
    *_, last = stages
    return F.normalize(average(last), dim=1)


def pool_stages(stages: Iterable[Tensor], average: Average = global_average) -> Tensor:
    r"""Give every channel's mean and standard deviation, on logarithmic scales. Early stages carry much of the quality.

    .. math:: \operatorname{asinh}(10 \mu), \quad \log \sqrt{\sigma^2 + 0.02^2}

    Args:
        stages: The maps, each ``(B, C, H, W)``, earliest first.
        average: Maps one of them to its means ``(B, C)``.

    Returns:
        All the means and then all the deviations, ``(B, 2 * sum of C)``.

    Example:
        >>> pool_stages([torch.ones(1, 1, 2, 2)])
        tensor([[ 2.9982, -3.9120]])
    """
    moments = []
    for stage in stages:
        # A difference of squares needs more digits than half precision has.
        wide = stage.to(torch.promote_types(stage.dtype, torch.float32))
        moments.append((average(wide), average(wide * wide)))
    return scale_moments(moments)


def scale_moments(moments: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Finish :func:`pool_stages` from moments that were computed in another way.

    Args:
        moments: Each stage's means and mean squares, both ``(B, C)``.

    Returns:
        ``(B, 2 * sum of C)``.

    Example:
        >>> scale_moments([(torch.ones(1, 1), torch.ones(1, 1))])
        tensor([[ 2.9982, -3.9120]])
    """
    stage_means, stage_squares = zip(*moments, strict=True)
    means = _join_channels(stage_means)
    squares = _join_channels(stage_squares)
    variances = (squares - means * means).clamp(min=0)
    log_deviations = (variances + _LEAST_DEVIATION**2).log() / 2
    return _join_channels([_asinh(_MEAN_GAIN * means), log_deviations])


def _join_channels(parts: Sequence[Tensor]) -> Tensor:
    """Join ``(B, C, ...)`` along C. A map's cells have their channels side by side in memory, and keep them so."""
    if parts[0].ndim == 2:
        return torch.cat(list(parts), dim=1)
    return torch.cat([part.movedim(1, -1) for part in parts], dim=-1).movedim(-1, 1)


def _asinh(x: Tensor) -> Tensor:
    """On the CPU, torch's own takes one value at a time, and four times as long."""
    sign = 1 - 2 * (x < 0).to(x.dtype)
    return sign * (sign * x + (x * x + 1).sqrt()).log()


POOLINGS: Registry[Pool] = Registry("pooling", added_by="POOLINGS.add")
"""The poolings that a file can name: ``last``, ``stages``, ``class-token``, and those given to ``POOLINGS.add``."""
POOLINGS.add("last", pool_last)
POOLINGS.add("stages", pool_stages)
POOLINGS.add("class-token", pool_class_token)


def takes_average(pooling: Pool) -> bool:
    """Say whether a pooling lets its caller choose how a map is averaged."""
    return takes_argument(pooling, "average")


def why_unnamed(pooling: Pool) -> str | None:
    """Say why a file cannot name a pooling, or return None if it can."""
    if POOLINGS.name_of(pooling):
        return None
    return "a file names its pooling: register your function with POOLINGS.add"
