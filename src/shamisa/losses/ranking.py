"""Learning to rank from pairs (Zhang et al., arXiv 2102.09717)."""

import torch
from torch import Tensor

from shamisa.losses.precision import full_precision

# With it, a tie that has no variance is not 0 / 0.
_LEAST_VARIANCE = 1e-24
# With it, a root has a finite gradient at a probability of 0 or 1.
_LEAST_PRODUCT = 1e-8


def thurstone_probability(difference: Tensor, variance: Tensor | float = 2.0) -> Tensor:
    r"""Give the chance that the first image of a pair is preferred, by Thurstone's model (arXiv 2102.09717).

    .. math:: \Phi(\text{difference} / \sqrt{\text{variance}})

    Args:
        difference: The first image's score less the second's, of any shape.
        variance: The difference's variance, which is the sum of the two scores'. It broadcasts.

    Returns:
        Probabilities from 0 to 1. With no variance they are 1, 0 or, for a tie, a half.

    Example:
        >>> thurstone_probability(torch.tensor([-1.0, 0.0, 1.0]), 0.0)
        tensor([0.0000, 0.5000, 1.0000])
    """
    deviation = (variance + _LEAST_VARIANCE) ** 0.5
    probability: Tensor = torch.special.ndtr(difference / deviation)
    return probability


@full_precision
def fidelity(p: Tensor, other: Tensor) -> Tensor:
    r"""Measure the mean distance between two sets of pair probabilities (arXiv 2102.09717).

    .. math:: \operatorname{mean} \bigl( 1 - \sqrt{p p'} - \sqrt{(1 - p)(1 - p')} \bigr)

    Args:
        p: Probabilities from 0 to 1, of any shape.
        other: The probabilities :math:`p'` to compare them with. The two broadcast.

    Returns:
        A scalar, from about 0 where they agree to 1.

    Example:
        >>> fidelity(torch.tensor([1.0]), torch.tensor([0.25]))
        tensor(0.4999)
    """
    both_for = (p * other + _LEAST_PRODUCT).sqrt()
    both_against = ((1 - p) * (1 - other) + _LEAST_PRODUCT).sqrt()
    return (1 - both_for - both_against).mean()
