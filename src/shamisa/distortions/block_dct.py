"""Baseline 4:2:0 JPEG round trips, through libjpeg and in tensor operations."""

import io

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from PIL import Image, JpegImagePlugin
from torch import Tensor

from shamisa.distortions.colorspace import from_ycbcr, to_ycbcr
from shamisa.distortions.tensors import get_constant

_BLOCK = 8
# Chroma has half the resolution, so one of its blocks covers this many pixels a side.
_CHROMA_BLOCK = 2 * _BLOCK
_MID_GREY = 128
_MAX_QUALITY = 100


def _encode(picture: Image.Image, quality: int) -> JpegImagePlugin.JpegImageFile:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality, subsampling="4:2:0")
    stream.seek(0)
    return JpegImagePlugin.JpegImageFile(stream)


def pillow_jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """Save images as baseline 4:2:0 JPEGs with Pillow's libjpeg, and read them back.

    Args:
        images: RGB in [0, 1] on the CPU, ``(B, 3, H, W)``.
        quality: Each image's quality from 1 to 100, ``(B,)``. It is rounded down.

    Returns:
        The decoded images, float32 in [0, 1], ``(B, 3, H, W)``.

    Example:
        >>> noise = torch.rand(1, 3, 32, 32)
        >>> good, bad = pillow_jpeg(noise.repeat(2, 1, 1, 1), torch.tensor([95, 5]))
        >>> bool(noise.dist(good) < noise.dist(bad))
        True
    """
    rounded = (images * 255).add_(0.5).byte().numpy()
    decoded = []
    for planes, level in zip(rounded, quality.long().tolist(), strict=True):
        picture = Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
        compressed = _encode(picture, level)
        decoded.append([np.asarray(plane) for plane in compressed.split()])
    return torch.from_numpy(np.array(decoded)).float().div_(255)


def _read_quantization_tables() -> Tensor:
    """Return libjpeg's luma and chroma steps for each quality from 0 to 100, ``(101, 2, 64)``."""
    blank = Image.new("RGB", (_BLOCK, _BLOCK))
    tables = [list(_encode(blank, quality).quantization.values()) for quality in range(_MAX_QUALITY + 1)]
    return torch.tensor(tables, dtype=torch.float32)


def _build_block_dct() -> Tensor:
    """Return the orthonormal DCT of a flattened block, ``(64, 64)``."""
    position = torch.arange(_BLOCK, dtype=torch.float32)
    frequency = position[:, None]
    waves = torch.cos(torch.pi * frequency * (2 * position + 1) / (2 * _BLOCK))
    basis = waves * torch.where(frequency == 0, _BLOCK**-0.5, 0.5)
    return torch.kron(basis, basis)


def _quantize_blocks(planes: Tensor, steps: Tensor) -> Tensor:
    """Round the DCT of planes ``(B, C, H, W)``, centred on zero, to multiples of ``steps``, ``(B, 64)``."""
    dct = get_constant(_build_block_dct, device=planes.device)
    steps = steps[:, None, None, None]
    blocks = rearrange(planes, "b c (h p) (w q) -> b c h w (p q)", p=_BLOCK, q=_BLOCK)
    blocks = (blocks @ dct.T).div_(steps).round_().mul_(steps) @ dct
    restored = rearrange(blocks, "b c h w (p q) -> b c (h p) (w q)", p=_BLOCK)
    return restored.clamp(-_MID_GREY, _MID_GREY - 1)


def tensor_jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """The lossy steps of :func:`pillow_jpeg` on any device: ``(B, 3, H, W)``, at a quality each, ``(B,)``."""
    height, width = images.shape[-2:]
    tables = get_constant(_read_quantization_tables, device=images.device)
    luma_steps, chroma_steps = tables[quality.long()].unbind(1)
    to_whole_blocks = (0, -width % _CHROMA_BLOCK, 0, -height % _CHROMA_BLOCK)
    ycbcr = to_ycbcr(F.pad(images * 255, to_whole_blocks, mode="replicate"))
    luma = _quantize_blocks(ycbcr[:, :1] - _MID_GREY, luma_steps) + _MID_GREY
    chroma = _quantize_blocks(F.avg_pool2d(ycbcr[:, 1:], 2), chroma_steps)
    chroma = F.interpolate(chroma, scale_factor=2, mode="bilinear")
    decoded = from_ycbcr(torch.cat([luma, chroma], dim=1))
    return decoded[..., :height, :width].round().clamp_(0, 255).div_(255)
