"""Deciding whether a RAW file and a JPEG or HEIC with the same stem hold the same exposure.

Camera counters wrap and cards are merged, so equal stems alone prove nothing. A paired RAW file gets no row and is
moved with its JPEG, so a pair that cannot be verified is treated as two images.
"""

import datetime
import functools
import io
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from shamisa.data.images import jpeg
from shamisa.data.images.capture_times import capture_time
from shamisa.data.images.formats import pillow_formats, starts_as_an_image, validate_image_size
from shamisa.data.images.raw import is_named_raw, raw_picture, read_raw_preview

RENDITION_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
"""The suffixes of the renditions that cameras write next to a RAW file."""

# Cameras write their EXIF data within this prefix, so most pairs are verified without reading either file in full.
_METADATA_BYTES = 2**19
_MAX_FILE_BYTES = 2**30
# A smaller file cannot hold sensor data.
_MIN_RAW_BYTES = 1024
_MAX_CACHED_PAIRS = 2**16

_THUMBNAIL_SIDE = 32
_BLOCKS_PER_SIDE = 8
_TONE_CURVE_DEGREE = 3
# The largest RMS difference in any block, as a fraction of the thumbnail's standard deviation.
_MAX_BLOCK_RESIDUAL = 0.3
# In 8-bit levels. A more uniform thumbnail would match any other.
_MIN_CONTRAST = 1.0

_TIME_ZONE_STEP_SECONDS = 15 * 60
_CLOCK_RESOLUTION_SECONDS = 2

Thumbnail = NDArray[np.float64]


class Rendition(NamedTuple):
    """The properties of a JPEG or HEIC that are compared with a RAW file.

    Attributes:
        capture_time: Seconds since 1970 by the camera's clock, or NaN.
        exif_strings: The capture time and the camera model as EXIF encodes them. Empty without a capture time.
        thumbnail: Square grayscale pixels, or None if they were not decoded.
    """

    capture_time: float = math.nan
    exif_strings: tuple[bytes, ...] = ()
    thumbnail: Thumbnail | None = None


def find_paired_rendition(path: Path) -> Path | None:
    """Return the JPEG or HEIC with the stem of ``path`` that holds the same exposure, if ``path`` is a RAW file."""
    if not is_named_raw(path) or not os.path.isfile(path):  # noqa: PTH113 (Path.is_file may raise)
        return None
    candidates = [path.with_suffix(cased) for suffix in RENDITION_SUFFIXES for cased in (suffix, suffix.upper())]
    for candidate in filter(os.path.isfile, candidates):
        try:
            if _verify_file_pair(path, candidate, _get_file_version(path), _get_file_version(candidate)):
                return candidate
        except OSError:  # The reader reports the same error.
            continue
    return None


def read_rendition(content: bytes, *, decode_thumbnail: bool = True) -> Rendition:
    """Return the comparable properties of an encoded JPEG or HEIC. A corrupt file has none."""
    try:
        is_jpeg = content.startswith(jpeg.SIGNATURE)
        image = jpeg.open_jpeg(content) if is_jpeg else Image.open(io.BytesIO(content), formats=pillow_formats())
        seconds = capture_time(content)
        exif_strings = () if math.isnan(seconds) else _encode_exif_strings(seconds, image)
        return Rendition(seconds, exif_strings, _compute_thumbnail(image) if decode_thumbnail else None)
    except Exception:  # Decoders raise errors of many types.
        return Rendition()


def is_same_exposure(raw_content: bytes, rendition: Rendition) -> bool:
    """Return whether a RAW file has the capture time and camera model of ``rendition``, or else a matching preview."""
    if len(raw_content) < _MIN_RAW_BYTES and not starts_as_an_image(raw_content):
        return True  # A placeholder holds no image that could be lost.
    if _contains_exif_strings(raw_content, rendition):
        return True
    if rendition.thumbnail is None:
        return False
    try:
        preview, raw_capture_time = read_raw_preview(raw_content)
        if _are_capture_times_in_conflict(raw_capture_time, rendition.capture_time):
            return False
        if preview and _matches_thumbnail(preview, rendition.thumbnail):
            return True
        # A RAW converter frames its output differently from the camera's preview.
        return _matches_thumbnail(raw_picture(raw_content), rendition.thumbnail)
    except Exception:  # Decoders raise errors of many types, and rawpy may not be installed.
        return False


def _matches_thumbnail(image: Image.Image, thumbnail: Thumbnail) -> bool:
    """The two may be stored in different orientations."""
    source = _compute_thumbnail(image)
    rotations = [np.rot90(source, quarter_turns) for quarter_turns in range(4)]
    return any(_compute_block_residual(rotated, thumbnail) <= _MAX_BLOCK_RESIDUAL for rotated in rotations)


def _get_file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=_MAX_CACHED_PAIRS)
def _verify_file_pair(raw_path: Path, rendition_path: Path, *_file_versions: tuple[int, ...]) -> bool:
    """``_file_versions`` is only part of the cache key, so that a rewritten file is verified again."""
    metadata = read_rendition(_read_prefix(rendition_path, _METADATA_BYTES), decode_thumbnail=False)
    if _contains_exif_strings(_read_prefix(raw_path, _METADATA_BYTES), metadata):
        return True
    if max(raw_path.stat().st_size, rendition_path.stat().st_size) > _MAX_FILE_BYTES:
        return False
    return is_same_exposure(raw_path.read_bytes(), read_rendition(rendition_path.read_bytes()))


def _read_prefix(path: Path, byte_count: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(byte_count)


def _encode_exif_strings(seconds: float, image: Image.Image) -> tuple[bytes, ...]:
    timestamp = datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y:%m:%d %H:%M:%S")
    camera_model = str(image.getexif().get(ExifTags.Base.Model, "")).strip("\0 ")
    return timestamp.encode(), camera_model.encode("latin-1", "replace")


def _contains_exif_strings(raw_content: bytes, rendition: Rendition) -> bool:
    """RAW containers differ, but store these as plain ASCII, so a substring search needs neither a parser nor rawpy."""
    return bool(rendition.exif_strings) and all(string in raw_content for string in rendition.exif_strings)


def _are_capture_times_in_conflict(first: float, second: float) -> bool:
    """Return whether both are known, and differ by anything but a time zone offset."""
    return abs(math.remainder(first - second, _TIME_ZONE_STEP_SECONDS)) > _CLOCK_RESOLUTION_SECONDS


def _compute_thumbnail(image: Image.Image) -> Thumbnail:
    validate_image_size(*image.size)
    image.draft("L", (8 * _THUMBNAIL_SIDE, 8 * _THUMBNAIL_SIDE))
    resized = image.convert("L").resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float64)


def _compute_block_residual(source: Thumbnail, target: Thumbnail) -> float:
    """Fit a tone curve from ``source`` to ``target``, and return the relative RMS error of the worst block.

    Taking the worst block keeps a shared border or background from hiding content that differs.
    """
    if min(source.std(), target.std()) < _MIN_CONTRAST:
        return math.inf
    powers = np.vander((source.ravel() - source.mean()) / source.std(), _TONE_CURVE_DEGREE + 1)
    coefficients, *_ = np.linalg.lstsq(powers, target.ravel())
    squared_errors = (powers @ coefficients - target.ravel()) ** 2
    block_side = _THUMBNAIL_SIDE // _BLOCKS_PER_SIDE
    blocks = squared_errors.reshape(_BLOCKS_PER_SIDE, block_side, _BLOCKS_PER_SIDE, block_side)
    return float(np.sqrt(blocks.mean((1, 3)).max()) / target.std())
