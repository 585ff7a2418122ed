"""The one image reader: any stored form of a picture becomes upright 8-bit sRGB."""

import io
import os
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from shamisa.data.arguments import AnyPath, as_path, check_whole_number, path_text
from shamisa.data.images import jpeg, jpeg_2000, jpeg_xl
from shamisa.data.images.color import ColorCodes
from shamisa.data.images.deep import Samples, deep_samples
from shamisa.data.images.formats import (
    HEAD_BYTES,
    MAX_PIXELS,
    TIFF_STARTS,
    PixelLimitError,
    describe_pixel_limit,
    pillow_formats,
    starts_as_an_image,
    validate_image_size,
    why_not_opened,
)
from shamisa.data.images.heif_damage import refuse_corrupt_heic
from shamisa.data.images.jpeg_damage import decode_if_ordinary, refuse_corrupt
from shamisa.data.images.metadata import color_codes, is_raw_container, turn_upright
from shamisa.data.images.profiles import apply_profile, apply_profile_to_array, hdr_curve_of
from shamisa.data.images.raw import is_named_raw, raw_picture
from shamisa.data.images.transparency import needs_black
from shamisa.errors import ShamisaError

Pixels = NDArray[np.uint8]
"""A decoded picture: upright sRGB from 0 to 255, ``(H, W, 3)``."""

Encoded = AnyPath | bytes | bytearray | memoryview | BinaryIO
"""An image file: its path, its bytes, or the file opened in binary mode."""

STRIP_PIXELS = 2**18
"""A large photo is worked on in strips of this size, which stay in the processor's cache."""

# For these, nothing is looked up in the file that Pillow does not hand over.
_LEFT_TO_PILLOW = ("BMP", "GIF", "HEIF", "PPM", "WEBP")
# The box from which a JPEG XL can give back the JPEG that it was made of.
_REPACKED_JPEG_BOX = b"jbrd"


class UnreadableImageError(ShamisaError):
    """A file that gave no picture, and why.

    Attributes:
        path: The file, or the name of the bytes that were read.
        cause: What is wrong with it, in one line.

    Example:
        >>> try:
        ...     read_image(b"", name="upload.jpg")
        ... except UnreadableImageError as error:
        ...     print(error.path, "-", error.cause)
        upload.jpg - the file is empty
    """

    def __init__(self, path: AnyPath, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{path_text(self.path)}: {self.cause}"


class ImageTooLargeError(UnreadableImageError):
    """A file whose header states more pixels than ``max_pixels``.

    Example:
        >>> try:
        ...     read_image(b"P5 2000 1000 255 ", max_pixels=10**6)
        ... except ImageTooLargeError as error:
        ...     print(error.cause)
        2000 x 1000 is over the limit of 1 megapixels
    """


class UnsupportedFormatError(UnreadableImageError):
    """A file that no decoder recognizes as an image.

    Example:
        >>> try:
        ...     read_image(b"")
        ... except UnsupportedFormatError as error:
        ...     print(error.cause)
        the file is empty
    """


class _UnidentifiedFormatError(ShamisaError):
    """Becomes an ``UnsupportedFormatError`` where the file's name is known."""


def cause_of(error: Exception) -> str:
    """Why a file gave no picture, in one line and without its path."""
    if isinstance(error, UnreadableImageError):
        return error.cause
    if isinstance(error, Image.DecompressionBombError):
        return describe_pixel_limit(MAX_PIXELS)
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    first_line, _, _ = str(error).strip().partition("\n")
    return getattr(error, "strerror", None) or first_line or type(error).__name__


def read_image(source: Encoded, *, name: AnyPath | None = None, max_pixels: int = MAX_PIXELS) -> Pixels:
    """Read an image file, by the rules of :func:`to_pixels`.

    The format is told from the content: JPEG, PNG, TIFF, BMP, WebP, GIF, AVIF, HEIC, JPEG 2000, JPEG XL or PPM. Of an
    animation or several pages, the first is read. A camera RAW file needs the ``raw`` extra.

    Args:
        source: A path, encoded bytes, or a file that is open in binary mode.
        name: The path that bytes were read from. Errors give it, and its suffix tells a RAW file from a TIFF.
        max_pixels: The largest height times width that is decoded. It is capped at ``MAX_PIXELS``.

    Returns:
        Upright sRGB as uint8, ``(H, W, 3)``.

    Raises:
        UnreadableImageError: Whatever went wrong with this file. It is an :class:`ImageTooLargeError` above
            ``max_pixels``, and an :class:`UnsupportedFormatError` if the file is not recognized as an image.

    Example:
        >>> import io
        >>> from PIL import Image
        >>> file = io.BytesIO()
        >>> Image.new("RGB", (6, 4), "orange").save(file, "PNG")
        >>> pixels = read_image(file.getvalue())
        >>> pixels.shape, pixels[0, 0].tolist()
        ((4, 6, 3), [255, 165, 0])
    """
    check_whole_number(max_pixels, "max_pixels", least=1)
    max_pixels = min(max_pixels, MAX_PIXELS)
    name = name or _name_of(source)
    has_raw_suffix = is_named_raw(as_path(name, "name"))
    try:
        with _opened(source) as stream:
            return _decode(stream, has_raw_suffix=has_raw_suffix, max_pixels=max_pixels)
    except PixelLimitError as error:
        raise ImageTooLargeError(name, str(error)) from error
    except Image.DecompressionBombError as error:
        raise ImageTooLargeError(name, describe_pixel_limit(max_pixels)) from error
    except _UnidentifiedFormatError as error:
        raise UnsupportedFormatError(name, str(error)) from error
    except Exception as error:  # Decoders raise errors of many kinds, and none may end the work on other files.
        raise UnreadableImageError(name, cause_of(error)) from error


def _name_of(source: Encoded) -> AnyPath:
    if isinstance(source, str | os.PathLike):
        return source
    return str(getattr(source, "name", "the image"))


def _opened(source: Encoded) -> BinaryIO:
    """A stream of our own, which can be rewound and closed."""
    if isinstance(source, str | os.PathLike):
        return as_path(source, "source").open("rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise ShamisaError('it was opened as text; open it with "rb"')
    if not hasattr(source, "read"):
        raise ShamisaError(f"expected a path, bytes or an open file, not {type(source).__name__}")
    return io.BytesIO(source.read())


def _decode(stream: BinaryIO, *, has_raw_suffix: bool, max_pixels: int) -> Pixels:
    formats = pillow_formats()
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not head:
        raise _UnidentifiedFormatError("the file is empty")
    # Most RAW files are TIFFs whose first picture is a small preview, which must not be scored in their place.
    if has_raw_suffix and (head.startswith(TIFF_STARTS) or not starts_as_an_image(head)):
        return _decode_raw(stream, max_pixels)
    if head.startswith(jpeg_xl.SIGNATURES):
        return _decode_jpeg_xl(stream.read(), max_pixels)
    try:
        is_jpeg = head.startswith(jpeg.SIGNATURE)
        image = jpeg.open_jpeg(stream.read()) if is_jpeg else Image.open(stream, formats=formats)
    except UnidentifiedImageError as error:
        raise _UnidentifiedFormatError(why_not_opened(head)) from error
    if image.format == "TIFF" and is_raw_container(image):
        return _decode_raw(stream, max_pixels)
    validate_image_size(*image.size, max_pixels)
    if image.format == "HEIF":
        stream.seek(0)
        refuse_corrupt_heic(stream.read())
    return to_pixels(image)


def _decode_raw(stream: BinaryIO, max_pixels: int) -> Pixels:
    stream.seek(0)
    return to_pixels(raw_picture(stream.read(), max_pixels))


def _decode_jpeg_xl(content: bytes, max_pixels: int) -> Pixels:
    import imagecodecs  # Few files need it.

    header = jpeg_xl.read_header(content)
    if header.pixels > max_pixels:
        raise PixelLimitError(describe_pixel_limit(max_pixels))
    if header.color is None and _REPACKED_JPEG_BOX in content:
        # The JPEG brings its profile along.
        original = bytes(imagecodecs.jpegxl_decode_jpeg(content, numthreads=1))
        return to_pixels(jpeg.open_jpeg(original))
    if header.color is None:
        raise ShamisaError("the decoder does not hand over this JPEG XL's colour profile; save it as sRGB or as PNG")
    _refuse_hdr(header.color, profile=None)
    samples = Samples.of(imagecodecs.jpegxl_decode(content, index=0, numthreads=1), header.bits)
    if header.is_premultiplied:
        samples = samples.with_straight_alpha()
    samples.refuse_if_ambiguous()
    # The 8-bit picture has sRGB's curve already, so only its primaries are left to convert.
    return _flatten(samples.as_picture(header.color), None, ColorCodes(header.color.primaries))


def to_pixels(image: Image.Image) -> Pixels:
    """Turn an image upright, scale deep samples to 8 bits, convert its colours to sRGB, and fill its transparency.

    Args:
        image: A PIL image of any mode. Corrupt JPEGs and deep colour can be recognised only if Pillow has not yet
            loaded it.

    Returns:
        Upright sRGB as uint8, ``(H, W, 3)``.

    Raises:
        ShamisaError: If it is larger than ``MAX_PIXELS``, a corrupt JPEG or HDR, or if its white is not defined.

    Example:
        >>> from PIL import Image
        >>> transparent = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
        >>> to_pixels(transparent).tolist()
        [[[255, 255, 255], [255, 255, 255]]]
    """
    if not isinstance(image, Image.Image):
        raise ShamisaError(f"expected a PIL image, not {type(image).__name__}")
    validate_image_size(*image.size)
    content = _file_behind(image)
    profile = image.info.get("icc_profile")
    if content and image.format == "JPEG2000":
        profile = jpeg_2000.read_icc_profile(content)
    codes = color_codes(image, content)
    _refuse_hdr(codes, profile)
    if profile:
        codes = ColorCodes()  # The profile takes their place.
    pixels = _as_stored(image, content, profile, codes)
    # Only now, because a TIFF turns itself upright as it is decoded, and drops the tag.
    return turn_upright(pixels, image)


def _as_stored(image: Image.Image, content: bytes | None, profile: bytes | None, codes: ColorCodes) -> Pixels:
    """Decode an image to sRGB, but do not turn it."""
    if content and content.startswith(jpeg.SIGNATURE):
        pixels = decode_if_ordinary(content, image.size) if image.mode == "RGB" else None
        if pixels is not None:
            return apply_profile_to_array(pixels, profile)
        refuse_corrupt(content)

    samples = deep_samples(image, content)
    if samples is None:
        image.load()
        return _flatten(image, profile, codes)
    if not profile:  # An editor that writes a profile uses the full range.
        samples.refuse_if_ambiguous()
    # The 8-bit picture has sRGB's curve already.
    return _flatten(samples.as_picture(codes), profile, ColorCodes(codes.primaries))


def _file_behind(image: Image.Image) -> bytes | None:
    """The file of an image that Pillow has not decoded yet, if it is that file's first."""
    stream = getattr(image, "fp", None)
    # Pillow has no public test for this: plugins differ in whether they fill `tile`, and in when they release `fp`.
    is_loaded = image._im is not None
    if not stream or is_loaded:
        return None
    if image.tell() > 0 or image.format in _LEFT_TO_PILLOW:
        return None
    stream.seek(0)
    return bytes(stream.read())


def _refuse_hdr(codes: ColorCodes, profile: bytes | None) -> None:
    curve = codes.hdr_curve
    if profile and not curve:
        curve = hdr_curve_of(profile)
    if curve:
        raise ShamisaError(f"an HDR picture ({curve}), whose score would depend on the tone mapping; save it as SDR")


def _flatten(picture: Image.Image, profile: bytes | None, codes: ColorCodes) -> Pixels:
    """An 8-bit picture of any mode as sRGB, laid on white, or on black if it is a light mark."""
    if picture.mode == "RGB" and not picture.has_transparency_data:
        return apply_profile_to_array(_to_array(picture, codes), profile)
    if not picture.has_transparency_data:
        return _to_array(apply_profile(picture, profile), codes)
    is_grey = Image.getmodebase(picture.mode) == "L"
    picture = picture.convert("LA" if is_grey else "RGBA")
    rgb = apply_profile(picture, profile)
    alpha = picture.getchannel("A")
    is_light_mark = needs_black(_as_planes(rgb), _as_planes(alpha), array_module=np).item()
    backdrop = Image.new("RGB", rgb.size, "black" if is_light_mark else "white")
    return _to_array(Image.composite(rgb, backdrop, alpha), codes)


def _as_planes(picture: Image.Image) -> NDArray[np.uint8]:
    pixels = np.atleast_3d(np.asarray(picture))
    return pixels.transpose(2, 0, 1)[None]


def _to_array(rgb: Image.Image, codes: ColorCodes) -> Pixels:
    """Strip by strip, because ``np.array`` holds two further copies of what it converts."""
    pixels = np.empty((rgb.height, rgb.width, 3), np.uint8)
    rows_per_strip = max(1, STRIP_PIXELS // max(1, rgb.width))
    for top in range(0, rgb.height, rows_per_strip):
        bottom = min(top + rows_per_strip, rgb.height)
        strip = np.asarray(rgb.crop((0, top, rgb.width, bottom)))
        pixels[top:bottom] = strip if codes.is_srgb else codes.to_srgb(strip)
    return pixels
