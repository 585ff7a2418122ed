"""The files that `--companions` adds."""

import tarfile

import pytest

from shamisa.data import with_companions
from shamisa.data.images import companions
from tests.raw_files import encode_dng, encode_jpeg


def create_files(directory, names):
    """Create images for the names that end in a key of ``contents``, and empty files for the others."""
    contents = dict.fromkeys((".jpg", ".png", ".1", "_original"), encode_jpeg()) | {".dng": encode_dng()}
    for name in names.split():
        content = next((content for suffix, content in contents.items() if name.endswith(suffix)), b"")
        (directory / name).write_bytes(content)


def list_with_companions(directory, names, **options):
    return " ".join(path.name for path in with_companions([directory / name for name in names.split()], **options))


@pytest.mark.parametrize(
    ("names", "listed", "expected"),
    [
        (
            "a.jpg a.dng a.dng.xmp a.MOV a.jpg.json A.xmp ab.xmp",
            "a.jpg",
            "a.jpg A.xmp a.MOV a.dng a.dng.xmp a.jpg.json",
        ),
        ("a.jpg a.xmp a.2.jpg a.2.xmp", "a.2.jpg", "a.2.jpg a.2.xmp"),
        ("a.jpg a.xmp a.2.jpg a.2.xmp", "a.jpg", "a.jpg a.xmp"),
        ("b.jpg b.png b.dng b.jpg.xmp", "b.jpg b.jpg", "b.jpg b.jpg.xmp"),
        ("b.jpg b.png b.dng b.jpg.xmp", "b.jpg b.png", "b.jpg b.jpg.xmp b.png b.dng"),
        ("c.dng c.xmp", "c.dng", "c.dng c.xmp"),
        ("c.jpg c.dng c.dng.xmp c.xmp", "c.dng", "c.dng c.dng.xmp"),
        ("a.dng a_01.dng.xmp a_02.dng a_02.dng.xmp", "a.dng", "a.dng a_01.dng.xmp"),
        ("a.jpg a.jpg_original a.xmp", "a.jpg", "a.jpg"),
        ("a.jpg a.jpg_original a.xmp", "a.jpg_original", "a.jpg_original"),
        ("b.jpg b.jpg.1 b.jpg.xmp b.xmp", "b.jpg", "b.jpg b.jpg.xmp b.xmp"),
        ("b.jpg b.jpg.1 b.jpg.xmp b.xmp", "b.jpg.1", "b.jpg.1"),
        ("b.jpg b.CRW.2 b.CR3.bak b.CR3~ b.zip", "b.jpg", "b.jpg"),
    ],
)
def test_companions_follow_their_image_unless_another_image_shares_them(tmp_path, names, listed, expected):
    create_files(tmp_path, names)
    (tmp_path / "a").mkdir()
    assert list_with_companions(tmp_path, listed) == expected


@pytest.mark.parametrize("name", ["a.tar", "a.data"])
def test_shard_is_not_a_companion(tmp_path, name):
    create_files(tmp_path, "a.jpg")
    with tarfile.open(tmp_path / name, "w") as archive:
        archive.add(tmp_path / "a.jpg", "b.jpg")
    assert list_with_companions(tmp_path, "a.jpg") == "a.jpg"


def test_paired_raw_file_that_was_scored_is_not_a_companion(tmp_path, monkeypatch):
    create_files(tmp_path, "a.jpg a.dng a.xmp")
    monkeypatch.chdir(tmp_path)
    assert list_with_companions(tmp_path, "a.jpg", scored=["a.dng"]) == "a.jpg"


def test_numbered_frames_are_classified_once_each(tmp_path, monkeypatch):
    frames = [tmp_path / f"frame.{index:04}" for index in range(200)]
    content = encode_jpeg()
    for frame in frames:
        frame.write_bytes(content)
    (tmp_path / "frame.xmp").touch()
    classified = []
    is_image = companions.is_image
    monkeypatch.setattr(companions, "is_image", lambda path: classified.append(path) or is_image(path))
    assert list(with_companions(frames[1:])) == frames[1:]
    assert len(classified) == len(frames) + 1
    assert companions.Families().of(frames[0]) == [frames[0], tmp_path / "frame.xmp"]
