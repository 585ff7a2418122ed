"""A vector for the rough layout of a picture, and the search for pictures whose layouts are alike."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.grouping.fingerprints import Thumbnails, shrink, tints
from shamisa.grouping.orientations import ORIENTATION_COUNT, orient
from shamisa.runtime.threads import parallel_map

# So few cells let an edge stay in its own when the picture is cropped or the camera moves.
_CELLS = 5
_DIRECTIONS = 8
# An edge counts for a direction by this power of the cosine between them.
_SHARPNESS_OF_DIRECTION = 6
_WEIGHT_OF_LIGHT = 0.4
_WEIGHT_OF_TINT = 0.6
# Tints that are fainter than this in all are noise, and are not scaled up.
_FAINTEST_TINT = 0.05
# Of the 8 sorted values of each orbit, those that the orientation-invariant vector keeps.
_INVARIANT_RANKS = [0, 3, 7]
_PICTURES_AT_ONCE = 128
_COMPARISONS_AT_ONCE = 2**24


def layouts_of(thumbnails: Thumbnails, order: Tensor) -> Tensor:
    """Describe the edges, light and tints of 5 x 5 cells, for the pictures at the places ``order``, ``(N,)``.

    Returns:
        Vectors of length 1, ``(N, D)``.
    """
    pieces = parallel_map(lambda places: _layouts(thumbnails.at(places)), order.split(_PICTURES_AT_ONCE))
    return torch.cat(list(pieces))


def nearest_earlier(layouts: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find for each of the vectors ``(N, D)`` the nearest among those before it.

    Every pair is compared. That is exact, and takes less time than scoring until there are millions.

    Returns:
        Their cosines, nearest first, and their places, both ``(N, count)``. Where there are too few, the cosine is -1.
    """
    cosines = layouts.new_full((len(layouts), count), -1.0)
    places = torch.zeros_like(cosines, dtype=torch.long)
    rows_at_once = max(1, _COMPARISONS_AT_ONCE // len(layouts))
    for start in range(0, len(layouts), rows_at_once):
        rows = layouts[start : start + rows_at_once]
        end = start + len(rows)
        products = rows @ layouts[:end].T
        is_not_earlier = torch.ones(len(rows), len(rows), dtype=torch.bool).triu()
        products[:, start:].masked_fill_(is_not_earlier, -1)
        found = min(count, end)
        cosines[start:end, :found], places[start:end, :found] = products.topk(found)
    return cosines, places


def compute_invariants(layouts: Tensor) -> Tensor:
    """Map layouts ``(N, D)`` to shorter unit vectors that do not change when an image is mirrored or rotated.

    An orbit is a set of components that the orientations permute, so its sorted values are invariant.
    """
    orbits = _build_permutations().T.sort().values.unique(dim=0)
    chunks = layouts.split(_PICTURES_AT_ONCE)
    invariants = torch.cat([chunk[:, orbits].sort().values[..., _INVARIANT_RANKS].flatten(1) for chunk in chunks])
    return F.normalize(invariants - invariants.mean(0))


def compare_orientations(first: Tensor, second: Tensor) -> Tensor:
    """Return the cosines of layouts ``(..., D)`` with ``second`` in each orientation, ``(..., 8)``."""
    return (first[..., None, :] * second[..., _build_permutations()]).sum(-1)


@functools.cache
def _build_permutations() -> Tensor:
    """Return the indices that turn a layout into that of each orientation of its image, ``(8, D)``."""
    # The cells have one channel per edge direction, one of light and three of tint. Two global components follow.
    cell_indices = torch.arange((_DIRECTIONS + 4) * _CELLS**2).view(-1, _CELLS, _CELLS)
    global_indices = cell_indices.numel() + torch.arange(2)
    # The directions are those of the 8 neighbors of a pixel, so they are permuted as a 3 x 3 grid is.
    neighbor_directions = torch.tensor([[5, 6, 7], [4, -1, 0], [3, 2, 1]])
    neighbor_order = neighbor_directions.flatten().argsort()[1:]
    permutations = []
    for orientation in range(ORIENTATION_COUNT):
        directions = orient(neighbor_directions, orientation).flatten()[neighbor_order]
        cells = orient(cell_indices, orientation)
        permutations.append(torch.cat([cells[directions].flatten(), cells[_DIRECTIONS:].flatten(), global_indices]))
    return torch.stack(permutations)


def _layouts(thumbnails: Thumbnails) -> Tensor:
    grey = thumbnails.grey / 255
    edges = shrink(_edges_by_direction(grey), _CELLS).sqrt().flatten(1)
    light = shrink(grey, _CELLS).flatten(1)
    tint = tints(shrink(thumbnails.colour / 255, _CELLS))
    # Most of a cast that covers the whole picture is taken away, since white balance moves it.
    tint = tint - 0.7 * tint.mean((2, 3), keepdim=True)
    parts = [
        F.normalize(edges - edges.mean(1, keepdim=True), eps=1e-3),
        _WEIGHT_OF_LIGHT * F.normalize(light - light.mean(1, keepdim=True), eps=1e-3),
        _WEIGHT_OF_TINT * F.normalize(tint.flatten(1), eps=_FAINTEST_TINT),
        # Blank pictures have nothing else, and find each other by their level.
        0.05 * torch.stack([light.mean(1), 1 - light.mean(1)], dim=1),
    ]
    return F.normalize(torch.cat(parts, dim=1))


def _edges_by_direction(grey: Tensor) -> Tensor:
    """Map ``(N, 1, H, W)`` to ``(N, 8, H - 2, W - 2)``. The root keeps a few strong edges from hiding the others."""
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    strength = torch.hypot(across, down).clamp(min=1e-9)
    angles = torch.arange(_DIRECTIONS)[:, None, None] * (2 * math.pi / _DIRECTIONS)
    cosines = (across / strength) * angles.cos() + (down / strength) * angles.sin()
    squares = cosines.clamp_(min=0).square_()
    return squares.pow_(_SHARPNESS_OF_DIRECTION // 2).mul_(strength.sqrt())
