"""What a head learns from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shamisa.data.ratings.rated_set import RatedSet
from shamisa.fitting.feature_tables import checked_features
from shamisa.fitting.scale import Scale, rescale

_FROM_10_TO_90 = Scale(origin=10, unit=80)


class Examples(NamedTuple):
    """Images' features, with what a head should make of them.

    Attributes:
        features: ``(N, D)``.
        targets: On the scale from 0 to 100, ``(N,)``, or ``(N, K)`` for a head with K outputs.
        references: What each image shows. Images that share one are held out together.

    Example:
        >>> Examples(torch.eye(2), torch.tensor([30.0, 70.0]), ["cat", "dog"]).references
        ['cat', 'dog']
    """

    features: Tensor
    targets: Tensor
    references: Sequence[str]


def rated_examples(features: Tensor, rated: RatedSet | Sequence[RatedSet]) -> Examples:
    """Pair features with human scores, moved so that each set's 1st and 99th percentiles are 10 and 90.

    Args:
        features: ``(N, D)``. They are not copied.
        rated: The set of those N images, or several sets whose images follow one another.

    Returns:
        Examples in which no two sets share a reference, unless they share their name.

    Raises:
        ShamisaError: If there is not one row of finite features for each image.

    Example:
        >>> rated = RatedSet(name="pets", paths=["a.png", "b.png"], scores=[1, 5], references=["cat", "dog"])
        >>> examples = rated_examples(torch.eye(2), rated)
        >>> examples.targets.round().tolist(), examples.references
        ([9.0, 91.0], ['pets/cat', 'pets/dog'])
    """
    sets = [rated] if isinstance(rated, RatedSet) else rated
    targets = []
    references = []
    for each in sets:
        targets.append(rescale(each.scores, source=Scale.of_range(each.scores), target=_FROM_10_TO_90))
        references += [f"{each.name}/{name}" for name in each.references]
    return Examples(checked_features(features, sets), torch.cat(targets), references)


def join_examples(parts: Sequence[Examples]) -> Examples:
    """Put examples end to end.

    Args:
        parts: One or more, whose features are equally wide. A lone part's features are not copied.

    Returns:
        All their rows, with the targets in float64.

    Example:
        >>> cat = Examples(torch.ones(1, 3), torch.tensor([40.0]), ["cat"])
        >>> join_examples([cat, cat]).features.shape
        torch.Size([2, 3])
    """
    features = parts[0].features if len(parts) == 1 else torch.cat([part.features for part in parts])
    targets = torch.cat([part.targets.double() for part in parts])
    references: list[str] = []
    for part in parts:
        references += part.references
    return Examples(features, targets, references)


def as_differences(examples: Examples, *, around: Examples, weight: float) -> Examples:
    """Keep only how versions of one photo differ, so that they teach the order of damage and nothing of its level.

    Args:
        examples: N rows, in which versions of one photo share a reference.
        around: The rows are moved to the mean of these, where they leave the intercept alone.
        weight: Scales their share of the squared error.

    Returns:
        N new rows.
    """
    _, numbers = np.unique(examples.references, return_inverse=True)
    groups = torch.from_numpy(numbers)
    features = _within_groups(examples.features, groups).mul_(math.sqrt(weight)).add_(around.features.mean(0))
    targets = _within_groups(examples.targets, groups).mul_(math.sqrt(weight)).add_(around.targets.mean(0))
    return Examples(features, targets, examples.references)


def _within_groups(values: Tensor, groups: Tensor) -> Tensor:
    """Each row less the mean of its group, in one new tensor."""
    sizes = groups.bincount()
    means = values.new_zeros(len(sizes), *values.shape[1:]).index_add_(0, groups, values)
    means.view(len(sizes), -1).div_(sizes[:, None])
    return means[groups].neg_().add_(values)
