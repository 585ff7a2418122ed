"""Four tiles of a picture, near its full resolution.

Every shape in here is fixed and every choice is a tensor, so that it works in batches and can be exported.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from shamisa.data.images.resampling import weigh_rows
from shamisa.data.images.viewing import SCREEN, Size, as_float
from shamisa.runtime.kernels import is_plain_inference

TILES = 4
"""How many tiles a picture gives: one from each quarter."""

# A larger picture is shrunk by this power of its size, because no camera fills its pixels with detail as a reduced copy
# does. Twelve megapixels are seen at two thirds.
_SHRINKING_POWER = 0.2
_LEAST_SCALE = 0.5

# Each quarter offers this many places for its tile, down and across.
_PLACES = 12
# The share of each side that no tile reaches, because borders lie there.
_MARGIN = 0.03
# Steeper slopes than this count little more, so that a few letters do not outweigh the picture under them.
_STEEP = 0.05
# Among places that only rounding tells apart, the innermost wins on every machine.
_INWARD_PULL = 1e-5

_LOBES = 3
# A filter that is a little too wide passes the same detail wherever it falls between two pixels.
_LEAST_STRETCH = 1.1

_PLANS_KEPT = 64


def size_in_octaves(images: Tensor, size: Size = "screen") -> Tensor:
    r"""Measure how much larger pictures are than 480 x 480, in doublings of their sides.

    .. math:: \log_2 (\sqrt{HW} / 480)

    Args:
        images: ``(B, 3, H, W)``.
        size: With ``"native"``, a smaller picture counts as 480 x 480.

    Returns:
        ``(B,)``, negative for smaller pictures.

    Example:
        >>> size_in_octaves(torch.zeros(1, 3, 240, 240))
        tensor([-1.])
    """
    height, width = _sides(images.shape)
    octaves = (height * width / SCREEN.pixels).log2() / 2
    if size == "native":
        octaves = octaves.clamp(min=0)
    return octaves.float().expand(images.shape[0])


def cut_tiles(images: Tensor, overview: Tensor, *, side: int = 128, size: Size = "screen") -> Tensor:
    r"""Cut the most detailed square out of each quarter of each picture.

    The tiles show a picture of :math:`k` :func:`size_in_octaves` at the scale :math:`2^{-0.2 k}`, and at least one
    half. A smaller picture is shown as if it were enlarged to 480 x 480. Each tile is turned so that its first corner
    points to the picture's middle, so a quarter turn of the picture gives the same four tiles.

    Args:
        images: uint8, or floats in [0, 1], ``(B, 3, H, W)``. One that is narrower than a tile is mirrored to fill it.
        overview: Small copies in [0, 1], ``(B, 3, h, w)``. The places are chosen on these, where neither grain nor the
            picture's own size can sway the choice.
        side: A tile's side, in pixels.
        size: With ``"native"``, no picture is enlarged.

    Returns:
        Floats in [0, 1], ``(B, 4, 3, side, side)``.

    Example:
        >>> images = torch.rand(2, 3, 600, 800)
        >>> cut_tiles(images, images[..., ::3, ::3]).shape
        torch.Size([2, 4, 3, 128, 128])
    """
    # An exported graph must make a plan for each picture. Otherwise, pictures of one size share theirs.
    make_plan = _plan if torch.compiler.is_compiling() else _remembered_plan
    with torch.autocast(images.device.type, enabled=False):
        plan = make_plan(images.shape[-2:], overview.shape[-2:], side, size, images.device)
        down, across = _choose_places(overview.detach().to(images.device), plan)
        windows = as_float(_cut_windows(images, plan.rows.pixels(down), plan.columns.pixels(across)))
        return _resample_rows(_resample_rows(windows, plan).mT, plan).clamp(0, 1)


class _Axis(NamedTuple):
    """The places that tiles can take along one side of a picture. Those before the middle come first.

    Attributes:
        coverage: For each place, the weights that average the overview's detail over its tile, ``(2 * places, n)``.
        windows: For each place, its window's pixels from the picture's middle outwards, ``(2 * places, window)``.
        first_places: Where each tile's half starts among the places, ``(4,)``.
    """

    coverage: Tensor
    windows: Tensor
    first_places: Tensor

    def pixels(self, places: Tensor) -> Tensor:
        """Map each tile's place within its half, ``(B, 4)``, to its window's pixels, ``(B, 4, window)``."""
        return self.windows[self.first_places + places]


class _Plan(NamedTuple):
    """All that follows from a picture's size alone. In each row of ``weights``, only the ``taps`` are not zero."""

    rows: _Axis
    columns: _Axis
    weights: Tensor
    taps: Tensor
    inward_pull: Tensor


def _plan(shape: torch.Size, overview: torch.Size, side: int, size: Size, device: torch.device) -> _Plan:
    height, width = _sides(shape)
    scale = _scale(height, width, size)
    # An exported graph must have room for the widest window that any size needs.
    least_scale = _LEAST_SCALE if torch.compiler.is_compiling() else float(scale)
    radius = _LOBES * max(_LEAST_STRETCH, 1 / least_scale)
    window = 2 * math.ceil(side / least_scale / 2 + radius)
    weights = _lanczos(scale, side=side, window=window).to(device)
    # The geometry is computed on the CPU, because it needs float64, which Apple GPUs lack.
    steps = torch.linspace(0, 1, _PLACES, dtype=torch.float32, device="cpu")

    def axis(length: Tensor, overview_length: int, halves: list[int]) -> _Axis:
        extent = side / scale / length
        distances = _distances(steps, extent)
        coverage = _coverage(distances, extent, overview_length - 1)
        first_places = _PLACES * torch.tensor(halves, device=device)
        return _Axis(coverage.to(device), _pixels_outwards(distances, length, window).to(device), first_places)

    return _Plan(
        rows=axis(height, overview[0], [0, 0, 1, 1]),
        columns=axis(width, overview[1], [0, 1, 0, 1]),
        weights=weights,
        taps=_around_the_peaks(weights, reach=round(radius)),
        inward_pull=(_INWARD_PULL * _PLACES * (steps[:, None] + steps)).to(device),
    )


@functools.lru_cache(maxsize=_PLANS_KEPT)
def _remembered_plan(shape: torch.Size, overview: torch.Size, side: int, size: Size, device: torch.device) -> _Plan:
    with torch.inference_mode(False):  # Or no later call could take gradients.
        return _plan(shape, overview, side, size, device)


def _sides(shape: torch.Size) -> tuple[Tensor, Tensor]:
    """The height and the width as numbers on the CPU, which can meet tensors on any device."""
    height, width = shape[-2:]
    one = torch.ones((), dtype=torch.float64, device="cpu")
    return one * height, one * width


def _scale(height: Tensor, width: Tensor, size: Size) -> Tensor:
    to_screen = (SCREEN.pixels / (height * width)).sqrt()
    shrinking = (to_screen**_SHRINKING_POWER).clamp(_LEAST_SCALE, 1.0)
    return shrinking if size == "native" else torch.maximum(shrinking, to_screen)


def _choose_places(overview: Tensor, plan: _Plan) -> tuple[Tensor, Tensor]:
    """Find each tile's place within its quarter, down and across, both ``(B, 4)``."""
    grey = overview.float().mean(1)
    falling = grey[:, 1:, 1:] - grey[:, :-1, :-1]
    rising = grey[:, :-1, 1:] - grey[:, 1:, :-1]
    slopes = falling.abs() + rising.abs()
    detail = slopes / (slopes + _STEEP)

    by_place = plan.rows.coverage @ detail @ plan.columns.coverage.T
    by_quarter = by_place.reshape(-1, 2, _PLACES, 2, _PLACES).transpose(2, 3)
    best = (by_quarter - plan.inward_pull).reshape(-1, TILES, _PLACES * _PLACES).argmax(2)
    return best // _PLACES, best % _PLACES


def _cut_windows(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Take each tile's ``rows`` and ``columns``, both ``(B, 4, window)``, giving ``(B, 4, 3, window, window)``."""
    row_starts = rows * images.shape[-1]
    # Two of the four would be mirror images. Transposing makes them turns.
    is_transposed = torch.tensor([[True], [False], [False], [True]], device=images.device)
    outer = torch.where(is_transposed, columns, row_starts)
    inner = torch.where(is_transposed, row_starts, columns)
    pixels = outer[..., :, None] + inner[..., None, :]
    in_each_channel = pixels.flatten(1)[:, None].expand(-1, images.shape[1], -1)
    windows = images.flatten(2).gather(2, in_each_channel)
    return torch.unflatten(windows, 2, pixels.shape[1:]).transpose(1, 2).contiguous()


def _resample_rows(windows: Tensor, plan: _Plan) -> Tensor:
    """Map ``(..., window, C)`` to ``(..., side, C)``."""
    if is_plain_inference(windows):
        return weigh_rows(windows, plan.taps, plan.weights.gather(1, plan.taps))
    # A whole product multiplies mostly zeros, but suits a GPU, an exported graph and any derivative.
    return plan.weights.to(windows.dtype) @ windows


def _distances(steps: Tensor, extent: Tensor) -> Tensor:
    """From where a tile touches the middle to where it touches the margin, ``(places,)``.

    These distances from the middle, and a tile's own ``extent``, are shares of the picture's side.
    """
    outermost = (0.5 - _MARGIN - extent / 2).clamp(min=0)
    innermost = torch.minimum(extent / 2, outermost)
    return innermost.float() + steps * (outermost - innermost).float()


def _coverage(distances: Tensor, extent: Tensor, count: int) -> Tensor:
    """Weights that average ``count`` values over each tile: those before the middle, then those after it."""
    centres = torch.cat([-distances, distances])[:, None]
    # Each value lies between two pixels.
    boundaries = torch.arange(1, count + 1, device=distances.device)
    pixels = distances.new_ones(()) * (count + 1)
    beyond_the_edge = (boundaries - (0.5 + centres) * pixels).abs() - extent.float() * pixels / 2
    inside = (1 - beyond_the_edge).clamp(0, 1)
    return inside / inside.sum(1, keepdim=True).clamp(min=1)


def _pixels_outwards(distances: Tensor, length: Tensor, window: int) -> Tensor:
    """Each window's pixels from the picture's middle outwards: those before the middle, then those after it."""
    centres = ((0.5 + distances.double()) * length).floor().long()
    after = centres[:, None] + torch.arange(-window // 2, window // 2, device="cpu")
    count = length.long()
    pixels = torch.cat([count - 1 - after, after])
    # The picture goes on beyond its edges as in a mirror.
    within_a_period = pixels % (2 * count)
    return torch.minimum(within_a_period, 2 * count - 1 - within_a_period)


def _lanczos(scale: Tensor, *, side: int, window: int) -> Tensor:
    """The weights that resample the middle of a window to a tile, ``(side, window)``."""
    given = torch.arange(window, device="cpu") - (window - 1) / 2
    wanted = (torch.arange(side, device="cpu") - (side - 1) / 2) / scale.float()
    stretch = (1 / scale).clamp(min=_LEAST_STRETCH).float()
    # The least angle keeps the kernel's middle from being 0 / 0.
    angles = ((given - wanted[:, None]).abs() * (math.pi / stretch)).clamp(1e-4, _LOBES * math.pi)
    weights = angles.sin() * (angles / _LOBES).sin() / (angles * angles)
    return weights / weights.sum(1, keepdim=True)


def _around_the_peaks(weights: Tensor, *, reach: int) -> Tensor:
    """For each row, the columns within ``reach`` of its largest weight, ``(side, taps)``."""
    window = weights.shape[1]
    count = min(window, 2 * reach + 1)
    first = (weights.argmax(1, keepdim=True) - reach).clamp(0, window - count)
    return first + torch.arange(count, device=weights.device)
