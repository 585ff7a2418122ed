"""The colour family."""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from shamisa.distortions.colorspace import from_roots, luma, to_roots
from shamisa.distortions.filters import gaussian_filter
from shamisa.distortions.registry import register
from shamisa.distortions.sampling import resample
from shamisa.distortions.tensors import uniform

__all__ = ["color_diffusion", "color_shift", "hsv_saturation", "lab_saturation"]


@register(family="color", levels=(1, 3, 6, 8, 12), broadcasts=True)
def color_diffusion(images: Tensor, amount: Tensor, generator: Generator) -> Tensor:
    r"""Blur and strengthen CIELAB's colour channels, and keep the lightness.

    .. math:: (a', b') = t \, k * (a, b)

    :math:`k` is a Gaussian with a deviation of :math:`1.5 t + 2` pixels. The parameter is the amount :math:`t`, from 1
    to 12.

    Example:
        >>> grey_with_a_red_edge = torch.full((1, 3, 4, 4), 0.5)
        >>> grey_with_a_red_edge[:, 0, :, 0] = 1
        >>> red, green, blue = color_diffusion(grey_with_a_red_edge, 0.0, torch.Generator())[0, :, 0, -1]
        >>> bool(red > green + 0.1)
        True
    """
    roots = to_roots(images)
    grey = roots[:, 1:2]
    # The first and last roots differ from the middle one by the colour.
    color = roots[:, ::2] - grey
    diffused = gaussian_filter(color, 1.5 * amount + 2, radius=40).mul(amount)
    x, z = diffused.add_(grey).split(1, dim=1)
    return from_roots(torch.cat([x, grey.expand_as(x), z], dim=1))


@register(family="color", levels=(1, 3, 6, 8, 12), broadcasts=True)
def color_shift(images: Tensor, distance: Tensor, generator: Generator) -> Tensor:
    r"""Move the green channel in a random direction, most where there are edges.

    .. math:: G'(u) = (1 - e(u)) \, G(u) + e(u) \, G(u + d (\cos \theta, \sin \theta))

    :math:`e` is the blurred gradient of the luma, scaled to [0, 1]. The parameter is the distance :math:`d`, from 1
    to 12 pixels.

    Example:
        >>> noise = torch.rand(1, 3, 32, 32)
        >>> changed = color_shift(noise, 1.0, torch.Generator()) != noise
        >>> changed.flatten(2).any(dim=2)
        tensor([[False,  True, False]])
    """
    red, green, blue = images.expand(len(distance), -1, -1, -1).split(1, dim=1)
    angle = 2 * torch.pi * uniform(distance.shape, generator, images)
    direction = torch.cat([angle.cos(), angle.sin()], dim=-1)
    moved = resample(green, [(distance * direction).round()])
    return torch.cat([red, green.lerp(moved, _edge_strength(images)), blue], dim=1)


def _edge_strength(images: Tensor) -> Tensor:
    """``(B, 1, H, W)``, from 0 to 1 in each image."""
    grey = F.pad(luma(images), (1, 1, 1, 1), mode="replicate")
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    strength = gaussian_filter(_compute_magnitude(across, down), 4.0, radius=8)
    strength = strength - strength.amin((2, 3), keepdim=True)
    return strength / strength.amax((2, 3), keepdim=True).clamp(min=1e-6)


def _compute_magnitude(x: Tensor, y: Tensor) -> Tensor:
    """Return ``hypot(x, y)`` with a gradient of 0 at the origin, where that of ``torch.hypot`` is NaN."""
    if not x.requires_grad:
        return torch.hypot(x, y)
    is_origin = (x == 0) & (y == 0)
    return torch.hypot(x.masked_fill(is_origin, 1), y).masked_fill(is_origin, 0)


@register(family="color", levels=(0.4, 0.2, 0.1, 0, -0.4))
def hsv_saturation(images: Tensor, factor: Tensor, generator: Generator) -> Tensor:
    r"""Scale HSV's saturation, and keep its hue and value.

    .. math:: y = V + f (x - V), \quad V = \max(R, G, B)

    The parameter is the factor :math:`f`, from 0.4 through 0, which is grey, to -0.4, where hues turn to their
    opposites.

    Example:
        >>> red = torch.tensor([1.0, 0.0, 0.0]).view(1, 3, 1, 1)
        >>> hsv_saturation(red, 0.0, torch.Generator()).flatten()
        tensor([1.0000, 0.6000, 0.6000])
    """
    value = images.amax(dim=1, keepdim=True)
    return value.lerp(images, factor)


@register(family="color", levels=(1, 2, 3, 6, 9), broadcasts=True)
def lab_saturation(images: Tensor, factor: Tensor, generator: Generator) -> Tensor:
    """Scale CIELAB's colour channels, and keep the lightness.

    .. math:: (a', b') = f (a, b)

    The parameter is the factor :math:`f`, from 1, which changes nothing, to 9.

    Example:
        >>> dull_red = torch.tensor([0.6, 0.5, 0.5]).view(1, 3, 1, 1)
        >>> lab_saturation(dull_red, 1.0, torch.Generator()).flatten().round(decimals=1)
        tensor([1.0000, 0.0000, 0.3000])
    """
    roots = to_roots(images)
    grey = roots[:, 1:2]
    return from_roots(grey.lerp(roots, factor))
