"""A set of images with human scores, and finding its files by the names that its labels give."""

import functools
import math
import os
import unicodedata
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from shamisa.data.arguments import AnyPath, as_path, check_whole_number
from shamisa.errors import ShamisaError

Floats = NDArray[np.float64]
"""An array of doubles, usually one for each image: ``(N,)``."""

_PER_IMAGE = ("paths", "scores", "references", "reference_paths", "std", "distortions", "official_test")


def _as_floats(values: ArrayLike, argument: str) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ShamisaError(f"`{argument}` must be numbers: {error}") from error


def _as_path_list(paths: Iterable[AnyPath], argument: str) -> Sequence[Path]:
    if isinstance(paths, str) or not isinstance(paths, Iterable):
        raise ShamisaError(f"`{argument}` needs a list with one path for each image, not {paths!r}")
    return [as_path(path, argument) for path in paths]


def _as_paths(paths: Iterable[AnyPath]) -> Sequence[Path]:
    return _as_path_list(paths, "paths")


def _as_reference_paths(paths: Iterable[AnyPath] | None) -> Sequence[Path] | None:
    return None if paths is None else _as_path_list(paths, "reference_paths")


def _as_scores(scores: ArrayLike) -> Floats:
    return _as_floats(scores, "scores")


def _as_std(std: ArrayLike | None) -> Floats | None:
    return None if std is None else _as_floats(std, "std")


@attrs.frozen(kw_only=True, eq=False)
class RatedSet:
    """N images with their human scores. Each sequence has one value for each image, and ``len`` gives N.

    Attributes:
        name: What reports and model files call the set.
        paths: The image files. Each may be given as a ``str`` or any ``os.PathLike``, and is kept as a ``Path``.
        scores: Finite numbers on any scale, ``(N,)``. Higher is better, so a DMOS is negated.
        references: Names what each image shows. Images that share one are never split between train and test.
        reference_paths: The pristine images, where known. They are taken as ``paths`` are.
        std: The raters' standard deviation on the scale of the scores, ``(N,)``, where known.
        distortions: Each image's kind of distortion, where known.
        official_test: Marks the test images, for a set that has one official split.
        short_side: The paper's protocol first resizes this set's images to it, in pixels.
        is_negated: Whether the set's own scores run the other way, as a DMOS does, and were negated.

    Raises:
        ShamisaError: If the sequences differ in length, a path is not one, or a score is not a finite number.

    Example:
        >>> rated = RatedSet(
        ...     name="pets",
        ...     paths=["cat.png", "cat_blurred.png", "dog.png"],
        ...     scores=[4.5, 2.0, 3.5],
        ...     references=["cat", "cat", "dog"],
        ... )
        >>> good = rated.subset(rated.scores > 3)
        >>> [path.name for path in good.paths]
        ['cat.png', 'dog.png']
    """

    name: str
    paths: Sequence[Path] = attrs.field(converter=_as_paths)
    scores: Floats = attrs.field(converter=_as_scores)
    references: Sequence[str]
    reference_paths: Sequence[Path] | None = attrs.field(default=None, converter=_as_reference_paths)
    std: Floats | None = attrs.field(default=None, converter=_as_std)
    distortions: Sequence[str] | None = None
    official_test: Sequence[bool] | None = None
    short_side: int | None = None
    is_negated: bool = False

    def __attrs_post_init__(self) -> None:
        for field, column in self._columns().items():
            if isinstance(column, str) or not isinstance(column, Sized):
                raise ShamisaError(f"`{field}` needs a list with one value for each image, not {column!r}")
            if len(column) != len(self):
                raise ShamisaError(f"`{field}` has {len(column)} values for {len(self)} images")
        for path, score in zip(self.paths, self.scores, strict=True):
            if not math.isfinite(score):
                raise ShamisaError(f"`scores` must be finite, but that of {path} is {score}")
        if self.short_side is not None:
            check_whole_number(self.short_side, "short_side", least=1)

    def __len__(self) -> int:
        return len(self.paths)

    def subset(self, keep: ArrayLike, *, name: str | None = None) -> "RatedSet":
        """Choose some of the images.

        Args:
            keep: Their indices, or a boolean mask of shape ``(N,)``.
            name: The new set's. By default it is this one's.

        Returns:
            Those images with all that is known of them, in the order of ``keep``.

        Raises:
            ShamisaError: If ``keep`` does not fit the set.
        """
        try:
            indices = np.arange(len(self))[np.asarray(keep)]
        except IndexError as error:
            raise ShamisaError(f"`keep` must be indices or a mask for {len(self)} images: {error}") from error
        kept: dict[str, Any] = {}
        for field, column in self._columns().items():
            kept[field] = [column[index] for index in indices]
        return attrs.evolve(self, name=name or self.name, **kept)

    def _columns(self) -> dict[str, Any]:
        """Whatever is known of each image, by the name of its field."""
        columns = {field: getattr(self, field) for field in _PER_IMAGE}
        return {field: column for field, column in columns.items() if column is not None}


def fold_name(name: str) -> str:
    """One spelling for all that differ only in letter case or Unicode normal form."""
    return unicodedata.normalize("NFC", name).casefold()


class FileFinder:
    """Finds files under ``root`` by names as another system wrote them.

    Backslashes, letter case, Unicode normal form and a left-out suffix do not matter, as long as only one file matches.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries_in = functools.cache(_entries_by_folded_name)

    def __call__(self, name: str) -> Path:
        """The file, or else the path at which it was expected."""
        if os.path.exists(self.root / name):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return self.root / name
        path = self.root
        for part in Path(name.replace("\\", "/")).parts:
            path /= self._as_spelled_in(path, part)
        return path

    def _as_spelled_in(self, folder: Path, name: str) -> str:
        matches = self._entries_in(folder).get(fold_name(name), [])
        if len(matches) == 1 and not (folder / name).exists():
            return matches[0]
        return name


def _entries_by_folded_name(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, each under its folded name and, if no other has that name, under its folded stem."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return {}
    by_name: dict[str, list[str]] = {}
    by_stem: dict[str, list[str]] = {}
    for entry in folder.iterdir():
        by_name.setdefault(fold_name(entry.name), []).append(entry.name)
        by_stem.setdefault(fold_name(entry.stem), []).append(entry.name)
    return by_stem | by_name
