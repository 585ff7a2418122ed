"""JPEG 2000's rate control. No bits are written: a histogram gives the stream's size for every step at once."""

import numpy as np
import torch
from torch import Tensor

from shamisa.distortions.tensors import constant

# A float32's exponent and first three binary digits are its bin, with no need for a logarithm.
_BINS_PER_OCTAVE = 8
_OTHER_DIGITS = 20
_EXPONENT_BIAS = 127
_OCTAVES = 16
_EDGES = np.outer(2.0 ** np.arange(_OCTAVES), 1 + np.arange(_BINS_PER_OCTAVE) / _BINS_PER_OCTAVE).flatten().tolist()
_BIN_WIDTHS = tuple(np.diff(_EDGES).tolist())

# What the context coder makes of the significance map's entropy. Fitted to OpenJPEG on the CID22 photos.
_CONTEXT_GAIN = 0.95
_BITS_PER_OCTAVE = 1.5


def count_magnitudes(coefficients: Tensor, band_indices: Tensor | int, *, band_count: int) -> Tensor:
    """Return each band's histogram of the magnitudes of ``coefficients``, ``(B, n)``, as ``(B, band_count, bins)``.

    ``band_indices`` is the band of each coefficient, ``(n,)``, or one band for all.
    """
    bits = coefficients.detach().abs().clamp_(_EDGES[0], _EDGES[-1]).view(torch.int32)
    bin_offsets = band_indices * len(_EDGES) - _EXPONENT_BIAS * _BINS_PER_OCTAVE
    bins = bits.bitwise_right_shift_(_OTHER_DIGITS).add_(bin_offsets).long()
    histograms = coefficients.new_zeros(len(bins), band_count * len(_EDGES))
    histograms.scatter_add_(1, bins, constant((1.0,), coefficients).expand_as(bins))
    return histograms.view(len(bins), band_count, len(_EDGES))


def step_for_rate(histograms: Tensor, bits_per_sample: Tensor) -> Tensor:
    """The quantiser step, ``(B,)``, at which bands with these ``histograms`` meet each budget, ``(B,)``."""
    rate = _rate_at_each_edge(histograms)
    # Summing the share of each bin that is over budget interpolates between bins.
    excess = rate[:, :-1] - bits_per_sample[:, None]
    saved_in_the_bin = (rate[:, :-1] - rate[:, 1:]).clamp(min=1e-9)
    share_over_budget = (excess / saved_in_the_bin).clamp(0, 1)
    return torch.add(share_over_budget @ constant(_BIN_WIDTHS, rate), _EDGES[0])


def _rate_at_each_edge(histograms: Tensor) -> Tensor:
    """The bits per sample, ``(B, bins)``, if the step were each bin's lower edge."""
    significant = _sum_from_the_top(histograms)
    samples = significant[..., :1]
    share = (significant / samples).clamp(max=0.5)
    entropy = -(torch.xlogy(share, share) + torch.xlogy(1 - share, 1 - share))
    map_bits: Tensor = entropy * samples / np.log(2)
    # Each significant value costs a sign bit, and more for each further octave of magnitude.
    sign_bits = significant.sum(1)
    magnitude_bits = _BITS_PER_OCTAVE * _sum_from_the_top(sign_bits) / _BINS_PER_OCTAVE
    value_bits = sign_bits + magnitude_bits
    return (_CONTEXT_GAIN * map_bits.sum(1) + value_bits) / samples.sum(1)


def _sum_from_the_top(counts: Tensor) -> Tensor:
    return counts.flip(-1).cumsum(-1).flip(-1)
