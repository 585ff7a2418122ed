"""Telling a corrupt HEIC (ISO/IEC 23008-12) from a whole one. libheif fills in the tiles that it cannot decode.

The file is a tree of boxes. Under ``meta``, ``iinf`` gives each item's type, and ``iloc`` says where its bytes are.
"""

import io
from collections.abc import Iterator

from shamisa.data.images.boxes import iterate_boxes
from shamisa.errors import ShamisaError

_CODED_PICTURE = b"hvc1"
# HEVC never has three zero bytes in a row within its data.
_ZEROED_SECTOR = bytes(256)
_IN_THIS_FILE = 0


class _Fields(io.BytesIO):
    """Reads a box's numbers one after another."""

    def number(self, length: int) -> int:
        field = self.read(length)
        if len(field) < length:
            raise ShamisaError("corrupt or truncated: its header is incomplete")
        return int.from_bytes(field)

    def version(self) -> int:
        """Read the version, and pass over the flags that follow it."""
        return self.number(4) >> 24


def refuse_corrupt_heic(content: bytes) -> None:
    """Raise a :class:`ShamisaError` if a part of a file's coded pictures is cut off or zeroed."""
    meta = next((payload for kind, payload in iterate_boxes(content) if kind == b"meta"), b"")
    # It starts with a version and flags.
    boxes = dict(iterate_boxes(meta[4:]))
    if not {b"iinf", b"iloc"} <= boxes.keys():
        return
    pictures = set(_coded_items(boxes[b"iinf"]))
    for item, start, end in _extents(boxes[b"iloc"]):
        if item not in pictures:
            continue
        if end > len(content):
            raise ShamisaError("corrupt or truncated: the end of its picture data is missing")
        if content.find(_ZEROED_SECTOR, start, end) >= 0:
            raise ShamisaError("corrupt or truncated: part of its data has been replaced by zeros")


def _coded_items(iinf: bytes) -> Iterator[int]:
    fields = _Fields(iinf)
    fields.number(2 if fields.version() == 0 else 4)  # The number of entries.
    for _, payload in iterate_boxes(fields.read()):
        entry = _Fields(payload)
        item = entry.number(4 if entry.version() > 2 else 2)
        entry.number(2)  # Its protection.
        if entry.read(4) == _CODED_PICTURE:
            yield item


def _extents(iloc: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield an item's number, and where a run of its bytes starts and ends in the file."""
    fields = _Fields(iloc)
    version = fields.version()
    offset_bytes, length_bytes = divmod(fields.number(1), 16)
    base_bytes, index_bytes = divmod(fields.number(1), 16)
    item_bytes = 2 if version < 2 else 4
    for _ in range(fields.number(item_bytes)):
        item = fields.number(item_bytes)
        method = fields.number(2) % 16 if version else _IN_THIS_FILE
        file = fields.number(2)
        base = fields.number(base_bytes)
        for _ in range(fields.number(2)):
            fields.number(index_bytes if version else 0)
            start = base + fields.number(offset_bytes)
            end = start + fields.number(length_bytes)
            if method == file == _IN_THIS_FILE:
                yield item, start, end
