"""JPEG 2000's artefacts in tensor operations: a 5/3 wavelet and a dead-zone quantiser matched to the rate."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.distortions.bit_rate import count_magnitudes, step_for_rate
from shamisa.distortions.tensors import get_constant

_LEVELS = 5
# The cost of the matrix products grows with the cube of a side.
_MAX_MATRIX_SIDE = 512
_MID_GREY = 128 / 255
# The headers' cost in a 224 x 224 crop. Keeping it per pixel gives every size the same strength.
_HEADER_BITS_PER_SAMPLE = 260 * 8 / (3 * 224**2)


def tensor_jpeg2000(images: Tensor, ratio: Tensor) -> Tensor:
    """Compress ``(B, 3, H, W)``, or one image, at each ratio, ``(B,)``. As in Pillow, there is no colour transform."""
    height, width = images.shape[-2:]
    block = 2**_LEVELS
    padded = F.pad(images, (0, -width % block, 0, -height % block), mode="replicate")
    # Lifting needs the least arithmetic, and matrix products need the fewest kernel launches.
    is_launch_bound = not images.is_cpu and max(height, width) <= _MAX_MATRIX_SIDE
    compress = compress_by_matrices if is_launch_bound else compress_by_lifting
    decoded = compress(padded, 8 / ratio - _HEADER_BITS_PER_SAMPLE)
    return decoded[..., :height, :width].round().clamp_(0, 255).div_(255)


def compress_by_lifting(images: Tensor, bits_per_sample: Tensor) -> Tensor:
    """Map images in [0, 1], whose sides are multiples of 32, to the decoded images on a scale of 0 to 255."""
    bands = _analyse(images)
    bands[-1].sub_(_MID_GREY)
    # Weighted by their gains, all bands share one step, so a few calls quantise them together.
    weighted = [band.flatten(1).mul_(255 * gain) for band, gain in zip(bands, _band_gains(), strict=True)]
    histograms = torch.cat([count_magnitudes(band, 0, band_count=1) for band in weighted], dim=1)
    quantised = _quantise(torch.cat(weighted, dim=1), step_for_rate(histograms, bits_per_sample))
    quantised_bands = quantised.split([band.shape[1] for band in weighted], dim=1)
    restored = []
    for values, gain, band in zip(quantised_bands, _band_gains(), bands, strict=True):
        restored.append((values / gain).view(-1, *band.shape[1:]))
    restored[-1].add_(255 * _MID_GREY)
    return _synthesise(restored)


def compress_by_matrices(images: Tensor, bits_per_sample: Tensor) -> Tensor:
    """Compute :func:`compress_by_lifting` with all bands in one plane, and two matrix products per level."""
    height, width = images.shape[-2:]
    band_indices = get_constant(_build_band_indices, height, width, device=images.device)
    gains = get_constant(_build_gains, height, width, device=images.device)
    planes = _transform_levels(images - _MID_GREY, _build_analysis_matrix, range(_LEVELS))
    weighted = planes.flatten(1).mul_(255) * gains
    histograms = count_magnitudes(weighted, band_indices, band_count=len(_band_gains()))
    quantised = _quantise(weighted, step_for_rate(histograms, bits_per_sample))
    planes = (quantised / gains).view(-1, *images.shape[1:])
    return _transform_levels(planes, _build_synthesis_matrix, reversed(range(_LEVELS))).add_(255 * _MID_GREY)


def _quantise(coefficients: Tensor, step: Tensor) -> Tensor:
    """Apply the dead-zone quantiser to ``(B, n)``, or to one row, with a ``step`` per image, ``(B,)``."""
    index = coefficients.div(step[:, None], rounding_mode="trunc")
    return index.add_(index.sign(), alpha=0.5).mul_(step[:, None])


def _transform_levels(planes: Tensor, build_matrix: Callable[[int], Tensor], levels: Iterable[int]) -> Tensor:
    """Transform both axes of each level's low band, which is the top-left corner of ``planes``, in place."""
    for level in levels:
        height, width = (side >> level for side in planes.shape[-2:])
        vertical = get_constant(build_matrix, height, device=planes.device)
        horizontal = get_constant(build_matrix, width, device=planes.device)
        low_band = planes[..., :height, :width]
        low_band.copy_(vertical @ low_band @ horizontal.T)
    return planes


def _build_analysis_matrix(side: int) -> Tensor:
    return torch.cat(_split(torch.eye(side, dtype=torch.float32), -2))


def _build_synthesis_matrix(side: int) -> Tensor:
    low, high = torch.eye(side, dtype=torch.float32).chunk(2)
    return _merge(low, high, -2)


def _build_band_indices(height: int, width: int) -> Tensor:
    """Return the band of each coefficient of three planes, in the order of :func:`_analyse`, ``(3 * H * W,)``."""
    indices = torch.full((3, height, width), 3 * _LEVELS, dtype=torch.int32)
    for level in range(_LEVELS):
        rows, columns = height >> (level + 1), width >> (level + 1)
        indices[:, :rows, columns : 2 * columns] = 3 * level
        indices[:, rows : 2 * rows, :columns] = 3 * level + 1
        indices[:, rows : 2 * rows, columns : 2 * columns] = 3 * level + 2
    return indices.flatten()


def _build_gains(height: int, width: int) -> Tensor:
    return torch.tensor(_band_gains(), dtype=torch.float32)[_build_band_indices(height, width)]


def _add_with_next(target: Tensor, source: Tensor, weight: float, dim: int) -> None:
    """One lifting step in place: add the source's sample and the one after it, mirrored at the edge."""
    last = source.shape[dim] - 1
    target.add_(source, alpha=weight)
    target.narrow(dim, 0, last).add_(source.narrow(dim, 1, last), alpha=weight)
    target.narrow(dim, last, 1).add_(source.narrow(dim, last, 1), alpha=weight)


def _add_with_previous(target: Tensor, source: Tensor, weight: float, dim: int) -> None:
    """One lifting step in place: add the source's sample and the one before it, mirrored at the edge."""
    last = source.shape[dim] - 1
    target.add_(source, alpha=weight)
    target.narrow(dim, 1, last).add_(source.narrow(dim, 0, last), alpha=weight)
    target.narrow(dim, 0, 1).add_(source.narrow(dim, 0, 1), alpha=weight)


def _split(signal: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    even, odd = signal.unflatten(dim, (-1, 2)).unbind(dim)
    low = even.clone()
    high = odd.clone()
    _add_with_next(high, low, -0.5, dim)
    _add_with_previous(low, high, 0.25, dim)
    return low, high


def _merge(low: Tensor, high: Tensor, dim: int) -> Tensor:
    _add_with_previous(low, high, -0.25, dim)
    _add_with_next(high, low, 0.5, dim)
    # The parts of complex numbers are interleaved several times as fast as stack does it.
    woven = torch.view_as_real(torch.complex(low, high)) if dim == -1 else torch.stack([low, high], dim)
    return woven.flatten(dim - 1, dim)


def _analyse(images: Tensor) -> list[Tensor]:
    """Three detail bands per level, finest first, then the low band."""
    bands = []
    for _ in range(_LEVELS):
        low, high = _split(images, -2)
        images, across = _split(low, -1)
        down, diagonal = _split(high, -1)
        bands += [across, down, diagonal]
    return [*bands, images]


def _synthesise(bands: list[Tensor]) -> Tensor:
    images = bands[-1]
    for level in reversed(range(_LEVELS)):
        across, down, diagonal = bands[3 * level : 3 * level + 3]
        low = _merge(images, across, -1)
        high = _merge(down, diagonal, -1)
        images = _merge(low, high, -2)
    return images


@functools.cache
def _band_gains() -> list[float]:
    """The norm of each band's synthesis function: how much of a coefficient's error reaches the pixels."""
    smooth = np.array([0.5, 1, 0.5])
    low = smooth
    high = np.array([-1, -2, 6, -2, -1]) / 8
    gains = []
    for level in range(_LEVELS):
        if level > 0:
            low = np.convolve(np.kron(low, [1, 0]), smooth)
            high = np.convolve(np.kron(high, [1, 0]), smooth)
        mixed = float(np.linalg.norm(low) * np.linalg.norm(high))
        gains += [mixed, mixed, float(high @ high)]
    return [*gains, float(low @ low)]
