"""Shrinking each image by its own factor, perhaps compressing it, and enlarging it again."""

import torch
from torch import Tensor

from shamisa.data.images.viewing import resize
from shamisa.distortions.block_dct import pillow_jpeg, tensor_jpeg

_LEAST_SIDE = 2


def through_small_copy(images: Tensor, factor: Tensor, *, quality: Tensor, compressed: Tensor) -> Tensor:
    """Take ``(B, 3, H, W)`` through a smaller size, and through JPEG where ``compressed``. The rest are ``(B,)``."""
    round_trip = one_by_one if images.is_cpu else by_matrices
    return round_trip(images, factor, quality=quality, compressed=compressed)


def one_by_one(images: Tensor, factor: Tensor, *, quality: Tensor, compressed: Tensor) -> Tensor:
    """:func:`through_small_copy` on the CPU, where each small copy can have its own shape."""
    height, width = images.shape[-2:]
    heights = _shrunk(height, factor).tolist()
    widths = _shrunk(width, factor).tolist()
    enlarged = []
    for number, image in enumerate(images.split(1)):
        small = resize(image, (heights[number], widths[number]))
        if compressed[number]:
            small = pillow_jpeg(small, quality[number, None])
        enlarged.append(resize(small, (height, width)))
    return torch.cat(enlarged)


def by_matrices(images: Tensor, factor: Tensor, *, quality: Tensor, compressed: Tensor) -> Tensor:
    """:func:`through_small_copy` without reading the device: each small copy lies in the corner of a full frame."""
    height, width = images.shape[-2:]
    shrink_rows, enlarge_rows = _there_and_back(height, factor)
    shrink_columns, enlarge_columns = _there_and_back(width, factor)
    small = (shrink_rows @ images @ shrink_columns.mT).clamp(0, 1)
    small = torch.where(compressed.view(-1, 1, 1, 1), tensor_jpeg(small, quality), small)
    return enlarge_rows @ small @ enlarge_columns.mT


def _shrunk(side: int, factor: Tensor) -> Tensor:
    return (side / factor).long().clamp(min=_LEAST_SIDE)


def _there_and_back(side: int, factor: Tensor) -> tuple[Tensor, Tensor]:
    """The matrices that shrink a side into its frame, and that enlarge it again."""
    frame = max(side, _LEAST_SIDE)
    small = _shrunk(side, factor).view(-1, 1, 1, 1)
    full = torch.full_like(small, side)
    shrink = _bicubic_matrix(full, small, frame)
    enlarge = _bicubic_matrix(small, full, frame)
    return shrink[..., :side], enlarge[..., :side, :]


def _bicubic_matrix(before: Tensor, after: Tensor, frame: int) -> Tensor:
    """``(B, 1, frame, frame)``: resamples the first ``before`` values to ``after``, and then repeats the last."""
    source = torch.arange(frame, device=before.device)
    target = torch.minimum(source[:, None], after - 1)
    step = before / after
    centre = (target + 0.5) * step - 0.5
    x = (source - centre).abs() / step.clamp(min=1)
    # Keys' cubic with a = -1/2, which is that of torch's anti-aliased resampling.
    inner = (1.5 * x - 2.5) * x * x + 1
    outer = -0.5 * (x - 1) * (x - 2).clamp(max=0) ** 2
    weights = torch.where(x < 1, inner, outer) * (source < before)
    return weights / weights.sum(-1, keepdim=True)
