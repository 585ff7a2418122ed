"""The size at which a picture is judged."""

import math
import typing
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from shamisa.data.images.reading import STRIP_PIXELS, Pixels
from shamisa.data.images.resampling import resample_pictures, suits_bands
from shamisa.errors import ShamisaError

MIN_SIDE = 16
"""No side is shrunk below this many pixels."""

Size = Literal["screen", "native"]
"""What becomes of a small picture: it is enlarged as on a screen, or judged as it is."""

_SIZES = typing.get_args(Size)
# Keeps a side that should be a whole number from being rounded down to the one below.
_ROUNDING = 1e-6


class Viewing(NamedTuple):
    """A rule for the size at which pictures are judged. It keeps their shape, unless a side would fall below 16.

    Attributes:
        pixels: The area that larger pictures are shrunk to, at least 16 x 16.
        size: With ``"screen"``, smaller pictures are enlarged to it. With ``"native"``, they are kept as they are.
        native_scale: With ``"native"``, no picture is shown at a larger scale than this, which is at most 1. A network
            that has only seen shrunken pictures needs its patches shrunk alike.

    Example:
        >>> Viewing().of(3000, 4000)
        (415, 554)
        >>> Viewing().of(150, 150)
        (480, 480)
        >>> Viewing(size="native").of(150, 150)
        (150, 150)
    """

    pixels: int = 480 * 480
    size: Size = "screen"
    native_scale: float = 1.0

    def of(self, height: int, width: int) -> tuple[int, int]:
        """The size at which a picture is judged.

        Args:
            height: The picture's, in pixels.
            width: The picture's, in pixels.

        Returns:
            The height and the width to resample it to.

        Raises:
            ShamisaError: If one of this rule's values cannot be used.
        """
        self._refuse_if_unusable()
        scale = math.sqrt(self.pixels / (height * width))
        if self.size == "native":
            scale = min(scale, self.native_scale)
            if scale >= 1:
                return height, width
        return self._scaled(height, scale), self._scaled(width, scale)

    def __call__(self, images: Tensor) -> Tensor:
        """Resample images to the size at which they are judged.

        Args:
            images: uint8, or floats in [0, 1], ``(B, 3, H, W)``.

        Returns:
            Floats in [0, 1], ``(B, 3, *self.of(H, W))``.
        """
        height, width = images.shape[-2:]
        return resize(images, self.of(height, width))

    def _scaled(self, side: int, scale: float) -> int:
        shortest = min(side, MIN_SIDE)
        longest = self.pixels // MIN_SIDE
        length = int(side * scale + _ROUNDING)
        length = min(max(length, shortest), longest)
        # Resampling softens a little. A side that escaped it would look sharper than one a pixel longer.
        if self.size == "screen" and length == side and side > MIN_SIDE:
            return length - 1
        return length

    def _refuse_if_unusable(self) -> None:
        if self.size not in _SIZES:
            raise ShamisaError(f"`size` is 'screen' or 'native', not {self.size!r}")
        if not isinstance(self.pixels, int | float | np.number) or self.pixels < MIN_SIDE**2:
            raise ShamisaError(f"`pixels` is an area of at least {MIN_SIDE**2}, not {self.pixels!r}")
        if not 0 < self.native_scale <= 1:
            raise ShamisaError(f"`native_scale` is above 0 and at most 1, not {self.native_scale!r}")


SCREEN = Viewing()
"""The rule by which pictures are judged unless another is asked for."""

FOR_CROPS = Viewing(768 * 512, "native")
"""The rule for photos that are cropped for training, which keep more of their pixels."""


def as_tensor(pixels: Pixels) -> Tensor:
    """Turn a decoded picture into a batch of one, without a copy.

    Args:
        pixels: uint8, ``(H, W, 3)``, as :func:`read_image` gives it.

    Returns:
        uint8 from 0 to 255, ``(1, 3, H, W)``. It shares the array's memory.

    Raises:
        ShamisaError: If ``pixels`` is not an array with three dimensions.

    Example:
        >>> import numpy as np
        >>> as_tensor(np.zeros((4, 6, 3), np.uint8)).shape
        torch.Size([1, 3, 4, 6])
    """
    if not isinstance(pixels, np.ndarray):
        raise ShamisaError(f"`pixels` is an array of shape (H, W, 3), not {type(pixels).__name__}")
    if pixels.ndim != 3:
        raise ShamisaError(f"`pixels` is an array of shape (H, W, 3), not {pixels.shape}")
    return torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)


def as_picture(image: Tensor) -> Image.Image:
    """One image ``(3, H, W)``, uint8 or floats in [0, 1], as 8-bit RGB."""
    levels = (image * 255).round().byte() if image.is_floating_point() else image
    return Image.fromarray(levels.permute(1, 2, 0).cpu().numpy())


def as_float(images: Tensor) -> Tensor:
    """uint8 or float images of any shape as floats in [0, 1], with at least 32 bits."""
    if images.dtype == torch.uint8:
        return images / 255
    return images.to(torch.promote_types(images.dtype, torch.float32))


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample images with an anti-aliased bicubic filter.

    Args:
        images: uint8, or floats in [0, 1], ``(B, 3, H, W)``.
        size: The new height and width.

    Returns:
        Floats in [0, 1], ``(B, 3, *size)``. Images that have this size already are not filtered.

    Raises:
        ShamisaError: If ``images`` is not a batch, or ``size`` is not two positive lengths.

    Example:
        >>> import torch
        >>> white = torch.full((2, 3, 40, 60), 255, dtype=torch.uint8)
        >>> small = resize(white, (20, 30))
        >>> small.shape, round(small.mean().item(), 3)
        (torch.Size([2, 3, 20, 30]), 1.0)
    """
    height, width = images.shape[-2:]
    if (height, width) == size:
        return as_float(images)
    _refuse_unusable_resize(images, size)
    if suits_bands(images):
        return resample_pictures(images, size).clamp_(0, 1)
    # Narrowing strip by strip means that a large photo is never held as floats.
    _, new_width = size
    strips = images.split(max(1, STRIP_PIXELS // width), dim=-2)
    narrow = torch.cat([_bicubic(strip, (strip.shape[-2], new_width)) for strip in strips], dim=-2)
    return _bicubic(narrow, size).clamp(0, 1)


def halve(images: Tensor) -> Tensor:
    """:func:`resize` ``(B, 3, H, W)`` to half of each side, rounded up."""
    height, width = images.shape[-2:]
    return resize(images, ((height + 1) // 2, (width + 1) // 2))


def _refuse_unusable_resize(images: Tensor, size: tuple[int, int]) -> None:
    if not isinstance(images, Tensor) or images.ndim != 4:
        given = f"{type(images).__name__} {tuple(images.shape)}"
        raise ShamisaError(f"expected a tensor of shape (B, 3, H, W), not {given}")
    if not isinstance(size, Sequence) or len(size) != 2 or any(side < 1 for side in size):
        raise ShamisaError(f"expected a height and a width of at least 1, not {size!r}")


def _bicubic(images: Tensor, size: tuple[int, int]) -> Tensor:
    # torch resamples separate planes faster than interleaved channels.
    return F.interpolate(as_float(images.contiguous()), size, mode="bicubic", antialias=True)
