"""Running frozen features over the bank."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from distillation.bank import Bank, kept
from shamisa.distortions import harmless
from shamisa.models import Features
from shamisa.runtime import sharded_map

_SCENES_IN_A_FILE = 500

# Maps shots' whole views, (B, 3, H, W), and their tiles, (B, 4, 3, S, S), to those of other pictures.
Change = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def turned(wholes: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Give the pictures a quarter turn, which leaves their tiles as they are."""
    return wholes.rot90(1, (2, 3)), tiles


def grey(wholes: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Make the pictures black and white."""
    unused = np.random.default_rng(0)
    return harmless.grey(wholes, unused), harmless.grey(tiles.flatten(0, 1), unused).view_as(tiles)


def read_scenes(
    features: Features,
    bank: Bank,
    scenes: Tensor,
    folder: Path,
    *,
    shots: tuple[int, ...] = (0, 1, 2),
    change: Change | None = None,
) -> Tensor:
    """Give the features of some ``shots`` of some scenes, ``(N, shots, D)``. They are kept in ``folder``."""
    prepared = features.for_many_images()

    def read(scene: int) -> Tensor:
        wholes, tiles, octaves = bank.views(scene)
        if change:
            wholes, tiles = change(wholes, tiles)
        views = (wholes, tiles, octaves) if features.tiles else (wholes,)
        # On a CPU, one picture at a time is quickest.
        rows = [prepared.of_views(*(view[shot, None] for view in views)) for shot in shots]
        return torch.cat(rows).float().cpu()

    def read_all(some: Tensor) -> Tensor:
        return torch.stack(list(sharded_map(read, some.tolist())))

    folder.mkdir(parents=True, exist_ok=True)
    parts = enumerate(scenes.split(_SCENES_IN_A_FILE))
    return torch.cat([kept(folder / f"{number}.pt", read_all, some) for number, some in parts])
