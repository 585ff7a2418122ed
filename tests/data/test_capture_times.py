import datetime
import io
import math

import pytest
from PIL import ExifTags, Image

from shamisa.data.images.capture_times import capture_time
from shamisa.data.images.formats import pillow_formats
from tests.support import photo


def file_taken_at(text, file_format, subseconds=""):
    pillow_formats()
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: text, ExifTags.Base.SubsecTimeOriginal: subseconds}
    stream = io.BytesIO()
    photo(64).save(stream, file_format, exif=exif.tobytes())
    return stream.getvalue()


@pytest.mark.parametrize("file_format", ["JPEG", "HEIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_the_time_is_read_from_each_format(file_format):
    expected = datetime.datetime(2026, 6, 1, 12, 30, 5, tzinfo=datetime.UTC).timestamp()
    assert capture_time(file_taken_at("2026:06:01 12:30:05", file_format)) == expected


@pytest.mark.parametrize("text", ["0000:00:00 00:00:00", "2000:01:01 00:00:00", "yesterday", ""])
def test_a_time_that_no_clock_gave_is_none(text):
    assert math.isnan(capture_time(file_taken_at(text, "JPEG")))


@pytest.mark.parametrize(("subseconds", "expected"), [("5", 0.5), ("050 ", 0.05), ("", 0), ("-1", 0), ("n/a", 0)])
def test_subseconds_are_a_decimal_fraction(subseconds, expected):
    time = capture_time(file_taken_at("2026:06:01 12:30:05", "JPEG", subseconds))
    assert time % 60 == pytest.approx(5 + expected, abs=1e-4)
