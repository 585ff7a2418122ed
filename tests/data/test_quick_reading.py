"""The quick ways to decode, convert and turn give what Pillow's plain ones do."""

import io

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin

from shamisa.data import read_image, to_pixels
from shamisa.runtime import threaded_map
from tests.support import photo

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


def saved(picture, kind="JPEG", **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}, {"keep_rgb": True}]
)
def test_an_ordinary_jpeg_is_decoded_once_and_to_pillows_pixels(options, monkeypatch):
    content = saved(photo(96).resize((101, 67)), **options)
    expected = np.asarray(Image.open(io.BytesIO(content)))
    calls = []
    decode = simplejpeg.decode_jpeg
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *given, **named: calls.append(1) or decode(*given, **named))
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda image: calls.append(1))
    pixels = read_image(content)
    assert np.array_equal(pixels, expected)
    assert pixels.flags.writeable and len(calls) == 1


def test_a_jpeg_that_pillow_was_told_to_shrink_stays_shrunk():
    image = Image.open(io.BytesIO(saved(photo(96))))
    image.draft("RGB", (48, 48))
    assert to_pixels(image).shape == (48, 48, 3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_every_orientation_is_turned_as_pillow_turns_it(orientation, kind):
    exif = Image.Exif()
    exif[274] = orientation
    content = saved(photo(96).resize((40, 24)), kind, exif=exif)
    pixels = read_image(content)
    assert np.array_equal(pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert pixels.flags.c_contiguous


@pytest.mark.parametrize("size", [(90, 60), (1800, 1200)], ids=["directly", "by table"])
def test_a_profile_gives_littlecms_colours_at_any_size_and_on_any_thread(size):
    pictures = [photo(96, number).resize(size) for number in range(3)]
    for picture in pictures:
        picture.paste("black", (0, 0, 30, 30))
    contents = [saved(picture, icc_profile=SWAPPED) for picture in pictures]
    for content, pixels in zip(contents, threaded_map(read_image, contents, workers=3), strict=True):
        expected = ImageCms.profileToProfile(Image.open(io.BytesIO(content)), io.BytesIO(SWAPPED), io.BytesIO(SRGB))
        assert np.array_equal(pixels, expected)


def test_a_picture_that_is_tagged_as_srgb_is_not_converted(monkeypatch):
    tagged = saved(photo(96), icc_profile=SRGB)
    read_image(tagged)
    monkeypatch.delattr(ImageCms.ImageCmsTransform, "apply")
    assert np.array_equal(read_image(tagged), read_image(saved(photo(96))))
