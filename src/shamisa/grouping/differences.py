"""Measuring where two aligned images show different content.

A global correlation is dominated by whatever two images share, such as a background or a template. So each small
window is tested separately, after compensating for exposure, blur and parallax.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.grouping.alignment import refine_maps
from shamisa.grouping.filters import blur_images, compute_affine_grid, compute_pixel_centres, sample_images

# The outermost pixels may hold the remains of a border or of resampling.
_MARGIN_PIXELS = 1.5
_MIN_MARGIN_FRACTION = 0.012
_MAX_GLOBAL_GAIN = 2.0
_MAX_LOCAL_GAIN = 1.5
_AFFINE_STEPS = 2
_FLOW_STEPS = 3
_FLOW_CELL_SIDE = 4
_FLOW_SIGMA_IN_CELLS = 2.0
_FLOW_DAMPING = 0.05
# Finer levels reuse the alignment of this one.
_MAX_ALIGNED_SIDE = 128

# In squared 8-bit levels. Detail with less energy than this may be noise or a compression artifact.
_NOISE_ENERGY = 50.0
_BASELINE_QUANTILE = 0.3


class Alignment(NamedTuple):
    """Maps coordinates in the first image of N pairs to those in the second.

    Attributes:
        maps: Affine, ``(N, 3, 3)``.
        flow: Local displacements that are added to the affine ones, ``(N, 2, S, S)`` for any S.
    """

    maps: Tensor
    flow: Tensor


class Comparison(NamedTuple):
    """The result of :func:`compare_images` for N pairs.

    Attributes:
        first: The grey levels of the first images, ``(N, 1, S, S)``.
        second: Those of the second images, aligned and at the same exposure.
        overlap: 1 where both images have pixels and else 0, ``(N, 1, S, S)``.
        dissimilarities: Of each window, ``(N, 1, S / 2, S / 2)``: 0 for equal detail or none, about 1 for unrelated
            detail, and at most 2.
        baselines: A low quantile of the dissimilarity over the windows in which both images have detail, ``(N,)``.
        alignment: The refined alignment, from which a comparison at a higher resolution can start.
    """

    first: Tensor
    second: Tensor
    overlap: Tensor
    dissimilarities: Tensor
    baselines: Tensor
    alignment: Alignment


def compare_images(first: Tensor, second: Tensor, alignment: Alignment) -> Comparison:
    """Compare N pairs of grey images with levels in [0, 255], ``(N, 1, S, S)``, given their approximate alignment."""
    side = first.shape[-1]
    is_realigned = side <= _MAX_ALIGNED_SIDE
    maps, flow = alignment
    if is_realigned:
        maps = refine_maps(maps, first / 255, second / 255, steps=_AFFINE_STEPS)
    grid = compute_affine_grid(maps, side)
    if not is_realigned:
        grid += _upsample(flow, side)
    overlap = _compute_overlap(grid)
    first, second = _match_exposure(first, sample_images(second, grid), overlap)
    first_detail, second_detail = extract_detail(torch.cat([first, second], dim=1), overlap).split(1, dim=1)
    if is_realigned:
        flow = _estimate_flow(first_detail, second_detail)
        second_detail = sample_images(second_detail, _get_identity_grid(side) + flow)
    dissimilarities, baselines = _compare_windows(
        _match_blur(first_detail, target=second_detail), _match_blur(second_detail, target=first_detail)
    )
    return Comparison(first, second, overlap, dissimilarities, baselines, Alignment(maps, flow))


def extract_detail(images: Tensor, mask: Tensor) -> Tensor:
    """Band-pass filter ``(N, C, S, S)``, ignoring the pixels where ``mask``, ``(N, 1, S, S)``, is 0."""
    sums = blur_images(F.avg_pool2d(torch.cat([images * mask, mask], dim=1), 2), 0.9)
    local_means = _upsample(sums[:, :-1] / (sums[:, -1:] + 1e-4), images.shape[-1])
    return blur_images((images - local_means) * mask, 0.7)


def _compare_windows(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    products = torch.cat([first.square(), second.square(), first * second], dim=1)
    first_energy, second_energy, covariance = blur_images(F.avg_pool2d(products, 2), 0.9).split(1, dim=1)
    gain = ((first_energy + 1e-3) / (second_energy + 1e-3)).sqrt().clamp(1 / _MAX_LOCAL_GAIN, _MAX_LOCAL_GAIN)
    energy = first_energy / gain + second_energy * gain
    residual = energy - 2 * covariance

    has_detail = torch.minimum(first_energy, second_energy) > 1
    relative_residuals = torch.where(has_detail, residual / energy, torch.nan)[..., ::2, ::2].flatten(1)
    baselines = relative_residuals.nanquantile(_BASELINE_QUANTILE, dim=1).nan_to_num(0)
    return residual / (energy + _NOISE_ENERGY), baselines


def _compute_overlap(grid: Tensor) -> Tensor:
    side = grid.shape[-1]
    limit = 1 - 2 * max(_MARGIN_PIXELS / side, _MIN_MARGIN_FRACTION)
    x_distances, y_distances = torch.maximum(grid.abs(), _get_identity_grid(side).abs()).split(1, dim=1)
    return (torch.maximum(x_distances, y_distances) < limit).float()


def _match_exposure(first: Tensor, second: Tensor, overlap: Tensor) -> tuple[Tensor, Tensor]:
    """Scale ``second`` to the mean level of ``first``, and clip the highlights that either one has lost."""
    gain = (_sum_pixels(first * overlap) + 1) / (_sum_pixels(second * overlap) + 1)
    gain = gain.clamp(1 / _MAX_GLOBAL_GAIN, _MAX_GLOBAL_GAIN)
    return torch.minimum(first, 255 * gain), (second * gain).clamp(max=255)


def _match_blur(detail: Tensor, *, target: Tensor) -> Tensor:
    """Blend ``detail`` with a blurred version of itself, in the proportion that correlates best with ``target``."""
    change = blur_images(detail, 1.5) - detail
    weights = torch.linspace(0, 1, 11)
    covariances = _sum_pixels(detail * target) + weights * _sum_pixels(change * target)
    energies = (
        _sum_pixels(detail.square())
        + 2 * weights * _sum_pixels(detail * change)
        + weights.square() * _sum_pixels(change.square())
    )
    best_indices = (covariances * energies.clamp(min=1e-6).rsqrt()).argmax(3, keepdim=True)
    return detail.addcmul(weights[best_indices], change)


def _estimate_flow(fixed: Tensor, moving: Tensor) -> Tensor:
    """Estimate displacements ``(N, 2, S, S)`` by Lucas-Kanade. They are too smooth to align different content."""

    def average_windows(*products: Tensor) -> tuple[Tensor, ...]:
        cells = F.avg_pool2d(torch.cat(products, dim=1), _FLOW_CELL_SIDE)
        return blur_images(cells, _FLOW_SIGMA_IN_CELLS).chunk(len(products), dim=1)

    side = fixed.shape[-1]
    dy, dx = torch.gradient(fixed, dim=(2, 3))
    xx, xy, yy, fixed_x, fixed_y, fixed_energy = average_windows(
        dx * dx, dx * dy, dy * dy, dx * fixed, dy * fixed, fixed.square()
    )
    damping = _FLOW_DAMPING * (xx + yy + 1)
    xx, yy = xx + damping, yy + damping
    determinant = xx * yy - xy.square()
    flow = fixed.new_zeros(len(fixed), 2, side, side)
    for step_index in range(_FLOW_STEPS):
        moved = sample_images(moving, _get_identity_grid(side) + flow) if step_index else moving
        moved_x, moved_y, moved_energy = average_windows(dx * moved, dy * moved, moved.square())
        gain = ((fixed_energy + 0.1) / (moved_energy + 0.1)).sqrt()
        error_x, error_y = fixed_x - gain * moved_x, fixed_y - gain * moved_y
        step = torch.cat([yy * error_x - xy * error_y, xx * error_y - xy * error_x], dim=1) / determinant
        flow += _upsample(step.clamp(-1, 1) * (2 / side), side)
    return flow


def _get_identity_grid(side: int) -> Tensor:
    return compute_pixel_centres(side)[:2].view(1, 2, side, side)


def _upsample(images: Tensor, side: int) -> Tensor:
    return F.interpolate(images, (side, side), mode="bilinear")


def _sum_pixels(images: Tensor) -> Tensor:
    return images.sum((2, 3), keepdim=True)
