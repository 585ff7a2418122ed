"""Telling a corrupt JPEG from an odd one. Pillow decodes both in silence, and fills in what is missing with grey."""

import math
import re

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from shamisa.data.images.jpeg import (
    BAND_BYTES,
    COEFFICIENTS,
    Frame,
    Segment,
    frame_of,
    has_every_scan,
    join_segments,
    split_segments,
)
from shamisa.errors import ShamisaError

# Markers.
_HUFFMAN_TABLES = 0xC4
_RESTART_INTERVAL = 0xDD
_FIRST_METADATA = 0xE0
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")

_CMYK_COMPONENTS = 4
_BLOCK_SIDE = 8
_WHOLE_BAND = bytes([0, COEFFICIENTS - 1, 0])

# A Huffman table has one byte for its class and number, 16 that count its codes by their length, and its symbols.
_CODE_COUNTS = slice(1, 17)
_FIRST_SYMBOL = 17
_AC_CLASS = 0x10
_LOW_HALF = 0x0F

_PADDING = b"\0\xff"
# Some encoders leave a few bytes before a restart marker. Picture data that has slipped is more.
_MOST_STRAY_BYTES = 16
_RUN_OF_ZEROS = bytes(64)
_ZEROED_SECTOR = bytes(256)
_START_OF_VIDEO = re.compile(rb"\0\0\0.ftyp", re.DOTALL)
_ZEROED = "part of its data has been replaced by zeros"

# What libjpeg says.
_LEFT_OVER = re.compile(r"(?P<count>\d+) extraneous bytes before marker (?P<marker>0x..)")
_END_MARKER = "0xd9"
_UNSUPPORTED = re.compile("subsampling|color conversion|precision")


def refuse_corrupt(content: bytes) -> None:
    """Raise a :class:`ShamisaError` if a JPEG file has lost some of its picture data."""
    segments = split_segments(content)
    frame = frame_of(segments)
    if frame is None:  # Pillow reads or refuses the rarer kinds.
        return
    if _first_complaint(segments, frame):
        segments = _without_spare_data(segments, frame)
    _refuse_silent_damage(segments, frame)


def decode_if_ordinary(content: bytes, size: tuple[int, int]) -> NDArray[np.uint8] | None:
    """Decode a JPEG to RGB, ``(H, W, 3)``, and check it in the same pass, as :func:`refuse_corrupt` does.

    It gives None if libjpeg has anything to say, which may be harmless, or if the picture's width and height are
    not ``size``.
    """
    segments = split_segments(content)
    frame = frame_of(segments)
    if frame is None or (frame.width, frame.height) != size:
        return None
    try:
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(join_segments(segments), "RGB", strict=True)
    except ValueError:
        return None
    _refuse_silent_damage(segments, frame)
    return pixels


def _refuse_silent_damage(segments: list[Segment], frame: Frame) -> None:
    if _has_zeroed_sector(segments, frame):
        raise _corrupt(_ZEROED)
    if not has_every_scan(segments):
        raise _corrupt("its last passes are missing")


def _corrupt(complaint: str) -> ShamisaError:
    return ShamisaError(f"corrupt or truncated: {complaint.removeprefix('Corrupt JPEG data: ')}")


def _without_spare_data(segments: list[Segment], frame: Frame) -> list[Segment]:
    """Drop what each scan holds beyond the picture, such as rows that the header does not count. Damage is raised."""
    checked: list[Segment] = []
    interval = 0
    for segment in segments:
        if segment.marker == _RESTART_INTERVAL:
            interval = int.from_bytes(segment.payload)
        if segment.is_scan:
            restarts = math.ceil(_count_units(segment, frame) / interval) - 1 if interval else 0
            segment = segment._replace(scan=_up_to_a_spare_restart(segment.scan, restarts))
            segment = segment._replace(scan=_used_part(segment.scan, _first_complaint([*checked, segment], frame)))
        checked.append(segment)
    return checked


def _up_to_a_spare_restart(scan: bytes, needed: int) -> bytes:
    scan, *_ = _START_OF_VIDEO.split(scan, maxsplit=1)
    restarts = [found.start() for found in _RESTART.finditer(scan)]
    if len(restarts) < needed:
        raise _corrupt("part of its data is missing")
    return scan[: restarts[needed]] if len(restarts) > needed else scan


def _used_part(scan: bytes, complaint: str) -> bytes:
    """The part of a scan that the picture needs, given what libjpeg says of a file that ends with it."""
    if not complaint:
        return scan
    left_over = _LEFT_OVER.search(complaint)
    if not left_over:
        raise _corrupt(complaint)
    count = int(left_over["count"])
    if left_over["marker"] == _END_MARKER:
        # libjpeg does not count the filling before a marker.
        scan = scan.rstrip(b"\xff")[:-count]
    elif count > _MOST_STRAY_BYTES:
        raise _corrupt(complaint)
    # Zeros decode as many short blocks, so the picture ends early and leaves real data over.
    if _RUN_OF_ZEROS in scan:
        raise _corrupt(_ZEROED)
    return scan


def _count_units(scan: Segment, frame: Frame) -> int:
    """How many units a scan codes. One is a block, or in a scan of several components all blocks of one area."""
    most_across = max([1, *(across for across, _ in frame.sampling.values())])
    most_down = max([1, *(down for _, down in frame.sampling.values())])
    components, first_name, *_ = scan.payload.ljust(2, b"\0")
    across, down = frame.sampling.get(first_name, (1, 1)) if components == 1 else (1, 1)
    columns = math.ceil(frame.width * across / (_BLOCK_SIDE * most_across))
    rows = math.ceil(frame.height * down / (_BLOCK_SIDE * most_down))
    return columns * rows


def _first_complaint(segments: list[Segment], frame: Frame) -> str:
    """libjpeg's first warning. It tells of no other, so whatever draws a harmless one is left out or put right."""
    needed = [segment for segment in segments if segment.marker < _FIRST_METADATA]
    if not frame.is_progressive:
        needed = list(map(_with_whole_band, needed))
    # Grey at the smallest size is the quickest to decode, and libjpeg still reads all the data.
    colors = "CMYK" if len(frame.sampling) == _CMYK_COMPONENTS else "GRAY"
    try:
        simplejpeg.decode_jpeg(join_segments(needed), colors, min_height=1, min_width=1)
    except ValueError as error:
        # Pillow may decode the kinds that this binding does not take.
        return "" if _UNSUPPORTED.search(str(error)) else str(error)
    return ""


def _with_whole_band(segment: Segment) -> Segment:
    """A sequential scan holds every coefficient, but some encoders leave its band blank."""
    if not segment.is_scan:
        return segment
    return segment._replace(header=segment.header[:-BAND_BYTES] + _WHOLE_BAND)


def _has_zeroed_sector(segments: list[Segment], frame: Frame) -> bool:
    """Zeros may happen to stand for as many blocks as were lost, and libjpeg then sees nothing wrong.

    They repeat a table's first symbol. Only if that ends a block can a picture, a plain one, really be coded so.
    """
    first_symbols: dict[int, int] = {}
    for segment in segments:
        if segment.marker == _HUFFMAN_TABLES:
            first_symbols |= _first_symbols(segment.payload)
        if _ZEROED_SECTOR not in segment.scan.rstrip(_PADDING):
            continue
        if frame.is_progressive and _holds_only_means(segment):
            continue
        symbols = [first_symbols.get(table, 0) for table in _ac_tables(segment)]
        # The low half of a symbol is the size of a coefficient. One that ends a block has none.
        if any(symbol & _LOW_HALF for symbol in symbols):
            return True
    return False


def _first_symbols(tables: bytes) -> dict[int, int]:
    """The symbol that zero bits stand for in each Huffman table, by the table's class and number."""
    symbols = {}
    while len(tables) > _FIRST_SYMBOL:
        class_and_number = tables[0]
        symbols[class_and_number] = tables[_FIRST_SYMBOL]
        symbol_count = sum(tables[_CODE_COUNTS])
        tables = tables[_FIRST_SYMBOL + symbol_count :]
    return symbols


def _holds_only_means(scan: Segment) -> bool:
    _, last_coefficient, _ = scan.header[-BAND_BYTES:]
    return last_coefficient == 0


def _ac_tables(scan: Segment) -> list[int]:
    """The class and number of the table that codes the detail of each component in a scan."""
    # After their count, each component has two bytes: its name, and the numbers of its two tables.
    components = scan.payload[1:-BAND_BYTES]
    table_numbers = components[1::2]
    return [_AC_CLASS | (numbers & _LOW_HALF) for numbers in table_numbers]
