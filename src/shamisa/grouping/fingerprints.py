"""What is kept of each image until all are seen: thumbnails of its views, and the measurements that ranking needs.

An image's views are the full image and, if it has uniform borders, the content inside each of them.
"""

import io
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from shamisa.grouping.borders import remove_border
from shamisa.grouping.orientations import orient_each
from shamisa.grouping.spectra import compute_spectrum
from shamisa.inference.network import Result

SIDE = 48
COLOUR_SIDE = 12
PREVIEW_SIDE = 256

# A cached result is used only if it has all of these keys. Rename a key whenever the meaning of its value changes.
FINGERPRINT_KEYS = (
    "view_grey",
    "view_colour",
    "view_shapes",
    "view_previews",
    "view_preview_lengths",
    "spectrum",
    "brightness",
    "top_level",
    "width",
    "height",
)

_MAX_VIEW_COUNT = 3
# With less content than this, the full view shows mostly border, so it is dropped.
_MIN_CONTENT_FRACTION = 0.25
_PREVIEW_QUALITY = 75
_REDUCED_SIDE = 2 * PREVIEW_SIDE
# Skipping pixels is fast, and with this many left on a side it barely changes the histogram.
_SAMPLED_SIDE = 10 * SIDE
# A picture's top level is the one that this share of its values reach.
_SHARE_AT_THE_TOP = 1e-4


def fingerprint(picture: Tensor) -> Result:
    """Compute the values of ``FINGERPRINT_KEYS`` for a uint8 image ``(1, 3, H, W)``."""
    height, width = picture.shape[-2:]
    views = [picture]
    reduced_views = [_reduce_image(picture, _REDUCED_SIDE)]
    while len(views) < _MAX_VIEW_COUNT and (content := remove_border(views[-1], reduced_views[-1])) is not None:
        views.append(content)
        reduced_views.append(_reduce_image(content, _REDUCED_SIDE))
    brightness = _resize_image(reduced_views[0], (SIDE, SIDE)).float().mean().item()
    if views[-1].numel() < _MIN_CONTENT_FRACTION * picture.numel():
        views, reduced_views = views[1:], reduced_views[1:]
    thumbnails = torch.cat([_resize_image(view, (SIDE, SIDE)) for view in reduced_views]).float()
    previews = [_encode_preview(view) for view in reduced_views]

    sampled = picture[..., :: max(1, height // _SAMPLED_SIDE), :: max(1, width // _SAMPLED_SIDE)]
    counts = sampled.permute(0, 2, 3, 1).flatten().bincount(minlength=256)
    is_below_the_top = counts.cumsum(0) < (1 - _SHARE_AT_THE_TOP) * sampled.numel()
    return {
        "view_grey": thumbnails.mean(1).round().byte().contiguous().numpy(),
        "view_colour": F.avg_pool2d(thumbnails, SIDE // COLOUR_SIDE).round().byte().contiguous().numpy(),
        "view_shapes": np.array([view.shape[-2:] for view in views]),
        "view_previews": np.frombuffer(b"".join(previews), np.uint8),
        "view_preview_lengths": np.array([len(preview) for preview in previews]),
        "spectrum": compute_spectrum(picture),
        "brightness": brightness,
        "top_level": int(is_below_the_top.sum()),
        "width": width,
        "height": height,
    }


def decode_preview(content: bytes) -> Tensor:
    """Decode one view's part of ``view_previews`` to uint8 ``(1, 1, H, W)``."""
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as preview:
        return torch.from_numpy(np.array(preview))[None, None]


def _encode_preview(image: Tensor) -> bytes:
    pixels = _reduce_image(image, PREVIEW_SIDE)[0].permute(1, 2, 0).numpy()
    stream = io.BytesIO()
    Image.fromarray(pixels).convert("L").save(stream, "JPEG", quality=_PREVIEW_QUALITY, optimize=True)
    return stream.getvalue()


def _reduce_image(image: Tensor, max_side: int) -> Tensor:
    height, width = image.shape[-2:]
    return _resize_image(image, (min(height, max_side), min(width, max_side)))


def _resize_image(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample in uint8, which is several times faster than in floats."""
    if image.shape[-2:] == size:
        return image
    return F.interpolate(image.contiguous(memory_format=torch.channels_last), size, mode="bicubic", antialias=True)


class Thumbnails(NamedTuple):
    """Of N views, as uint8.

    Attributes:
        grey: ``(N, 1, 48, 48)``.
        colour: ``(N, 3, 12, 12)``.
    """

    grey: Tensor
    colour: Tensor

    def at(self, places: Tensor) -> "Thumbnails":
        """Return those at some places, ``(K,)``."""
        return Thumbnails(self.grey[places], self.colour[places])

    def orient_each(self, orientations: Tensor) -> "Thumbnails":
        """Return each view in its own orientation, ``(N,)``."""
        return Thumbnails(orient_each(self.grey, orientations), orient_each(self.colour, orientations))


def shrink(images: Tensor, side: int) -> Tensor:
    """Resample floats ``(N, C, H, W)`` to a square, with a filter that has no negative weights."""
    return F.interpolate(images, (side, side), mode="bilinear", antialias=True)


def tints(colour: Tensor) -> Tensor:
    """Map colours in [0, 1], ``(N, 3, H, W)``, to how far each is from grey, at any brightness but black."""
    shares = colour / (colour.sum(1, keepdim=True) + 0.15)
    return shares - shares.mean(1, keepdim=True)
