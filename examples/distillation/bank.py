"""The scenes' views and labels, on disk. Making a scene takes longer than training on it, so each is made once."""

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from distillation.measures import WHOLE, own_sharpness
from distillation.originals import SOURCES, Maker
from distillation.scenes import draw_scene
from shamisa.data import Viewing, cut_tiles, resize, size_in_octaves
from shamisa.runtime import atomic_write, rank, sharded_map
from shamisa.train import undamaged_score

_SCENES_IN_A_FILE = 250
_SQUARE_VIEW = WHOLE.of(512, 512)
_VIEWS = ("whole", "tiles", "octaves")


def kept(path: Path, compute: Callable, *arguments):
    """Compute tensors that take minutes, unless an earlier run left them at ``path``. They stay on disk."""
    if not path.exists():
        tensors = compute(*arguments)
        if rank() == 0:
            with atomic_write(path) as stream:
                torch.save(tensors, stream)
        # No process goes on before the file is there.
        list(sharded_map(abs, [0]))
    return torch.load(path, mmap=True)


class Bank:
    """N scenes of three shots, which take 2.4 MB each.

    Args:
        folder: Files that are already there are used as they are.
        makers: The originals' makers, in groups whose names seed them and name their files.

    Attributes:
        columns: The values of :class:`Shot`, each ``(N, 3, ...)``, and the originals' ``source``, ``detail``
            and ``own_sharpness``, ``(N,)``.
    """

    def __init__(self, folder: Path, makers: Mapping[str, Sequence[Maker]]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.files = {}
        for group, of_group in makers.items():
            for start in range(0, len(of_group), _SCENES_IN_A_FILE):
                name = f"{group}-{start}"
                scenes = kept(folder / f"{name}.pt", _make_scenes, name, of_group[start : start + _SCENES_IN_A_FILE])
                if scenes:
                    self.files[name] = scenes
        files = list(self.files.values())
        self._places = [(file, row) for file in files for row in range(len(file["source"]))]
        names = files[0].keys() - {"whole", "tiles"}
        self.columns = {name: torch.cat([file[name] for file in files]) for name in names}

    def __len__(self) -> int:
        return len(self._places)

    def views(self, scene: int) -> tuple[Tensor, ...]:
        """Give one scene's three shots as :meth:`shamisa.models.Features.views` does."""
        file, row = self._places[scene]
        return tuple(file[name][row].float() for name in _VIEWS)

    def is_from(self, *sources: str) -> Tensor:
        """Mark the scenes of some sources, boolean ``(N,)``."""
        numbers = [list(SOURCES).index(source) for source in sources]
        return torch.isin(self.columns["source"], torch.tensor(numbers))


def _make_scenes(name: str, makers: Sequence[Maker]) -> dict[str, Tensor]:
    made = sharded_map(functools.partial(_make_scene, zlib.crc32(name.encode())), enumerate(makers))
    scenes = [scene for scene in made if scene]
    return {column: torch.stack([scene[column] for scene in scenes]) for column in (scenes[0] if scenes else ())}


def _make_scene(seed: int, job: tuple[int, Maker]) -> dict[str, Tensor] | None:
    number, make = job
    rng = np.random.default_rng([seed, number])
    original = make(rng)
    if original is None:
        return None
    shots = draw_scene(original, rng)
    wholes = [resize(shot.picture, _SQUARE_VIEW) for shot in shots]
    tiles = [cut_tiles(shot.picture, whole) for shot, whole in zip(shots, wholes, strict=True)]
    return {
        # Rounding to 8 bits would add grain that no scored picture has.
        "whole": torch.cat(wholes).half(),
        "tiles": torch.cat(tiles).half(),
        "octaves": torch.cat([size_in_octaves(shot.picture) for shot in shots]),
        "likeness": torch.tensor([shot.likeness for shot in shots]),
        "costs": torch.stack([shot.costs for shot in shots]),
        "sharpness": torch.tensor([shot.sharpness for shot in shots]),
        "kind": torch.tensor([shot.kind for shot in shots]),
        "source": torch.tensor(list(SOURCES).index(original.source)),
        "own_sharpness": torch.tensor(own_sharpness(original.picture)),
        "detail": undamaged_score(Viewing()(original.picture), level=0)[0],
    }
