"""Power spectra, which show whether the larger of two copies is an enlargement of the smaller."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Spectrum = NDArray[np.float32]

_LINE_COUNT = 128
_BINS_PER_OCTAVE = 8
_MIN_FREQUENCY = 4
_BIN_COUNT = 12 * _BINS_PER_OCTAVE

# As multiples of the smaller image's Nyquist frequency.
_MIDDLE_BAND = (0.35, 0.55)
_HIGH_BAND = (0.75, 1.0)
_EXCESS_BAND = (1.05, 1.5)
# In natural logarithms of power: how much weaker an enlargement is than its source's high band, in these two bands.
_MIN_HIGH_BAND_LOSS = 0.22
_MIN_EXCESS_BAND_LOSS = 1.0
# Aliasing in a reduced copy looks like a high-band loss in its original, but only an enlargement also falls off
# steeply from its own middle band. This bounds the sum of that falloff, the excess-band loss and twice
# the high-band loss.
_MIN_COMBINED_LOSS = 4.8


def compute_spectrum(image: Tensor) -> Spectrum:
    """Return the log power of evenly spaced rows and columns of a uint8 image ``(1, 3, H, W)``.

    The bins are logarithmic in cycles per ``sqrt(H * W)`` pixels, so resizing an image leaves its content in the same
    bins. A bin that holds no frequency is NaN.
    """
    height, width = image.shape[-2:]
    power_sums = torch.zeros(_BIN_COUNT)
    counts = torch.zeros(_BIN_COUNT)
    for green in (image[0, 1], image[0, 1].T):
        line_count, length = green.shape
        lines = green[((torch.arange(_LINE_COUNT) + 0.5) * line_count / _LINE_COUNT).long()].float()
        windowed = (lines - lines.mean(1, keepdim=True)) * torch.hann_window(length)
        coefficients = torch.view_as_real(torch.fft.rfft(windowed, norm="forward"))
        powers = coefficients.square().mean(0).sum(1) * length / math.sqrt(height * width)
        frequencies = torch.fft.rfftfreq(length) * math.sqrt(height * width)
        bins = (_BINS_PER_OCTAVE * (frequencies / _MIN_FREQUENCY).log2()).floor()
        is_in_range = (bins >= 0) & (bins < _BIN_COUNT)
        power_sums.index_add_(0, bins[is_in_range].long(), powers[is_in_range])
        counts += bins[is_in_range].long().bincount(minlength=_BIN_COUNT)
    return (power_sums / counts + 1e-12).log().numpy()


def is_enlargement(larger: Spectrum, *, smaller: Spectrum, smaller_area: int) -> bool:
    """Return whether the larger of two images with the same content was interpolated from the smaller.

    Resampling in either direction attenuates the frequencies just below the smaller image's Nyquist frequency, so the
    derived image is the one that is weaker there. An enlargement also has almost no power above that frequency.
    """
    nyquist = math.sqrt(smaller_area) / 2
    log_gain = _average_band(larger, _MIDDLE_BAND, nyquist) - _average_band(smaller, _MIDDLE_BAND, nyquist)
    expected_power = _average_band(smaller, _HIGH_BAND, nyquist) + log_gain
    high_band_loss = expected_power - _average_band(larger, _HIGH_BAND, nyquist)
    excess_band_loss = expected_power - _average_band(larger, _EXCESS_BAND, nyquist)
    falloff = _average_band(larger, _MIDDLE_BAND, nyquist) - _average_band(larger, _HIGH_BAND, nyquist)
    return (
        high_band_loss >= _MIN_HIGH_BAND_LOSS
        and excess_band_loss >= _MIN_EXCESS_BAND_LOSS
        and falloff + excess_band_loss + 2 * high_band_loss >= _MIN_COMBINED_LOSS
    )


def _average_band(spectrum: Spectrum, band: tuple[float, float], nyquist: float) -> float:
    """Return the mean log power between two multiples of ``nyquist``, or NaN if no frequency lies there."""
    start, end = (max(0, round(_BINS_PER_OCTAVE * math.log2(limit * nyquist / _MIN_FREQUENCY))) for limit in band)
    powers = spectrum[start:end]
    powers = powers[~np.isnan(powers)]
    return float(powers.mean()) if len(powers) else math.nan
