"""The features that the pairwise learner's heads read."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.models.features import Branch
from shamisa.models.networks.encoder import Encoder
from shamisa.models.networks.pooling import Average, global_average
from shamisa.models.networks.splitting import shared_parts

# The stable map is sampled at this many places each way, so that pictures of any shape can share a batch.
_GRID = 20


def _pool_means(stages: Iterable[Tensor], average: Average = global_average) -> Tensor:
    return torch.cat([average(stage) for stage in stages], dim=1)


class SplitBranch(Branch):
    """An encoder that is cut in two. It gives the means of its stable layers' map, and then of its plastic layers'.

    Args:
        encoder: It is copied, and must be one that :func:`split_encoder` can cut.
        plastic_stages: How many of its last stages are plastic.
    """

    def __init__(self, encoder: Encoder, *, plastic_stages: int) -> None:
        super().__init__(encoder, pooling=_pool_means)
        self.plastic_stages = plastic_stages
        # In a tuple, so that their weights are stored once, as the encoder's.
        self._parts = shared_parts(self.encoder, plastic_stages=plastic_stages)

    @property
    def plastic(self) -> nn.Sequential:
        """The plastic layers, which share the encoder's weights."""
        return self._parts[1]

    def stable_map(self, images: Tensor) -> Tensor:
        """Map images in [0, 1], ``(B, 3, H, W)``, to the plastic layers' input, ``(B, C, 20, 20)``."""
        stable, _ = self._parts
        maps = stable(self.encoder.normalized(self._as_input(images)))
        # Taking the nearest values, and no averages, keeps the statistics that the next layers expect.
        return F.interpolate(maps, (_GRID, _GRID), mode="nearest")

    def _each_map(self, images: Tensor, count: int | None) -> Iterable[Tensor]:
        stable = self.stable_map(images)
        return [stable, self.plastic(stable)][:count]

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing this branch, or return None if nothing does."""
        return self.encoder.why_unstorable() if type(self) is SplitBranch else super().why_unstorable()

    def description(self) -> dict[str, Any]:
        """Return the name of the backbone, and where it is cut."""
        return {"backbone": self.encoder.name, "plastic_stages": self.plastic_stages}
