"""Camera RAW files, through rawpy."""

import contextlib
import datetime
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shamisa.data.images import jpeg
from shamisa.data.images.formats import MAX_PIXELS, validate_image_size
from shamisa.data.images.jpeg_damage import refuse_corrupt
from shamisa.errors import ShamisaError, import_extra

RAW_SUFFIXES = frozenset(
    {
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw"),
        *(".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
    }
)
"""The suffixes of camera RAW files."""

# A preview stands for the picture if its longer side is this share of the sensor's. A smaller one hides missed focus.
_NEAR_FULL_SIZE = 0.85
_EPOCH_YEAR = 1970
_SRGB_CURVE = (2.4, 12.92)
# By LibRaw's numbers, which are not EXIF's.
_TURN_BY_FLIP = {
    1: Image.Transpose.FLIP_LEFT_RIGHT,
    2: Image.Transpose.FLIP_TOP_BOTTOM,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.TRANSPOSE,
    5: Image.Transpose.ROTATE_90,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
}


def is_named_raw(path: Path) -> bool:
    """Whether a file's suffix is that of a RAW file."""
    return path.suffix.lower() in RAW_SUFFIXES


def raw_picture(content: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """A RAW file's upright picture: its embedded preview if that is near full size, and else its developed data."""
    with _open_raw(content, max_pixels) as (raw, rawpy):
        return _large_preview(raw, rawpy) or _developed(raw)


def read_raw_preview(content: bytes) -> tuple[Image.Image | None, float]:
    """Return a RAW file's embedded preview if it has one, and its capture time in seconds or NaN."""
    with _open_raw(content, MAX_PIXELS) as (raw, rawpy):
        preview, _ = _extract_preview(raw, rawpy)
        timestamp = raw.other.timestamp
        # LibRaw reports a missing time as the epoch.
        has_time = timestamp is not None and timestamp.year > _EPOCH_YEAR
        seconds = timestamp.replace(tzinfo=datetime.UTC).timestamp() if has_time else math.nan
        return preview, seconds


@contextlib.contextmanager
def _open_raw(content: bytes, max_pixels: int) -> Iterator[tuple[Any, Any]]:
    """Yield the opened file and the rawpy module."""
    try:
        rawpy = import_extra("rawpy", extra="raw")
    except ShamisaError as error:
        raise ShamisaError(f"a camera RAW file; {error}") from error
    try:
        with rawpy.imread(io.BytesIO(content)) as raw:
            validate_image_size(raw.sizes.width, raw.sizes.height, max_pixels)
            yield raw, rawpy
    except rawpy.LibRawError as error:
        raise ShamisaError("a camera RAW file that is damaged, or whose camera LibRaw does not know") from error


def _extract_preview(raw: Any, rawpy: Any) -> tuple[Image.Image | None, bytes | None]:
    """Return the embedded preview if there is one, and its encoded bytes if it is a JPEG."""
    try:
        thumbnail = raw.extract_thumb()
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        return None, None
    if thumbnail.format == rawpy.ThumbFormat.JPEG:
        return jpeg.open_jpeg(thumbnail.data), thumbnail.data
    return Image.fromarray(thumbnail.data), None


def _large_preview(raw: Any, rawpy: Any) -> Image.Image | None:
    preview, jpeg_content = _extract_preview(raw, rawpy)
    if preview is None or max(preview.size) < _NEAR_FULL_SIZE * max(raw.sizes.width, raw.sizes.height):
        return None
    if jpeg_content:
        refuse_corrupt(jpeg_content)
    # Not every preview has an orientation of its own, so the file's is used.
    upright = Image.fromarray(np.asarray(preview))
    is_turned_already = (preview.height > preview.width) != (raw.sizes.height > raw.sizes.width)
    turn = _TURN_BY_FLIP.get(raw.sizes.flip)
    if turn is not None and not is_turned_already:
        upright = upright.transpose(turn)
    upright.info["icc_profile"] = preview.info.get("icc_profile")
    return upright


def _developed(raw: Any) -> Image.Image:
    # Automatic brightness would hide underexposure. Without it, the level is close to that of the camera's own JPEG.
    return Image.fromarray(raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=_SRGB_CURVE))
