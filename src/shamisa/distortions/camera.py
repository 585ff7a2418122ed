"""Faults of real cameras. They are our addition: the paper's engine does not have them."""

import torch
from torch import Generator, Tensor

from shamisa.distortions.colorspace import from_linear, luma, to_linear
from shamisa.distortions.filters import convolve, gaussian_filter, offsets
from shamisa.distortions.registry import register
from shamisa.distortions.tensors import normal, uniform

__all__ = ["camera_shake", "overexposure", "sensor_noise", "underexposure"]

_FINEST_GRAIN = 0.2
_PATH_STEPS = 32
_TURN_PER_STEP = 0.35


@register(family="brightness", levels=(0.5, 1.5, 2.5, 4, 6))
def underexposure(images: Tensor, stops: Tensor, generator: Generator) -> Tensor:
    r"""Let in too little light.

    .. math:: y = \operatorname{sRGB}(2^{-s} \operatorname{linear}(x))

    The parameter is the number of stops :math:`s`, from 0.5 to 6.

    Example:
        >>> underexposure(torch.ones(1, 3, 1, 1), 1.0, torch.Generator()).flatten().round(decimals=2)
        tensor([0.1300, 0.1300, 0.1300])
    """
    return from_linear(to_linear(images) * torch.exp2(-stops))


@register(family="brightness", levels=(0.4, 1, 1.7, 2.6, 4))
def overexposure(images: Tensor, stops: Tensor, generator: Generator) -> Tensor:
    r"""Let in too much light, so that the highlights clip.

    .. math:: y = \operatorname{sRGB}(2^s \operatorname{linear}(x))

    The parameter is the number of stops :math:`s`, from 0.4 to 4.

    Example:
        >>> greys = torch.tensor([0.1, 0.5]).expand(1, 3, 1, 2)
        >>> overexposure(greys, 1.0, torch.Generator())[0, 0, 0].round(decimals=2)
        tensor([0.4400, 1.0000])
    """
    return from_linear(to_linear(images) * torch.exp2(stops))


@register(family="noise", levels=(0.008, 0.02, 0.04, 0.08, 0.2), localizable=False)
def sensor_noise(images: Tensor, deviation: Tensor, generator: Generator) -> Tensor:
    r"""Add grain with a random coarseness and colourfulness, as demosaicing and denoising leave it.

    .. math:: y = x + \sigma g / \operatorname{rms}(g)

    :math:`g` is white noise, blurred by a Gaussian of 0.2 to 1.2 pixels and mixed with its own luma. The parameter is
    the deviation :math:`\sigma`, from 0.008 to 0.2.

    Example:
        >>> noisy = sensor_noise(torch.full((1, 3, 64, 64), 0.5), 0.5, torch.Generator())
        >>> round(noisy.std().item(), 2)
        0.04
    """
    coarseness = uniform(deviation.shape, generator, images)
    colorfulness = uniform(deviation.shape, generator, images)
    grain = normal(images.shape, generator, images)
    grain = gaussian_filter(grain, _FINEST_GRAIN + coarseness, radius=3)
    grain = luma(grain).lerp(grain, colorfulness)
    strength = grain.square().mean((1, 2, 3), keepdim=True).sqrt()
    return images + grain * (deviation / strength)


@register(family="blur", levels=(1.5, 3, 5, 9, 16))
def camera_shake(images: Tensor, length: Tensor, generator: Generator) -> Tensor:
    r"""Blur along a randomly bent path.

    .. math:: y(u) = \frac{1}{32} \sum_{t=1}^{32} x(u - p_t + \bar p), \quad
        p_t = \frac{\ell}{32} \sum_{s \le t} (\cos \theta_s, \sin \theta_s)

    The heading :math:`\theta` is a random walk. The parameter is the path's length :math:`\ell`, from 1.5 to 16 pixels.

    Example:
        >>> dot = torch.zeros(1, 3, 21, 21)
        >>> dot[..., 10, 10] = 1
        >>> trail = camera_shake(dot, 1.0, torch.Generator())[0, 0]
        >>> round(trail.sum().item(), 2), trail.max().item() < 0.25
        (1.0, True)
    """
    start = 2 * torch.pi * uniform(length.shape, generator, images)
    turns = normal((len(images), 1, _PATH_STEPS, 1), generator, images)
    heading = start + _TURN_PER_STEP * turns.cumsum(2)
    directions = torch.stack([heading.cos(), heading.sin()])
    path = directions.cumsum(3) * length / _PATH_STEPS
    # Each point of the centred path is shared bilinearly among the kernel's nearest taps.
    distance = (offsets(9, images) - path + path.mean(3, keepdim=True)).abs()
    across, down = (1 - distance).clamp(min=0)
    return convolve(images, down.mT @ across)
