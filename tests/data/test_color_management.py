"""Colour management of the formats whose colour metadata Pillow does not expose."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from shamisa.data import read_image, to_pixels

DISPLAY_P3_RED = (234, 51, 35)
SRGB_RED = (255, 0, 0)


def create_display_p3_profile():
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.329, 1),
        primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1),
        gamma=2.2,
    )


def encode_box(box_type, payload):
    return struct.pack(">I4s", 8 + len(payload), box_type) + payload


def encode_jp2(samples, profile, *, method=2):
    height, width, channel_count = samples.shape
    image_header = struct.pack(">IIHBBBB", height, width, channel_count, 8 * samples.itemsize - 1, 7, 0, 0)
    boxes = [
        encode_box(b"jP  ", b"\r\n\x87\n"),
        encode_box(b"ftyp", b"jp2 \0\0\0\0jp2 "),
        encode_box(b"jp2h", encode_box(b"ihdr", image_header) + encode_box(b"colr", bytes([method, 0, 0]) + profile)),
        encode_box(b"jp2c", bytes(imagecodecs.jpeg2k_encode(samples, codecformat="j2k", reversible=True))),
    ]
    return b"".join(boxes)


@pytest.mark.parametrize("method", [2, 3])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
@pytest.mark.parametrize("color", [DISPLAY_P3_RED, (170, 110, 80)])
def test_jpeg_2000_icc_profile_is_applied_as_in_png(read, color, dtype, scale, method):
    pixels = np.full((32, 32, 3), color, np.uint8)
    profile = create_display_p3_profile()
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", icc_profile=profile)
    expected = read(png.getvalue())
    assert np.abs(expected - pixels).max() > 5
    assert np.abs(read(encode_jp2(pixels.astype(dtype) * scale, profile, method=method)) - expected).max() <= 1


def test_unloaded_pil_avif_is_converted_to_srgb():
    content = imagecodecs.avif_encode(np.full((64, 64, 3), DISPLAY_P3_RED, np.uint8), primaries=12, transfer=13)
    pixels = to_pixels(Image.open(io.BytesIO(content)))
    assert np.abs(pixels.astype(int) - SRGB_RED).max() < 10


def test_loaded_image_is_not_decoded_again_from_its_stream():
    # Pillow keeps the stream of a compressed TIFF after loading it.
    tifffile.imwrite(stream := io.BytesIO(), np.full((8, 8, 3), 2**16 - 1, np.uint16), compression="zlib")
    assert read_image(stream.getvalue()).min() == 255
    image = Image.open(stream)
    image.paste(SRGB_RED, (0, 0, 8, 8))
    assert (to_pixels(image) == SRGB_RED).all()
