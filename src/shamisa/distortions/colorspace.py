"""sRGB to and from linear light, CIELAB (D65) and JPEG's YCbCr. Images are ``(B, 3, H, W)``."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shamisa.distortions.tensors import constant

_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_WHITE_XYZ = _XYZ / _XYZ.sum(axis=1, keepdims=True)
_FROM_WHITE_XYZ = np.asarray(np.linalg.inv(_WHITE_XYZ), np.float64)
_LAB = np.array([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]])
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_FROM_YCBCR = np.asarray(np.linalg.inv(_YCBCR), np.float64)

# sRGB's curve is a power joined to a straight toe, which ends at these values.
_TOE_ENCODED = 0.04045
_TOE_LINEAR = 0.0031308
_TOE_SLOPE = 12.92
_GAMMA = 2.4
_OFFSET = 0.055
_GAIN = 1.055

# CIELAB's cube root has such a toe too, which ends at this root.
_KNEE = 6 / 29
_KNEE_SLOPE = 3 * _KNEE**2

BLACK_ROOT = 4 / 29
"""What :func:`to_roots` gives for black. White gives 1."""


def _mix(matrix: NDArray[np.float64], images: Tensor) -> Tensor:
    weights = constant(tuple(map(tuple, matrix.tolist())), images).expand(len(images), -1, -1)
    mixed = torch.bmm(weights, images.flatten(2))
    return mixed.view(len(images), -1, *images.shape[2:])


def _power_in_place(values: Tensor, exponent: float) -> Tensor:
    if not values.is_cpu:
        return values.pow_(exponent)
    # On the CPU this is several times faster than pow.
    return values.log_().mul_(exponent / math.log(2)).exp2_()


def _split_at(values: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Return ``max(values, threshold)`` and the non-positive remainder, as new tensors."""
    above = values.clamp(min=threshold)
    return above, values - above


# Each curve below adds its two clamped parts, which is cheaper than torch.where.
def to_linear(rgb: Tensor) -> Tensor:
    """sRGB values to linear light, both in [0, 1] and of any shape."""
    above, below = _split_at(rgb, _TOE_ENCODED)
    curve = _power_in_place(above.add_(_OFFSET), _GAMMA)
    return below.mul_(1 / _TOE_SLOPE).add_(curve, alpha=_GAIN**-_GAMMA)


def from_linear(light: Tensor) -> Tensor:
    """Linear light to sRGB values, of any shape. Nothing is clipped."""
    curve = _power_in_place(light.clamp(min=_TOE_LINEAR), 1 / _GAMMA)
    toe = light.clamp(max=_TOE_LINEAR).mul_(_TOE_SLOPE).sub_(_TOE_LINEAR * _TOE_SLOPE + _OFFSET)
    return toe.add_(curve, alpha=_GAIN)


def to_roots(rgb: Tensor) -> Tensor:
    """CIELAB before its last, linear step, ``(B, 3, H, W)``: L = 116 y - 16, a = 500 (x - y) and b = 200 (y - z).

    So adding to all three changes only the lightness, and their distances from y are the colour.
    """
    xyz = _mix(_WHITE_XYZ, to_linear(rgb))
    above, below = _split_at(xyz, _KNEE**3)
    return below.mul_(1 / _KNEE_SLOPE).add_(_power_in_place(above, 1 / 3))


def from_roots(roots: Tensor) -> Tensor:
    """The inverse of :func:`to_roots`, ``(B, 3, H, W)``. Nothing is clipped."""
    above, below = _split_at(roots, _KNEE)
    xyz = above.pow_(3).add_(below, alpha=_KNEE_SLOPE)
    return from_linear(_mix(_FROM_WHITE_XYZ, xyz))


def to_lab(rgb: Tensor) -> Tensor:
    """sRGB to CIELAB, ``(B, 3, H, W)``. L runs from 0 to 100."""
    return _mix(_LAB, to_roots(rgb) - BLACK_ROOT)


def to_ycbcr(rgb: Tensor) -> Tensor:
    """RGB to YCbCr, ``(B, 3, H, W)``. Chroma is centred on zero, so the map is linear."""
    return _mix(_YCBCR, rgb)


def from_ycbcr(ycbcr: Tensor) -> Tensor:
    """The inverse of :func:`to_ycbcr`, ``(B, 3, H, W)``."""
    return _mix(_FROM_YCBCR, ycbcr)


def luma(rgb: Tensor) -> Tensor:
    """YCbCr's Y: ``(B, 3, H, W)`` to ``(B, 1, H, W)``."""
    return _mix(_YCBCR[:1], rgb)
