"""The features of many image files, as one table."""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from shamisa.data.images.folders import Paths, each_path
from shamisa.data.images.reading import UnreadableImageError
from shamisa.errors import ShamisaError
from shamisa.inference.cache import ResultCache
from shamisa.inference.network import Network
from shamisa.inference.runner import map_network
from shamisa.models.frozen import Frozen
from shamisa.runtime.cache_folder import CacheChoice
from shamisa.runtime.devices import available_bytes
from shamisa.runtime.modes import evaluating
from shamisa.runtime.progress import Track, untracked

_MOST_LISTED = 20
# torch's errors have three names for uint8.
_ABOUT_BYTES = re.compile("uint8|Byte|unsigned char")
_ONLY_DECODING = Network(forward=lambda picture: {})


class Extractor:
    """Runs a module over image files, on every core. Each file is read once.

    Inside a :func:`~shamisa.runtime.process_group`, the files are sharded among the ranks. Elsewhere, a call is local.

    Args:
        module: Maps a uint8 image ``(1, 3, H, W)`` to features ``(1, ...)``, as an encoder, features and a scorer do.
            It is run in evaluation mode, on its own device, and is left as it was.
        floats: Give a module of your own RGB in [0, 1] in place of uint8.
        cache: A folder that keeps the features by the model and by each file's content, or True for the commands'
            folder. Only our own classes on named backbones and poolings are cached: no key could cover other code.
        track: Wraps each long loop, given its length and a description, to show progress.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> from shamisa.models import load_features
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.new("RGB", (64, 64)).save(f"{folder}/a.png")
        ...     Extractor(load_features())([f"{folder}/a.png"]).shape
        torch.Size([1, 16802])
    """

    def __init__(
        self, module: nn.Module, *, floats: bool = False, cache: CacheChoice = None, track: Track = untracked
    ) -> None:
        self.module = module
        self.floats = floats
        self.cache = cache
        self.track = track

    def __call__(self, paths: Paths) -> Tensor:
        """Return the features of N files in their order, float32 ``(N, ...)`` on the CPU.

        Raises:
            ShamisaError: Some files are missing or broken. It lists the first 20, and no features are computed after
                the first is met. A missing one is met before any work.
        """
        rows_of: dict[Path, list[int]] = {}
        for row, path in enumerate(each_path(paths)):
            rows_of.setdefault(path, []).append(row)
        files = list(rows_of)
        self.refuse_missing(files)

        network, cache = self._network_and_cache()
        table = torch.empty(0)
        with evaluating(self.module), contextlib.closing(map_network(network, files, cache=cache)) as outcomes:
            for number, (_, result) in enumerate(self.track(outcomes, len(files), "Extracting features")):
                if isinstance(result, UnreadableImageError):
                    outcomes.close()
                    raise _listing([result, *self._unreadable(files[number + 1 :])], among=len(files))
                features = torch.as_tensor(result[network.gives[0]])
                if number == 0:
                    # Stacking a list at the end would hold every row twice.
                    table = _room_for(sum(map(len, rows_of.values())), features)
                table[rows_of[files[number]]] = features
        return table

    @classmethod
    def refuse_missing(cls, paths: Sequence[Path]) -> None:
        """Raise as :meth:`check` does if any file is missing. If none is, no file is opened."""
        if not all(map(_exists, paths)):
            cls(nn.Identity()).check(paths)

    def check(self, paths: Paths) -> None:
        """Decode every file, to learn of broken ones before long work that needs them only at its end.

        Raises:
            ShamisaError: Some files are missing or broken. It lists the first 20.
        """
        files = list(dict.fromkeys(each_path(paths)))
        errors = self._unreadable(files)
        if errors:
            raise _listing(errors, among=len(files))

    def _network_and_cache(self) -> tuple[Network, ResultCache | None]:
        """At each use, because the module may have changed since the last."""
        if not isinstance(self.module, Frozen):
            return Network.of_module(self._call_own_module, gives="features"), None
        prepared = self.module.for_many_images()
        return prepared.as_network(), prepared.open_cache(self.cache)

    def _call_own_module(self, picture: Tensor) -> Tensor:
        weight = _first_weight(self.module)
        picture = picture.to(weight.device)
        if self.floats:
            picture = picture.to(weight.dtype) / 255
        try:
            features = self.module(picture)
        except (RuntimeError, TypeError) as error:
            if self.floats or not _ABOUT_BYTES.search(str(error)):
                raise
            raise ShamisaError(
                f"this {type(self.module).__name__} does not take uint8 images. If it takes RGB in [0, 1], give "
                "floats=True. If it is a backbone that takes normalised images, wrap it in an Encoder"
            ) from error
        if not isinstance(features, Tensor):
            raise ShamisaError(
                f"features are one tensor, not a {type(features).__name__}; wrap a backbone in an Encoder"
            )
        return features

    def _unreadable(self, files: Sequence[Path]) -> list[UnreadableImageError]:
        outcomes = self.track(map_network(_ONLY_DECODING, files), len(files), "Checking images")
        return [result for _, result in outcomes if isinstance(result, UnreadableImageError)]


def _first_weight(module: object) -> Tensor:
    """A tensor with the device and the type that a module computes in."""
    tensors = itertools.chain(module.parameters(), module.buffers()) if isinstance(module, nn.Module) else ()
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)


def _listing(errors: Sequence[UnreadableImageError], *, among: int) -> ShamisaError:
    lines = [f"{len(errors)} of {among} images are missing or broken:", *map(str, errors[:_MOST_LISTED])]
    if len(errors) > _MOST_LISTED:
        lines.append(f"... and {len(errors) - _MOST_LISTED} more. `shamisa score` names every one that it is given.")
    if len(errors) == among:
        lines.append("If they are in another folder, name it with `images`.")
    return ShamisaError("\n".join(lines))


def _room_for(count: int, row: Tensor) -> Tensor:
    needed = count * row.nbytes
    free = available_bytes(row.device)
    if needed > free:
        raise ShamisaError(
            f"the features of {count} images take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free; use fewer"
        )
    return row.new_empty(count, *row.shape)
