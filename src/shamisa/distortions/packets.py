"""What lost packets do to a picture. Each spoils part of one strip of rows, on the grid of a codec's blocks."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from shamisa.distortions.sampling import grid_coordinate
from shamisa.distortions.tensors import uniform

MOST_PACKETS = 9

_BLOCK = 8
_STRIP_ROWS = 64
_BLANK_SIDE = 32
_LONGEST_SHIFT = 40
_TINT_RANGE = 0.3
_RIPPLE_GRID = (4, 4)
_NUMBERS_PER_PACKET = 8
# A packet's kind is uniform in [0, 1). Below each bound it is of that sort, and above the last it is a blank patch.
_TINTED_BAND = 0.25
_BAND = 0.35
_RIPPLE = 0.7


class _Packet(NamedTuple):
    """One packet of each image.

    Attributes:
        top: The strip's first row. It and the next four are ``(B, 1, 1, 1)``.
        left: A patch's first column.
        tall: Uniform in [0, 1); sets a band's height.
        wide: Uniform in [0, 1); sets a band's shift or a ripple's width.
        kind: Uniform in [0, 1).
        tint: An offset for each channel, ``(B, 3, 1, 1)``.
        ripples: Normal noise, ``(B, 1, 4, 4)``.
    """

    top: Tensor
    left: Tensor
    tall: Tensor
    wide: Tensor
    kind: Tensor
    tint: Tensor
    ripples: Tensor


def lose_packets(images: Tensor, count: Tensor, generator: Generator) -> Tensor:
    """Spoil ``(B, 3, H, W)`` with a whole number of packets each, ``(B, 1, 1, 1)``, up to ``MOST_PACKETS``."""
    height, width = images.shape[-2:]
    strip_rows = torch.arange(_STRIP_ROWS, device=images.device)[:, None]
    # With room below, a strip may start in any row.
    padded = F.pad(images, (0, 0, 0, _STRIP_ROWS))
    for number, packet in enumerate(_draw_packets(images, count, generator)):
        rows = (packet.top + strip_rows).expand(-1, 3, -1, width)
        strip = padded.gather(2, rows)
        spoiled = _spoil(strip, packet, rows_left=height - packet.top)
        padded = padded.scatter(2, rows, torch.where(number < count, spoiled, strip))
    return padded[..., :height, :]


def _draw_packets(images: Tensor, count: Tensor, generator: Generator) -> list[_Packet]:
    if len(images) == 1 and images.is_cpu and generator.device.type == "cpu":
        numbers, ripples = _draw_what_is_used(int(count), generator)
    else:
        numbers, ripples = _draw_the_most(images, generator)
    height, width = images.shape[-2:]
    packets = []
    for drawn, ripple in zip(numbers[..., None, None], ripples, strict=True):
        top, left, tall, wide, kind, tint = drawn.split([1, 1, 1, 1, 1, 3], dim=1)
        offset = _TINT_RANGE * (tint - 0.5)
        packets.append(
            _Packet(_on_the_grid(top * height), _on_the_grid(left * width), tall, wide, kind, offset, ripple)
        )
    return packets


def _draw_what_is_used(count: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """For one image on the CPU. Seeded label-free models depend on the number and order of these draws."""
    numbers = torch.rand(count, 1, _NUMBERS_PER_PACKET, generator=generator)
    ripples = torch.zeros(count, 1, 1, *_RIPPLE_GRID)
    for kind, ripple in zip(numbers[:, 0, 4].tolist(), ripples, strict=True):
        if _BAND <= kind < _RIPPLE:
            ripple.normal_(generator=generator)
    return numbers, ripples


def _draw_the_most(images: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """The same draws at any severity, so that none is read and no image's damage depends on another's."""
    numbers = uniform((MOST_PACKETS, len(images), _NUMBERS_PER_PACKET), generator, images)
    ripples = torch.randn(MOST_PACKETS, len(images), 1, *_RIPPLE_GRID, generator=generator, device=generator.device)
    return numbers, ripples.to(images.device, non_blocking=True)


def _on_the_grid(position: Tensor) -> Tensor:
    return position.long() // _BLOCK * _BLOCK


def _spoil(strip: Tensor, packet: _Packet, *, rows_left: Tensor) -> Tensor:
    """Damage ``(B, 3, 64, W)``, of which only the first ``rows_left`` rows lie in the image."""
    y = torch.arange(_STRIP_ROWS, device=strip.device)[:, None]
    x = torch.arange(strip.shape[-1], device=strip.device)
    patched = torch.where(
        packet.kind < _RIPPLE,
        _rippled(strip, packet, y, x - packet.left, rows_left),
        _blanked(strip, packet, y, x - packet.left, rows_left),
    )
    return torch.where(packet.kind < _BAND, _shifted(strip, packet, y, x), patched)


def _shifted(strip: Tensor, packet: _Packet, y: Tensor, x: Tensor) -> Tensor:
    """A band of one to eight blocks, rolled sideways and mostly discoloured."""
    band_height = _BLOCK * (1 + (8 * packet.tall * packet.tall).long())
    shift = (_LONGEST_SHIFT * packet.wide).long()
    columns = (x - shift) % strip.shape[-1]
    band = strip.gather(3, columns.expand_as(strip)) + packet.tint * (packet.kind < _TINTED_BAND)
    return torch.where(y < band_height, band, strip)


def _rippled(strip: Tensor, packet: _Packet, y: Tensor, x: Tensor, rows_left: Tensor) -> Tensor:
    """Smooth noise over two to eleven blocks' width, which fades towards its edges."""
    full_width = _BLOCK * (2 + (10 * packet.wide).long())
    width = torch.minimum(full_width, strip.shape[-1] - packet.left)
    height = rows_left.clamp(max=_STRIP_ROWS)
    across = grid_coordinate(x, width)
    down = grid_coordinate(y, height)
    grid = torch.stack(torch.broadcast_tensors(across, down), dim=-1)[:, 0]
    waves = F.grid_sample(packet.ripples, grid, mode="bicubic", padding_mode="border", align_corners=False)
    strength = 2 * packet.tint.abs().mean(1, keepdim=True)
    window = _hann_window(y, height) * _hann_window(x, width)
    return strip + strength * window * waves


def _hann_window(position: Tensor, length: Tensor) -> Tensor:
    """Zero outside its length. As in torch, a window of one sample is 1."""
    bell = 0.5 - 0.5 * torch.cos(2 * torch.pi * position / (length - 1).clamp(min=1))
    inside = (position >= 0) & (position < length)
    return torch.where(length > 1, bell, 1) * inside


def _blanked(strip: Tensor, packet: _Packet, y: Tensor, x: Tensor, rows_left: Tensor) -> Tensor:
    """A square of its own mean colour, made lighter or darker."""
    inside = (y < rows_left.clamp(max=_BLANK_SIDE)) & (x >= 0) & (x < _BLANK_SIDE)
    mean = (strip * inside).sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True)
    return torch.where(inside, mean + 2 * packet.tint[:, :1], strip)
