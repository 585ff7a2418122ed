"""The noise family. Sensor noise covers the whole frame, so none of it is localizable."""

import torch
from torch import Generator, Tensor

from shamisa.distortions.colorspace import from_ycbcr
from shamisa.distortions.registry import register
from shamisa.distortions.tensors import coarse_uniform, normal

__all__ = ["color_noise", "impulse_noise", "multiplicative_noise", "white_noise"]


@register(family="noise", levels=(0.001, 0.002, 0.003, 0.005, 0.01), localizable=False)
def white_noise(images: Tensor, variance: Tensor, generator: Generator) -> Tensor:
    r"""Add Gaussian noise to each of red, green and blue.

    .. math:: y = x + \sqrt{v} \, \varepsilon, \quad \varepsilon \sim \mathcal{N}(0, 1)

    The parameter is the variance :math:`v`, from 0.001 to 0.01.

    Example:
        >>> noisy = white_noise(torch.full((1, 3, 64, 64), 0.5), 1.0, torch.Generator())
        >>> round(noisy.var().item(), 3)
        0.01
    """
    noise = normal(images.shape, generator, images)
    return torch.addcmul(images, noise, variance.sqrt())


@register(family="noise", levels=(0.0001, 0.0005, 0.001, 0.002, 0.003), localizable=False)
def color_noise(images: Tensor, variance: Tensor, generator: Generator) -> Tensor:
    r"""Add Gaussian noise to each channel of YCbCr.

    .. math:: y = x + \sqrt{v} \, M \varepsilon, \quad \varepsilon \sim \mathcal{N}(0, I)

    :math:`M` maps YCbCr to RGB. The parameter is the variance :math:`v`, from 0.0001 to 0.003.

    Example:
        >>> noisy = color_noise(torch.full((1, 3, 128, 128), 0.5), 0.5, torch.Generator())
        >>> red, green, blue = noisy.std(dim=(0, 2, 3))
        >>> bool(green < red < blue)
        True
    """
    noise = from_ycbcr(normal(images.shape, generator, images))
    return torch.addcmul(images, noise, variance.sqrt())


@register(family="noise", levels=(0.001, 0.005, 0.01, 0.02, 0.03), localizable=False)
def impulse_noise(images: Tensor, share: Tensor, generator: Generator) -> Tensor:
    r"""Set random values to 0 or 1, in each channel separately: salt and pepper.

    .. math:: P(y = 0) = P(y = 1) = p / 2, \quad P(y = x) = 1 - p

    The parameter is the share :math:`p` of values that are hit, from 0.001 to 0.03.

    Example:
        >>> impulse_noise(torch.full((1, 3, 64, 64), 0.5), 1.0, torch.Generator()).unique()
        tensor([0.0000, 0.5000, 1.0000])
    """
    draw = coarse_uniform(images.shape, generator, images)
    # Adding 1 or -1 becomes white or black in the clamp, and is quicker than a mask.
    salted = images + (draw + share / 2).floor_()
    return salted + (draw - share / 2).floor_()


@register(family="noise", levels=(0.001, 0.005, 0.01, 0.02, 0.05), localizable=False)
def multiplicative_noise(images: Tensor, variance: Tensor, generator: Generator) -> Tensor:
    r"""Add Gaussian noise in proportion to each value: speckle.

    .. math:: y = x (1 + \sqrt{v} \, \varepsilon), \quad \varepsilon \sim \mathcal{N}(0, 1)

    The parameter is the variance :math:`v`, from 0.001 to 0.05.

    Example:
        >>> black_and_grey = torch.tensor([0.0, 0.5]).expand(1, 3, 1000, 2)
        >>> multiplicative_noise(black_and_grey, 0.5, torch.Generator()).std(dim=(0, 1, 2)).round(decimals=2)
        tensor([0.0000, 0.0500])
    """
    noise = normal(images.shape, generator, images).mul_(variance.sqrt())
    return torch.addcmul(images, images, noise)
