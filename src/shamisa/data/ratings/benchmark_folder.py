"""Finding a benchmark's files wherever unpacking its archives has left them."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shamisa.data.arguments import AnyPath, as_path
from shamisa.data.ratings.rated_set import FileFinder
from shamisa.errors import ShamisaError

_EXTRA_LEVELS = 2


def levels_below(root: Path) -> Iterator[list[Path]]:
    """The folders in ``root``, and then the folders in those. Hidden ones are passed over."""
    level = [root]
    for _ in range(_EXTRA_LEVELS):
        level = _subfolders(level)
        yield level


def _subfolders(folders: Iterable[Path]) -> list[Path]:
    found = []
    for folder in folders:
        visible = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
        found += sorted(entry for entry in visible if entry.is_dir())
    return found


class BenchmarkFolder:
    """A folder in which each part of a benchmark may lie up to two levels deeper than in the official layout."""

    def __init__(self, root: AnyPath) -> None:
        self.root = as_path(root, "folder")
        if not self.root.is_dir():
            raise ShamisaError(f"{self.root} is not a folder")
        self._find = FileFinder(self.root)

    def __fspath__(self) -> str:
        return os.fspath(self.root)

    @functools.cached_property
    def _places(self) -> list[Path]:
        """Where a part may lie, relative to the root, with the nearest first."""
        folders = itertools.chain([self.root], *levels_below(self.root))
        return [folder.relative_to(self.root) for folder in folders]

    def labels(self, *alternatives: str) -> Path:
        """The first of these files that is there, with or without the folder that it usually has."""
        for name, place in itertools.product(alternatives, self._places):
            path = self._find(str(place / Path(name).name))
            if path.is_file():
                return path
        raise ShamisaError(f"the download is incomplete: {' or '.join(alternatives)} is missing")

    def images(self, names: Sequence[str], *folders: str) -> list[Path]:
        """The files under the first of ``folders`` that holds any of them, or else under the root if that does.

        If none is found, these are the paths that the official layout would give them.
        """
        candidates = [self._find(str(place / folder)) for folder, place in itertools.product(folders, self._places)]
        for candidate in (*candidates, self.root):
            find = FileFinder(candidate)
            if candidate.is_dir() and any(find(name).is_file() for name in names):
                return [find(name) for name in names]
        return [candidates[0] / name for name in names]
