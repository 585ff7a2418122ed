"""Pairing a RAW file with a JPEG of the same stem, in directories and in shards."""

import io
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image, ImageFilter, ImageOps

from shamisa.data import find_images, read_image, with_companions
from shamisa.data.images.finding import SourceFinder
from tests.raw_files import PREVIEW, encode_dng, encode_jpeg
from tests.support import photo

NOON = "2024:05:01 12:00:00"
OTHER_IMAGE = photo(200, 1).resize((300, 200))


def add_border(image):
    return ImageOps.expand(image.resize((90, 60)), (105, 70), "white")


def create_pair(name):
    """Return the RAW file, the JPEG, and whether they hold the same exposure."""
    dated_raw = encode_dng(capture_time=NOON)
    small_preview_raw = encode_dng(preview_size=(60, 40))
    uniform = Image.new("RGB", PREVIEW.size)
    return {
        "same preview": (encode_dng(), encode_jpeg(), True),
        "soft": (encode_dng(), encode_jpeg(PREVIEW.filter(ImageFilter.GaussianBlur(3))), True),
        "rotated": (encode_dng(), encode_jpeg(PREVIEW.rotate(90, expand=True)), True),
        "monochrome": (encode_dng(), encode_jpeg(PREVIEW.convert("L").point(lambda level: level**0.8)), True),
        "developed": (small_preview_raw, encode_jpeg(Image.fromarray(read_image(small_preview_raw))), True),
        "cropped with metadata": (dated_raw, encode_jpeg(PREVIEW.crop((0, 0, 99, 99)), capture_time=NOON), True),
        "other time zone": (dated_raw, encode_jpeg(capture_time="2024:05:01 17:30:00"), True),
        "unrelated": (encode_dng(), encode_jpeg(OTHER_IMAGE), False),
        "other camera": (dated_raw, encode_jpeg(OTHER_IMAGE, capture_time=NOON, camera_model="Other"), False),
        "later frame": (dated_raw, encode_jpeg(capture_time="2024:05:01 12:00:20"), False),
        "same border": (encode_dng(add_border(PREVIEW)), encode_jpeg(add_border(OTHER_IMAGE)), False),
        "uniform": (encode_dng(uniform), encode_jpeg(uniform), False),
        "unknown camera": (bytes(range(256)) * 100, encode_jpeg(), False),
        "corrupt JPEG": (encode_dng(), b"corrupt", False),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("same preview", "soft", "rotated", "monochrome", "developed", "cropped with metadata", "other time zone"),
        *("unrelated", "other camera", "later frame", "same border", "uniform", "unknown camera", "corrupt JPEG"),
    ],
)
def test_raw_file_is_paired_only_if_metadata_or_previews_agree(tmp_path, name):
    raw_content, jpeg_content, is_paired = create_pair(name)
    paths = [tmp_path / "a.DNG", tmp_path / "a.JPG"]
    paths[0].write_bytes(raw_content)
    paths[1].write_bytes(jpeg_content)
    expected = paths[1:] if is_paired else paths
    assert list(find_images(tmp_path)) == list(SourceFinder(once=True)(paths)) == expected
    assert (paths[0] in with_companions(paths[1:])) == is_paired

    for order in (1, -1):
        with tarfile.open(shard := tmp_path / f"{order}.tar", "w") as archive:
            for path in paths[::order]:
                archive.add(path, path.name)
        assert [Path(tmp_path, member.name) for member in SourceFinder()(shard)] == expected[::order]


def test_pairing_by_metadata_does_not_need_rawpy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    (tmp_path / "a.dng").write_bytes(encode_dng(capture_time=NOON))
    PREVIEW.save(tmp_path / "a.jpg", exif=Image.open(io.BytesIO(encode_jpeg(capture_time=NOON))).getexif())
    assert list(find_images(tmp_path)) == [tmp_path / "a.jpg"]


def test_rewritten_file_is_verified_again(tmp_path):
    (tmp_path / "a.dng").write_bytes(encode_dng())
    for image, row_count in [(PREVIEW, 1), (OTHER_IMAGE, 2)]:
        (tmp_path / "a.jpg").write_bytes(encode_jpeg(image))
        assert len(list(find_images(tmp_path))) == row_count


def test_truncated_shard_yields_earlier_raw_member_and_one_error(tmp_path):
    (tmp_path / "a.dng").write_bytes(encode_dng())
    (tmp_path / "a.jpg").write_bytes(encode_jpeg())
    with tarfile.open(shard := tmp_path / "0.tar", "w") as archive:
        archive.add(tmp_path / "a.dng", "a.dng")
        end = archive.offset
        archive.add(tmp_path / "a.jpg", "a.jpg")
    shard.write_bytes(shard.read_bytes()[: end + 2000])
    member, error = SourceFinder()(shard)
    assert member.name == "a.dng" and "damaged tar" in error.cause
