"""Samples of more than 8 bits. Pillow clips grey ones, scrambles planar TIFF, and wraps JPEG 2000's white to black."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shamisa.data.images.color import ColorCodes, in_8_bits
from shamisa.errors import ShamisaError

# TIFF's tags, each with the value that matters here.
_BITS_PER_SAMPLE_TAG = 258
_PHOTOMETRIC_TAG = 262
_WHITE_IS_ZERO = 0
_MAX_SAMPLE_VALUE_TAG = 281
_PLANAR_TAG = 284
_SEPARATE_PLANES = 2
_EXTRA_SAMPLES_TAG = 338
_PREMULTIPLIED_ALPHA = (1,)

# Where a PNG states its depth, counted from the start of the file.
_PNG_DEPTH_OFFSET = 24
# Where JPEG 2000 states its first component's, counted from the two markers that start its codestream.
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_OFFSET = 42
_WITHOUT_SIGN_BIT = 0x7F

_MODE_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_MOST_BITS = 16
_SIXTEEN_BIT_WHITE = 2**16 - 1
# An 8-bit value that was scaled to the full range of 16 bits is a multiple of this.
_EIGHT_BIT_STEP = 257
_SENSOR_BITS = (10, 12, 14)
_NEARLY_PLAIN = 0.75

_Tags = Mapping[int, Any]


def without_white(kind: str) -> ShamisaError:
    """The error for a kind of sample whose range nothing defines."""
    return ShamisaError(f"{kind} pixels have no defined white; save it with 8 or 16 bits")


class Samples(NamedTuple):
    """A picture at its full depth.

    Attributes:
        values: Whole numbers from 0 to ``white``, ``(H, W, channels)``.
        white: The largest value that a sample can have.
        mode: Pillow's name for the channels.
    """

    values: NDArray[Any]
    white: int
    mode: str

    @classmethod
    def of(cls, values: NDArray[Any], bits: int, *, is_cmyk: bool = False) -> "Samples":
        """From a decoder's ``(H, W)`` or ``(H, W, channels)``. Channels beyond the fourth are dropped."""
        values = np.atleast_3d(values)[..., :4]
        if values.dtype.kind == "f":
            raise without_white("floating-point")
        if bits > _MOST_BITS or values.min() < 0 or values.max() >= 2**bits:
            raise without_white("signed or 32-bit")
        mode = "CMYK" if is_cmyk else _MODE_BY_CHANNELS[values.shape[2]]
        return cls(values, 2**bits - 1, mode)

    def refuse_if_ambiguous(self) -> None:
        """A sensor's 10 to 14 bits in a 16-bit file look like a very dark picture, and nothing says which it is."""
        if self.white != _SIXTEEN_BIT_WHITE or self.mode == "CMYK":
            return
        color_channels = 1 if self.mode.startswith("L") else 3
        colors = self.values[..., :color_channels]
        highest = int(colors.max())
        if highest >= 2 ** max(_SENSOR_BITS):
            return
        # Dark frames of real films stay within 14 bits too. A nearly plain one is poor under either reading.
        if highest >= 2**12 and colors.min() > _NEARLY_PLAIN * highest:
            return
        was_scaled_from_8_bits = not (colors % _EIGHT_BIT_STEP).any()
        if was_scaled_from_8_bits:
            return
        bits = min(bits for bits in (8, *_SENSOR_BITS) if highest < 2**bits)
        raise ShamisaError(
            f"a 16-bit file whose values stop at {highest}: it holds {bits}-bit data or a very dark picture; "
            "scale it to the full range, or save it with 8 bits"
        )

    def with_straight_alpha(self) -> "Samples":
        """Divide premultiplied colours by their alpha, if there is one."""
        if not self.mode.endswith("A"):
            return self
        alpha = self.values[..., -1:]
        gain = np.float32(self.white) / np.maximum(alpha, 1)
        colors = (self.values[..., :-1] * gain).round().clip(max=self.white)
        return self._replace(values=np.dstack([colors.astype(alpha.dtype), alpha]))

    def as_picture(self, codes: ColorCodes) -> Image.Image:
        """In 8 bits, with sRGB's curve in place of that of ``codes``, because linear light would band."""
        levels = np.linspace(0, 1, self.white + 1)
        narrow = in_8_bits(codes.with_srgb_curve(levels))[self.values]
        if self.mode.endswith("A"):
            # Alpha has no curve.
            narrow[..., -1] = in_8_bits(levels)[self.values[..., -1]]
        height, width, _ = narrow.shape
        return Image.frombytes(self.mode, (width, height), np.ascontiguousarray(narrow).data)


def deep_samples(image: Image.Image, content: bytes | None) -> Samples | None:
    """None for an 8-bit picture, or for deep colour that Pillow has already decoded, which leaves no ``content``."""
    if image.mode == "F":
        raise without_white("floating-point")
    tags: _Tags = getattr(image, "tag_v2", {})
    bits = _stated_depth(image, content, tags)
    pillow_keeps_the_depth = _is_deep_grey(image) and not _is_planar(tags)
    is_premultiplied = tags.get(_EXTRA_SAMPLES_TAG, ())[:1] == _PREMULTIPLIED_ALPHA
    is_beyond_pillow = bits > 8 or (is_premultiplied and _is_planar(tags))
    if content and is_beyond_pillow and not pillow_keeps_the_depth:
        samples = _decode(image, content, tags, bits)
    elif _is_deep_grey(image):
        samples = _grey_samples(image, bits)
    else:
        return None
    samples = _with_tiff_range(samples, tags)
    return samples.with_straight_alpha() if is_premultiplied else samples


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def _is_planar(tags: _Tags) -> bool:
    return bool(tags.get(_PLANAR_TAG) == _SEPARATE_PLANES)


def _stated_depth(image: Image.Image, content: bytes | None, tags: _Tags) -> int:
    if content and image.format == "PNG":
        return content[_PNG_DEPTH_OFFSET]
    if content and image.format == "JPEG2000" and not _is_deep_grey(image):
        depth_less_one = content[content.index(_JPEG2000_CODESTREAM) + _JPEG2000_DEPTH_OFFSET] & _WITHOUT_SIGN_BIT
        return depth_less_one + 1
    if _BITS_PER_SAMPLE_TAG in tags:
        first_channel: int = tags[_BITS_PER_SAMPLE_TAG][0]
        return first_channel
    return 16 if _is_deep_grey(image) else 8


def _decode(image: Image.Image, content: bytes, tags: _Tags, bits: int) -> Samples:
    import imagecodecs  # Few files need it.

    decoders = {"PNG": imagecodecs.png_decode, "TIFF": imagecodecs.tiff_decode, "JPEG2000": imagecodecs.jpeg2k_decode}
    values = decoders[str(image.format)](content)
    if _is_planar(tags) and values.ndim == 3:
        values = np.moveaxis(values, 0, 2)
    if tags and image.mode == "RGB":
        # A TIFF may have a fourth channel that is not alpha.
        values = values[..., :3]
    return Samples.of(values, bits, is_cmyk=image.mode == "CMYK")


def _grey_samples(image: Image.Image, bits: int) -> Samples:
    values = np.asarray(image)
    samples = Samples.of(values, bits)
    if "transparency" not in image.info:
        return samples
    # A PNG can name one grey as transparent.
    alpha = np.where(values == image.info["transparency"], 0, samples.white)
    return Samples.of(np.dstack([values, alpha]), bits)


def _with_tiff_range(samples: Samples, tags: _Tags) -> Samples:
    """A TIFF can say that its white is a sensor's, and that its values run from white to black."""
    stated_white = int(np.max(tags.get(_MAX_SAMPLE_VALUE_TAG, 0)))
    sensor_whites = [2**bits - 1 for bits in _SENSOR_BITS]
    if stated_white in sensor_whites and samples.values.max() <= stated_white:
        samples = samples._replace(white=stated_white)
    if tags.get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO:
        samples = samples._replace(values=samples.white - samples.values)
    return samples
