"""The sharpness and contrast family."""

import torch.nn.functional as F
from torch import Generator, Tensor

from shamisa.distortions.colorspace import BLACK_ROOT, from_roots, luma, to_roots
from shamisa.distortions.filters import gaussian_filter
from shamisa.distortions.registry import register
from shamisa.distortions.tensors import uniform

__all__ = ["halos", "linear_contrast_down", "linear_contrast_up", "oversharpen", "range_compression", "veil"]

_BENDS = (0, 0.15, 0.3, 0.4, 0.6)
# Halos are so smooth that they can be computed on cells of this many pixels a side.
_HALO_CELL = 6


@register(family="contrast", levels=(1, 2, 3, 6, 12), broadcasts=True)
def oversharpen(images: Tensor, amount: Tensor, generator: Generator) -> Tensor:
    r"""Apply an unsharp mask to CIELAB's lightness.

    .. math:: L' = L + a (L - k * L)

    :math:`k` is a Gaussian whose deviation and radius are 6 pixels. The parameter is the amount :math:`a`, from 1
    to 12.

    Example:
        >>> import torch
        >>> edge = torch.tensor([0.4, 0.6]).expand(1, 3, 2, 2)
        >>> oversharpen(edge, 0.0, torch.Generator())[0, 0, 0].round(decimals=1)
        tensor([0.3000, 0.7000])
    """
    roots = to_roots(images)
    lightness = roots[:, 1:2]
    detail = lightness - gaussian_filter(lightness, 6.0, radius=6)
    sharpened = lightness + amount * detail
    change = sharpened.clamp_(BLACK_ROOT, 1).sub_(lightness)
    return from_roots(roots + change)


def _s_curve(images: Tensor, bend: Tensor) -> Tensor:
    """Schlick's gain curve through (0, 0), (0.3, 0.3 - bend / 4), (0.5, 0.5), (0.7, 0.7 + bend / 4) and (1, 1).

    Unlike a spline through these points, it is monotone for either sign and the identity at 0.
    """
    # The slope at mid-grey that takes a distance of 0.2 from it to 0.2 + bend / 4.
    reached = 0.4 + bend / 2
    slope = 1.5 * reached / (1 - reached)
    centred = images - 0.5
    denominator = centred.abs().mul_(2 * (slope - 1)).add_(1)
    return (slope * centred).div_(denominator).add_(0.5)


@register(family="contrast", levels=_BENDS)
def linear_contrast_up(images: Tensor, bend: Tensor, generator: Generator) -> Tensor:
    r"""Raise the contrast with an S-curve that keeps black, mid-grey and white.

    .. math:: y = \frac{1}{2} + \frac{s c}{1 + 2 (s - 1) |c|}, \quad c = x - \frac{1}{2}

    The slope :math:`s` is that which takes 0.7 to :math:`0.7 + t / 4`. The parameter is the bend :math:`t`, from 0,
    which changes nothing, to 0.6.

    Example:
        >>> import torch
        >>> greys = torch.tensor([0.3, 0.5, 0.7]).expand(1, 3, 1, 3)
        >>> linear_contrast_up(greys, 1.0, torch.Generator())[0, 0, 0]
        tensor([0.1500, 0.5000, 0.8500])
    """
    return _s_curve(images, bend)


@register(family="contrast", levels=_BENDS)
def linear_contrast_down(images: Tensor, bend: Tensor, generator: Generator) -> Tensor:
    r"""Lower the contrast with an S-curve that keeps black, mid-grey and white.

    .. math:: y = \frac{1}{2} + \frac{s c}{1 + 2 (s - 1) |c|}, \quad c = x - \frac{1}{2}

    The slope :math:`s` is that which takes 0.7 to :math:`0.7 - t / 4`. The parameter is the bend :math:`t`, from 0,
    which changes nothing, to 0.6.

    Example:
        >>> import torch
        >>> greys = torch.tensor([0.3, 0.5, 0.7]).expand(1, 3, 1, 3)
        >>> linear_contrast_down(greys, 1.0, torch.Generator())[0, 0, 0]
        tensor([0.4500, 0.5000, 0.5500])
    """
    return _s_curve(images, -bend)


@register(family="contrast", levels=(0.4, 0.3, 0.2, 0.1, 0.05))
def range_compression(images: Tensor, half_range: Tensor, generator: Generator) -> Tensor:
    r"""Squeeze all values towards mid-grey.

    .. math:: y = 1/2 + 2 h (x - 1/2)

    The parameter :math:`h` is half of the range that is left, from 0.4 down to 0.05.

    Example:
        >>> import torch
        >>> black_and_white = torch.tensor([0.0, 1.0]).expand(1, 3, 1, 2)
        >>> range_compression(black_and_white, 0.5, torch.Generator())[0, 0, 0]
        tensor([0.3000, 0.7000])
    """
    return (images * (2 * half_range)).add_(0.5 - half_range)


@register(family="contrast", levels=(0.15, 0.9))
def veil(images: Tensor, density: Tensor, generator: Generator) -> Tensor:
    r"""Fade everything towards one colour, as haze, flare or murky water do. It is not in the paper's engine.

    .. math:: y = (1 - d) x + d c

    The colour :math:`c` is random, and most often near a grey between 0.25 and 0.85. The parameter is the density
    :math:`d`, from 0.15 to 0.9.

    Example:
        >>> import torch
        >>> black_and_white = torch.tensor([0.0, 1.0]).expand(1, 3, 1, 2)
        >>> veil(black_and_white, 1.0, torch.Generator())[0, 0, 0].diff()
        tensor([0.1000])
    """
    drawn = uniform((len(images), 5, 1, 1), generator, images)
    lightness, tint, color = drawn.split([1, 1, 3], dim=1)
    grey = 0.25 + 0.6 * lightness
    return images.lerp(grey.lerp(color, tint * tint), density)


@register(family="contrast", levels=(0.4, 1.3))
def halos(images: Tensor, amount: Tensor, generator: Generator) -> Tensor:
    r"""Take local tone mapping too far, so that large areas lose their brightness and glow at their edges.

    .. math:: y = x - a (B - \operatorname{mean} B)

    :math:`B` is the luma, blurred by a Gaussian with a random deviation of 6 to 30 pixels. The parameter is the amount
    :math:`a`, from 0.4 to 1.3. It is not in the paper's engine.

    Example:
        >>> import torch
        >>> halves = torch.tensor([0.0, 1.0]).repeat_interleave(120).expand(1, 3, 6, 240)
        >>> halos(halves, 0.0, torch.Generator())[0, 0, 0, [0, -1]]
        tensor([0.2000, 0.8000])
    """
    sigma = 1 + 4 * uniform(amount.shape, generator, images)
    cells = F.avg_pool2d(luma(images), _HALO_CELL, ceil_mode=True)
    blurred = gaussian_filter(cells, sigma, radius=10)
    centred = blurred - blurred.mean((1, 2, 3), keepdim=True)
    return images - amount * F.interpolate(centred, images.shape[-2:], mode="bilinear")
