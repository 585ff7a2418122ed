"""Deciding which pictures belong together."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from shamisa.grouping.alignment import align_thumbnails
from shamisa.grouping.bursts import MAX_BURST_INTERVAL_SECONDS, compute_burst_times, detect_running_clock
from shamisa.grouping.candidates import are_layouts_similar, find_candidates
from shamisa.grouping.fingerprints import Thumbnails, shrink, tints
from shamisa.grouping.layouts import layouts_of
from shamisa.grouping.orientations import orient_each
from shamisa.grouping.verification import select_comparison_side, verify_content
from shamisa.grouping.views import ViewStore
from shamisa.runtime.threads import parallel_map

_PAIRS_AT_ONCE = 64
# With more, the intermediate tensors of a verification fall out of a core's cache.
_VERIFIED_PIXELS_PER_BATCH = 2 * 256**2

_LIKENESS = 0.75
# Within a burst, the subject may have moved.
_LIKENESS_IN_A_BURST = 0.35
# The same subject on another occasion is another picture.
_SECONDS_IN_A_SCENE = 600
# Two bills from one shop differ only in their small print.
_LIKENESS_OF_PAGES = 0.96
_LEAST_SHARE_OF_PAPER = 0.5
_DARKEST_PAPER = 170
_MOST_TINT_OF_PAGES = 0.015


class _RankedViews(NamedTuple):
    """All views, sorted by their images from the highest score down. Each tensor has one entry per view."""

    store_indices: Tensor
    image_ranks: Tensor
    layouts: Tensor
    times: Tensor
    burst_times: Tensor
    has_running_clock: Tensor


def find_leaders(store: ViewStore, *, scores: Tensor, times: Tensor) -> list[int]:
    """Give the place of the picture that leads each one's group, which is its own if it joins none.

    From the highest score down, a picture joins the group of a better one that it matches. It must also look roughly
    like that group's leader, and be near the group's time, so that a slow pan or a time-lapse does not form one chain.

    Args:
        store: The views of N pictures, at least one.
        scores: ``(N,)``.
        times: When each was taken, in seconds, or NaN, ``(N,)``.
    """
    order = scores.argsort(descending=True, stable=True)
    image_ranks, store_indices = order.argsort()[store.image_indices].sort(stable=True)
    layouts = layouts_of(store.get_thumbnails(), store_indices)
    view_offsets = torch.searchsorted(image_ranks, torch.arange(len(order) + 1))
    burst_times = compute_burst_times(times[order], layouts[view_offsets[1:] - 1])
    views = _RankedViews(
        store_indices=store_indices,
        image_ranks=image_ranks,
        layouts=layouts,
        times=times[order][image_ranks],
        burst_times=burst_times[image_ranks],
        has_running_clock=detect_running_clock(burst_times)[image_ranks],
    )
    matches = _find_matches(store, views, image_count=len(order))

    def get_layouts(image_rank: int) -> Tensor:
        return layouts[view_offsets[image_rank] : view_offsets[image_rank + 1]]

    # These count from the best picture, as the layouts do.
    leaders: list[int] = []
    group_times = times[order].tolist()
    for own, match in enumerate(matches):
        leader = own if match == own else leaders[match]
        looks_different = leader != match and not are_layouts_similar(get_layouts(own), get_layouts(leader))
        is_another_time = abs(group_times[own] - group_times[leader]) > _SECONDS_IN_A_SCENE
        if looks_different or is_another_time:
            leader = own
        if math.isnan(group_times[leader]):  # Its first member with a date gives a group its time.
            group_times[leader] = group_times[own]
        leaders.append(leader)
    return order[leaders][order.argsort()].tolist()


def _find_matches(store: ViewStore, views: _RankedViews, *, image_count: int) -> list[int]:
    """Return for each image, by rank, the image of its first candidate that is verified, or else itself."""
    candidates = find_candidates(views.layouts)
    view_indices = torch.arange(len(views.layouts))
    matches = torch.arange(image_count)
    for indices, orientations, is_valid in zip(*(values.T for values in candidates), strict=True):
        is_unmatched = matches[views.image_ranks] == views.image_ranks
        is_tried = is_valid & is_unmatched & (views.image_ranks[indices] < views.image_ranks)
        if not is_tried.any():
            continue
        pairs = torch.stack([view_indices, indices, orientations], dim=1)[is_tried]
        results = parallel_map(lambda batch: _verify_pairs(store, views, batch), pairs.split(_PAIRS_AT_ONCE))
        own, match = views.image_ranks[pairs[torch.cat(list(results)), :2]].unbind(1)
        # Several views of one image may match, and the best of the matched images is kept.
        matches.scatter_reduce_(0, own, match, "amin")
    return matches.tolist()


def _verify_pairs(store: ViewStore, views: _RankedViews, pairs: Tensor) -> Tensor:
    """Return which rows of ``pairs`` match. A row has the indices of two views and the orientation of the second."""
    first, second, orientations = pairs.unbind(1)
    is_simultaneous = (views.burst_times[first] - views.burst_times[second]).abs() <= MAX_BURST_INTERVAL_SECONDS
    is_simultaneous &= orientations == 0
    store_indices = views.store_indices[pairs[:, :2]]
    thumbnails = store.get_thumbnails()
    first_thumbnails = thumbnails.at(store_indices[:, 0])
    second_thumbnails = thumbnails.at(store_indices[:, 1]).orient_each(orientations)

    min_correlations = torch.where(is_simultaneous, _LIKENESS_IN_A_BURST, _LIKENESS)
    min_correlations[_is_page(first_thumbnails) & _is_page(second_thumbnails)] = _LIKENESS_OF_PAGES
    min_correlations[(views.times[first] - views.times[second]).abs() > _SECONDS_IN_A_SCENE] = math.inf
    correlations, maps = align_thumbnails(first_thumbnails, second_thumbnails)
    is_match = correlations >= min_correlations

    is_burst = is_simultaneous & views.has_running_clock[first]
    long_sides = [min(store.long_sides[index] for index in pair) for pair in store_indices.tolist()]
    sides = torch.tensor([select_comparison_side(long_side) for long_side in long_sides])
    for side in sides[is_match].unique().tolist():
        for batch in (is_match & (sides == side)).nonzero().flatten().split(_VERIFIED_PIXELS_PER_BATCH // side**2):
            first_previews = _load_previews(store, store_indices[batch, 0], side)
            second_previews = orient_each(_load_previews(store, store_indices[batch, 1], side), orientations[batch])
            is_match[batch] = verify_content(first_previews, second_previews, maps[batch], is_burst=is_burst[batch])
    return is_match


def _load_previews(store: ViewStore, store_indices: Tensor, side: int) -> Tensor:
    return torch.cat([shrink(store.read_preview(index).float(), side) for index in store_indices.tolist()])


def _is_page(thumbnails: Thumbnails) -> Tensor:
    """Say which pictures are mostly light and have almost no colour, ``(N,)``."""
    share_of_paper = (thumbnails.grey >= _DARKEST_PAPER).float().mean((1, 2, 3))
    tint = tints(thumbnails.colour / 255).square().sum(1).sqrt().mean((1, 2))
    return (share_of_paper >= _LEAST_SHARE_OF_PAPER) & (tint <= _MOST_TINT_OF_PAGES)
