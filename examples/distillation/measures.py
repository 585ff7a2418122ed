"""What a step of damage leaves of a picture of any size, by full-reference measures."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data import Viewing, cut_tiles, resize, size_in_octaves
from shamisa.distortions import gaussian_filter
from shamisa.eval import reference_likeness

WHOLE = Viewing(256 * 256, native_scale=256 / 480)
"""The rule for the built-in models' view of the whole picture."""

_SCREEN = (480, 480)
# The tiles' share in a large picture's likeness, and the octaves over which they reach it.
_TILES_SHARE = 0.7
_OCTAVES = 1.5
_LEAST_SHARE = 0.08
# The measures halve what they are given, which would hide much of what the tiles are there to show.
_MOSAIC = (384, 384)
_PROBE_SIGMA = 2.0


def likenesses(stages: list[Tensor]) -> Tensor:
    """Measure what each of K steps leaves of the stage before it, and then what all leave of the first, ``(K + 1,)``.

    Args:
        stages: A picture in [0, 1], ``(1, 3, S, S)``, and the same after each step.
    """
    on_a_screen = _step_by_step([resize(stage, _SCREEN) for stage in stages])
    share = _TILES_SHARE * min(1, size_in_octaves(stages[0]).item() / _OCTAVES)
    if share < _LEAST_SHARE:
        return on_a_screen
    overview = WHOLE(stages[0])
    mosaics = [resize(_mosaic(cut_tiles(stage, overview)), _MOSAIC) for stage in stages]
    return on_a_screen.lerp(_step_by_step(mosaics), share)


def _step_by_step(stages: list[Tensor]) -> Tensor:
    if len(stages) == 2:
        return reference_likeness(*stages).repeat(2)
    return reference_likeness(torch.cat([*stages[:-1], stages[0]]), torch.cat([*stages[1:], stages[-1]]))


def _mosaic(tiles: Tensor) -> Tensor:
    """As one picture, a blank tile counts for as little as it shows."""
    first, second, third, fourth = tiles.unbind(1)
    return torch.cat([torch.cat([first, second], dim=3), torch.cat([third, fourth], dim=3)], dim=2)


def sharpness_kept(sharp: Tensor, blurred: Tensor, *, in_the_best_tile: bool = False) -> float:
    """Measure the share of the tiles' fine detail that a blur leaves in its worst direction, from 0 to 1.

    A Gaussian blur whose deviation is s pixels of a tile leaves about 1 / (1 + s^2 / 2).
    """
    overview = WHOLE(blurred if in_the_best_tile else sharp)
    before, after = (cut_tiles(picture, overview, size="native")[0] for picture in (sharp, blurred))
    return _share_kept(before, after, in_the_best_tile=in_the_best_tile)


def _share_kept(sharp_tiles: Tensor, blurred_tiles: Tensor, *, in_the_best_tile: bool) -> float:
    before = _curvatures(sharp_tiles)
    after = _curvatures(blurred_tiles)
    # Products, because the steps of a blocky enlargement are as steep as ever but in the wrong places.
    kept = (before * after).sum((2, 3))
    offered = (before * before).sum((2, 3)) + 1e-6
    shares = kept / offered if in_the_best_tile else kept.sum(0, keepdim=True) / offered.sum(0, keepdim=True)
    return shares.amin(1).max().clamp(0, 1).sqrt().item()


def own_sharpness(picture: Tensor) -> float:
    """Estimate 1 / (1 + s^2 / 2) for the blur that an original already has: a further one takes less of a soft one.

    Grain and sharp marks fool this, which is why the network is taught to do without it.
    """
    tiles = cut_tiles(picture, WHOLE(picture), size="native")[0]
    kept = _share_kept(tiles, gaussian_filter(tiles, _PROBE_SIGMA, radius=6), in_the_best_tile=False)
    return (1 / max(kept, 0.01) - 1) / (_PROBE_SIGMA**2 / 2)


def _curvatures(tiles: Tensor) -> Tensor:
    """Second differences of ``(4, 3, S, S)`` in four directions, above the scale of grain: ``(4, 4, S - 2, S - 2)``."""
    grey = gaussian_filter(tiles, 1.0, radius=3).mean(1, keepdim=True)
    taps = torch.tensor([1.0, -2.0, 1.0])
    across = F.pad(taps[None], (0, 0, 1, 1))
    kernels = torch.stack([across, across.T, taps.diag(), taps.diag().flip(0)])
    return F.conv2d(grey, kernels[:, None])
