"""Finding images in a table whose paths may be those of another folder or machine."""

import filecmp
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from shamisa.data.arguments import path_text
from shamisa.data.ratings.rated_set import RatedSet, fold_name
from shamisa.data.ratings.sheets import refuse_if_any
from shamisa.errors import ShamisaError

_Parts = tuple[str, ...]

_log = logging.getLogger(__name__)


class RowMatcher:
    """Gives each image the score of the row whose path ends most like its own. No row serves two images.

    Args:
        names: Each row's path as it is written, by the row's number.
        scores: Those of the rows that have one.
        table: The file that they are from.
    """

    def __init__(self, names: Mapping[int, str], scores: Mapping[int, float], table: Path) -> None:
        self._names = names
        self._scores = scores
        self._table = table
        self._image_of_row: dict[int, _Parts] = {}
        self._file_of_row: dict[int, Path] = {}
        self._folder_of_row: dict[int, str] = {}
        self._rows_by_ending: dict[_Parts, list[int]] = {}
        for row, name in names.items():
            self._add(row, Path(name.replace("\\", "/")))
        self._folders = set(self._folder_of_row.values())

    def scores_of(self, rated: RatedSet) -> list[float]:
        """The score of each of a set's images, or a refusal that names what is missing or in doubt."""
        rows = [self._row_of(path) for path in rated.paths]
        missing = [path_text(path) for path, row in zip(rated.paths, rows, strict=True) if row is None]
        if missing:
            raise ShamisaError(
                f"{len(missing)} of the {len(rated)} images of {rated.name} have no row, such as {missing[0]}"
            )
        found = [row for row in rows if row is not None]
        refuse_if_any([f"row {row} has no score" for row in found if row not in self._scores])
        guesses = [(row, path) for row, path in zip(found, rated.paths, strict=True) if self._is_elsewhere(row, path)]
        if guesses:
            row, path = guesses[0]
            _log.warning(
                "%s names other folders than those of %s, so rows were matched by the file's name alone: %s is taken "
                "for %s",
                self._table.name,
                rated.name,
                self._names[row],
                path_text(path),
            )
        return [self._scores[row] for row in found]

    def _add(self, row: int, path: Path) -> None:
        # Programs write paths from the table's folder, or from the one that they ran in.
        places = (self._table.parent / path, path)
        files = [place.absolute() for place in places if os.path.isfile(place)]  # noqa: PTH113 (a name may be too long)
        if files:
            path = files[0]
            self._file_of_row[row] = path
        parts = _parts(path)
        if len(parts) > 1:
            self._folder_of_row[row] = parts[-2]
        for ending in _endings(parts):
            self._rows_by_ending.setdefault(ending, []).append(row)

    def _row_of(self, path: Path) -> int | None:
        image = _parts(path.absolute())
        # Some programs leave out the suffix.
        endings = [*_endings(image), *_endings(_parts(path.absolute().with_suffix("")))]
        candidates = (
            [row for row in self._rows_by_ending.get(end, ()) if self._may_show(row, path)] for end in endings
        )
        rows = next(filter(None, candidates), None)
        if rows is None:
            return None
        if len({self._scores.get(row) for row in rows}) > 1:
            raise ShamisaError(f"rows {rows[0]} and {rows[-1]} could each be {path_text(path)}; give fuller paths")
        if self._image_of_row.setdefault(rows[0], image) != image:
            raise ShamisaError(
                f"row {rows[0]} fits {path_text(path)} and another image of that name; give each a row, with its folder"
            )
        return rows[0]

    def _may_show(self, row: int, image: Path) -> bool:
        file = self._file_of_row.get(row)
        if file is not None and image.is_file():
            return file.samefile(image) or filecmp.cmp(file, image, shallow=False)
        # Where the table has the image's folder, a row in another folder is about another picture.
        return not (self._is_elsewhere(row, image) and _folder_of(image) in self._folders)

    def _is_elsewhere(self, row: int, image: Path) -> bool:
        """Whether a row leads to no file, and names another folder than the image's."""
        folder = _folder_of(image)
        return row not in self._file_of_row and self._folder_of_row.get(row, folder) != folder


def _folder_of(image: Path) -> str:
    return _parts(image.absolute())[-2]


def _parts(path: Path) -> _Parts:
    return Path(fold_name(os.path.normpath(path))).parts


def _endings(parts: _Parts) -> Iterator[_Parts]:
    """The whole path first, and the file's name last."""
    return (parts[start:] for start in range(len(parts)))
