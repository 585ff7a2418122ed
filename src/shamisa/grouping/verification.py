"""Deciding whether a candidate pair shows the same content, from the regions in which its previews differ."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from shamisa.grouping.differences import Alignment, Comparison, compare_images
from shamisa.grouping.fingerprints import PREVIEW_SIDE
from shamisa.grouping.motion import DifferingPair, compute_patch_error, compute_shift_significance

_PYRAMID_SIDES = (PREVIEW_SIDE // 4, PREVIEW_SIDE // 2, PREVIEW_SIDE)
_MAX_UPSAMPLING = 1.4

# A window differs if its dissimilarity exceeds a threshold. Text on a uniform background gets the lower one, since a
# word is small and its surroundings have little noise.
_THRESHOLD_ON_BACKGROUND = 0.32
_THRESHOLD_ON_TEXTURE = 0.75
# Blur and parallax raise the dissimilarity of all windows, and different content only that of some. So the threshold
# grows with the pair's baseline dissimilarity. At its maximum, a small fraction of the windows may exceed it.
_THRESHOLD_PER_BASELINE = 8.0
_MAX_THRESHOLD = 1.05
_TOLERATED_FRACTION = 0.0008
# The highest baselines at the coarsest level, where blur and parallax have little effect.
_MAX_STATIC_BASELINE = 0.1
_MAX_MOVING_BASELINE = 0.3

_MAX_PATCH_ERROR = 0.55
_MAX_PATCH_ERROR_WITH_EVIDENCE = 0.75
_MIN_SHIFT_SIGNIFICANCE = 15.0
# Repeated letters and words give text a higher significance by chance.
_MIN_SHIFT_SIGNIFICANCE_IN_GRAPHIC = 25.0
# A subject that is large enough for the patch search makes this fraction of the coarsest level's windows differ.
_MIN_SUBJECT_FRACTION = 0.02

# A region has a uniform background if this fraction of its pixels is within this many levels of their median.
_MIN_BACKGROUND_FRACTION = 0.45
_MAX_BACKGROUND_DEVIATION = 3
_TILES_PER_SIDE = 8
# A differing region is a line of text, such as a caption, if it is this many times as long as it is thick.
_MIN_TEXT_LINE_ELONGATION = 4.0


def select_comparison_side(long_side: int) -> int:
    """Return the resolution at which to verify a pair whose smaller image is ``long_side`` pixels long."""
    return max((side for side in _PYRAMID_SIDES if side <= _MAX_UPSAMPLING * long_side), default=_PYRAMID_SIDES[0])


def verify_content(first: Tensor, second: Tensor, maps: Tensor, *, is_burst: Tensor) -> Tensor:
    """Return whether each of N pairs has no differing region, or differs only by a subject that moved, ``(N,)``.

    Args:
        first: Grey levels in [0, 255], ``(N, 1, S, S)``, where S comes from :func:`select_comparison_side`.
        second: The other image of each pair, in the same format.
        maps: Approximate affine maps from ``first`` to ``second``, ``(N, 3, 3)``.
        is_burst: Whether a pair's capture times show it to be from one burst, ``(N,)``.
    """
    full_side = first.shape[-1]
    alignment = Alignment(maps, flow=torch.zeros(len(maps), 2, 1, 1))
    comparisons = []
    for side in _PYRAMID_SIDES[: _PYRAMID_SIDES.index(full_side) + 1]:
        level = [F.avg_pool2d(images, full_side // side) if side < full_side else images for images in (first, second)]
        comparisons.append(compare_images(level[0], level[1], alignment))
        alignment = comparisons[-1].alignment

    coarsest, finest = comparisons[0], comparisons[-1]
    is_on_background = _detect_background(finest, _TILES_PER_SIDE)
    has_global_background = _detect_background(finest, 1)
    thresholds = _THRESHOLD_ON_BACKGROUND + _THRESHOLD_PER_BASELINE * finest.baselines[:, None, None, None]
    thresholds = thresholds.clamp(max=_MAX_THRESHOLD)
    tolerated_fractions = (thresholds.flatten() >= _MAX_THRESHOLD) * _TOLERATED_FRACTION
    is_on_texture = ~is_on_background & ~has_global_background
    thresholds = torch.where(is_on_texture, thresholds.clamp(min=_THRESHOLD_ON_TEXTURE), thresholds)
    differences = finest.dissimilarities > thresholds
    has_differences = differences.float().mean((1, 2, 3)) > tolerated_fractions
    is_match = ~has_differences & (coarsest.baselines <= _MAX_STATIC_BASELINE)

    may_have_moved = has_differences & (coarsest.baselines <= _MAX_MOVING_BASELINE)
    if not may_have_moved.any():
        return is_match
    is_graphic = 2 * (differences & is_on_background).sum((1, 2, 3)) >= differences.sum((1, 2, 3))
    is_large = (coarsest.dissimilarities > _THRESHOLD_ON_TEXTURE).float().mean((1, 2, 3)) >= _MIN_SUBJECT_FRACTION
    # A large textured subject in a burst is not a graphic, even in front of a clear sky or a backdrop.
    is_graphic |= has_global_background.flatten(1).any(1) & ~(is_burst & is_large)
    for index in may_have_moved.nonzero().flatten().tolist():
        pair = torch.cat([finest.first[index], finest.second[index]])[None]
        is_match[index] = _verify_motion(
            DifferingPair(pair, finest.overlap[index, None], differences[index, None]),
            is_graphic=bool(is_graphic[index]) or _is_text_line(differences[index, 0]),
            is_burst=bool(is_burst[index]),
            is_large=bool(is_large[index]),
        )
    return is_match


def _verify_motion(pair: DifferingPair, *, is_graphic: bool, is_burst: bool, is_large: bool) -> bool:
    """Return whether the differing regions hold one subject at two positions."""
    # Any word resembles another and a page may scroll, so a graphic needs both capture times and an exact shift.
    if is_graphic:
        has_shift = is_burst and compute_shift_significance(pair) >= _MIN_SHIFT_SIGNIFICANCE_IN_GRAPHIC
        return has_shift and compute_patch_error(pair) <= _MAX_PATCH_ERROR_WITH_EVIDENCE
    if is_burst or compute_shift_significance(pair) >= _MIN_SHIFT_SIGNIFICANCE:
        return compute_patch_error(pair) <= _MAX_PATCH_ERROR_WITH_EVIDENCE
    return is_large and compute_patch_error(pair) <= _MAX_PATCH_ERROR


def _is_text_line(differences: Tensor) -> bool:
    """Return whether the True entries of ``(H, W)`` form a thin horizontal or vertical strip."""
    deviations = differences.nonzero().float().std(0, correction=0) + 1
    return bool(deviations.max() >= _MIN_TEXT_LINE_ELONGATION * deviations.min())


def _detect_background(comparison: Comparison, tiles_per_side: int) -> Tensor:
    """Return for each window whether its tile has a uniform background in either image."""
    images = torch.cat([comparison.first[..., ::2, ::2], comparison.second[..., ::2, ::2]], dim=1)
    tiles = rearrange(images, "n c (y h) (x w) -> n c y x (h w)", y=tiles_per_side, x=tiles_per_side)
    deviations = (tiles - tiles.median(-1, keepdim=True).values).abs()
    fractions = (deviations <= _MAX_BACKGROUND_DEVIATION).float().mean(-1).amax(1, keepdim=True)
    return F.interpolate(fractions, images.shape[-2:]) >= _MIN_BACKGROUND_FRACTION
