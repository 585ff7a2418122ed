"""The blur family. Every kernel is scaled to sum to 1, and an image's edge is replicated."""

import math

import torch
from torch import Generator, Tensor

from shamisa.distortions.filters import convolve, gaussian_filter, offsets
from shamisa.distortions.registry import register
from shamisa.distortions.small_copies import through_small_copy
from shamisa.distortions.tensors import uniform

__all__ = ["enlargement", "gaussian_blur", "lens_blur", "motion_blur", "wide_blur"]

_WIDE_SIGMAS = (0.5, 1, 1.8, 3.5, 11)


@register(family="blur", levels=(0.1, 0.5, 1, 2, 5))
def gaussian_blur(images: Tensor, sigma: Tensor, generator: Generator) -> Tensor:
    r"""Blur with a Gaussian, cut off at two deviations.

    .. math:: y = k * x, \quad k(u) \propto \exp(-\lVert u \rVert^2 / 2 \sigma^2)

    The parameter is the deviation :math:`\sigma`, from 0.1 to 5 pixels.

    Example:
        >>> edge = torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(1, 3, 4, 4)
        >>> gaussian_blur(edge, 0.5, torch.Generator())[0, 0, 0].round(decimals=2)
        tensor([0.0500, 0.3000, 0.7000, 0.9500])
    """
    return gaussian_filter(images, sigma, radius=10)


@register(family="blur", levels=(1, 2, 4, 6, 8))
def lens_blur(images: Tensor, radius: Tensor, generator: Generator) -> Tensor:
    r"""Blur with a disc, as a lens that is out of focus does.

    .. math:: y = k * x, \quad k(u) \propto \operatorname{clamp}(r + 1/2 - \lVert u \rVert, 0, 1)

    The parameter is the disc's radius :math:`r`, from 1 to 8 pixels.

    Example:
        >>> edge = torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(1, 3, 4, 4)
        >>> lens_blur(edge, 0.0, torch.Generator())[0, 0, 0].round(decimals=2)
        tensor([0.0000, 0.2000, 0.8000, 1.0000])
    """
    x = offsets(8, images)
    distance = torch.hypot(x, x[:, None])
    return convolve(images, (radius + 0.5 - distance).clamp(0, 1))


@register(family="blur", levels=(1, 2, 4, 6, 10))
def motion_blur(images: Tensor, length: Tensor, generator: Generator) -> Tensor:
    r"""Blur along a straight line at a random angle.

    .. math:: y = k * x, \quad k(u) \propto \max(0, 1 - \operatorname{distance}(u, S))

    :math:`S` is a segment of length :math:`\ell - 1` through the kernel's middle. The parameter is :math:`\ell`, from
    1 pixel, which changes nothing, to 10.

    Example:
        >>> dot = torch.zeros(1, 3, 15, 15)
        >>> dot[..., 7, 7] = 1
        >>> streak = motion_blur(dot, 1.0, torch.Generator())
        >>> round(streak.max().item(), 1)
        0.1
    """
    angle = torch.pi * uniform(length.shape, generator, images)
    x = offsets(6, images)
    y = x[:, None]
    cosine, sine = angle.cos(), angle.sin()
    along = x * cosine + y * sine
    across = y * cosine - x * sine
    past_the_end = (along.abs() - (length - 1) / 2).clamp(min=0)
    distance = torch.hypot(past_the_end, across)
    return convolve(images, (1 - distance).clamp(min=0))


@register(family="blur", levels=_WIDE_SIGMAS)
def wide_blur(images: Tensor, sigma: Tensor, generator: Generator) -> Tensor:
    r"""Blur with a Gaussian, from barely visibly to ruinously. It is not in the paper's engine.

    .. math:: y = k * x, \quad k(u) \propto \exp(-\lVert u \rVert^2 / 2 \sigma^2)

    The parameter is the deviation :math:`\sigma`, from 0.5 to 11 pixels.

    Example:
        >>> edge = torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(1, 3, 4, 4)
        >>> wide_blur(edge, 1.0, torch.Generator())[0, 0, 0].round(decimals=2)
        tensor([0.4400, 0.4800, 0.5200, 0.5600])
    """
    # Only on the CPU is it free to look at the parameter.
    widest = sigma.max().item() if sigma.is_cpu else _WIDE_SIGMAS[-1]
    return gaussian_filter(images, sigma, radius=math.floor(2 * widest) + 1)


@register(family="blur", levels=(1.3, 1.8, 2.6, 3.8, 8))
def enlargement(images: Tensor, factor: Tensor, generator: Generator) -> Tensor:
    r"""Blow up a small copy, which as often as not was saved as a JPEG. It is not in the paper's engine.

    .. math:: y = \operatorname{enlarge}_f(\operatorname{JPEG}_q(\operatorname{shrink}_f(x)))

    Resizing is bicubic. The quality :math:`q` is drawn from 10 to 95, and at 55 or less there is no JPEG. The parameter
    is the factor :math:`f` by which each side shrinks, from 1.3 to 8.

    Example:
        >>> stripes = torch.tensor([0.0, 1.0]).repeat(1, 3, 32, 16)
        >>> enlargement(stripes, 1.0, torch.Generator())[0, 0, 16, 14:18].round(decimals=1)
        tensor([0.5000, 0.5000, 0.5000, 0.5000])
    """
    quality = torch.randint(10, 96, (len(images),), generator=generator, device=generator.device)
    quality = quality.to(images.device, non_blocking=True)
    return through_small_copy(images, factor.flatten(), quality=quality, compressed=quality > 55)
