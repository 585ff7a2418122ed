"""A JPEG file as its segments (ITU-T T.81, annex B), and opening one in spite of odd metadata.

A JPEG codes each block of 8 x 8 samples as 64 coefficients: its mean, and 63 of detail (AC). A sequential file holds
them all in one scan. A progressive one has a scan for each band of coefficients, and may leave their low bits to later
scans.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from PIL import Image

from shamisa.errors import ShamisaError

SIGNATURE = b"\xff\xd8\xff"
"""How a JPEG file starts."""

BAND_BYTES = 3
"""A scan's header ends with its band: the first coefficient, the last, and which of their bits it holds."""

COEFFICIENTS = 64
"""How many a block has."""

_START_OF_IMAGE = b"\xff\xd8"
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = 0xDA
# A frame's marker says how the picture is coded.
_SEQUENTIAL_FRAMES = (0xC0, 0xC1, 0xC9)
_PROGRESSIVE_FRAMES = (0xC2, 0xCA)
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# Within a scan, 0xFF is followed by 0, by a restart marker, 0xD0 to 0xD7, or by another 0xFF as filling.
_END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_MARKER_BYTES = 2
_LENGTH_BYTES = 2
# A frame's payload has the precision, the height, the width and the number of components. Each of those has 3 bytes.
_FIRST_COMPONENT = 6
_BYTES_PER_COMPONENT = 3
# Encoders write about ten, and each is a pass over the whole picture.
_MOST_SCANS = 256

_EXIF = b"Exif\0\0"
# Pillow parses these on opening a file, and may fail at an odd one.
_FRAGILE_METADATA = (_EXIF, b"MPF\0", b"Photoshop")


class Segment(NamedTuple):
    """One part of a JPEG file.

    Attributes:
        marker: The second byte of its marker, which says what it is.
        header: The marker, the length and the payload.
        scan: The coded picture data that follows a scan's header. It is empty for other segments.
    """

    marker: int
    header: bytes
    scan: bytes

    @property
    def payload(self) -> bytes:
        return self.header[_MARKER_BYTES + _LENGTH_BYTES :]

    @property
    def is_scan(self) -> bool:
        return self.marker == _START_OF_SCAN


class Frame(NamedTuple):
    """What a file says of its picture.

    Attributes:
        sampling: By each component's name, how many of its blocks a unit has, across and down.
    """

    height: int
    width: int
    sampling: dict[int, tuple[int, int]]
    is_progressive: bool


def frame_of(segments: Iterable[Segment]) -> Frame | None:
    """The first frame, if there is one of a usual kind."""
    for segment in segments:
        if segment.marker not in (*_SEQUENTIAL_FRAMES, *_PROGRESSIVE_FRAMES):
            continue
        payload = segment.payload
        names = payload[_FIRST_COMPONENT::_BYTES_PER_COMPONENT]
        factors = payload[_FIRST_COMPONENT + 1 :: _BYTES_PER_COMPONENT]
        sampling = {name: divmod(both, 16) for name, both in zip(names, factors, strict=False)}
        height = int.from_bytes(payload[1:3])
        width = int.from_bytes(payload[3:5])
        return Frame(height, width, sampling, segment.marker in _PROGRESSIVE_FRAMES)
    return None


def has_every_scan(segments: Sequence[Segment]) -> bool:
    """Whether each component has had the last bit of all its coefficients."""
    frame = frame_of(segments)
    if frame is None:
        return False
    finished = 0
    for segment in segments:
        if not segment.is_scan or len(segment.payload) <= BAND_BYTES:
            continue
        components = segment.payload[0]
        first, last, bits = segment.payload[-BAND_BYTES:]
        lowest_bit = bits % 16
        if not frame.is_progressive:
            finished += components * COEFFICIENTS
        elif lowest_bit == 0:
            finished += components * (last - first + 1)
    return finished >= COEFFICIENTS * len(frame.sampling)


def split_segments(content: bytes) -> list[Segment]:
    """Up to the first picture's last scan. What follows that, such as a motion photo's video, is not looked at."""
    segments: list[Segment] = []
    for segment in _each_segment(content):
        segments.append(segment)
        if not segment.is_scan:
            continue
        if has_every_scan(segments):
            break
        if sum(each.is_scan for each in segments) > _MOST_SCANS:
            raise ShamisaError(f"over the limit of {_MOST_SCANS} scans in a JPEG")
    return segments


def _each_segment(content: bytes) -> Iterator[Segment]:
    found = _MARKER.search(content, len(_START_OF_IMAGE))
    while found and found[0] != _END_OF_IMAGE:
        _, marker = found[0]
        # The length counts its own two bytes, but not the marker's.
        length = int.from_bytes(content[found.end() : found.end() + _LENGTH_BYTES])
        header_end = found.end() + length
        scan_end = header_end
        if marker == _START_OF_SCAN:
            next_marker = _END_OF_SCAN.search(content, header_end)
            scan_end = next_marker.start() if next_marker else len(content)
        yield Segment(marker, content[found.start() : header_end], content[header_end:scan_end])
        found = _MARKER.search(content, scan_end)


def join_segments(segments: Iterable[Segment]) -> bytes:
    """A file of these segments, with its start and end markers."""
    parts = [segment.header + segment.scan for segment in segments]
    return b"".join([_START_OF_IMAGE, *parts, _END_OF_IMAGE])


def open_jpeg(content: bytes) -> Image.Image:
    """Open a JPEG in spite of odd EXIF or a missing end marker. Its picture data is not checked."""
    segments = split_segments(content)
    kept = [segment for segment in segments if not segment.payload.startswith(_FRAGILE_METADATA)]
    image = Image.open(io.BytesIO(join_segments(kept)), formats=["JPEG"])
    # The orientation is read from it later, where a fault in it does no harm.
    exif = [segment.payload for segment in segments if segment.payload.startswith(_EXIF)]
    if exif:
        image.info["exif"] = exif[0]
    return image
