"""The box structure that HEIF and JPEG 2000 files share."""

from collections.abc import Iterator

_HEADER_BYTES = 8
# Values of a box's size field: a 64-bit size follows the header, or the box extends to the end of its parent.
_LONG_SIZE = 1
_TO_THE_END = 0


def iterate_boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each box's type and payload."""
    start = 0
    while start + _HEADER_BYTES <= len(content):
        size = int.from_bytes(content[start : start + 4])
        payload = start + _HEADER_BYTES
        if size == _LONG_SIZE:
            size = int.from_bytes(content[payload : payload + 8])
            payload += 8
        end = len(content) if size == _TO_THE_END else start + size
        yield content[start + 4 : start + _HEADER_BYTES], content[payload:end]
        start = max(end, payload)
