"""Cross-validation that never parts the versions of one picture."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shamisa.errors import ShamisaError

_FOLDS = 5


def shuffled_ranks(references: Sequence[str], seed: int | Sequence[int]) -> NDArray[np.int64]:
    """Give the place of each image's reference, ``(N,)``, once ``default_rng(seed)`` has permuted the sorted names."""
    names, numbers = np.unique(references, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(names))
    return np.argsort(order)[numbers]


def held_out_folds(references: Sequence[str]) -> list[Tensor]:
    """Deal images into five folds, so that those with one reference stay together.

    Args:
        references: What each of N images shows.

    Returns:
        For each fold, the images that it holds out, boolean ``(N,)``. Under five references get a fold each.

    Raises:
        ShamisaError: If all images share one reference.

    Example:
        >>> [fold.tolist() for fold in held_out_folds(["cat", "cat", "dog"])]
        [[True, True, False], [False, False, True]]
    """
    if len(set(references)) < 2:
        raise ShamisaError("too few references: all images share one, so none can be held out")
    folds = torch.from_numpy(shuffled_ranks(references, seed=0) % _FOLDS)
    return [folds == fold for fold in folds.unique()]


def cross_validate(folds: Sequence[Tensor], predict: Callable[[Tensor], Tensor]) -> Tensor:
    """Predict every row with a model that has not learned from it.

    Args:
        folds: Boolean masks ``(N,)`` that hold out each row once, as from :func:`held_out_folds`.
        predict: Takes a mask, learns from the other rows, and returns its predictions for the M rows held out,
            ``(M, ...)``. It is called once for each fold, in order.

    Returns:
        The predictions in the order of the rows, ``(N, ...)``.

    Example:
        >>> scores = torch.tensor([1.0, 3.0, 8.0])
        >>> folds = held_out_folds(["cat", "cat", "dog"])
        >>> cross_validate(folds, lambda held: scores[~held].mean().expand(int(held.sum())))
        tensor([8., 8., 2.])
    """
    predictions = torch.cat([predict(held) for held in folds])
    rows = torch.cat([held.nonzero().flatten() for held in folds])
    return predictions[rows.argsort()]
