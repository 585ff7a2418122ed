"""torch's anti-aliased bicubic resampling as weighted sums of whole rows, which the CPU does far faster."""

import functools
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.runtime.kernels import is_followed

# A picture becomes floats in bands of about this many values, which stay in the cache.
_BAND_VALUES = 2**20
# The weights take memory in proportion to a side.
_LONGEST_SIDE = 2**15
# Below this, torch is quick enough on separate planes, and takes a whole batch in one call.
_LARGE_PIXELS = 100_000
# The cubic is zero from this distance on.
_CUBIC_RADIUS = 2


class _Band(NamedTuple):
    """What :func:`weigh_rows` needs to make some rows of the result out of the ``source`` rows."""

    source: slice
    taps: Tensor
    weights: Tensor


def suits_bands(images: Tensor) -> bool:
    """Whether :func:`resample_pictures` can take a batch, and is the faster way for it."""
    if is_followed(images) or not images.is_cpu:
        return False
    count, channels, height, width = images.shape
    if images.dtype not in (torch.uint8, torch.float32) or not count or channels != 3:
        return False
    is_decoded = images.dtype == torch.uint8 and _is_interleaved(images[0])
    return max(height, width) <= _LONGEST_SIDE and (is_decoded or height * width >= _LARGE_PIXELS)


def resample_pictures(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample ``(B, 3, H, W)`` to floats from about 0 to 1, ``(B, 3, *size)``, with no copy at the full size."""
    resampled = torch.stack([_resample(image, size) for image in images])
    return resampled.div_(255) if images.dtype == torch.uint8 else resampled


def weigh_rows(planes: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    """Map ``(..., R, C)`` to ``(..., N, C)``. Each new row sums the rows in ``taps`` times ``weights``, ``(N, T)``."""
    *leading, height, width = planes.shape
    count = len(taps)
    rows = planes.reshape(-1, width).contiguous()
    if leading:
        first_rows = torch.arange(0, len(rows), height, device=taps.device)
        taps = (first_rows[:, None, None] + taps).flatten(0, 1)
        weights = weights.repeat(len(first_rows), 1)
    # A bag of embeddings is torch's name for a weighted sum of rows.
    sums = F.embedding_bag(taps, rows, mode="sum", per_sample_weights=weights)
    return sums.view(*leading, count, width)


def _is_interleaved(image: Tensor) -> bool:
    """As a decoder gives it."""
    return image.permute(1, 2, 0).is_contiguous()


def _resample(image: Tensor, size: tuple[int, int]) -> Tensor:
    height, width = size
    if _is_interleaved(image):
        rows = image.permute(1, 2, 0).flatten(1)  # (H, W * 3)
        columns = _resample_and_transpose(rows, height).view(image.shape[2], -1)  # (W, 3 * height)
    else:
        columns = torch.cat([_resample_and_transpose(plane, height) for plane in image], dim=1)
    return _resample_and_transpose(columns, width).view(3, height, width)


def _resample_and_transpose(rows: Tensor, count: int) -> Tensor:
    """Resample ``(R, C)`` to ``count`` rows, and give it as ``(C, count)``."""
    parts = [weigh_rows(rows[band.source].float(), band.taps, band.weights) for band in _bands(*rows.shape, count)]
    resampled = parts[0] if len(parts) == 1 else torch.cat(parts)
    return resampled.T.contiguous()


@functools.lru_cache(maxsize=64)
def _bands(before: int, row_length: int, after: int) -> list[_Band]:
    """The bands that turn ``before`` rows into ``after``."""
    taps, weights = _filter(before, after)
    source_rows = _BAND_VALUES / row_length
    rows_in_a_band = math.ceil(source_rows * after / before)
    bands = []
    for its_taps, its_weights in zip(taps.split(rows_in_a_band), weights.split(rows_in_a_band), strict=True):
        first, last = int(its_taps[0, 0]), int(its_taps[-1, -1])
        bands.append(_Band(slice(first, last + 1), its_taps - first, its_weights))
    return bands


def _filter(before: int, after: int) -> tuple[Tensor, Tensor]:
    """For each new row, the rows that it reads and their weights, both ``(after, taps)``."""
    step = before / after
    # In shrinking, the cubic is widened to remove the detail that would alias.
    stretch = max(step, 1)
    radius = _CUBIC_RADIUS * stretch
    centres = (torch.arange(after, dtype=torch.float64, device="cpu")[:, None] + 0.5) * step - 0.5

    span = min(before, int(2 * radius) + 1)
    first_rows = (centres - radius).ceil().clamp(0, before - span)
    taps = first_rows.long() + torch.arange(span, device="cpu")
    weights = _keys_cubic(((taps - centres) / stretch).float().abs())
    return taps, weights / weights.sum(1, keepdim=True)


def _keys_cubic(x: Tensor) -> Tensor:
    """Keys' interpolation kernel with a = -1/2, at distances of 0 or more."""
    near = (1.5 * x - 2.5) * x * x + 1
    far = -0.5 * (x - 1) * (x - _CUBIC_RADIUS).clamp(max=0) ** 2
    return torch.where(x < 1, near, far)
