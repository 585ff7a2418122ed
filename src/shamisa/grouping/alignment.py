"""Laying one thumbnail over another, and measuring how well they then agree."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.grouping.filters import blur_images, compute_pixel_centres, warp_affine
from shamisa.grouping.fingerprints import Thumbnails, shrink, tints

# The side of each stage of the search, and its number of steps. A coarse stage sees a large shift as a small one.
_COARSE_STAGES = ((12, 4), (24, 4))
_FINE_STEPS = 2
# Pairs that agree less than this after the coarse stages are spared the fine one, which costs most.
_WORTH_A_CLOSER_LOOK = 0.5
_DAMPING = 0.01
_LEAST_OVERLAP = 0.5
# A product in another colour is another picture. Tints may differ by this, and by this share of their own strength.
_MOST_TINT_GAP = 0.04
_MOST_SHARE_OF_TINT = 0.3

# Detail is the difference of two Gaussian blurs, with these deviations in pixels.
_SEARCHED_DETAIL = (0.7, 3.0)
_COMPARED_DETAIL = (0.5, 2.0)
_NEIGHBOURHOOD = 4.0


def align_thumbnails(first: Thumbnails, second: Thumbnails) -> tuple[Tensor, Tensor]:
    """Find the affine map that fits each of N pairs best, and correlate their detail under it.

    Returns:
        The correlations, ``(N,)``: at most 1, independent of the order within a pair, and 0 where the two overlap by
        less than half or differ in colour. And the maps from coordinates in ``first`` to those in ``second``,
        ``(N, 3, 3)``.
    """
    # The search can miss the way from a crop to its original and still find the way back.
    forward_correlations, forward_maps = _likeness_one_way(first, second)
    backward_correlations, backward_maps = _likeness_one_way(second, first)
    is_forward = forward_correlations >= backward_correlations
    maps = torch.where(is_forward[:, None, None], forward_maps, torch.linalg.inv_ex(backward_maps).inverse)
    correlations = torch.maximum(forward_correlations, backward_correlations)
    are_equal = (first.grey == second.grey).flatten(1).all(1) & (first.colour == second.colour).flatten(1).all(1)
    return torch.where(are_equal, 1.0, correlations), maps  # Blank pictures have no detail to correlate.


def _likeness_one_way(fixed: Thumbnails, moving: Thumbnails) -> tuple[Tensor, Tensor]:
    fixed_grey = fixed.grey / 255
    moving_grey = moving.grey / 255
    maps = torch.eye(3).repeat(len(fixed_grey), 1, 1)
    for side, steps in _COARSE_STAGES:
        coarse = shrink(fixed_grey, side), shrink(moving_grey, side)
        maps = refine_maps(maps, *coarse, steps=steps)
    correlations = _correlation(maps, *coarse)

    near = (correlations >= _WORTH_A_CLOSER_LOOK).nonzero().flatten()
    if len(near):
        maps[near] = refine_maps(maps[near], fixed_grey[near], moving_grey[near], steps=_FINE_STEPS)
        correlations[near] = _correlation(maps[near], fixed_grey[near], moving_grey[near])

    is_plausible = _overlap_in_like_colours(maps, fixed.colour / 255, moving.colour / 255)
    return torch.where(is_plausible, correlations, 0.0), maps


def _overlap_in_like_colours(maps: Tensor, fixed: Tensor, moving: Tensor) -> Tensor:
    moved, overlap = warp_affine(moving, maps)
    share = overlap.mean((1, 2, 3))

    def size_of(tint: Tensor) -> Tensor:
        return ((tint.square().sum(1, keepdim=True) * overlap).mean((1, 2, 3)) / share).sqrt()

    allowed = _MOST_TINT_GAP + _MOST_SHARE_OF_TINT * size_of(tints(fixed))
    return (share >= _LEAST_OVERLAP) & (size_of(tints(fixed) - tints(moved)) <= allowed)


def refine_maps(maps: Tensor, fixed: Tensor, moving: Tensor, *, steps: int) -> Tensor:
    """Improve affine maps ``(N, 3, 3)`` by Lucas and Kanade's method, in its inverse compositional form."""
    side = fixed.shape[-1]
    fixed = _detail(fixed, *_SEARCHED_DETAIL)
    moving = _detail(moving, *_SEARCHED_DETAIL)
    down, across = torch.gradient(fixed, spacing=2 / side, dim=(2, 3))
    points = compute_pixel_centres(side)
    jacobian = torch.cat([across.flatten(2) * points, down.flatten(2) * points], dim=1)  # (N, 6, pixels)
    hessian = jacobian @ jacobian.mT
    diagonal = hessian.diagonal(dim1=1, dim2=2)
    diagonal += _DAMPING * diagonal.mean(1, keepdim=True) + 1e-6
    inverse = torch.linalg.inv(hessian)
    for _ in range(steps):
        moved, overlap = warp_affine(moving, maps)
        errors = ((moved - fixed) * overlap).flatten(2)
        step = (inverse @ (jacobian * errors).sum(2, keepdim=True)).view(-1, 2, 3)
        maps = maps @ (torch.eye(3) - F.pad(step, (0, 0, 0, 1)))
    return maps


def _correlation(maps: Tensor, fixed: Tensor, moving: Tensor) -> Tensor:
    moved, overlap = warp_affine(moving, maps)
    first = _detail(fixed, *_COMPARED_DETAIL) * overlap
    second = _detail(moved, *_COMPARED_DETAIL) * overlap
    return F.cosine_similarity(first.flatten(1), second.flatten(1), eps=1.0)


def _detail(grey: Tensor, finest: float, coarsest: float) -> Tensor:
    """Detail over its local contrast, so that exposure does not matter and one horizon cannot decide alone."""
    detail = blur_images(grey, finest) - blur_images(grey, coarsest)
    energy = detail.square()
    contrast = blur_images(energy, _NEIGHBOURHOOD) + 0.5 * energy.mean((2, 3), keepdim=True)
    return detail * (contrast + 1e-7).rsqrt()
