"""The bootstrap, for many resamples at once. A resample is a weight for each image: how often it was drawn."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shamisa.data.ratings.rated_set import Floats

RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 2**20


def resamples(units: NDArray[np.int64], rng: np.random.Generator) -> Iterator[Floats]:
    """Yield 1000 resamples of N images, some at a time, ``(R, N)``. Images with one number in ``units`` go together."""
    count = units.max() + 1
    at_once = max(1, _WEIGHTS_AT_ONCE // len(units))
    for done in range(0, RESAMPLES, at_once):
        draws = [rng.integers(count, size=count) for _ in range(min(at_once, RESAMPLES - done))]
        times_drawn = np.array([np.bincount(drawn, minlength=count) for drawn in draws], float)
        yield times_drawn[:, units]


def resampled_plcc(predictions: Floats, targets: Floats, weights: Floats) -> Floats:
    """Give Pearson's correlation in each resample, ``(R,)``, of values that are ``(N,)`` or ``(R, N)``."""
    x = _centred(predictions, weights)
    y = _centred(targets, weights)
    norms = np.sqrt(np.vecdot(weights * x, x) * np.vecdot(weights * y, y))
    return np.asarray(np.vecdot(weights * x, y) / np.where(norms > 0, norms, np.inf))


def resampled_srcc(predictions: Floats, targets: Floats, weights: Floats) -> Floats:
    """Give Spearman's correlation in each resample, ``(R,)``, of values that are ``(N,)``."""
    return resampled_plcc(_ranks(predictions, weights), _ranks(targets, weights), weights)


def _centred(values: Floats, weights: Floats) -> Floats:
    # Offsets from a drawn value are exactly 0 in a constant resample, whose mean may have a rounding error.
    drawn_indices = weights.argmax(1, keepdims=True)
    offsets = values - np.take_along_axis(np.broadcast_to(values, weights.shape), drawn_indices, axis=1)
    means = np.vecdot(weights, offsets) / weights.sum(1).clip(min=1)
    return np.asarray(offsets - means[:, None])


def _ranks(values: Floats, weights: Floats) -> Floats:
    """Each value's rank in each resample, ``(R, N)``, up to a constant. Ties share their mean rank."""
    _, level_of_value, sizes = np.unique(values, return_inverse=True, return_counts=True)
    in_order = weights[:, np.argsort(values)]
    at_each_level = np.add.reduceat(in_order, sizes.cumsum() - sizes, axis=1)
    ranks = at_each_level.cumsum(1) - at_each_level / 2
    return np.asarray(ranks[:, level_of_value])
