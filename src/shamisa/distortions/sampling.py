"""Reading pixels from other positions."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.distortions.tensors import constant, get_constant


def resample(images: Tensor, shifts: Iterable[Tensor], *, scale: Tensor | float = 1.0) -> Tensor:
    """For each shift in turn, sample ``(B, C, H, W)`` bilinearly at ``scale`` times that many pixels from each pixel.

    A shift is (x, y). Both it and ``scale`` broadcast to ``(B, H, W, 2)``.
    """
    height, width = images.shape[-2:]
    xs = get_constant(_compute_pixel_centres, width, device=images.device)
    ys = get_constant(_compute_pixel_centres, height, device=images.device)
    centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)
    # A whole row of steps, because broadcasting over a last dimension of 2 is slow.
    steps = constant((2 / width, 2 / height), images).repeat(width, 1) * scale
    for shift in shifts:
        grid = torch.addcmul(centres, shift, steps)
        images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return images


def _compute_pixel_centres(side: int) -> Tensor:
    return grid_coordinate(torch.arange(side), side)


def grid_coordinate(position: Tensor, side: Tensor | int) -> Tensor:
    """Where the centres of these pixels lie for ``grid_sample``, for which a side runs from -1 to 1."""
    return (2 * position + 1) / side - 1


def take_pixels(images: Tensor, index: Tensor) -> Tensor:
    """Look up ``(B, C, ...)`` at flat positions ``(B, H, W)``, giving ``(B, C, H, W)``."""
    count, channels = images.shape[:2]
    positions = index.flatten(1)[:, None].expand(-1, channels, -1)
    taken = images.flatten(2).gather(2, positions)
    return taken.view(count, channels, *index.shape[1:])
