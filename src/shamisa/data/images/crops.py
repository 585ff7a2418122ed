"""Random crops of unlabelled photos, for pre-training."""

import functools
import hashlib
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from shamisa.data.arguments import as_path, check_whole_number, path_text
from shamisa.data.images.folders import Paths, find_images
from shamisa.data.images.inputs import as_batch
from shamisa.data.images.reading import Pixels, UnreadableImageError
from shamisa.data.images.sources import OpenSource
from shamisa.data.images.viewing import FOR_CROPS, Viewing, as_picture
from shamisa.errors import ShamisaError
from shamisa.runtime.devices import available_bytes
from shamisa.runtime.processes import rank

T = TypeVar("T")

Photos = Paths | Dataset[Any] | Sequence[Any]
"""Unlabelled photos, in any form that :class:`PhotoCrops` takes."""

# Up to this many files are decoded at the start, and the unreadable ones are excluded.
_MAX_PRELOADED_FILES = 400
# The cache stops growing at this ratio to the memory that is still free, which is a quarter of their sum.
_CACHE_TO_FREE_MEMORY_RATIO = 1 / 3
_CPU = torch.device("cpu")
# These join the seed, so that the crops and the shuffles draw different numbers.
_CROP_STREAM = 1
_SHUFFLE_STREAM = 2
_FINGERPRINT_DIGITS = 16
_CONTENT_SAMPLE_COUNT = 32

_log = logging.getLogger(__name__)


class _Scales(NamedTuple):
    """A photo at its viewing size, and at half of that."""

    full: Pixels
    half: Pixels


class PhotoCrops:
    """An endless, seeded stream of photos, addressed by position. Every pass is a new shuffle.

    A photo gives two crops, at its viewing size and at half of that. One smaller than the crop is mirrored to fill it.
    An unreadable one gives way to the next, and is noted for :meth:`report_skipped`. ``len`` gives the number of photos
    in a pass. Decoded files are cached in up to a quarter of the free memory.

    Args:
        photos: A folder, a list of files and folders, or a ``Dataset`` or list of images in any form that a scorer
            takes. Of an entry such as ``(image, label)``, the first part is used.
        size: The side of a crop, in pixels.
        seed: With a position, it decides the photo and where that is cropped. It is 0 or more.
        viewing: The size that a photo is brought to before it is cropped.

    Raises:
        ShamisaError: If there is no readable photo, or an argument cannot be used.

    Example:
        >>> import torch
        >>> photos = [torch.rand(3, 64, 96) for _ in range(5)]
        >>> crops = PhotoCrops(photos, size=32)
        >>> crops.views([0, 1, 1000]).shape
        torch.Size([6, 3, 32, 32])
        >>> crops.views([7]).equal(crops.views([7]))
        True
    """

    def __init__(self, photos: Photos, *, size: int, seed: int = 0, viewing: Viewing = FOR_CROPS) -> None:
        check_whole_number(size, "size", least=1)
        check_whole_number(seed, "seed", least=0)
        if not isinstance(viewing, Viewing):
            raise ShamisaError(f"`viewing` must be a Viewing, not {viewing!r}")
        self.size = size
        self.seed = seed
        self.viewing = viewing
        self._skipped: dict[str, str] = {}
        self._cache: dict[Path, _Scales] = {}
        self._cached_bytes = 0

        self._folder = _folder_of(photos)
        self._photos = [self._folder] if self._folder else _with_index(photos)
        self._are_files = _are_paths(self._photos)
        if self._are_files:
            self._photos = list(find_images(self._photos, on_error=self._skip))
            if len(self) <= _MAX_PRELOADED_FILES:
                self._keep_readable_files()
        if len(self) == 0:
            raise self._nothing_readable()

        self._skipped_by_every_process = len(self._skipped)
        self._reported = 0

    def __len__(self) -> int:
        return len(self._photos)

    def views(self, positions: Sequence[int], *, takes: int = 1) -> Tensor:
        """Crop the photos at some positions. A position always gives the same crops.

        Args:
            positions: Places in the stream, from 0 up with no end.
            takes: How often each photo is cropped, each time in new places.

        Returns:
            uint8, ``(2 * takes * len(positions), 3, size, size)``: each take's full-size crop, then its half-size one.

        Raises:
            ShamisaError: If no photo can be read.
        """
        return self.crop_pixels(positions, takes=takes).permute(0, 3, 1, 2).contiguous()

    def crop_pixels(self, positions: Sequence[int], *, takes: int = 1, pin_memory: bool = False) -> Tensor:
        """Return :meth:`views` as ``(N, size, size, 3)``, which saves a copy, optionally in pinned memory."""
        crops = []
        for position in positions:
            rng = np.random.default_rng([self.seed, position, _CROP_STREAM])
            crops += [self._crop(pixels, rng) for pixels in takes * self._first_readable(position, self._read_cached)]
        stacked = torch.empty(len(crops), *crops[0].shape, dtype=torch.uint8, device="cpu", pin_memory=pin_memory)
        np.stack(crops, out=stacked.numpy())
        return stacked

    def whole(self, position: int) -> Tensor:
        """Give the photo at a position as a scorer would read it, ``(1, 3, H, W)``.

        Raises:
            ShamisaError: If no photo can be read.
        """
        return self._first_readable(position, self._decode)

    def report_skipped(self) -> None:
        """Log a warning for each unreadable file met since the last call. Those that all processes met, once."""
        messages = list(self._skipped.values())
        first = self._reported
        if rank() > 0:
            first = max(first, self._skipped_by_every_process)
        for message in messages[first:]:
            _log.warning("Skipping %s", message)
        self._reported = len(messages)

    def fingerprint(self) -> str:
        """Identify the photos, so that a run can tell whether it resumes on the same ones.

        Returns:
            A short text that changes when a file is added, removed, renamed or resized, but not when its folder moves.
            For photos that are not files, it has only their number and the type that holds them.
        """
        if not self._are_files:
            return f"{len(self)} from a {type(self._photos).__name__}"
        # Checkpoints hold the digest, so the form of this list is fixed.
        listing = []
        for path in self._photos:
            name = path.relative_to(self._folder or path.parent).as_posix()
            size = path.stat().st_size if path.exists() else False
            listing.append((name, size))
        return hashlib.sha256(ascii(listing).encode()).hexdigest()[:_FINGERPRINT_DIGITS]

    def compute_content_digest(self) -> str:
        """Return a digest of up to 32 evenly spaced images, which detects replacements that keep names and sizes.

        A ``Dataset`` is not read, because its transforms may be random. Its digest is a constant.
        """
        digest = hashlib.sha256()
        entries = self._photos if isinstance(self._photos, list | tuple) else []
        for entry in entries[:: math.ceil(len(self) / _CONTENT_SAMPLE_COUNT)]:
            if self._are_files:
                digest.update(OpenSource(entry).digest() or b"")
            elif (image := self._decode(entry)) is not None:
                digest.update(image.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:_FINGERPRINT_DIGITS]

    def _keep_readable_files(self) -> None:
        self._photos = [path for path in self._photos if self._read_cached(path) is not None]

    def _read_cached(self, entry: Any) -> _Scales | None:
        if not self._are_files:  # A dataset may return another image each time.
            return self._read(entry)
        cached = self._cache.get(entry)
        if cached is not None:
            return cached
        scales = self._read(entry)
        # Nothing is evicted: every epoch reads each image once, so any subset has the same hit rate.
        if scales is not None and self._cached_bytes < _CACHE_TO_FREE_MEMORY_RATIO * available_bytes(_CPU):
            self._cache[entry] = scales
            self._cached_bytes += scales.full.nbytes + scales.half.nbytes
        return scales

    def _first_readable(self, position: int, read: Callable[[Any], T | None]) -> T:
        epoch, start = divmod(position, len(self))
        order = _shuffled(len(self), self.seed, epoch)
        for attempt in range(len(self)):
            photo = read(self._photos[order[(start + attempt) % len(self)]])
            if photo is not None:
                return photo
        raise self._nothing_readable()

    def _decode(self, entry: Any) -> Tensor | None:
        image = entry[0] if isinstance(entry, tuple | list) else entry
        try:
            return as_batch(image)[:1]
        except UnreadableImageError as error:
            self._skip(error)
            return None

    def _read(self, entry: Any) -> _Scales | None:
        decoded = self._decode(entry)
        if decoded is None:
            return None
        photo = as_picture(decoded[0])
        height, width = self.viewing.of(photo.height, photo.width)
        full = photo.resize((width, height))
        half = full.resize(((width + 1) // 2, (height + 1) // 2))
        return _Scales(np.asarray(full), np.asarray(half))

    def _skip(self, error: UnreadableImageError) -> None:
        self._skipped[path_text(error.path)] = str(error)

    def _nothing_readable(self) -> ShamisaError:
        summary = f"no readable image in {self._folder or 'the photos'}"
        return ShamisaError("\n".join([summary, *self._skipped.values()]))

    def _crop(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        pixels = _mirrored_to_fill(pixels, self.size)
        height, width, _ = pixels.shape
        top = rng.integers(height - self.size + 1)
        left = rng.integers(width - self.size + 1)
        return pixels[top : top + self.size, left : left + self.size]


def _folder_of(photos: Photos) -> Path | None:
    """The folder, if the photos are given as one path."""
    if not isinstance(photos, str | os.PathLike):
        return None
    folder = as_path(photos, "photos")
    if not folder.is_dir():
        raise ShamisaError(f"{path_text(photos)} is not a folder")
    return folder


def _with_index(photos: Any) -> Any:
    """The photos as something that has a length and takes an index."""
    if isinstance(photos, IterableDataset):
        raise ShamisaError("an IterableDataset cannot be shuffled or resumed; give a dataset that takes an index")
    takes_an_index = hasattr(photos, "__getitem__")
    if takes_an_index and isinstance(photos, Sized):
        return photos
    if not takes_an_index and isinstance(photos, Iterable):
        return _in_fixed_order(list(photos))
    raise ShamisaError(f"`photos` is a folder, a list, or a dataset with a length, not {type(photos).__name__}")


def _in_fixed_order(entries: list[Any]) -> list[Any]:
    """The order of a glob or a set differs between machines, and the stream must not."""
    if any(isinstance(entry, os.PathLike) for entry in entries):
        entries = [as_path(entry, "photos") for entry in entries]
    try:
        return sorted(entries)
    except (TypeError, ValueError, RuntimeError) as error:  # From comparing PIL images, arrays and tensors.
        raise ShamisaError("`photos` holds images that have no fixed order; give them as a list") from error


def _are_paths(photos: Any) -> bool:
    """Only a list is looked into, because a dataset may decode whatever it is asked for."""
    return isinstance(photos, list | tuple) and all(isinstance(entry, str | os.PathLike) for entry in photos)


def _mirrored_to_fill(pixels: Pixels, size: int) -> Pixels:
    height, width, _ = pixels.shape
    if min(height, width) >= size:
        return pixels
    below = max(0, size - height)
    beside = max(0, size - width)
    return np.pad(pixels, [(0, below), (0, beside), (0, 0)], mode="symmetric")


@functools.lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, epoch, _SHUFFLE_STREAM]).permutation(count).tolist()
    return order
