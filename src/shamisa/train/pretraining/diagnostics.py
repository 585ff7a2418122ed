"""Measures that show whether features are healthy. None reads the device."""

import torch
from torch import Tensor

from shamisa.distortions import Rows
from shamisa.losses import covariance_penalty

# Keeps the rank of features that are all alike at 0.
_TINY = 1e-30


@torch.no_grad()
def describe_features(name: str, features: Tensor) -> dict[str, Tensor]:
    """The mean standard deviation, the off-diagonal covariance, and the effective rank of ``(N, D)`` features.

    The rank is the participation ratio of the covariance's eigenvalues, which needs no decomposition.
    """
    variances = features.var(0)
    covariance = covariance_penalty(features)
    squared_eigenvalues = covariance * features.shape[1] + variances.square().sum()
    return {
        f"{name}/spread": variances.sqrt().mean(),
        f"{name}/covariance": covariance,
        f"{name}/rank": variances.sum().square() / squared_eigenvalues.clamp(min=_TINY),
    }


@torch.no_grad()
def scale_distance(features: Tensor, rows: Rows) -> Tensor:
    """The mean distance in ``(N, D)`` features between the two scales of one photo under the same damage.

    A row that has no such twin counts as 0.
    """
    # A photo's two views have consecutive numbers, of which the first is even.
    other_scale = rows.content.bitwise_xor(1)
    is_twin = rows.content[:, None] == other_scale
    is_twin &= rows.level[:, None] == rows.level
    is_twin &= rows.composition[:, None] == rows.composition
    twins = features[is_twin.byte().argmax(1)]
    distances = (features - twins).square().sum(1).sqrt()
    return (distances * is_twin.any(1)).mean()
