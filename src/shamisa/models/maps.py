"""Local quality."""

import functools
import itertools
import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.inputs import ImageLike, as_batch
from shamisa.errors import ShamisaError
from shamisa.models.features import ApplyPooling, Features
from shamisa.models.networks.heads import LinearHead, squash
from shamisa.models.networks.pooling import Pool, global_average, takes_average
from shamisa.models.scorer import Scorer

# A cell's side, in pixels at the viewing size.
_CELL = 32
_CELLS_ACROSS_THE_PROBE = 4
# A pooling may take a deviation, which one value does not have.
_LEAST_WINDOW = 2


def quality_map(scorer: Scorer, image: ImageLike) -> Tensor:
    r"""Show where in a picture the damage is.

    .. math:: m = \operatorname{squash}(s + \operatorname{head}(f) - \operatorname{median} s),
        \quad s = \operatorname{smooth}(\operatorname{head}_\text{map}(f_\text{cells}))

    The features are pooled over cells of 32 pixels. The built-in models have a head for those. Any other model applies
    its own head to each cell, which is coarser.

    Args:
        scorer: Any scorer, with any pooling.
        image: One picture or one batch, in any form that a scorer takes.

    Returns:
        Local quality from 0 to 100, higher being better, ``(B, H, W)``. For the built-in models, that has the area of
        480 x 480 pixels.

    Example:
        >>> import shamisa
        >>> quality_map(shamisa.load(size="native"), torch.rand(3, 64, 96)).shape
        torch.Size([1, 64, 96])
    """
    images = as_batch(image, check_range=scorer.check_range)
    cells, whole = judge_cells(scorer, images)
    if scorer.anchors_map:
        cells = anchor(cells, scorer.head(scorer.features(images) if whole is None else whole))
    size = scorer.features.detail_viewing.of(*images.shape[-2:])
    return F.interpolate(squash(cells)[:, None], size, mode="bilinear")[:, 0]


def judge_cells(scorer: Scorer, images: Tensor) -> tuple[Tensor, Tensor | None]:
    """Give s, ``(B, rows, columns)``, and the pictures' features, ``(B, D)``, if s needed those.

    If the scorer anchors its maps, s is right only after :func:`anchor`.
    """
    features = scorer.features
    head = scorer.map_head or scorer.head
    has_plain_tiles = type(features) is Features and features.tiles is not None
    if not (has_plain_tiles and scorer.anchors_map and type(head) is LinearHead):
        each_cell, whole = cell_features(features, images)
        return _smooth(head(each_cell)), whole
    # What all cells share would only add a constant, which anchoring takes away again.
    grid = _grid(features, images)
    pool_cells = functools.partial(_pool_cells, grid=grid)

    def read_cells(ours: Features, piece: Tensor) -> Tensor:
        local = ours.read_as_tiles(ours.detail_viewing(piece), pool_cells).mT
        width = local.shape[2]
        of_local = LinearHead(centre=head.centre[:width], weight=head.weight[:width], bias=head.bias)
        return of_local.forward(local)

    return _smooth(features(images, read_cells).unflatten(1, grid)), None


def anchor(cells: Tensor, levels: Tensor) -> Tensor:
    """Move the medians of ``cells``, ``(B, rows, columns)``, to the scores before squashing, ``(B,)``.

    One cell cannot tell a ruined picture from a smooth sky, so cells give the contrast and the score the level.
    """
    medians = cells.flatten(1).quantile(0.5, dim=1)
    return cells + (levels - medians).view(-1, 1, 1)


def cell_features(features: Features, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the features of each cell, ``(B, rows, columns, D)``, and of the whole, ``(B, D)``."""
    grid = _grid(features, images)
    pooled = _features_with(functools.partial(_pool_cells_and_whole, grid=grid), features, images)
    each_cell = pooled[..., :-1].mT.unflatten(1, grid)
    return each_cell, pooled[..., -1]


def _grid(features: Features, images: Tensor) -> tuple[int, int]:
    height, width = features.detail_viewing.of(*images.shape[-2:])
    return max(1, round(height / _CELL)), max(1, round(width / _CELL))


def fine_features(features: Features) -> Tensor:
    """Mark the features of the maps that are finer than a cell, boolean ``(D,)``, or all if there are none.

    The others see too much of the picture to say where damage is.
    """

    def spoil_coarse_maps(pooling: Pool, stages: Iterable[Tensor]) -> Tensor:
        spoiled = [stage if stage.shape[-1] > _CELLS_ACROSS_THE_PROBE else stage * torch.nan for stage in stages]
        return _pool_cells_and_whole(pooling, spoiled, grid=(1, 1))

    side = _CELLS_ACROSS_THE_PROBE * _CELL
    probe = torch.zeros(1, 3, side, side)
    as_given = features.at_size("native")
    pooled = _features_with(spoil_coarse_maps, as_given, probe)
    fine = pooled[0, :, 0].isfinite().cpu()
    if features.tiles is not None:  # All that follows the tiles' features is the same in every cell.
        fine[features.read_as_tiles(probe).shape[1] :] = False
    return fine if fine.any() else ~fine


def _features_with(pool_cells: ApplyPooling, features: Features, images: Tensor) -> Tensor:
    """Give the features of each cell and then of the whole, ``(B, D, cells + 1)``."""
    if reason := features.why_no_maps():
        raise ShamisaError(reason)
    read = _read_cells if features.tiles is None else _read_cells_as_tiles

    def a_row_for_each_cell(ours: Features, piece: Tensor) -> Tensor:
        """A subclass that goes on to change features then treats a cell as it does a picture."""
        return read(pool_cells, ours, piece).mT.flatten(0, 1)

    rows: Tensor = features(images, a_row_for_each_cell)
    if len(rows) == len(images):
        raise ShamisaError(f"for a map, {type(features).__name__}.forward must pass its second argument on")
    return rows.reshape(len(images), -1, rows.shape[1]).mT


def _read_cells(pool_cells: ApplyPooling, features: Features, images: Tensor) -> Tensor:
    return features.of_pyramid(features.pyramid(features.viewing(images)), apply_pooling=pool_cells)


def _read_cells_as_tiles(pool_cells: ApplyPooling, features: Features, images: Tensor) -> Tensor:
    """A cell's features are its picture's, with the cell in the place of the tiles."""
    local = features.read_as_tiles(features.detail_viewing(images), pool_cells)
    _, width, columns = local.shape
    pooled = features.of_views(*features.views(images))[..., None].repeat(1, 1, columns)
    pooled[:, :width, :-1] = local[..., :-1]
    return pooled


def _pool_cells(pooling: Pool, stages: Iterable[Tensor], *, grid: tuple[int, int]) -> Tensor:
    """Pool each cell of the feature maps ``(B, C, H, W)`` to ``(B, D, cells)``."""
    if takes_average(pooling):
        return pooling(stages, average=functools.partial(_average_cells, grid=grid))
    return _pool_cells_and_whole(pooling, stages, grid=grid)[..., :-1]


def _average_cells(stage: Tensor, *, grid: tuple[int, int]) -> Tensor:
    return F.adaptive_avg_pool2d(stage, grid).flatten(2)


def _pool_cells_and_whole(pooling: Pool, stages: Iterable[Tensor], *, grid: tuple[int, int]) -> Tensor:
    """Pool each cell and then the whole of maps ``(B, C, H, W)``, giving ``(B, D, cells + 1)``."""

    def average_cells_and_whole(stage: Tensor) -> Tensor:
        # With the channels last, as they lie in memory.
        cells = _average_cells(stage, grid=grid).mT
        return torch.cat([cells, global_average(stage)[:, None]], dim=1).mT

    if takes_average(pooling):
        return pooling(stages, average=average_cells_and_whole)
    # Any other pooling is shown each cell's part of the maps in turn.
    maps = list(stages)
    rows, columns = grid
    pooled = []
    for row, column in itertools.product(range(rows), range(columns)):
        parts = []
        for stage in maps:
            height, width = stage.shape[-2:]
            parts.append(stage[..., _window(row, rows, height), _window(column, columns, width)])
        pooled.append(pooling(parts))
    return torch.stack([*pooled, pooling(maps)], dim=2)


def _window(cell: int, cells: int, length: int) -> slice:
    """Return the positions, among ``length``, that one of ``cells`` in a row covers."""
    start = cell * length // cells
    stop = math.ceil((cell + 1) * length / cells)
    start = max(0, min(start, length - _LEAST_WINDOW))
    return slice(start, max(stop, start + _LEAST_WINDOW))


def _smooth(cells: Tensor) -> Tensor:
    """Filter ``(B, rows, columns)`` with a 3 x 3 binomial kernel."""
    taps = cells.new_tensor([0.25, 0.5, 0.25])
    kernel = torch.outer(taps, taps)[None, None]
    return F.conv2d(F.pad(cells[:, None], (1, 1, 1, 1), mode="replicate"), kernel)[:, 0]
