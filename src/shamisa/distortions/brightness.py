"""The brightness family."""

from torch import Generator, Tensor

from shamisa.distortions.colorspace import BLACK_ROOT, from_roots, to_roots
from shamisa.distortions.registry import register

__all__ = ["brighten", "darken", "mean_shift_down", "mean_shift_up"]

_SHIFTS = (0, 0.08, 0.115, 0.15, 0.185)


def _parabola(values: Tensor, lift: Tensor) -> Tensor:
    """The curve through (0, 0), (0.5, 0.5 + lift / 2) and (1, 1)."""
    gain = ((1 - values) * (2 * lift)).add_(1)
    return gain.mul_(values).clamp_(0, 1)


@register(family="brightness", levels=(0.1, 0.2, 0.4, 0.7, 1.1), broadcasts=True)
def brighten(images: Tensor, amount: Tensor, generator: Generator) -> Tensor:
    r"""Lift the mid-tones, and keep black and white.

    .. math:: y = \tfrac{2}{3} f(x) + \tfrac{1}{3} x_L, \quad f(v) = v + 2 a v (1 - v)

    :math:`x_L` is the image with :math:`f` applied to CIELAB's lightness alone. The parameter is the amount :math:`a`,
    from 0.1 to 1.1.

    Example:
        >>> import torch
        >>> greys = torch.tensor([0.0, 0.5, 1.0]).expand(1, 3, 1, 3)
        >>> brighten(greys, 0.5, torch.Generator())[0, 0, 0].round(decimals=1)
        tensor([0.0000, 0.7000, 1.0000])
    """
    roots = to_roots(images)
    black_to_white = 1 - BLACK_ROOT
    lightness = (roots[:, 1:2] - BLACK_ROOT) / black_to_white
    lift = _parabola(lightness, amount) - lightness
    lighter = from_roots(roots.add(lift, alpha=black_to_white)).clamp_(0, 1)
    return _parabola(images, amount).lerp(lighter, 1 / 3)


@register(family="brightness", levels=(0.05, 0.1, 0.2, 0.4, 0.8))
def darken(images: Tensor, amount: Tensor, generator: Generator) -> Tensor:
    """Lower the mid-tones, and keep black and white.

    .. math:: y = x - 2 a x (1 - x)

    The parameter is the amount :math:`a`, from 0.05 to 0.8.

    Example:
        >>> import torch
        >>> greys = torch.tensor([0.0, 0.5, 1.0]).expand(1, 3, 1, 3)
        >>> darken(greys, 0.5, torch.Generator())[0, 0, 0]
        tensor([0.0000, 0.4000, 1.0000])
    """
    return _parabola(images, -amount)


@register(family="brightness", levels=_SHIFTS)
def mean_shift_up(images: Tensor, shift: Tensor, generator: Generator) -> Tensor:
    """Add a constant to every value.

    .. math:: y = x + s

    The parameter is the shift :math:`s`, from 0 to 0.185.

    Example:
        >>> import torch
        >>> mean_shift_up(torch.full((1, 3, 1, 1), 0.5), 1.0, torch.Generator()).flatten()
        tensor([0.6850, 0.6850, 0.6850])
    """
    return images + shift


@register(family="brightness", levels=_SHIFTS)
def mean_shift_down(images: Tensor, shift: Tensor, generator: Generator) -> Tensor:
    """Subtract a constant from every value.

    .. math:: y = x - s

    The parameter is the shift :math:`s`, from 0 to 0.185.

    Example:
        >>> import torch
        >>> mean_shift_down(torch.full((1, 3, 1, 1), 0.5), 1.0, torch.Generator()).flatten()
        tensor([0.3150, 0.3150, 0.3150])
    """
    return images - shift
