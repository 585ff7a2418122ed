"""Convolution with one kernel per image, or of one image with several kernels.

It runs through the FFT, whose cost does not depend on the kernel. Every image can then take the widest radius that
its distortion allows, and no severity has to be read back from the device. On the CPU, where looking at a kernel is
free, small kernels and separable ones are applied directly.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

from shamisa.distortions.tensors import constant, get_constant

# The FFT costs about as much as adding this many shifted copies.
_FEW_TAPS = 48
# A separable filter gives at least this many rows or columns with each matrix product.
_BAND = 16


def offsets(radius: int, like: Tensor) -> Tensor:
    """The positions of a kernel's taps, from ``-radius`` to ``radius``, with the dtype and device of ``like``."""
    return constant(tuple(range(-radius, radius + 1)), like)


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """Filter ``(B, C, H, W)`` with odd square kernels ``(B, 1, K, K)``, scaled to sum to 1. Edges are replicated."""
    kernels = kernels / kernels.sum((-2, -1), keepdim=True)
    if not _is_readable(kernels):
        return _multiply_spectra(images, kernels)
    count = max(len(images), len(kernels))
    each_image = images.expand(count, -1, -1, -1).split(1)
    each_kernel = kernels.expand(count, -1, -1, -1).split(1)
    return torch.cat([_convolve_one(image, kernel) for image, kernel in zip(each_image, each_kernel, strict=True)])


def gaussian_filter(images: Tensor, sigma: Tensor | float, *, radius: int) -> Tensor:
    r"""Blur with a Gaussian. Edges are replicated, and nothing is clamped.

    .. math:: y = k * x, \quad k(i, j) \propto \exp(-(i^2 + j^2) / 2 \sigma^2), \quad
        |i|, |j| \le \min(\lceil 2 \sigma \rceil, \text{radius})

    Args:
        images: Floats, ``(B, C, H, W)``.
        sigma: The deviation in pixels, above 0: a number, or one for each image, ``(B, 1, 1, 1)``.
        radius: The farthest that a tap may lie from the middle.

    Returns:
        The blurred images, ``(B, C, H, W)``.

    Example:
        >>> edge = torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(1, 1, 4, 4)
        >>> gaussian_filter(edge, 1.0, radius=2)[0, 0, 0].round(decimals=2)
        tensor([0.0500, 0.3000, 0.7000, 0.9500])
    """
    if isinstance(sigma, Tensor):
        taps = _compute_gaussian_taps(sigma, offsets(radius, images))
    else:
        taps = get_constant(_build_fixed_gaussian_taps, sigma, radius, images.dtype, device=images.device)
    if _is_readable(taps):
        return _multiply_bands(images, taps)
    return _multiply_spectra(images, taps * taps.mT)


def _compute_gaussian_taps(sigma: Tensor, positions: Tensor) -> Tensor:
    within_reach = positions.abs() <= torch.ceil(2 * sigma)
    taps = torch.exp(-0.5 * (positions / sigma) ** 2) * within_reach
    return taps / taps.sum(-1, keepdim=True)


def _build_fixed_gaussian_taps(sigma: float, radius: int, dtype: torch.dtype) -> Tensor:
    sigmas = torch.full((1, 1, 1, 1), sigma, dtype=dtype)
    return _compute_gaussian_taps(sigmas, offsets(radius, sigmas))


def _is_readable(kernels: Tensor) -> bool:
    return kernels.is_cpu and not kernels.requires_grad


def _reach(kernels: Tensor) -> int:
    """How far from the middle the last tap that is not zero lies."""
    middle = np.array(kernels.shape[-2:]) // 2
    used = np.argwhere(kernels.numpy())[:, -2:]
    return int(np.abs(used - middle).max())


def _convolve_one(image: Tensor, kernel: Tensor) -> Tensor:
    radius = _reach(kernel)
    unused = kernel.shape[-1] // 2 - radius
    kernel = F.pad(kernel, [-unused] * 4)
    if kernel.count_nonzero() > _FEW_TAPS:
        return _multiply_spectra(image, kernel)
    height, width = image.shape[-2:]
    padded = F.pad(image.contiguous(), [radius] * 4, mode="replicate")
    filtered = image.new_zeros(image.shape)
    taps = np.flip(kernel[0, 0].numpy())
    for top, left in np.argwhere(taps).tolist():
        shifted = padded[..., top : top + height, left : left + width]
        filtered.add_(shifted, alpha=float(taps[top, left]))
    return filtered


def _multiply_bands(images: Tensor, taps: Tensor) -> Tensor:
    """Filter both ways with symmetric ``taps``, ``(B, 1, 1, K)``, as products with a banded matrix."""
    height, width = images.shape[-2:]
    radius = _reach(taps)
    # A wide filter's windows would otherwise overlap, and be copied, many times over.
    rows = _BAND if radius < _BAND else 2 * _BAND
    span = rows + 2 * radius
    band = _banded_matrix(taps, radius=radius, rows=rows)
    padding = (radius, radius + -width % rows, radius, radius + -height % rows)
    windows = F.pad(images, padding, mode="replicate").unfold(2, span, rows).mT
    down = (band[:, None, None] @ windows).flatten(2, 3)
    across = down.unfold(3, span, rows).flatten(1, 3) @ band.mT
    return across.view(*down.shape[:3], -1)[..., :height, :width]


def _banded_matrix(taps: Tensor, *, radius: int, rows: int) -> Tensor:
    """``(B, rows, rows + 2 radius)``: each row has the taps one place further on."""
    unused = taps.shape[-1] // 2 - radius
    padded = F.pad(taps[:, 0, 0], [rows - 1 - unused] * 2)
    return padded.unfold(1, rows + 2 * radius, 1).flip(1)


def _multiply_spectra(images: Tensor, kernels: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    radius = kernels.shape[-1] // 2
    rows = next_fast_len(height + 2 * radius, real=True)
    columns = next_fast_len(width + 2 * radius, real=True)
    padded = F.pad(images, (radius, columns - width - radius, radius, rows - height - radius), mode="replicate")
    response = torch.fft.rfft2(kernels, s=(rows, columns))
    filtered: Tensor = torch.fft.irfft2(torch.fft.rfft2(padded) * response, s=(rows, columns))
    # The padding moves the image by one radius, and the kernel, which starts in the corner, by another.
    start = 2 * radius
    return filtered[..., start : start + height, start : start + width]
