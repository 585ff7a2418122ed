"""The same picture reads the same however it is stored."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from shamisa.data import UnreadableImageError, read_image, to_pixels
from tests.support import SHARED, needs_shared, photo

pillow_heif.register_heif_opener()
PICTURE = photo(96).crop((0, 0, 96, 64))
PIXELS = np.array(PICTURE)
GREY = np.array(PICTURE.convert("L"))


def distance(path, expected=PIXELS):
    """The mean difference from a colour or grey picture, in levels of 255."""
    return np.abs(read_image(path).astype(int) - np.atleast_3d(expected)).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.png", "P", {}, 4),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.jp2", "RGB", {}, 0),
        ("a.gif", "RGB", {}, 4),
        ("a.jpg", "RGB", {"quality": 95, "progressive": True}, 3),
        ("a.jpg", "CMYK", {"quality": 95}, 3),
        ("a.avif", "RGB", {"quality": 95}, 3),
        ("a.heic", "RGB", {"quality": 95}, 3),
    ],
)
def test_every_format_gives_the_picture_whatever_its_suffix(tmp_path, name, mode, options, tolerance):
    picture = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    picture.save(tmp_path / name, **options)
    misnamed = (tmp_path / name).rename(tmp_path / "wrong.PNG")
    assert distance(misnamed) <= tolerance


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png(width, height, rows=b"", depth=8, interlaced=False):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")


@pytest.mark.parametrize("shape", [(1001, 700), (2, 300_000)])
def test_a_large_picture_keeps_every_pixel(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    np.testing.assert_array_equal(to_pixels(Image.fromarray(pixels)), pixels)


def test_an_interlaced_sixteen_bit_png(tmp_path):
    deep = (PIXELS.astype(np.uint16) * 257).astype(">u2")
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    no_filter = b"\0"
    rows = b""
    for top, down, left, across in passes:
        rows += b"".join(no_filter + row.tobytes() for row in deep[top::down, left::across])
    (tmp_path / "a.png").write_bytes(png(96, 64, rows, depth=16, interlaced=True))
    assert distance(tmp_path / "a.png") == 0


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jp2"])
@pytest.mark.parametrize("darkness", [1, 2, 3])
def test_sixteen_bit_grey_is_scaled_by_its_depth_not_clipped_or_stretched(tmp_path, name, darkness):
    deep = GREY.astype(np.uint16) * 257 // darkness
    Image.fromarray(deep).save(tmp_path / name)
    assert distance(tmp_path / name, np.round(deep / 257)) == 0


def test_sixteen_bit_tiffs_in_colour_big_endian_and_white_is_zero(tmp_path):
    tifffile.imwrite(tmp_path / "rgb.tif", PIXELS.astype(np.uint16) * 257)
    tifffile.imwrite(tmp_path / "big.tif", GREY.astype(np.uint16) * 257, byteorder=">")
    tifffile.imwrite(tmp_path / "white.tif", ~(GREY.astype(np.uint16) * 257), photometric="miniswhite")
    assert distance(tmp_path / "rgb.tif") == 0
    assert distance(tmp_path / "big.tif", GREY) == 0
    assert distance(tmp_path / "white.tif", GREY) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")]
)
def test_orientation_is_applied_once(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a.{suffix}"
    options = {} if suffix == "tif" else {"quality": 95}
    PICTURE.transpose(Image.Transpose[stored]).save(path, exif=exif.tobytes(), **options)
    assert distance(path) < 3
    with Image.open(path) as opened:
        assert np.array_equal(to_pixels(opened), read_image(path))
        # By now Pillow has loaded it.
        assert np.array_equal(to_pixels(opened), read_image(path))


def test_an_icc_profile_is_converted_to_srgb(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    Image.fromarray(PIXELS[..., ::-1]).save(tmp_path / "a.png", icc_profile=swapped)
    PICTURE.save(tmp_path / "damaged.png", icc_profile=b"not a profile")
    assert distance(tmp_path / "a.png") < 0.5
    assert distance(tmp_path / "damaged.png") == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(tmp_path, mode):
    picture = Image.new("RGBA", (4, 4), (0, 0, 0, 0))
    picture.putpixel((0, 0), (90, 90, 90, 255))
    picture.convert(mode).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, :2].tolist() == [[90] * 3, [255] * 3]


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png", "a.tif"])
def test_an_animation_gives_its_first_frame(tmp_path, name):
    PICTURE.save(tmp_path / name, save_all=True, append_images=[Image.new("RGB", PICTURE.size)], lossless=True)
    assert distance(tmp_path / name) < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "gif", "avif", "heic", "jp2"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    PICTURE.save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableImageError, match=rf"cut\.{suffix}: \w"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("gone.png", lambda path: None, "No such file"),
        ("empty.png", lambda path: path.touch(), "empty"),
        ("text.jpg", lambda path: path.write_text("hello"), "not an image"),
        ("shot.CR3", lambda path: path.write_bytes(bytes(64)), "camera RAW"),
        ("preview.nef", lambda path: PICTURE.save(path, "TIFF"), "camera RAW"),
        ("float.tif", lambda path: Image.fromarray(GREY / np.float32(255)).save(path), "floating-point"),
        ("int.tif", lambda path: Image.fromarray(GREY.astype(np.int32)).save(path), "32-bit"),
        ("large.png", lambda path: path.write_bytes(png(17_000, 16_000)), "limit of 256 megapixels"),
        ("vast.png", lambda path: path.write_bytes(png(90_000, 90_000)), "limit of 256 megapixels"),
        ("phone.png", lambda path: path.write_bytes(png(16_320, 12_240)), "truncated"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_refusal_names_its_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(UnreadableImageError, match=cause):
        read_image(tmp_path / name)


@needs_shared
def test_public_samples_that_show_one_picture_agree():
    formats = SHARED / "formats"
    for name in ("Landscape_3.jpg", "Landscape_6.jpg"):
        assert distance(formats / "exif" / name, read_image(formats / "exif" / "Landscape_1.jpg")) < 4
    assert distance(formats / "avif" / "kimono.rotate90.avif", read_image(formats / "avif" / "kimono.avif")) < 4
    for interlaced in formats.glob("pngsuite/basi*"):
        assert distance(interlaced, read_image(interlaced.with_name(interlaced.name.replace("basi", "basn")))) == 0
    for name in ("tbbn0g04", "tbbn2c16", "tbbn3p08", "tbrn2c08", "tbwn0g16"):
        assert read_image(formats / "pngsuite" / f"{name}.png")[0, 0].tolist() == [255] * 3


def test_zeroed_file_is_reported_as_corrupt():
    with pytest.raises(UnreadableImageError, match="replaced by zeros"):
        read_image(bytes(30_000), name="zeroed.jpg")
