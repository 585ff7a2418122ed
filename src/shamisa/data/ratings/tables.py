"""Rating tables: one score for each image, or a message that names the rows that make no sense."""

import functools
import logging
import os
from pathlib import Path

import numpy as np

from shamisa.data.arguments import AnyPath, as_path, path_text
from shamisa.data.ratings.columns import Columns, count_needed_columns, find_columns
from shamisa.data.ratings.directions import is_kadid
from shamisa.data.ratings.options import TableOptions, as_options
from shamisa.data.ratings.rated_set import FileFinder, RatedSet, fold_name
from shamisa.data.ratings.sheets import Sheet, refuse_if_any
from shamisa.data.ratings.table_files import read_sheet
from shamisa.data.ratings.votes import RowsOfImages, collect_votes, read_ratings
from shamisa.errors import ShamisaError

_FEWEST_IMAGES = 10

_log = logging.getLogger(__name__)


def read_table(path: AnyPath, options: TableOptions | None = None) -> RatedSet:
    r"""Read human scores from CSV, TSV, JSON or a spreadsheet.

    The table needs a column of images and one of scores, and may have references, standard deviations and kinds of
    distortion. Several raters, in columns or in rows, are averaged. The images are looked for, but not opened.

    Args:
        path: The table. It rates at least 10 images, whose paths are relative to it.
        options: Whatever the header does not say, or says in unusual words.

    Returns:
        Each image once, in the table's order. Scores for which lower is better have been negated.

    Raises:
        ShamisaError: If the file cannot be read, or anything in it is ambiguous. The message names the row or column.

    Example:
        >>> import pathlib, tempfile
        >>> lines = ["image,dmos"] + [f"{number}.png,{10 * number}" for number in range(1, 11)]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     table = pathlib.Path(folder, "study.csv")
        ...     _ = table.write_text("\n".join(lines))
        ...     rated = read_table(table)
        >>> rated.name, rated.paths[0].name, rated.scores[:3].tolist()
        ('study', '1.png', [-10.0, -20.0, -30.0])
    """
    table = as_path(path, "path")
    options = as_options(options)
    try:
        return _read(table, options)
    except ShamisaError as error:
        raise ShamisaError(f"{path_text(path)}: {error}") from error
    except OSError as error:
        raise ShamisaError(f"{error.filename or path_text(path)}: {error.strerror or error}") from error


def _read(table: Path, options: TableOptions) -> RatedSet:
    sheet = read_sheet(table, wanted=functools.partial(count_needed_columns, options=options), sheet=options.sheet)
    columns = find_columns(sheet, options)
    _refuse_overlong_rows(sheet)
    names = _image_names(sheet, columns)

    kadid = is_kadid(sheet, list(names.values()))
    direction = options.direction
    if kadid and direction is None:
        direction = "higher"
    ratings = read_ratings(sheet, columns.scores, direction)

    find = FileFinder(options.images or _image_folder(table, names, kadid=kadid))
    rows_of = _group_by_image(names, find)
    first_rows = [rows[0] for rows in rows_of.values()]
    votes = collect_votes(sheet, rows_of, ratings)
    references = _references(sheet, columns, rows_of)

    std = _stated_std(sheet, columns, first_rows)
    if any(len(each) > 1 for each in votes):
        _log.warning("%s: averaged %d ratings of %d images", table.name, sum(map(len, votes)), len(votes))
        std = _std_of_votes(votes)

    sign = -1 if ratings.direction == "lower" else 1
    rated = RatedSet(
        name=_name_of_set(table),
        paths=[find(names[row]) for row in first_rows],
        scores=[sign * sum(each) / len(each) for each in votes],
        references=[_scene(name, image, find.root) for name, image in zip(references, rows_of, strict=True)],
        reference_paths=[find(name) for name in references] if all(references) else None,
        std=std,
        distortions=_distortions(sheet, columns, first_rows),
        is_negated=sign < 0,
    )
    _refuse_if_nothing_to_learn(rated, ratings.title)
    _refuse_references_to_fill_down(rated, references, first_rows)
    return rated


def _name_of_set(table: Path) -> str:
    """Many sets call their table ``labels``, and are told apart by their folders."""
    return table.resolve().parent.name if table.stem == "labels" else table.stem


def _refuse_overlong_rows(sheet: Sheet) -> None:
    overlong = [row for row, cells in sheet.rows.items() if any(cells[len(sheet.header) :])]
    refuse_if_any([f"row {row} has more cells than the header" for row in overlong])


def _image_names(sheet: Sheet, columns: Columns) -> dict[int, str]:
    names = sheet.values(columns.image)
    refuse_if_any([f"row {row} names no image" for row, name in names.items() if not name])
    return names


def _image_folder(table: Path, names: dict[int, str], *, kadid: bool) -> Path:
    """The table's own folder. Only KADID-10k gives bare names for files that lie in ``images``."""
    images = table.parent / "images"
    names_have_folders = any("/" in name or "\\" in name for name in names.values())
    if kadid and not names_have_folders and images.is_dir():
        return images
    return table.parent


def _group_by_image(names: dict[int, str], find: FileFinder) -> RowsOfImages:
    """Rows belong together if they lead to one file, however they spell its name."""
    rows_of: RowsOfImages = {}
    for row, name in names.items():
        image = Path(os.path.normpath(find(name)))
        rows_of.setdefault(image, []).append(row)
    return rows_of


def _references(sheet: Sheet, columns: Columns, rows_of: RowsOfImages) -> list[str]:
    """Each image's reference as it is written, or an empty string."""
    cells = {} if columns.reference is None else sheet.values(columns.reference)
    return [_shared_reference(rows, cells) for rows in rows_of.values()]


def _shared_reference(rows: list[int], cells: dict[int, str]) -> str:
    row_by_reference = {fold_name(cells[row]): row for row in rows if cells.get(row)}
    distinct = list(row_by_reference.values())
    if len(distinct) > 1:
        raise ShamisaError(f"rows {' and '.join(map(str, distinct))} give one image different references")
    return cells[distinct[0]] if distinct else ""


def _scene(reference: str, image: Path, root: Path) -> str:
    """One spelling for what an image shows. With no reference, it is a scene of its own."""
    name = reference or os.path.relpath(image, root)
    return fold_name(name).replace("\\", "/")


def _stated_std(sheet: Sheet, columns: Columns, rows: list[int]) -> list[float] | None:
    """The deviations in these rows, if none is missing."""
    if columns.std is None:
        return None
    stated = sheet.numbers(columns.std)
    if not all(row in stated for row in rows):
        return None
    return [stated[row] for row in rows]


def _std_of_votes(votes: list[list[float]]) -> list[float]:
    """Each image's deviation. One with a single vote gets the mean of the others'."""
    measured = {image: float(np.std(each, ddof=1)) for image, each in enumerate(votes) if len(each) > 1}
    typical = float(np.mean(list(measured.values())))
    return [measured.get(image, typical) for image in range(len(votes))]


def _distortions(sheet: Sheet, columns: Columns, rows: list[int]) -> list[str] | None:
    if columns.distortion is None:
        return None
    # The cells are taken as they are written, because "none" is a kind here, and not an empty cell.
    kinds = dict(zip(sheet.rows, sheet.at(columns.distortion), strict=True))
    return [kinds[row] for row in rows]


def _refuse_if_nothing_to_learn(rated: RatedSet, score_title: str) -> None:
    if len(rated) < _FEWEST_IMAGES:
        raise ShamisaError(f"too few rows: {len(rated)} rated images, and at least {_FEWEST_IMAGES} are needed")
    if np.ptp(rated.scores) == 0:
        raise ShamisaError(f"column {score_title!r} is constant: there is nothing to learn")


def _refuse_references_to_fill_down(rated: RatedSet, references: list[str], rows: list[int]) -> None:
    """Merged cells name a reference in its group's first row alone, which would split the group."""
    some_are_blank = any(references) and not all(references)
    none_is_shared = len(set(rated.references)) == len(rated)
    if some_are_blank and none_is_shared:
        blank = rows[references.index("")]
        raise ShamisaError(
            f"row {blank} names no reference, and no two rows share one; give it in every row of its group"
        )
