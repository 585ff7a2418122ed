"""Batches of scenes from the bank."""

import contextlib
import functools
from collections.abc import Generator, Iterable
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from distillation.bank import Bank
from distillation.labels import Labels
from shamisa.runtime import own_share, threaded_map

_CHANCE_OF_TURN = 0.35


class SceneRows(NamedTuple):
    """All that goes with the whole views of S scenes, which make ``B = 3 S`` rows.

    Attributes:
        tiles: ``(B, 4, 3, 128, 128)``.
        octaves: ``(B,)``.
        labels: Those of the S scenes.
        scenes: Their numbers in the bank, ``(S,)``.
        kind: Of each shot's first damage, or -1, ``(B,)``.
        severity: The share of its quality that each shot has lost, ``(B,)``.
    """

    tiles: Tensor
    octaves: Tensor
    labels: Labels
    scenes: Tensor
    kind: Tensor
    severity: Tensor


@functools.lru_cache(maxsize=4)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@attrs.frozen
class SceneBatches:
    """Every scene once in each epoch. Each shot is mirrored and turned on its own, which must change nothing."""

    bank: Bank
    labels: Labels
    scenes: int = 6
    seed: int = 0

    def draw(self, step: int, share: slice = slice(None), device: torch.device | str = "cpu") -> tuple:
        """Give a share of a step's scenes: their whole views, ``(B, 3, 256, 256)``, and :class:`SceneRows`."""
        positions = range(step * self.scenes, (step + 1) * self.scenes)[share]
        numbers, wholes, tiles, octaves = zip(*map(self._scene, positions), strict=True)
        scenes = torch.tensor(numbers)
        rows = SceneRows(
            tiles=torch.cat(tiles).to(device),
            octaves=torch.cat(octaves).to(device),
            labels=Labels(*(column[scenes].to(device) for column in self.labels)),
            scenes=scenes.to(device),
            kind=self.bank.columns["kind"][scenes].flatten().to(device),
            severity=1 - self.bank.columns["likeness"][scenes].flatten().nan_to_num(1).to(device),
        )
        return torch.cat(wholes).to(device, memory_format=torch.channels_last), rows

    def stream(self, steps: Iterable[int], *, device: torch.device, workers: int) -> Generator[tuple, None, None]:
        """Yield this process's share of each step, for :func:`~shamisa.train.run`."""
        draw = functools.partial(self.draw, share=own_share(self.scenes), device=device)
        with contextlib.closing(threaded_map(draw, steps, workers=workers)) as batches:
            yield from batches

    def _scene(self, position: int) -> tuple[int, Tensor, Tensor, Tensor]:
        epoch, place = divmod(position, len(self.bank))
        number = int(_order(len(self.bank), self.seed, epoch)[place])
        rng = np.random.default_rng([self.seed, epoch, place])
        wholes, tiles, octaves = self.bank.views(number)
        for shot in range(len(wholes)):
            if rng.random() < 0.5:
                wholes[shot] = wholes[shot].flip(2)
                # That is what a mirror does to tiles. A turn leaves them as they are.
                tiles[shot] = tiles[shot].mT.clone()
            if rng.random() < _CHANCE_OF_TURN:
                wholes[shot] = wholes[shot].rot90(int(rng.choice([1, 1, 2, 3, 3])), (1, 2))
        return number, wholes, tiles, octaves
