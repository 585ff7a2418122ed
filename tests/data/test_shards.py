"""A shard gives the pictures that its unpacked folder would, or an error."""

import bz2
import gzip
import io
import lzma
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shamisa.data import Member, UnreadableImageError
from shamisa.data.images.finding import SourceFinder
from shamisa.data.images.shards import with_content, without_content
from shamisa.data.images.sources import OpenSource
from tests.support import photo


def encoded(number, kind="PNG"):
    photo(24, number).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def tar(*entries):
    """Each entry is a name with its bytes, or with the type of a link and its target."""
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, *rest in entries:
            entry = tarfile.TarInfo(name)
            if len(rest) == 2:
                entry.type, entry.linkname = rest
                archive.addfile(entry)
            else:
                entry.size = len(rest[0])
                archive.addfile(entry, io.BytesIO(rest[0]))
    return stream.getvalue()


def found_in(path, content):
    path.write_bytes(content)
    return list(SourceFinder()(path))


def errors_among(found):
    return [each.cause for each in found if isinstance(each, UnreadableImageError)]


COMPRESSIONS = {".tar": bytes, ".tar.gz": gzip.compress, ".tar.bz2": bz2.compress, ".tar.xz": lzma.compress}
each_compression = pytest.mark.parametrize(("suffix", "compress"), COMPRESSIONS.items(), ids=COMPRESSIONS)
THREE = tar(*((f"{number}.png", encoded(number)) for number in range(3)))


@each_compression
def test_a_shard_holds_what_its_unpacked_folder_does(tmp_path, suffix, compress):
    content = tar(
        ("./early-link.png", tarfile.SYMTYPE, "sub/b.image"),
        ("a.png", encoded(0)),
        ("a.txt", b"BMW on a road"),
        ("a.json", b"{}"),
        ("sub/b.image", encoded(1)),
        ("sub/no-suffix", encoded(2, "JPEG")),
        ("sub/bitmap.dat", encoded(3, "BMP")),
        ("sub/hard.png", tarfile.LNKTYPE, "a.png"),
        ("sub/soft", tarfile.SYMTYPE, "hard.png"),
        (".thumbnails/c.png", encoded(4)),
        ("__MACOSX/c.png", encoded(4)),
        ("shown.png", tarfile.SYMTYPE, ".thumbnails/c.png"),
    )
    members = found_in(tmp_path / f"shard{suffix}", compress(content))
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder := tmp_path / "unpacked", filter="data")
    loose = {path: path.read_bytes() for path in SourceFinder()(folder)}
    assert {folder / member.name: member.content for member in members} == loose
    assert len(members) == 8


@each_compression
def test_tars_that_were_joined_are_all_read(tmp_path, suffix, compress):
    found = found_in(tmp_path / f"joined{suffix}", compress(THREE) + compress(tar()) + compress(THREE))
    assert [(member.name, member.repeat) for member in found] == [(f"{n}.png", r) for r in (0, 1) for n in range(3)]


@given(number=st.integers(0, 2), filling=st.sampled_from([b"\0", b"x"]), length=st.sampled_from([20, 512, 1024]))
def test_a_spoiled_header_is_an_error(tmp_path_factory, number, filling, length):
    start = THREE.index(f"{number}.png".encode())
    spoiled = THREE[:start] + filling * length + THREE[start + length :]
    *whole, error = found_in(tmp_path_factory.getbasetemp() / "spoiled.tar", spoiled)
    assert len(whole) == number and "damaged tar" in error.cause


@pytest.mark.parametrize("suffix", [".tar.gz", ".tar.bz2", ".tar.xz"])
@given(share=st.floats(0.05, 0.99))
def test_a_changed_byte_in_a_compressed_shard_is_an_error(tmp_path_factory, suffix, share):
    content = bytearray(COMPRESSIONS[suffix](THREE))
    content[int(share * len(content))] ^= 0x55
    [cause] = errors_among(found_in(tmp_path_factory.getbasetemp() / f"changed{suffix}", content))
    assert "damaged tar" in cause


def test_a_wrong_checksum_is_an_error(tmp_path):
    content = gzip.compress(THREE)
    [cause] = errors_among(found_in(tmp_path / "a.tar.gz", content[:-8] + bytes(4) + content[-4:]))
    assert "CRC" in cause


def test_what_a_shard_cannot_give_is_named(tmp_path):
    content = tar(
        ("lost.png", tarfile.SYMTYPE, "/elsewhere.png"), ("loop.png", tarfile.SYMTYPE, "loop.png"), ("in.tar", THREE)
    )
    assert len(errors_among(found_in(tmp_path / "a.tar", content))) == 3
    assert ".zst is not read" in errors_among(found_in(tmp_path / "a.tar.zst", b"(\xb5/\xfd"))[0]


@each_compression
def test_a_tar_is_known_by_its_content_too(tmp_path, suffix, compress):
    (tmp_path / "notes.gz").write_bytes(gzip.compress(b"no tar"))
    assert len(found_in(tmp_path / "shard-0001", compress(THREE))) == len(list(SourceFinder()(tmp_path))) == 3


def test_a_raw_member_is_refused_as_a_loose_one_is(tmp_path):
    [member] = found_in(tmp_path / "a.tar", tar(("a.NEF", encoded(0, "TIFF"))))
    with pytest.raises(UnreadableImageError, match="RAW"):
        OpenSource(member).decode()


def test_members_of_one_name_are_told_apart_when_they_are_read_again(tmp_path):
    _, second = found_in(tmp_path / "a.tar", tar(("a.png", encoded(0)), ("a.png", encoded(1))))
    assert list(with_content([without_content(second)])) == [second]


def test_a_folder_gives_its_loose_pictures_and_its_shards_and_names_other_archives(tmp_path, caplog):
    (tmp_path / "cover.png").write_bytes(encoded(0))
    (tmp_path / "part.tar").write_bytes(THREE)
    (tmp_path / "part.tar.zst").touch()
    (tmp_path / "more.zip").touch()
    found = list(SourceFinder()(tmp_path))
    assert [type(each) for each in found] == [type(tmp_path), Member, Member, Member, UnreadableImageError]
    assert "more.zip was passed over" in caplog.text


TWENTY = tar(*((f"{number:02}.png", encoded(number)) for number in range(20)))


@each_compression
@pytest.mark.parametrize(("start", "stop"), [(0, None), (5, None), (10, None), (5, 6), (5, 12)])
def test_zeroed_members_are_an_error(tmp_path, suffix, compress, start, stop):
    start_offset = TWENTY.index(b"%02d.png" % start)
    stop_offset = TWENTY.index(b"%02d.png" % stop) if stop else len(TWENTY)
    content = TWENTY[:start_offset] + bytes(stop_offset - start_offset) + TWENTY[stop_offset:]
    *members, error = found_in(tmp_path / f"zeroed{suffix}", compress(content))
    assert len(members) == start
    assert "damaged tar" in error.cause


@pytest.mark.parametrize("blocking_factor", [1, 10, 20, 64, 126, 2048])
def test_record_padding_is_accepted(tmp_path, monkeypatch, blocking_factor):
    monkeypatch.setattr(tarfile, "RECORDSIZE", blocking_factor * tarfile.BLOCKSIZE)
    content = tar(("a.png", encoded(0)))
    found = found_in(tmp_path / "joined.tar", content + THREE + content)
    assert [member.name for member in found] == ["a.png", "0.png", "1.png", "2.png", "a.png"]


def test_second_trailer_of_gnu_concatenation_is_accepted(tmp_path):
    found = found_in(tmp_path / "concatenated.tar", THREE + bytes(tarfile.RECORDSIZE))
    assert [member.name for member in found] == ["0.png", "1.png", "2.png"]
