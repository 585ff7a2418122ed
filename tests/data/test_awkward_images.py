"""Files that are easy to misread give the right picture, or a refusal that names the cause."""

import contextlib
import io
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image, ImageCms, PngImagePlugin

from shamisa import ShamisaError
from shamisa.data import UnreadableImageError, read_image
from shamisa.data.images import jpeg_xl
from shamisa.distortions.colorspace import to_linear
from tests.support import SHARED, needs_shared, photo

PICTURE = photo(256, 1).crop((0, 0, 256, 192))
PIXELS = np.array(PICTURE)
PIXELS[:4] = 255
DEEP = PIXELS.astype(np.uint16) * 257

# TIFF's and EXIF's tags, and the types of their values.
MAKER = 271
ORIENTATION = 274
MAX_SAMPLE_VALUE = 281
X_RESOLUTION = 282
RESOLUTION_UNIT = 296
EXIF_OFFSET = 34665
TEXT = 2
SHORT = 3
FLOAT = 11

# The colour codes of ITU-T H.273.
SRGB_PRIMARIES = 1
BT2020 = 9
DISPLAY_P3 = 12
LINEAR = 8
SRGB_CURVE = 13
HDR_CURVES = {"PQ": 16, "HLG": 18}


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def tiff(samples, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, samples, **options)
    return stream.getvalue()


def planar(samples, **options):
    return tiff(np.moveaxis(samples, 2, 0), planarconfig="separate", photometric="rgb", **options)


def with_alpha(samples):
    return np.dstack([samples, np.full_like(samples[..., 0], samples.max())])


def linear(bits):
    """Return ``PIXELS`` in linear light, with ``bits`` per sample."""
    return ((2**bits - 1) * to_linear(torch.from_numpy(PIXELS / 255))).round().numpy().astype(np.uint16)


TWELVE = np.round(PIXELS * (4095 / 255)).astype(np.uint16)
LOSSLESS = {
    "planar TIFF": lambda: planar(PIXELS),
    "planar 16-bit TIFF": lambda: planar(DEEP),
    "the same with alpha, compressed and big-endian": lambda: planar(
        with_alpha(DEEP), compression="zlib", byteorder=">", extrasamples=[2]
    ),
    "the same on its side": lambda: planar(np.rot90(DEEP), extratags=[(ORIENTATION, SHORT, 1, 6)]),
    "12 bits in a TIFF that says so": lambda: tiff(TWELVE, extratags=[(MAX_SAMPLE_VALUE, SHORT, 3, (4095,) * 3)]),
    "16-bit PNG": lambda: imagecodecs.png_encode(with_alpha(DEEP)),
    "16-bit JPEG 2000": lambda: imagecodecs.jpeg2k_encode(DEEP, reversible=True),
    "12-bit JPEG 2000 stream": lambda: imagecodecs.jpeg2k_encode(
        TWELVE, bitspersample=12, codecformat="j2k", reversible=True
    ),
    "JPEG XL": lambda: imagecodecs.jpegxl_encode(PIXELS, lossless=True, effort=1),
    "JPEG XL in a container": lambda: imagecodecs.jpegxl_encode(
        with_alpha(linear(16)), lossless=True, effort=1, usecontainer=True, transfer=LINEAR
    ),
    "12-bit JPEG XL": lambda: imagecodecs.jpegxl_encode(
        linear(12), lossless=True, effort=1, bitspersample=12, transfer=LINEAR
    ),
    "16-bit sRGB JPEG XL": lambda: imagecodecs.jpegxl_encode(DEEP, lossless=True, effort=1, transfer=SRGB_CURVE),
}


@pytest.mark.parametrize("encode", LOSSLESS.values(), ids=LOSSLESS)
def test_a_lossless_file_gives_its_pixels(read, encode):
    assert np.array_equal(read(bytes(encode())), PIXELS)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, tiff], ids=["PNG", "TIFF"])
@pytest.mark.parametrize("samples", [DEEP, DEEP[..., 1].copy()], ids=["colour", "grey"])
def test_a_sensors_bits_in_a_sixteen_bit_file_are_ambiguous(read, samples, encode, bits):
    with pytest.raises(UnreadableImageError, match=f"{bits}-bit data or a very dark picture"):
        read(bytes(encode(samples >> (16 - bits))))


def test_fourteen_bits_with_no_clipped_highlight_are_ambiguous_too(read):
    with pytest.raises(UnreadableImageError, match="14-bit data or a very dark picture"):
        read(tiff((0.6 * (DEEP >> 2)).astype(np.uint16)))


def test_a_nearly_plain_dark_frame_is_not_taken_for_fourteen_bits(read):
    assert 45 < read(tiff(12_000 + DEEP // 30)).mean() < 56


def fading(samples):
    """Premultiplied samples whose alpha rises from left to right, and what they look like on white."""
    white = np.iinfo(samples.dtype).max
    alpha = np.broadcast_to(np.linspace(0, 1, samples.shape[1])[:, None], (*samples.shape[:2], 1))
    premultiplied = np.dstack([samples * alpha, white * alpha]).round().astype(samples.dtype)
    return premultiplied, 255 * (samples / white * alpha + 1 - alpha)


@pytest.mark.parametrize("samples", [PIXELS, DEEP], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("encode", [lambda samples, **options: tiff(samples, photometric="rgb", **options), planar])
def test_premultiplied_alpha_in_a_tiff_is_not_applied_twice(read, samples, encode):
    premultiplied, on_white = fading(samples)
    assert np.abs(read(encode(premultiplied, extrasamples=["assocalpha"])) - on_white).max() < 3


def test_premultiplied_alpha_in_a_jpeg_xl_is_not_applied_twice(read):
    premultiplied, _ = fading(np.full((32, 32, 3), 2**16 - 1, np.uint16))
    content = int.from_bytes(encoded := imagecodecs.jpegxl_encode(premultiplied, lossless=True, effort=1), "little")
    # The encoder has no option for it, so the header's flag is found and set.
    flipped = ((content | 1 << bit).to_bytes(len(encoded), "little") for bit in range(8 * len(encoded)))
    for candidate in flipped:
        with contextlib.suppress(ShamisaError):
            if jpeg_xl.read_header(candidate) == jpeg_xl.read_header(encoded)._replace(is_premultiplied=True):
                break
    # A white mark is laid on black, so what shows is its alpha.
    assert np.abs(read(candidate)[0, :, 0] - np.linspace(0, 255, 32)).max() < 2


def test_a_repacked_jpeg_xl_gives_its_jpeg_with_its_profile(read):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # With red and blue swapped, no code points describe it.
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    original = saved(PICTURE, "JPEG", icc_profile=swapped)
    assert np.array_equal(read(bytes(imagecodecs.jpegxl_encode_jpeg(original, numthreads=1))), read(original))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(PICTURE, "PDF"), "PDF format, not an image"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(99), "a video"),
        (b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41" + bytes(99), "a video"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  " + bytes(99), "a video"),
        (b"RIFF\xff\0\0\0AVI LIST" + bytes(99), "a video"),
        (b"\x1a\x45\xdf\xa3\x9f\x42\x86\x81\1\x42\x82\x84webm" + bytes(99), "a video"),
        (b"8BPS\0\1" + bytes(99), "PSD format is not read"),
        (saved(PICTURE, "PNG")[:20], "damaged|[Tt]runcated"),
        (b"some words", "damaged, or not an image"),
    ],
    ids=["PDF", "MP4", "ISO MP4", "MOV", "AVI", "WebM", "PSD", "PNG", "text"],
)
def test_a_file_that_is_no_image_is_called_what_it_is(content, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        read_image(content)


def test_without_pillow_heif_only_heic_is_refused(tmp_path):
    (tmp_path / "a.heic").write_bytes(heic(PIXELS, SRGB_PRIMARIES, SRGB_CURVE))
    (tmp_path / "b.avif").write_bytes(avif(np.full((64, 64, 3), 55, np.uint8), SRGB_PRIMARIES, LINEAR))
    program = (
        "import sys; sys.modules['pillow_heif'] = None; from shamisa.data import read_image; "
        "print(read_image('b.avif').mean()); read_image('a.heic')"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert float(result.stdout) == pytest.approx(128, abs=3)
    assert "needs pillow-heif" in result.stderr


def test_a_dark_sixteen_bit_picture_that_cannot_be_a_sensors_stays_dark(read):
    assert np.array_equal(read(tiff((PIXELS // 20).astype(np.uint16) * 257)), PIXELS // 20)


def heic(pixels, primaries, transfer):
    options = {"color_primaries": primaries, "transfer_characteristics": transfer, "save_nclx_profile": True}
    stream = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(stream, quality=100, chroma=444, **options)
    return stream.getvalue()


def avif(pixels, primaries, transfer):
    return imagecodecs.avif_encode(pixels, primaries=primaries, transfer=transfer, speed=10)


def png(pixels, primaries, transfer):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return saved(Image.fromarray(pixels), "PNG", pnginfo=chunks)


@pytest.mark.parametrize("encode", [heic, avif, png])
def test_colour_given_by_code_points_is_converted_and_hdr_is_refused(read, encode):
    # sRGB's red in Display P3 and in BT.2020 with sRGB's curve, and mid-grey in linear light.
    for stored, codes, expected in [
        ((234, 51, 35), (DISPLAY_P3, SRGB_CURVE), (255, 0, 0)),
        ((208, 74, 34), (BT2020, SRGB_CURVE), (255, 0, 0)),
        ((55, 55, 55), (SRGB_PRIMARIES, LINEAR), (128, 128, 128)),
    ]:
        plain = np.full((64, 64, 3), stored, np.uint8)
        assert np.abs(read(encode(plain, *codes)) - expected).max() < 10
    for name, transfer in HDR_CURVES.items():
        with pytest.raises(UnreadableImageError, match=f"HDR picture .{name}"):
            read(encode(PIXELS[:64, :64].copy(), BT2020, transfer))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content, at: content[:at],
        lambda content, at: content[:at].ljust(len(content), b"\0"),
        lambda content, at: content[:at] + bytes(512) + content[at + 512 :],
    ],
    ids=["cut short", "never filled in", "a zeroed sector"],
)
def test_a_heic_that_has_lost_data_is_refused_and_zeros_in_its_metadata_are_no_loss(damage):
    exif = Image.Exif()
    exif[MAKER] = "\0" * 2000
    pillow_heif.from_pillow(PICTURE).save(stream := io.BytesIO(), quality=90, exif=exif.tobytes())
    content = stream.getvalue()
    assert read_image(content + bytes(2000)).shape == PIXELS.shape
    with pytest.raises(UnreadableImageError, match="corrupt or truncated"):
        read_image(damage(content, len(content) // 2))


def test_a_profile_that_is_named_as_hdr_is_refused(read):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    named = srgb.replace("built-in".encode("utf-16-be"), "2100  PQ".encode("utf-16-be"))
    with pytest.raises(UnreadableImageError, match="HDR"):
        read(saved(PICTURE, "PNG", icc_profile=named))


def test_megabytes_of_text_in_a_png_do_not_matter(read):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", "history " * 500_000, zip=True)
    assert np.array_equal(read(saved(PICTURE, "PNG", pnginfo=chunks)), PICTURE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "tag",
    [
        (MAKER, FLOAT, 1, b"\0\0\x90B"),
        (X_RESOLUTION, TEXT, 3, b"72\0\0"),
        (RESOLUTION_UNIT, TEXT, 2, b"2\0\0\0"),
        (EXIF_OFFSET, TEXT, 2, b"x\0\0\0"),
    ],
)
def test_a_tag_of_the_wrong_type_does_not_stop_a_picture_from_being_turned_upright(read, kind, tag):
    entries = b"".join(struct.pack("<HHI4s", *entry) for entry in sorted([(ORIENTATION, SHORT, 1, b"\6\0\0\0"), tag]))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4)
    on_its_side = saved(PICTURE.rotate(90, expand=True), kind, exif=exif, quality=95)
    assert np.abs(read(on_its_side) - PICTURE).mean() < 4


@needs_shared
def test_the_public_faults_give_their_stated_results():
    folder = SHARED / "faults" / "images"

    def difference(name, original):
        return np.abs(read_image(folder / name).astype(int) - read_image(folder / original))

    for name in ("planar-16-bit.tif", "colour-16-bit.jp2", "large-xmp.png", "lossless.jxl"):
        assert difference(name, "original.png").max() <= 1
    for name, tolerance in (("no-end-marker", 0), ("exif-number-as-maker", 3), ("exif-text-as-resolution", 3)):
        assert difference(f"{name}.jpg", "original.jpg").mean() <= tolerance
    for name in ("spare-rows.jpg", "repacked-with-profile.jxl"):
        assert difference(name, "original.png").mean() < 5
    assert read_image(folder / "video-after-no-end-marker.jpg").size
    stored = tifffile.imread(folder / "premultiplied-16-bit.tif") / 257
    on_white = stored[..., :3] + 255 - stored[..., 3:]
    assert np.abs(read_image(folder / "premultiplied-16-bit.tif") - on_white).max() < 2
    for name, cause in (
        ("grey-14-bits-in-16.png", "14-bit"),
        ("half-missing.jpg", "corrupt"),
        ("zeroed-sector.jpg", "corrupt"),
        ("grey-12-bits-in-16.png", "12-bit"),
    ):
        with pytest.raises(UnreadableImageError, match=cause):
            read_image(folder / name)
