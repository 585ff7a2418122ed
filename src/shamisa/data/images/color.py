"""Converting to sRGB from what the code points of ITU-T H.273 describe."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shamisa.errors import ShamisaError

BT709_PRIMARIES = 1
"""The code of the primaries that sRGB has."""

DCI_P3_PRIMARIES = 11
"""The code of P3 with the cinema's white."""

DISPLAY_P3_PRIMARIES = 12
"""The code of P3 with the white of D65."""

HDR_CURVES = {16: "PQ", 18: "HLG"}
"""The names of the HDR transfer curves, by their codes."""

_UNSPECIFIED = (0, 2)

# Chromaticities (x, y): of white, and by their codes of red, green and blue.
_D65 = (0.3127, 0.329)
_NTSC = ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07))
_P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_PRIMARIES = {
    BT709_PRIMARIES: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    5: ((0.64, 0.33), (0.29, 0.6), (0.15, 0.06)),  # PAL
    6: _NTSC,
    7: _NTSC,
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),  # BT.2020
    DCI_P3_PRIMARIES: _P3,
    DISPLAY_P3_PRIMARIES: _P3,
}

# Transfer curves, by their codes.
_SRGB_CURVE = 13
_VIDEO_CURVES = (1, 6, 7, 11, 12, 14, 15)
# Viewers show the video curves as they show sRGB's.
_SHOWN_AS_SRGB = (_SRGB_CURVE, *_VIDEO_CURVES, *_UNSPECIFIED)
_EXPONENT_OF_CURVE = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}


class ColorCodes(NamedTuple):
    """A colour space as in an nclx box or a cICP chunk. By default it is sRGB.

    Attributes:
        primaries: The code of its red, green and blue.
        transfer: The code of its curve. A float is the exponent of a plain power curve.
    """

    primaries: int = BT709_PRIMARIES
    transfer: int | float = _SRGB_CURVE

    @property
    def is_srgb(self) -> bool:
        """Whether the samples need no conversion."""
        has_srgb_curve = self._exponent is None and self.transfer in _SHOWN_AS_SRGB
        return has_srgb_curve and self.primaries in (BT709_PRIMARIES, *_UNSPECIFIED)

    @property
    def hdr_curve(self) -> str | None:
        """The name of its curve, if that is one for HDR."""
        return HDR_CURVES.get(self.transfer) if isinstance(self.transfer, int) else None

    @property
    def _exponent(self) -> float | None:
        if isinstance(self.transfer, float):
            return self.transfer
        return _EXPONENT_OF_CURVE.get(self.transfer)

    def with_srgb_curve(self, levels: NDArray[np.float64]) -> NDArray[np.floating]:
        """The levels, from 0 to 1, that give the same light under sRGB's curve. The primaries stay."""
        knows_primaries = self.primaries in (*_PRIMARIES, *_UNSPECIFIED)
        knows_curve = self._exponent is not None or self.transfer in _SHOWN_AS_SRGB
        if not (knows_primaries and knows_curve):
            raise ShamisaError(f"its colour codes {tuple(self)} cannot be converted; save it as sRGB")
        if self._exponent is None:
            return levels
        return _light_to_srgb(levels**self._exponent)

    def to_srgb(self, samples: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """``(..., 3)`` samples as sRGB. Colours that it cannot show are clipped."""
        levels = self.with_srgb_curve(np.linspace(0, 1, 256))
        light_of_sample = _srgb_to_light(levels).astype(np.float32)
        primaries = BT709_PRIMARIES if self.primaries in _UNSPECIFIED else self.primaries
        to_srgb_primaries = np.linalg.solve(_rgb_to_xyz(BT709_PRIMARIES), _rgb_to_xyz(primaries))
        light = light_of_sample[samples] @ to_srgb_primaries.T.astype(np.float32)
        return in_8_bits(_light_to_srgb(light.clip(0, 1)))


def in_8_bits(levels: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Levels from 0 to 1 as the nearest of 0 to 255."""
    return (255 * levels).round().astype(np.uint8)


def _light_to_srgb(light: NDArray[np.floating]) -> NDArray[np.floating]:
    """sRGB's curve, from IEC 61966-2-1."""
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _srgb_to_light(levels: NDArray[np.floating]) -> NDArray[np.floating]:
    """The inverse of :func:`_light_to_srgb`."""
    return np.asarray(np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4))


def _rgb_to_xyz(primaries: int) -> NDArray[np.float64]:
    """The ``(3, 3)`` matrix whose columns are the primaries, each so bright that together they give white."""
    colors = np.array([_xyz(x, y) for x, y in _PRIMARIES[primaries]]).T
    brightness = np.linalg.solve(colors, np.array(_xyz(*_D65)))
    return np.asarray(colors * brightness)


def _xyz(x: float, y: float) -> tuple[float, float, float]:
    """The colour with this chromaticity and a luminance of 1."""
    return x / y, 1, (1 - x - y) / y
