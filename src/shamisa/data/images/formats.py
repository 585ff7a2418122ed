"""Which formats are read, and telling them from a file's first bytes."""

import functools
import importlib.util
import io
from types import ModuleType

from PIL import Image, PngImagePlugin

from shamisa.data.images import jpeg, jpeg_xl
from shamisa.errors import ShamisaError

MAX_PIXELS = 256_000_000
"""The largest picture that is read, as its height times its width. It is checked before anything is decoded."""

HEAD_BYTES = 2048
"""So many of a file's first bytes tell its format."""

PILLOW_FORMATS = ("PNG", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
"""Pillow knows more, but some of those run other programs, and some mistake any bytes for an image."""

TIFF_STARTS = (b"II", b"MM")
"""How a TIFF starts, and so most RAW files."""

_MAX_PNG_TEXT_BYTES = 256 * 2**20
# Their signatures are two letters, with which a caption may start too.
_WEAKLY_SIGNED = ("BMP", "PPM")
_BRAND_IN_FILE = slice(4, 12)
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftyphevx", b"ftypmif1", b"ftypmsf1")
_KINDS_OF_MEDIA = {"video": "a video", "audio": "a recording"}
# Random bytes often match a shorter one.
_LEAST_SIGNATURE_BYTES = 4


class PixelLimitError(ShamisaError):
    """An image's header states more pixels than the limit."""


def describe_pixel_limit(max_pixels: int) -> str:
    """Return the cause that is reported for an image with more than ``max_pixels`` pixels."""
    return f"over the limit of {max_pixels / 10**6:g} megapixels"


def validate_image_size(width: int, height: int, max_pixels: int = MAX_PIXELS) -> None:
    """Raise ``PixelLimitError`` if an image of this size has more than ``max_pixels`` pixels."""
    if width * height > max_pixels:
        raise PixelLimitError(f"{width} x {height} is {describe_pixel_limit(max_pixels)}")


@functools.cache
def heif_reader() -> ModuleType | None:
    """pillow-heif, unless it has been uninstalled for the sake of its licence."""
    return importlib.import_module("pillow_heif") if importlib.util.find_spec("pillow_heif") else None


@functools.cache
def pillow_formats() -> tuple[str, ...]:
    """Prepare Pillow, and return those of our formats that it can open."""
    if reader := heif_reader():
        reader.register_heif_opener()
    # Pillow's guards are process-wide. They stop below today's phones, and below an editor's history in a PNG.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_TEXT_BYTES)
    PngImagePlugin.MAX_TEXT_MEMORY = max(PngImagePlugin.MAX_TEXT_MEMORY, _MAX_PNG_TEXT_BYTES)
    return tuple(name for name in PILLOW_FORMATS if name != "HEIF" or reader)


def starts_as_an_image(head: bytes) -> bool:
    """Whether a file's first ``HEAD_BYTES`` are an image's. The rest may yet be damaged."""
    if head.startswith((jpeg.SIGNATURE, *jpeg_xl.SIGNATURES)) or head[_BRAND_IN_FILE] in _HEIC_BRANDS:
        return True
    formats = pillow_formats()
    Image.init()
    for name in formats:
        _, accepts = Image.OPEN[name]
        if accepts and accepts(head):
            return name not in _WEAKLY_SIGNED or _has_a_header(head, name)
    return False


def _has_a_header(head: bytes, name: str) -> bool:
    try:
        Image.open(io.BytesIO(head), formats=[name])
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def why_not_opened(head: bytes) -> str:
    """Say what a file is that Pillow would not open, from its first ``HEAD_BYTES``."""
    import puremagic  # Few files need it.

    if not any(head):
        return "corrupt: its data has been replaced by zeros"
    if head[_BRAND_IN_FILE] in _HEIC_BRANDS and not heif_reader():
        return "a HEIC file, which needs pillow-heif; install that, or save it as JPEG"
    if starts_as_an_image(head):
        return "damaged, or a variant of its format that cannot be read, such as one with floating-point pixels"
    try:
        guesses = puremagic.magic_string(head)
    except puremagic.PureError:
        guesses = []
    sure = [guess for guess in guesses if guess.extension and len(guess.byte_match) >= _LEAST_SIGNATURE_BYTES]
    if not sure:
        return "damaged, or not an image format that can be read"
    medium, _, _ = sure[0].mime_type.partition("/")
    name = sure[0].extension.removeprefix(".").upper()
    if medium == "image":
        return f"the {name} format is not read; save it as PNG or JPEG"
    return f"{_KINDS_OF_MEDIA.get(medium, 'a file')} in the {name} format, not an image"
