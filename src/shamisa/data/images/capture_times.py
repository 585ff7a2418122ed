"""When a picture was taken, by its EXIF data."""

import datetime
import io
import math

from PIL import ExifTags, Image

from shamisa.data.images import jpeg
from shamisa.data.images.formats import TIFF_STARTS, pillow_formats

_EXIF_TIME = "%Y:%m:%d %H:%M:%S"


def capture_time(content: bytes) -> float:
    """Give the seconds since 1970 by the camera's own clock, or NaN if a file has no time that can be trusted."""
    try:
        tags = _exif_of(content).get_ifd(ExifTags.IFD.Exif)
        text = tags[ExifTags.Base.DateTimeOriginal]
        moment = datetime.datetime.strptime(text.strip("\0 "), _EXIF_TIME).replace(tzinfo=datetime.UTC)
    except Exception:  # Damaged metadata raises errors of many kinds, and the picture is sound without it.
        return math.nan
    # A clock that was never set gives midnight to every picture, and so does a date that was typed in.
    if moment.time() == datetime.time():
        return math.nan
    return moment.timestamp() + _parse_subseconds(tags.get(ExifTags.Base.SubsecTimeOriginal))


def _parse_subseconds(value: object) -> float:
    """Convert the decimal digits of SubSecTimeOriginal to seconds. A missing or malformed value gives 0."""
    digits = value.strip("\0 ") if isinstance(value, str) else ""
    return float(f"0.{digits}") if digits.isdecimal() else 0.0


def _exif_of(content: bytes) -> Image.Exif:
    if content.startswith(jpeg.SIGNATURE):
        return jpeg.open_jpeg(content).getexif()
    if content.startswith(TIFF_STARTS):  # Most RAW files are TIFFs that Pillow cannot open.
        exif = Image.Exif()
        exif.load(content)
        return exif
    # A PNG's own method would decode the picture, to look for EXIF data behind it.
    return Image.Image.getexif(Image.open(io.BytesIO(content), formats=pillow_formats()))
