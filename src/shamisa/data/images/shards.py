"""Images inside tar files, as WebDataset writes them. Nothing is unpacked."""

import contextlib
import functools
import lzma
import os
import posixpath
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from shamisa.data.images.folders import IMAGE_SUFFIXES, head_of, is_passed_over
from shamisa.data.images.formats import HEAD_BYTES, starts_as_an_image
from shamisa.data.images.raw import is_named_raw
from shamisa.data.images.raw_pairs import RENDITION_SUFFIXES, Rendition, is_same_exposure, read_rendition
from shamisa.data.images.reading import UnreadableImageError, cause_of
from shamisa.data.images.tar_entries import entries_of

MAX_MEMBER_BYTES = 2**30

_READ_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tbz2", ".tar.xz", ".txz", ".tar.lzma")
_UNREAD_SUFFIXES = (".tar.zst", ".tar.zstd", ".tzst", ".tar.lz4", ".tar.lz", ".tar.lzo", ".tar.br", ".tar.z")
_TAR_SIGNATURE = b"ustar"
_TAR_SIGNATURE_AT = 257
# How gzip, bzip2 and xz start.
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError)
# As in Linux. More are a loop.
_MOST_LINKS_IN_A_ROW = 40


class Member(NamedTuple):
    """One image of a tar shard. As text, it is the path that the image would have if the shard were a folder.

    Attributes:
        shard: The tar file.
        name: The image's path within it.
        content: Its encoded bytes. They are empty in a member that comes back with a result.
        repeat: How many earlier images of the shard have the same name.

    Example:
        >>> print(Member(Path("0.tar"), "cats/1.jpg"))
        0.tar/cats/1.jpg
    """

    shard: Path
    name: str
    content: bytes = b""
    repeat: int = 0

    def __str__(self) -> str:
        return f"{self.shard}/{self.name}"


# Where one picture comes from.
Source = str | os.PathLike[str] | Member

_Found = Member | UnreadableImageError


def is_named_as_shard(name: str) -> bool:
    """Whether a file's name is a tar's, with a compression that we can read or with another."""
    return name.lower().endswith(_READ_SUFFIXES + _UNREAD_SUFFIXES)


def is_shard(path: Path) -> bool:
    """Whether a file is a tar, by its name or, unless that is an image's, by its content."""
    if is_named_as_shard(path.name):
        return True
    if _has_image_suffix(path.name) or not os.path.isfile(path):  # noqa: PTH113 (Path.is_file may raise)
        return False
    head = head_of(path)
    if not head.startswith(_COMPRESSED):
        return head.startswith(_TAR_SIGNATURE, _TAR_SIGNATURE_AT)
    try:
        return tarfile.is_tarfile(path)
    except _DAMAGE:
        return False


def without_content(source: Source) -> Source:
    """Return what names a source, without a member's bytes."""
    return source._replace(content=b"") if isinstance(source, Member) else source


def with_content(sources: Iterable[Source]) -> Iterator[Source]:
    """Yield the files, and then the members read again, with one pass over each of their shards."""
    members = set()
    for source in sources:
        if isinstance(source, Member):
            members.add(source)
        else:
            yield source
    for shard in sorted({member.shard for member in members}):
        for found in read_shard(shard):
            if isinstance(found, Member) and without_content(found) in members:
                yield found


def read_shard(shard: Path) -> Iterator[_Found]:
    """Yield the images that the unpacked shard would hold, in their order, with links last. Damage gives an error."""
    if shard.name.lower().endswith(_UNREAD_SUFFIXES):
        yield UnreadableImageError(shard, f"a tar with the compression {shard.suffix} is not read; decompress it first")
        return
    repeats: Counter[str] = Counter()
    # A RAW file may precede its JPEG. Only a shard that holds a RAW file pays for the additional passes.
    get_renditions = functools.cache(functools.partial(_read_renditions, shard))
    try:
        for found in _files_and_links(shard):
            if isinstance(found, Member):
                renditions = get_renditions().get(_get_stem(found), []) if is_named_raw(Path(found.name)) else []
                if any(is_same_exposure(found.content, rendition) for rendition in renditions):
                    continue
                found = found._replace(repeat=repeats[found.name])
                repeats[found.name] += 1
            yield found
    except _DAMAGE as error:
        # The system's errors have a number. Those of gzip and bzip2 are OSErrors too, with none.
        is_damage = getattr(error, "errno", None) is None
        cause = cause_of(error).removesuffix(":")
        yield UnreadableImageError(shard, f"a damaged tar file: {cause}" if is_damage else cause)


def _read_renditions(shard: Path) -> dict[str, list[Rendition]]:
    """Return the JPEG and HEIC members that share their stem with a RAW member, by that stem."""
    raw_stems = {_get_stem(member) for member in _iterate_members(shard) if is_named_raw(Path(member.name))}
    renditions: dict[str, list[Rendition]] = {}
    for member in _iterate_members(shard):
        if member.name.lower().endswith(RENDITION_SUFFIXES) and _get_stem(member) in raw_stems:
            renditions.setdefault(_get_stem(member), []).append(read_rendition(member.content))
    return renditions


def _iterate_members(shard: Path) -> Iterator[Member]:
    """Yield the members that precede any corruption, which :func:`read_shard` reports."""
    with contextlib.suppress(*_DAMAGE):
        yield from (found for found in _files_and_links(shard) if isinstance(found, Member))


def _get_stem(member: Member) -> str:
    return posixpath.splitext(_plain(member.name))[0]


def _files_and_links(shard: Path) -> Iterator[_Found]:
    """A compressed tar cannot be read backwards quickly, so what links point to is fetched in a second pass."""
    # Each name leads to a file's place in the tar, or to another name.
    targets: dict[str, int | str] = {}
    links: list[tuple[str, int | str]] = []
    with tarfile.open(shard) as archive:
        for entry in entries_of(archive):
            target = _target_of(entry, targets)
            targets[_plain(entry.name)] = target
            if entry.isfile():
                yield from _members(archive, entry, shard, [entry.name])
            elif entry.islnk() or entry.issym():
                links.append((entry.name, target))

    names_by_place: dict[int, list[str]] = {}
    for name, target in links:
        for _ in range(_MOST_LINKS_IN_A_ROW):
            if isinstance(target, str):
                target = targets.get(target, target)
        if isinstance(target, int):
            names_by_place.setdefault(target, []).append(name)
        elif _has_image_suffix(name) and not _is_hidden(name):
            yield UnreadableImageError(str(Member(shard, name)), "a link to a file that the shard does not hold")
    if not names_by_place:
        return
    with tarfile.open(shard) as archive:
        for entry in entries_of(archive):
            yield from _members(archive, entry, shard, names_by_place.get(entry.offset, []))


def _target_of(entry: tarfile.TarInfo, earlier: dict[str, int | str]) -> int | str:
    if entry.issym():
        return _plain(posixpath.join(posixpath.dirname(entry.name), entry.linkname))
    if entry.islnk():
        return earlier.get(_plain(entry.linkname), _plain(entry.linkname))
    return entry.offset if entry.isfile() else ""


def _members(archive: tarfile.TarFile, entry: tarfile.TarInfo, shard: Path, names: list[str]) -> Iterator[_Found]:
    """Yield a file under each of the names by which a folder would count it as an image."""
    names = [name for name in names if not _is_hidden(name)]
    stream = archive.extractfile(entry) if names else None
    if stream is None:
        return
    for name in filter(is_named_as_shard, names):
        yield UnreadableImageError(str(Member(shard, name)), "a tar within a tar is not read; unpack the outer one")
    head = stream.read(HEAD_BYTES)
    names = [name for name in names if _has_image_suffix(name) or starts_as_an_image(head)]
    if entry.size > MAX_MEMBER_BYTES:
        for name in names:
            yield UnreadableImageError(str(Member(shard, name)), "over the limit of 1 GB for a member")
    elif names:
        content = head + stream.read()
        for name in names:
            yield Member(shard, name, content)


def _plain(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _is_hidden(name: str) -> bool:
    return any(is_passed_over(part) for part in PurePosixPath(name).parts if part != "..")


def _has_image_suffix(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES
