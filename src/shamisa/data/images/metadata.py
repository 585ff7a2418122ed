"""What a file says about its picture: which way is up, what its colours mean, and whether it is a RAW file's."""

import re
import struct

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shamisa.data.images.color import ColorCodes

_DNG_VERSION_TAG = 50706
_SUBFILE_TYPE_TAG = 254
_REDUCED_RESOLUTION = 1
_MAKE_TAG = 271
_SUB_IFDS_TAG = 330
_ORIENTATION_TAG = 274
_UPRIGHT = 1
# Whether rows and columns change places, and then the step through the rows and through the columns.
_TURN_BY_ORIENTATION = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_DAMAGED_EXIF = (SyntaxError, ValueError, TypeError, IndexError, struct.error)

# A PNG chunk starts with its length and its name. This one then has the codes of the primaries and the curve.
_CICP_CHUNK = b"\0\0\0\4cICP"
_PIXELS_CHUNK = b"IDAT"

_NCLX_BOX = re.compile(rb"colrnclx(?P<primaries>..)(?P<transfer>..)", re.DOTALL)


def is_raw_container(image: Image.Image) -> bool:
    """Return whether a TIFF is a DNG, or a camera's file whose first image is a preview of data in a sub-IFD."""
    tags = image.getexif()
    is_preview = tags.get(_SUBFILE_TYPE_TAG) == _REDUCED_RESOLUTION and _SUB_IFDS_TAG in tags and _MAKE_TAG in tags
    return is_preview or _DNG_VERSION_TAG in tags


def turn_upright(pixels: NDArray[np.uint8], image: Image.Image) -> NDArray[np.uint8]:
    """Turn an image's decoded ``pixels``, ``(H, W, 3)``, as its EXIF asks."""
    turn = _TURN_BY_ORIENTATION.get(_orientation(image))
    if turn is None:
        return pixels
    is_transposed, down, across = turn
    # NumPy moves a pixel as one item far faster than as three.
    whole_pixels = pixels.view("V3")
    if is_transposed:
        whole_pixels = whole_pixels.swapaxes(0, 1)
    return whole_pixels[::down, ::across].copy().view(np.uint8)


def _orientation(image: Image.Image) -> int:
    """Pillow's ``exif_transpose`` fails at any tag of the wrong type."""
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG, _UPRIGHT)
        if isinstance(orientation, bytes | tuple):
            orientation = orientation[0]
        return int(orientation)
    except _DAMAGED_EXIF:
        # Viewers show such a picture as it is stored.
        return _UPRIGHT


def color_codes(image: Image.Image, content: bytes | None) -> ColorCodes:
    """The colour space that an image's file, ``content``, states in code points. If it states none, this is sRGB."""
    if content and image.format == "PNG":
        return _png_color_codes(content)
    if content and image.format == "AVIF":
        return _avif_color_codes(content)
    box = image.info.get("nclx_profile")
    if not box:
        return ColorCodes()
    return ColorCodes(box["color_primaries"], box["transfer_characteristics"])


def _png_color_codes(content: bytes) -> ColorCodes:
    chunk = content.find(_CICP_CHUNK, 0, content.find(_PIXELS_CHUNK))
    if chunk < 0:
        return ColorCodes()
    start = chunk + len(_CICP_CHUNK)
    return ColorCodes(*content[start : start + 2])


def _avif_color_codes(content: bytes) -> ColorCodes:
    """Pillow's reader drops them. The main picture's come first, before those of any gain map or thumbnail."""
    box = _NCLX_BOX.search(content)
    if not box:
        return ColorCodes()
    return ColorCodes(int.from_bytes(box["primaries"]), int.from_bytes(box["transfer"]))
