"""Range checks on a distortion's inputs. They skip tensors whose values cannot be read without a synchronization."""

from collections.abc import Sequence

import torch
from torch import Tensor

from shamisa.errors import ShamisaError

# Bicubic resampling overshoots by up to 0.23 at a sharp corner. Such values are clamped.
_PIXEL_TOLERANCE = 0.25
_SEVERITY_TOLERANCE = 1e-6


def validate_severities(severities: Tensor | Sequence[float]) -> None:
    """Raise unless all ``severities`` are in [0, 1]."""
    _validate_unit_range("severity", torch.as_tensor(severities, dtype=torch.float32), _SEVERITY_TOLERANCE)


def validate_pixel_range(images: Tensor) -> None:
    """Raise if float ``images`` have another range than [0, 1], such as [-1, 1] or [0, 255]."""
    if not isinstance(images, Tensor):
        raise ShamisaError(f"images must be a tensor, got {type(images).__name__}; RandomDamage accepts other types")
    if images.is_floating_point():
        _validate_unit_range("images", images, _PIXEL_TOLERANCE)


def _validate_unit_range(name: str, values: Tensor, tolerance: float) -> None:
    if torch.compiler.is_compiling() or not values.is_cpu or not values.numel():
        return
    # Under torch.func.vmap, only the underlying tensor has readable values.
    with torch.no_grad():
        minimum, maximum = (bound.item() for bound in torch.func.debug_unwrap(values).aminmax())
    # NaN fails this comparison too.
    if not -tolerance <= minimum <= maximum <= 1 + tolerance:
        received = f"{minimum:g}" if minimum == maximum else f"values from {minimum:g} to {maximum:g}"
        raise ShamisaError(f"{name} must be in [0, 1], got {received}")
