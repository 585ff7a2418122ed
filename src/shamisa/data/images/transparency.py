"""What a picture with transparent parts is laid on."""

from types import ModuleType
from typing import Any

# An outline that is lighter than this on average would be lost on white.
_LIGHT = 0.75
# About this many rows and columns are looked at.
_SAMPLES = 512


def needs_black(color: Any, alpha: Any, *, array_module: ModuleType) -> Any:
    """Tell which pictures are light marks, which white would hide. They are laid on black, and all others on white.

    Only a mark's outline counts, so a white chart with black labels around it still gets white.

    Args:
        color: uint8, or floats in [0, 1], ``(B, C, H, W)``.
        alpha: Likewise, ``(B, 1, H, W)``.
        array_module: ``numpy`` for arrays or ``torch`` for tensors. Decoding a file must not import torch.

    Returns:
        Boolean, ``(B, 1, 1, 1)``.
    """
    height, width = alpha.shape[-2:]
    down = max(1, height // _SAMPLES)
    across = max(1, width // _SAMPLES)
    white = 255 if color.dtype == array_module.uint8 else 1
    lightness = (color[..., ::down, ::across] / white).mean(1)[:, None]
    opacity = alpha[..., ::down, ::across] / white

    outline = opacity - _erode(opacity, array_module)
    return (outline * (lightness - _LIGHT)).sum((2, 3))[..., None, None] > 0


def _erode(planes: Any, array_module: ModuleType) -> Any:
    """Return the minimum of each 3 x 3 neighborhood in the last two dimensions."""
    for _ in range(2):
        padded = array_module.concatenate([planes[..., :1], planes, planes[..., -1:]], -1)
        neighbor_minimum = array_module.minimum(padded[..., :-2], padded[..., 2:])
        planes = array_module.minimum(planes, neighbor_minimum).mT
    return planes
