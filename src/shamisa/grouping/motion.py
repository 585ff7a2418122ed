"""Evidence that two images differ because a subject moved, and not because their content was replaced."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.grouping.differences import extract_detail
from shamisa.grouping.filters import blur_images
from shamisa.grouping.fingerprints import shrink

_SEARCH_SIDE = 64
_SEARCH_RADIUS = 12
_ERROR_QUANTILE = 0.75
# In squared 8-bit levels. It keeps a uniform patch, which matches any other, from counting as found.
_PATCH_NOISE_ENERGY = 4.0
_MIN_SHIFT_PIXELS = 2


class DifferingPair(NamedTuple):
    """Two aligned grey images that differ somewhere.

    Attributes:
        images: One in each channel, ``(1, 2, S, S)``.
        overlap: 1 where both have pixels, ``(1, 1, S, S)``.
        differences: True where they differ, ``(1, 1, S / 2, S / 2)``.
    """

    images: Tensor
    overlap: Tensor
    differences: Tensor


def compute_patch_error(pair: DifferingPair) -> float:
    """Search each differing patch of one image near its position in the other. The subject may deform.

    Returns:
        A high quantile of the best match's squared error over the patch's variance: about 1 for unrelated content.
    """
    images = blur_images(shrink(pair.images * pair.overlap, _SEARCH_SIDE), 0.6)
    variances = _average_patches((images - blur_images(images, 3.0)).square())[0]
    first, second = images[0]
    errors = torch.stack([_search_patches(first, second), _search_patches(second, first)])
    # Background that the subject uncovers is visible in one image only, so a match in either direction suffices.
    relative_errors = ((errors + _PATCH_NOISE_ENERGY) / (variances + _PATCH_NOISE_ENERGY)).amin(0)
    is_different = F.adaptive_max_pool2d(pair.differences.float(), relative_errors.shape[-1])[0, 0] > 0
    return relative_errors[is_different].quantile(_ERROR_QUANTILE).item()


def compute_shift_significance(pair: DifferingPair) -> float:
    """Test by phase correlation whether the differing regions hold the same detail at two positions.

    Returns:
        The highest correlation at a nonzero shift, in standard deviations of the correlations at all shifts.
    """
    side = pair.images.shape[-1]
    dilated_differences = F.max_pool2d(pair.differences.float(), 5, stride=1, padding=2)
    mask = blur_images(F.interpolate(dilated_differences, (side, side)), 2.0)
    first, second = torch.fft.rfft2(extract_detail(pair.images, pair.overlap) * mask)[0]
    cross_spectrum = first * second.conj()
    magnitudes = cross_spectrum.abs()
    whitened = cross_spectrum / (magnitudes + magnitudes.median() + 1e-6)
    correlations = torch.fft.irfft2(whitened, (side, side)).roll((_MIN_SHIFT_PIXELS, _MIN_SHIFT_PIXELS), (0, 1))
    correlations[: 2 * _MIN_SHIFT_PIXELS + 1, : 2 * _MIN_SHIFT_PIXELS + 1] = 0
    # A small region correlates only at the few shifts that keep it overlapping, so the deviation is taken over those.
    overlap_areas = torch.fft.irfft2(torch.fft.rfft2(mask[0, 0]).abs().square(), (side, side))
    weights = overlap_areas.clamp(min=0).roll((_MIN_SHIFT_PIXELS, _MIN_SHIFT_PIXELS), (0, 1))
    variance = (correlations.square() * weights).sum() / weights.sum()
    return float(correlations.max() / (variance.sqrt() + 1e-9))


def _search_patches(fixed: Tensor, moving: Tensor) -> Tensor:
    """Return the least mean squared error of each patch of ``fixed`` over all shifts of ``moving``."""
    padded = F.pad(moving[None], 4 * (_SEARCH_RADIUS,), mode="replicate")[0]
    shifted = padded.unfold(0, _SEARCH_SIDE, 1).unfold(1, _SEARCH_SIDE, 1)
    return _average_patches((shifted.contiguous() - fixed).square_()).amin((0, 1))


def _average_patches(images: Tensor) -> Tensor:
    return blur_images(F.avg_pool2d(images, 2), 1.0)
