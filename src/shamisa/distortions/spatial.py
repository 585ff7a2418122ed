"""The spatial family."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from shamisa.distortions.packets import MOST_PACKETS, lose_packets
from shamisa.distortions.registry import register
from shamisa.distortions.sampling import resample, take_pixels
from shamisa.distortions.tensors import constant, get_constant, normal, uniform

__all__ = ["color_block", "jitter", "lost_packets", "patch_shuffle", "pixelate", "quantization"]

_PATCHES = (20, 40, 60, 80, 100)
_BLOCKS = (2, 4, 6, 8, 10)
_JITTER_ROUNDS = 5
_FARTHEST_MOVE = 8
# Squares are counted per this many pixels, so that every size of image is damaged alike.
_CROP_AREA = 224**2


@register(family="spatial", levels=(0.05, 0.1, 0.2, 0.5, 1))
def jitter(images: Tensor, deviation: Tensor, generator: Generator) -> Tensor:
    r"""Read each pixel from a random place nearby, five times over.

    .. math:: x_{n+1}(u) = x_n(u + \sigma \varepsilon_n(u)), \quad \varepsilon_n(u) \sim \mathcal{N}(0, I)

    Sampling is bilinear. The parameter is the deviation :math:`\sigma`, from 0.05 to 1 pixel.

    Example:
        >>> ramp = torch.linspace(0, 1, 101).expand(1, 3, 101, 101)
        >>> pixels_moved = 100 * (jitter(ramp, 1.0, torch.Generator()) - ramp)
        >>> 1 < pixels_moved.std().item() < 2
        True
    """
    count, _, height, width = images.shape
    shifts = (normal((count, height, width, 2), generator, images) for _ in range(_JITTER_ROUNDS))
    return resample(images, shifts, scale=deviation)


@register(family="spatial", levels=(0.01, 0.05, 0.1, 0.2, 0.5))
def pixelate(images: Tensor, strength: Tensor, generator: Generator) -> Tensor:
    r"""Shrink and enlarge again, both by the nearest neighbour.

    .. math:: n' = \lfloor (0.95 - s^{0.6}) n \rfloor

    A side of :math:`n` pixels keeps :math:`n'` of them. The parameter is the strength :math:`s`, from 0.01 to 0.5.

    Example:
        >>> ramp = (torch.arange(8) / 10).expand(1, 3, 1, 8)
        >>> pixelate(ramp, 1.0, torch.Generator())[0, 0, 0]
        tensor([0.0000, 0.0000, 0.0000, 0.0000, 0.4000, 0.4000, 0.4000, 0.4000])
    """
    height, width = images.shape[-2:]
    factor = 0.95 - strength.view(-1, 1) ** 0.6
    rows = _nearest_down_and_up(height, factor)
    columns = _nearest_down_and_up(width, factor)
    return take_pixels(images, rows[:, :, None] * width + columns[:, None])


def _nearest_down_and_up(side: int, factor: Tensor) -> Tensor:
    """Where each position along a side is read from, ``(B, side)``."""
    small_side = (side * factor).long().clamp(min=1)
    in_small_copy = get_constant(torch.arange, side, device=factor.device) * small_side // side
    return in_small_copy * side // small_side


@register(family="spatial", levels=(20, 16, 13, 10, 7))
def quantization(images: Tensor, levels: Tensor, generator: Generator) -> Tensor:
    r"""Keep only a few evenly spaced values in each channel.

    .. math:: y = \min(\lfloor n x \rfloor, n - 1) / (n - 1)

    The parameter is their number :math:`n`, rounded, from 20 down to 7.

    Example:
        >>> ramp = torch.linspace(0, 1, 256).expand(1, 3, 1, 256)
        >>> len(quantization(ramp, 1.0, torch.Generator()).unique())
        7
    """
    levels = levels.round()
    highest = levels - 1
    return (images * levels).floor_().clamp_(max=highest).div_(highest)


@register(family="spatial", levels=_PATCHES)
def patch_shuffle(images: Tensor, count: Tensor, generator: Generator) -> Tensor:
    r"""Fill random squares of 16 pixels with what lies up to 8 pixels away.

    .. math:: y(u) = x(u + m_k) \text{ in square } k, \quad m_k \in \{-8, \dots, 8\}^2

    The parameter is the number of squares for each 224 x 224 pixels, from 20 to 100.

    Example:
        >>> noise = torch.rand(1, 3, 448, 448)
        >>> changed = patch_shuffle(noise, 1.0, torch.Generator()) != noise
        >>> round(changed.float().mean().item(), 1)
        0.4
    """
    height, width = images.shape[-2:]
    square, squares = _cover_with_squares(images, count, generator, side=16, most=_PATCHES[-1])
    drawn = uniform((len(images), 2, squares), generator, images)
    moves = (drawn * (2 * _FARTHEST_MOVE + 1)).long() - _FARTHEST_MOVE
    # Number 0 stands for no square, and so gets no move.
    down, across = take_pixels(F.pad(moves, (1, 0)), square).unbind(1)
    rows = (down + get_constant(torch.arange, height, device=images.device)[:, None]).clamp_(0, height - 1)
    columns = (across + get_constant(torch.arange, width, device=images.device)).clamp_(0, width - 1)
    return take_pixels(images, rows * width + columns)


@register(family="spatial", levels=_BLOCKS)
def color_block(images: Tensor, count: Tensor, generator: Generator) -> Tensor:
    r"""Paint random squares of 32 pixels, each in a random colour.

    .. math:: y(u) = c_k \text{ in square } k, \quad c_k \sim \mathcal{U}(0, 1)^3

    The parameter is the number of squares for each 224 x 224 pixels, from 2 to 10. There is always at least one.

    Example:
        >>> painted = color_block(torch.zeros(1, 3, 64, 64), 0.0, torch.Generator())
        >>> int(painted.any(dim=1).sum()) == 32 * 32
        True
    """
    square, squares = _cover_with_squares(images, count, generator, side=32, most=_BLOCKS[-1])
    colors = uniform((len(images), 3, squares + 1), generator, images)
    return torch.where(square[:, None] > 0, take_pixels(colors, square), images)


def _cover_with_squares(
    images: Tensor, count: Tensor, generator: Generator, *, side: int, most: int
) -> tuple[Tensor, int]:
    """Drop ``count`` squares per 224 x 224 pixels at random.

    Returns:
        The top square's number at each pixel, ``(B, H, W)``, 0 where there is none; and the highest number possible.
    """
    batch, _, height, width = images.shape
    crops = height * width / _CROP_AREA
    # The most are always placed, and those too many get the number 0, so that no count is read from the device.
    squares = math.ceil(most * crops)
    pixels = _place_squares(images, generator, side=side, squares=squares)
    wanted = (count.view(-1, 1) * crops).round().clamp(min=1)
    numbers = get_constant(torch.arange, 1, squares + 1, device=images.device)
    numbers = torch.where(numbers <= wanted, numbers, 0)
    cover = pixels.new_zeros(batch, height * width)
    cover.scatter_reduce_(1, pixels.flatten(1), numbers[..., None].expand_as(pixels).flatten(1), "amax")
    return cover.view(batch, height, width), squares


def _place_squares(images: Tensor, generator: Generator, *, side: int, squares: int) -> Tensor:
    """The flat positions of each square's pixels, ``(B, squares, pixels)``."""
    batch, _, height, width = images.shape
    rows = get_constant(torch.arange, min(side, height), device=images.device)
    columns = get_constant(torch.arange, min(side, width), device=images.device)
    room = constant((height - len(rows) + 1, width - len(columns) + 1), images)
    top, left = (uniform((batch, squares, 2), generator, images) * room).long().unbind(-1)
    corners = top * width + left
    from_the_corner = rows[:, None] * width + columns
    return corners[..., None] + from_the_corner.flatten()


@register(family="spatial", levels=(1, MOST_PACKETS))
def lost_packets(images: Tensor, count: Tensor, generator: Generator) -> Tensor:
    r"""Add errors of transmission: bands that are shifted and discoloured, and patches that ripple or are blank.

    .. math:: y = (E_n \circ \dots \circ E_1)(x)

    Each error :math:`E_k` is a band or a ripple with a chance of 35% each, or else a blank patch, and lies within 64
    rows. The parameter is their number :math:`n`, rounded down, from 1 to 9. It is not in the paper's engine.

    Example:
        >>> noise = torch.rand(1, 3, 256, 256)
        >>> changed = lost_packets(noise, 0.0, torch.Generator()) != noise
        >>> 0 < int(changed[0, 0].any(dim=1).sum()) <= 64
        True
    """
    return lose_packets(images, count.floor(), generator)
