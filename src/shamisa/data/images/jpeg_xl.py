"""JPEG XL. The decoder gives bare samples, so their number and meaning are read from the header (ISO/IEC 18181-1).

The header is a stream of bits. Its fields have no names or lengths, so each must be read to reach the next.
"""

import re
from typing import NamedTuple

from shamisa.data.images.color import BT709_PRIMARIES, DCI_P3_PRIMARIES, DISPLAY_P3_PRIMARIES, ColorCodes
from shamisa.data.images.deep import without_white
from shamisa.errors import ShamisaError

SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
"""How a JPEG XL file starts: as a bare codestream, or as a container of boxes."""

# The codestream's signature: at the start, in a box of its own, in one with a 64-bit size, or in the first of several.
_CODESTREAM = re.compile(rb"\A\xff\x0a|jxlc\xff\x0a|jxlc.{8}\xff\x0a|jxlp.{4}\xff\x0a", re.DOTALL)
_HEADER_WITHIN_BYTES = 4096


class _Coded(NamedTuple):
    """A number that is stored as its distance from ``offset``."""

    offset: int
    bits: int


# A numeric field starts with two bits, which choose one of four constants or ways to store it.
_Field = tuple[int | _Coded, ...]

_ENUM = (0, 1, _Coded(2, 4), _Coded(18, 6))
_SIDE = (_Coded(1, 9), _Coded(1, 13), _Coded(1, 18), _Coded(1, 30))
_BITS_PER_SAMPLE = (8, 10, 12, _Coded(1, 6))
_EXTRA_CHANNELS = (0, 1, _Coded(2, 4), _Coded(1, 12))
_CHANNEL_SHRINKAGE = (0, 3, 4, _Coded(1, 3))
_CHANNEL_NAME_BYTES = (0, _Coded(0, 4), _Coded(16, 5), _Coded(48, 10))
_PREVIEW_SIDE = (_Coded(1, 6), _Coded(65, 8), _Coded(321, 10), _Coded(1345, 12))
_PREVIEW_SIDE_IN_BLOCKS = (16, 32, _Coded(1, 5), _Coded(33, 9))
_TICK_RATE_NUMERATOR = (100, 1000, _Coded(1, 10), _Coded(1, 30))
_TICK_RATE_DENOMINATOR = (1, 1001, _Coded(1, 8), _Coded(1, 10))
_LOOPS = (0, _Coded(0, 3), _Coded(0, 16), _Coded(0, 32))

_BLOCK_SIDE = 8
_BLOCK_COUNT_BITS = 5
_ORIENTATION_BITS = 3
_RATIO_BITS = 3
# Width to height. The code 0 says that the width is given.
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_GAMMA_BITS = 24
_GAMMA_OF_ONE = 1e7

_DEFAULT_BITS_PER_SAMPLE = 8
_ALPHA_CHANNEL = 0
_RGB_SPACE = 0
_GREY_SPACE = 1
_D65_WHITE = 1
_CUSTOM_PRIMARIES = 2


class Header(NamedTuple):
    """What a JPEG XL file says of its picture.

    Attributes:
        pixels: Its height times its width.
        bits: The depth of a sample.
        color: None where it is given in a way that the decoder does not hand over.
        is_premultiplied: Whether the colours have been multiplied by alpha.
    """

    pixels: int
    bits: int
    color: ColorCodes | None
    is_premultiplied: bool = False


class _BitStream:
    """Reads each byte from its lowest bit up. Past the end it gives zeros."""

    def __init__(self, content: bytes) -> None:
        self._rest = int.from_bytes(content, "little")

    def take(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value

    def flag(self) -> bool:
        return self.take(1) == 1

    def number(self, field: _Field) -> int:
        choice = field[self.take(2)]
        if isinstance(choice, int):
            return choice
        return choice.offset + self.take(choice.bits)


def read_header(content: bytes) -> Header:
    """Read a file's header without decoding its picture."""
    signature = _CODESTREAM.search(content)
    if not signature:
        raise ShamisaError("a damaged JPEG XL file")
    stream = _BitStream(content[signature.end() : signature.end() + _HEADER_WITHIN_BYTES])

    pixels = _read_area(stream)
    all_is_default = stream.flag()
    if all_is_default:
        return Header(pixels, _DEFAULT_BITS_PER_SAMPLE, ColorCodes())
    has_display_fields = stream.flag()
    if has_display_fields:
        _skip_display_fields(stream)
    bits = _read_depth(stream)
    stream.flag()  # Whether buffers of 16 bits suffice to decode it.
    premultiplied = [_is_premultiplied_alpha(stream) for _ in range(stream.number(_EXTRA_CHANNELS))]
    stream.flag()  # Whether it is stored in the codec's own colour space.
    return Header(pixels, bits, _read_color(stream), any(premultiplied))


def _read_area(stream: _BitStream) -> int:
    in_blocks = stream.flag()
    height = _read_side(stream, in_blocks=in_blocks)
    ratio = stream.take(_RATIO_BITS)
    if ratio in _RATIOS:
        across, down = _RATIOS[ratio]
        width = height * across // down
    else:
        width = _read_side(stream, in_blocks=in_blocks)
    return height * width


def _read_side(stream: _BitStream, *, in_blocks: bool) -> int:
    if in_blocks:
        return _BLOCK_SIDE * (stream.take(_BLOCK_COUNT_BITS) + 1)
    return stream.number(_SIDE)


def _read_depth(stream: _BitStream) -> int:
    is_float = stream.flag()
    if is_float:
        raise without_white("floating-point")
    return stream.number(_BITS_PER_SAMPLE)


def _skip_display_fields(stream: _BitStream) -> None:
    stream.take(_ORIENTATION_BITS)
    has_size_to_show_at = stream.flag()
    if has_size_to_show_at:
        _read_area(stream)
    has_preview = stream.flag()
    if has_preview:
        _skip_preview_size(stream)
    is_animated = stream.flag()
    if is_animated:
        stream.number(_TICK_RATE_NUMERATOR)
        stream.number(_TICK_RATE_DENOMINATOR)
        stream.number(_LOOPS)
        stream.flag()  # Whether the frames have time codes.


def _skip_preview_size(stream: _BitStream) -> None:
    in_blocks = stream.flag()
    side = _PREVIEW_SIDE_IN_BLOCKS if in_blocks else _PREVIEW_SIDE
    stream.number(side)
    if stream.take(_RATIO_BITS) not in _RATIOS:
        stream.number(side)


def _is_premultiplied_alpha(stream: _BitStream) -> bool:
    """Read the description of one extra channel."""
    is_plain_alpha = stream.flag()
    if is_plain_alpha:
        return False
    if stream.number(_ENUM) != _ALPHA_CHANNEL:
        raise ShamisaError("a JPEG XL with channels beyond colour and alpha cannot be read; save it as PNG")
    _read_depth(stream)
    stream.number(_CHANNEL_SHRINKAGE)
    name_bytes = stream.number(_CHANNEL_NAME_BYTES)
    stream.take(8 * name_bytes)
    return stream.flag()


def _read_color(stream: _BitStream) -> ColorCodes | None:
    is_srgb = stream.flag()
    if is_srgb:
        return ColorCodes()
    has_profile = stream.flag()
    space = stream.number(_ENUM)
    if has_profile or space not in (_RGB_SPACE, _GREY_SPACE):
        return None
    if stream.number(_ENUM) != _D65_WHITE:
        return None

    primaries = BT709_PRIMARIES if space == _GREY_SPACE else stream.number(_ENUM)
    if primaries == _CUSTOM_PRIMARIES:
        return None
    # JPEG XL's code for P3 leaves the white open, and that is D65 here.
    if primaries == DCI_P3_PRIMARIES:
        primaries = DISPLAY_P3_PRIMARIES
    return ColorCodes(primaries, _read_transfer(stream))


def _read_transfer(stream: _BitStream) -> int | float:
    """A code of ITU-T H.273, or the exponent of a plain power curve."""
    has_gamma = stream.flag()
    if has_gamma:
        return _GAMMA_OF_ONE / max(1, stream.take(_GAMMA_BITS))
    return stream.number(_ENUM)
