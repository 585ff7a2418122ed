"""Every entry of a tar file. tarfile stops in silence at a spoiled header, and at the first of several joined tars."""

import tarfile
from collections.abc import Iterator
from typing import Any

_EMPTY_BLOCK = bytes(tarfile.BLOCKSIZE)
# A tar ends with two empty blocks, and is then filled up to a record, which is usually 20 blocks.
_BLOCKS_AT_THE_END = 2
_DEFAULT_BLOCKING_FACTOR = 20
# Blocks per record: the defaults of tar and cpio, the traditional tape size, and powers of two up to 1 MiB.
_BLOCKING_FACTORS = (_DEFAULT_BLOCKING_FACTOR, 10, 126, *(2**exponent for exponent in range(12)))
_MOST_EMPTY_BLOCKS = _BLOCKS_AT_THE_END + max(_BLOCKING_FACTORS) + _DEFAULT_BLOCKING_FACTOR


def entries_of(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the entries of a newly opened file, and read it to its end, where a compressed one has its checksum.

    Raises:
        tarfile.ReadError: If a header is spoiled or zeroed, or the file is cut.
    """
    if first := archive.next():
        yield first
    archive_start = 0
    while True:
        entries_end = archive.offset
        has_more = _move_to_a_header(archive)
        if archive.offset > entries_end or not has_more:
            if not _is_valid_trailer(entries_end - archive_start, archive.offset - entries_end, has_more=has_more):
                raise _stopped_by("a zeroed header", entries_end)
            archive_start = archive.offset
        if not has_more:
            return
        entry = archive.next()
        if entry is None:
            raise _stopped_by("a spoiled header", archive.offset)
        # tarfile would keep every entry that it has seen.
        archive.members.clear()  # type: ignore[attr-defined]
        yield entry


def _move_to_a_header(archive: tarfile.TarFile) -> bool:
    """Pass over the zeros that end a tar, and say whether anything follows. It never seeks back, which is slow."""
    stream: Any = archive.fileobj
    start = archive.offset
    stream.seek(start)
    empty_blocks = 0
    # A header starts with a name.
    while stream.peek(1).startswith(b"\0"):
        block = stream.read(tarfile.BLOCKSIZE)
        if not _EMPTY_BLOCK.startswith(block) or empty_blocks > _MOST_EMPTY_BLOCKS:
            raise _stopped_by("a zeroed header", start)
        empty_blocks += 1
    has_more = bool(stream.peek(1))
    if not has_more and not empty_blocks:
        raise tarfile.ReadError("it stops short of its end")
    archive.offset = stream.tell()
    return has_more


def _is_valid_trailer(entry_bytes: int, zero_bytes: int, *, has_more: bool) -> bool:
    """Return whether ``zero_bytes`` zeros are the end marker and record padding for ``entry_bytes`` of entries.

    Any other run of zeros has overwritten members. ``has_more`` is whether a header follows the zeros.
    """
    marker_bytes = _BLOCKS_AT_THE_END * tarfile.BLOCKSIZE
    record_sizes = [factor * tarfile.BLOCKSIZE for factor in _BLOCKING_FACTORS]
    trailer_sizes = {marker_bytes + -(entry_bytes + marker_bytes) % record_size for record_size in record_sizes}
    if zero_bytes < marker_bytes:
        return not has_more
    # `tar --concatenate`, or `cat` with an empty archive, leaves two trailers in a row.
    default_record_size = _DEFAULT_BLOCKING_FACTOR * tarfile.BLOCKSIZE
    max_trailer_size = marker_bytes + default_record_size - tarfile.BLOCKSIZE
    is_record_aligned = (entry_bytes + zero_bytes) % default_record_size == 0
    return zero_bytes in trailer_sizes or (is_record_aligned and zero_bytes <= 2 * max_trailer_size)


def _stopped_by(what: str, place: int) -> tarfile.ReadError:
    return tarfile.ReadError(f"it has {what} at byte {place}, and nothing after that was read")
