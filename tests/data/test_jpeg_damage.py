"""A JPEG that is odd but whole is read, and one that has lost data is refused."""

import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shamisa import ShamisaError
from shamisa.data import UnreadableImageError, to_pixels
from tests.data.test_awkward_images import PICTURE, saved

# JPEG's markers.
END = b"\xff\xd9"
QUANTIZATION_TABLES = b"\xff\xdb"
HUFFMAN_TABLES = b"\xff\xc4"
PROGRESSIVE_FRAME = b"\xff\xc2"

JPEGS = {
    "baseline": saved(PICTURE, "JPEG", quality=92),
    "optimised": saved(PICTURE, "JPEG", quality=92, optimize=True),
    "progressive": saved(PICTURE, "JPEG", quality=92, progressive=True),
    "restarts": saved(PICTURE, "JPEG", quality=92, restart_marker_rows=2),
    "grey": saved(PICTURE.convert("L"), "JPEG", quality=92),
    "CMYK": saved(PICTURE.convert("CMYK"), "JPEG", quality=92),
}
each_jpeg = pytest.mark.parametrize("content", JPEGS.values(), ids=JPEGS)


def stray_bytes(content):
    return content.replace(QUANTIZATION_TABLES, b"stray" + QUANTIZATION_TABLES, 1)


def blank_band(content):
    if PROGRESSIVE_FRAME in content:
        return content
    return content.replace(b"\0\x3f\0", b"\0\0\0", 1)


VIDEO = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + np.random.default_rng(0).bytes(9000)
ODDITIES = {
    "no end marker": lambda content: content[:-2],
    "zeros before the end": lambda content: content[:-2] + bytes(3000) + END,
    "zeros in its place": lambda content: content[:-2] + bytes(3000),
    "a note before the end": lambda content: content[:-2] + b"camera 7, frame 12. " * 20 + END,
    "a video after the end": lambda content: content + VIDEO,
    "a video in place of the end": lambda content: content[:-2] + VIDEO,
    "any data in place of the end": lambda content: content[:-2] + np.random.default_rng(1).bytes(9000),
    "any data before the end": lambda content: content[:-2] + np.random.default_rng(2).bytes(9000) + END,
    "a second picture in place of the end": lambda content: content[:-2] + content,
    "a second picture": lambda content: content + content[:900],
    "stray bytes in the header": stray_bytes,
    "another JFIF version": lambda content: content.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "a scan with no stated band": blank_band,
}


@each_jpeg
@pytest.mark.parametrize("change", ODDITIES.values(), ids=ODDITIES)
def test_a_harmless_oddity_leaves_a_jpegs_pixels_as_they_are(read, content, change):
    assert np.array_equal(read(change(content)), Image.open(io.BytesIO(content)).convert("RGB"))


def with_stated_height(content, height):
    frame = re.search(rb"\xff[\xc0\xc2]\0.\x08", content, re.DOTALL)
    return content[: frame.end()] + height.to_bytes(2) + content[frame.end() + 2 :]


@each_jpeg
@given(height=st.integers(8, 191))
def test_rows_that_were_coded_beyond_the_stated_height_are_no_damage(read, content, height):
    found = read(with_stated_height(content, height))
    # The last rows' colour is smoothed with the next one's, if there is one.
    assert np.array_equal(found[:-2], read(content)[: height - 2])
    assert len(found) == height


def test_a_plain_panorama_with_a_video_in_place_of_its_end_is_whole(read):
    content = saved(Image.new("L", (640, 640), 128), "JPEG", optimize=True)
    assert (read(content[:-2] + VIDEO) == 128).all()


DAMAGE = {
    "cut short before a video": lambda content, at: content[:at] + VIDEO,
    "spare rows, and a zeroed sector": lambda content, at: with_stated_height(
        content[:at] + bytes(512) + content[at + 512 :], 176
    ),
    "cut short": lambda content, at: content[:at],
    "cut short and closed": lambda content, at: content[:at] + END,
    "the same behind a harmless oddity": lambda content, at: stray_bytes(content[:at] + END),
    "never filled in": lambda content, at: content[:at].ljust(len(content), b"\0"),
    "a zeroed sector": lambda content, at: content[:at] + bytes(512) + content[at + 512 :],
    "an erased sector": lambda content, at: content[:at] + b"\xff" * 2048 + content[at + 2048 :],
    "a lost sector": lambda content, at: content[:at] + content[at + 2048 :],
}


@each_jpeg
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@given(share=st.floats(0.1, 0.8))
def test_a_jpeg_that_has_lost_data_is_refused(read, content, damage, share):
    with pytest.raises(UnreadableImageError):
        read(damage(content, int(share * len(content))))


def test_a_progressive_jpeg_that_stops_between_passes_is_refused(read):
    content = JPEGS["progressive"]
    last_pass = content.rindex(HUFFMAN_TABLES)
    with pytest.raises(UnreadableImageError, match="last passes"):
        read(content[:last_pass])


def test_a_corrupt_jpeg_is_refused_as_a_pil_image_too():
    with pytest.raises(ShamisaError, match="corrupt"):
        to_pixels(Image.open(io.BytesIO(JPEGS["baseline"][:5000] + END)))


def test_a_plain_jpeg_whose_data_is_mostly_zeros_is_not_corrupt(read):
    assert (read(saved(Image.new("L", (640, 640), 128), "JPEG", optimize=True)) == 128).all()
