"""Batches of rated pictures, as the views that a scorer's features take."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.reading import read_image
from shamisa.data.images.viewing import as_tensor
from shamisa.errors import ShamisaError
from shamisa.models.features import Features
from shamisa.runtime.processes import own_share, world_size
from shamisa.runtime.threads import threaded_map
from shamisa.train.loop.batch_sources import Stream


class RatedRows(NamedTuple):
    """What goes with a batch's N whole views, which are padded to one size.

    Attributes:
        sizes: Each view's own height and width.
        detail: The rest of :meth:`~shamisa.models.Features.views`, each ``(N, ...)``.
        targets: From 0 to 100, ``(N,)``.
    """

    sizes: Sequence[tuple[int, int]]
    detail: Sequence[Tensor]
    targets: Tensor


@attrs.frozen(kw_only=True, eq=False)
class RatedBatches:
    """Every pass is a new shuffle, in which half of the pictures are mirrored. A batch depends on its step alone.

    Pictures are decoded when they are drawn, so memory does not grow with the set.
    """

    features: Features
    paths: Sequence[Path]
    targets: Tensor
    batch: int
    seed: int
    settings: dict[str, Any]

    def stream(self, steps: Iterable[int], *, device: torch.device, workers: int) -> Stream:
        """This process's share of each step's whole views, ``(n, 3, H, W)``, and their rows."""
        if world_size() > self.batch:
            raise ShamisaError(f"a batch of {self.batch} pictures splits over at most as many processes")
        with contextlib.closing(threaded_map(self._load, steps, workers=workers)) as loaded:
            for wholes, (sizes, detail, targets) in loaded:
                yield wholes.to(device), RatedRows(sizes, [each.to(device) for each in detail], targets.to(device))

    def _load(self, step: int) -> tuple[Tensor, RatedRows]:
        positions = range(step * self.batch, (step + 1) * self.batch)[own_share(self.batch)]
        numbers = []
        views = []
        for position in positions:
            epoch, place = divmod(position, len(self.paths))
            order, is_mirrored = _pass_over(len(self.paths), self.seed, epoch)
            picture = as_tensor(read_image(self.paths[order[place]]))
            numbers.append(order[place])
            views.append(self.features.views(picture.flip(-1) if is_mirrored[place] else picture))

        wholes, *detail = zip(*views, strict=True)
        sizes = [(whole.shape[-2], whole.shape[-1]) for whole in wholes]
        height, width = map(max, zip(*sizes, strict=True))
        padded = [F.pad(whole, (0, width - whole.shape[-1], 0, height - whole.shape[-2])) for whole in wholes]
        return torch.cat(padded), RatedRows(sizes, [torch.cat(each) for each in detail], self.targets[numbers])


@functools.lru_cache(maxsize=2)
def _pass_over(count: int, seed: int, epoch: int) -> tuple[list[int], list[bool]]:
    rng = np.random.default_rng([seed, epoch])
    return rng.permutation(count).tolist(), (rng.random(count) < 0.5).tolist()
