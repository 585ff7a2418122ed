"""Gaussian filtering and warping of square images."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor


def blur_images(images: Tensor, sigma: float) -> Tensor:
    """Filter ``(N, C, S, S)`` with a Gaussian whose standard deviation is ``sigma`` pixels."""
    weights = _build_gaussian_matrix(images.shape[-1], sigma)
    return weights @ images @ weights.T


def warp_affine(images: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Sample ``(N, C, S, S)`` through affine ``maps``, ``(N, 3, 3)``.

    Returns:
        The warped images, and a mask of the pixels that were sampled inside them, ``(N, 1, S, S)``.
    """
    grid = compute_affine_grid(maps, images.shape[-1])
    return sample_images(images, grid), (grid.abs().amax(1, keepdim=True) < 1).float()


def compute_affine_grid(maps: Tensor, side: int) -> Tensor:
    """Return the x and y to which ``maps``, ``(N, 3, 3)``, send each pixel: ``(N, 2, side, side)``."""
    return (maps[:, :2] @ compute_pixel_centres(side)).view(-1, 2, side, side)


def sample_images(images: Tensor, grid: Tensor) -> Tensor:
    """Interpolate ``(N, C, S, S)`` at the coordinates ``grid``, ``(N, 2, S, S)``, which run from -1 to 1."""
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


@functools.cache
def compute_pixel_centres(side: int) -> Tensor:
    """Return each pixel's centre as x, y and 1, where the image runs from -1 to 1: ``(3, side * side)``."""
    centres = (torch.arange(side) + 0.5) * (2 / side) - 1
    y, x = torch.meshgrid(centres, centres, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)]).flatten(1)


@functools.cache
def _build_gaussian_matrix(side: int, sigma: float) -> Tensor:
    indices = torch.arange(side)
    weights = (-((indices[:, None] - indices) ** 2) / (2 * sigma**2)).softmax(1)
    # Products of such tiny numbers are subnormal, which processors are very slow at.
    return weights.masked_fill(weights < 1e-6, 0)
