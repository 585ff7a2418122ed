"""Deciding which capture times are evidence of a burst."""

import torch
from torch import Tensor

MAX_BURST_INTERVAL_SECONDS = 2

# More images than a camera writes in one second, or images with unrelated layouts, got their time from software.
_MAX_IMAGES_PER_TIME = 30
_MIN_MEAN_COSINE = 0.5


def compute_burst_times(times: Tensor, layouts: Tensor) -> Tensor:
    """Replace by NaN each capture time that is shared by too many images, or by unrelated ones.

    Args:
        times: In seconds, or NaN, ``(N,)``.
        layouts: Unit vectors, ``(N, D)``.
    """
    dated_indices = times.isfinite().nonzero().flatten()
    _, time_indices, counts = times[dated_indices].unique(return_inverse=True, return_counts=True)
    sums = layouts.new_zeros(len(counts), layouts.shape[1]).index_add_(0, time_indices, layouts[dated_indices])
    # The squared norm of a sum of unit vectors is their count plus the cosines of all ordered pairs.
    mean_cosines = (sums.norm(dim=1).square() - counts) / (counts * (counts - 1))
    is_shared = (counts > _MAX_IMAGES_PER_TIME) | ((counts > 1) & (mean_cosines < _MIN_MEAN_COSINE))
    return times.index_fill(0, dated_indices[is_shared[time_indices]], torch.nan)


def detect_running_clock(times: Tensor) -> Tensor:
    """Return whether each of ``times``, ``(N,)``, has a different one within the burst interval.

    A date that was typed in is the same for every image, while a camera's clock advances during a burst.
    """
    is_dated = times.isfinite()
    distinct_times, time_indices = times[is_dated].unique(return_inverse=True)
    infinity = times.new_full((1,), torch.inf)
    is_short_gap = distinct_times.diff(prepend=-infinity, append=infinity) <= MAX_BURST_INTERVAL_SECONDS
    return is_dated.masked_scatter(is_dated, (is_short_gap[:-1] | is_short_gap[1:])[time_indices])
