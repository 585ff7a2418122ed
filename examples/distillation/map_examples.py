"""Training examples for the built-in models' map head."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from distillation.shots import in_8_bits
from shamisa.distortions import Distortion, gaussian_filter
from shamisa.fitting import Examples
from shamisa.models import Features
from shamisa.train import cell_examples

_PHOTO_STRIDE = 12
_CROPS_PER_PHOTO = 2
_SIGMA_RANGE = (0.8, 3.0)


def compute_map_examples(features: Features, photos: Sequence[Path], pristine: Sequence[Path]) -> Examples:
    """Compute cell examples from all ``pristine`` photos and a sample of the mixed-quality ``photos``.

    A head that is fitted to pristine photos alone confuses a photo's own softness and noise with a local distortion.
    """
    paths = [*pristine, *photos[::_PHOTO_STRIDE]]
    mild_blur = Distortion("mild_blur", "blur", _apply_quantized_blur, levels=_SIGMA_RANGE)
    return cell_examples(features, paths, crops=_CROPS_PER_PHOTO * len(paths), extra_distortions=[mild_blur])


def _apply_quantized_blur(images: Tensor, sigma: Tensor, generator: torch.Generator) -> Tensor:
    """Blur and quantize to 8 bits, so that the head cannot detect the blur by its lack of quantization noise."""
    return in_8_bits(gaussian_filter(images, sigma, radius=9))
