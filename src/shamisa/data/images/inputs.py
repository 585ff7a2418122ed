"""Every accepted form of image, as a batch."""

import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shamisa.data.images.reading import Encoded, Pixels, read_image, to_pixels
from shamisa.data.images.transparency import needs_black
from shamisa.data.images.viewing import as_tensor
from shamisa.errors import ShamisaError

ImageLike = Encoded | Image.Image | NDArray[Any] | Tensor
"""An image, or a batch of one size, in any form that :func:`as_batch` takes."""

Images = ImageLike | Sequence[ImageLike]
"""One :data:`ImageLike`, or a list of them whose sizes may differ."""

# Resampling and colour conversion in float32 overshoot by about this much.
_ROUNDING = 1e-5
# NumPy's kinds for text, bytes and objects.
_NOT_NUMBERS = "USO"
_CHANNELS_WITH_ALPHA = (2, 4)
_MOST_CHANNELS = 4


def as_batch(image: ImageLike, *, check_range: bool = True) -> Tensor:
    """An image in any accepted form as a batch of RGB.

    Args:
        image: A path, bytes, an open file, a PIL image, an array or a tensor. Arrays have their channels last and
            tensors first, with or without a batch dimension. Grey may be ``(H, W)``. A second or fourth channel is
            alpha: the picture is laid on white, or on black if it is a light mark.
        check_range: Whether to refuse floats outside [0, 1], which makes a GPU wait.

    Returns:
        uint8, or floats in [0, 1] if it held floats: ``(B, 3, H, W)``. It may share the input's memory.

    Example:
        >>> as_batch(np.zeros((4, 6), np.uint8)).shape
        torch.Size([1, 3, 4, 6])
    """
    if isinstance(image, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(image, "read"):
        return as_tensor(read_image(cast(Encoded, image)))
    if isinstance(image, Image.Image):
        return as_tensor(_pixels_of(image))
    if not isinstance(image, np.ndarray | Tensor):
        raise ShamisaError(
            f"expected a path, bytes, a file, a PIL image, an array or a tensor, not {type(image).__name__}"
        )
    batch = _channels_first(image)
    if batch.dtype != torch.uint8 and not batch.is_floating_point():
        raise ShamisaError(f"pixels must be uint8, or floats in [0, 1], not {image.dtype}")
    if check_range and batch.is_floating_point() and not torch.compiler.is_compiling():
        _refuse_out_of_range(batch)
    if batch.shape[1] in _CHANNELS_WITH_ALPHA:
        batch = _flattened(color=batch[:, :-1], alpha=batch[:, -1:])
    return batch.expand(-1, 3, -1, -1)


def _pixels_of(image: Image.Image) -> Pixels:
    try:
        return to_pixels(image)
    except (OSError, RuntimeError) as error:  # Pillow decodes only now.
        raise ShamisaError(f"this PIL image cannot be read: {error}") from error


def _channels_first(image: NDArray[Any] | Tensor) -> Tensor:
    """``(B, C, H, W)``, with one to four channels."""
    if isinstance(image, Tensor):
        batch = image
        layout = "a tensor is (3, H, W) or (B, 3, H, W)"
    else:
        batch = _from_array(image)
        layout = "an array is (H, W, 3) or (B, H, W, 3)"
    if batch.ndim == 2:
        batch = batch[None]
    if batch.ndim == 3:
        batch = batch[None]
    if batch.ndim != 4 or batch.shape[1] > _MOST_CHANNELS:
        raise ShamisaError(f"{layout}, not {tuple(image.shape)}")
    if 0 in batch.shape:
        raise ShamisaError(f"the shape {tuple(image.shape)} is empty: there are no pixels to judge")
    return batch


def _from_array(array: NDArray[Any]) -> Tensor:
    if array.dtype.kind in _NOT_NUMBERS:
        raise ShamisaError(f"an array must hold pixels, not {array.dtype}; give several paths or images as a list")
    # torch takes no reversed view, no read-only array, and no other byte order, such as a FITS file's.
    tensor = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "WRITEABLE"]))
    has_channels = tensor.ndim > 2
    return tensor.movedim(-1, -3) if has_channels else tensor


def _refuse_out_of_range(batch: Tensor) -> None:
    low, high = torch.stack(batch.detach().aminmax()).tolist()
    # Written so that NaN fails too.
    if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
        raise ShamisaError(f"float pixels must lie in [0, 1], but these run from {low:g} to {high:g}")


def _flattened(*, color: Tensor, alpha: Tensor) -> Tensor:
    is_on_white: Tensor = ~needs_black(color, alpha, array_module=torch)
    if color.is_floating_point():
        return color * alpha + is_on_white * (1 - alpha)
    # Adding half of the divisor rounds to the nearest level.
    weighted = color.int() * alpha + 255 * is_on_white * (255 - alpha)
    return ((weighted + 127) // 255).byte()
