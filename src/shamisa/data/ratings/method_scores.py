"""Tables of an outside method's scores, and finding a rated set's images in them."""

from collections.abc import Sequence

import numpy as np

from shamisa.data.arguments import AnyPath, as_path, path_text
from shamisa.data.ratings.columns import SCORE_KEYS, columns_of_role, count_needed_columns
from shamisa.data.ratings.directions import remove_direction, says_lower_is_better
from shamisa.data.ratings.options import TableOptions
from shamisa.data.ratings.rated_set import Floats, RatedSet
from shamisa.data.ratings.row_matching import RowMatcher
from shamisa.data.ratings.sheets import Sheet, column_key
from shamisa.data.ratings.table_files import read_sheet
from shamisa.errors import ShamisaError

_PREDICTION_KEYS = (
    *("prediction", "predicted", "pred", "predictedscore", "predscore"),
    *("predictedmos", "predmos", "predicteddmos", "preddmos"),
)
# The columns that `shamisa score` can write after "path,score".
_SCORE_COMMAND_COLUMNS = (
    *("fault", "blur", "noise", "compression", "underexposure", "overexposure", "low_contrast"),
    *("focus", "width", "height", "group", "rank"),
)
# People's scores may stand beside a method's, and must not be taken for them.
_HUMAN_KEYS = ("mos", "dmos", "meanopinionscore", "moszscore", "rating", "human", "gt", "label")
_MOST_TITLES_SHOWN = 6


def read_scores(path: AnyPath, sets: Sequence[RatedSet], *, method: str | None = None) -> list[Floats]:
    r"""Read a method's scores from a table, for the images of some rated sets.

    A row belongs to the image whose path ends most like its own, so the table may come from another folder or machine.
    Rows of other images are passed over, as are those that lead to a file with another content.

    Args:
        path: A table in any format that :func:`read_table` takes, with a column of images and one of scores. That one
            is titled as the method is, or ``prediction``, or is the only numeric one. Higher is taken to be
            better, unless its title says otherwise, as in ``niqe (lower is better)``.
        sets: Each of their images must have a score.
        method: Its name. By default it is the file's.

    Returns:
        For each set, ``(N,)`` in the order of its images. Scores for which lower is better have been negated.

    Raises:
        ShamisaError: An image has no score, or it is unclear which column or row is meant.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> rated = RatedSet(name="pets", paths=["pets/a.png", "pets/b.png"], scores=[1, 5], references=["a", "b"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "niqe.csv").write_text("image,niqe (lower is better)\nb.png,3\na.png,8")
        ...     read_scores(Path(folder, "niqe.csv"), [rated])
        [array([-8., -3.])]
    """
    table = as_path(path, "path")
    try:
        sheet = read_sheet(table, wanted=_signs_of_a_header)
        image_column = _image_column(sheet)
        score_column = _score_column(sheet, image_column, method or table.stem)
        matcher = RowMatcher(sheet.values(image_column), sheet.numbers(score_column), table)
        sign = -1 if says_lower_is_better(sheet.header[score_column]) else 1
        return [sign * np.array(matcher.scores_of(rated)) for rated in sets]
    except ShamisaError as error:
        raise ShamisaError(f"{path_text(path)}: {error}") from error
    except OSError as error:
        raise ShamisaError(f"{path_text(path)}: {error.strerror or error}") from error


def _signs_of_a_header(keys: set[str]) -> int:
    # pandas gives its index no title.
    return count_needed_columns(keys, TableOptions()) or int("" in keys)


def _image_column(sheet: Sheet) -> int:
    found = columns_of_role(sheet, "image")
    if not found and sheet.header[:1] == [""]:
        return 0
    if len(found) != 1:
        raise ShamisaError(f"its first row must title one column image, path or file; it has {_titles(sheet.header)}")
    return found[0]


def _score_column(sheet: Sheet, image_column: int, method: str) -> int:
    beside_scores = [image_column]
    for role in ("reference", "std", "distortion"):
        beside_scores += columns_of_role(sheet, role)
    if sheet.header[:2] == ["path", "score"]:
        beside_scores += [column for column, title in enumerate(sheet.header) if title in _SCORE_COMMAND_COLUMNS]
    keys = [column_key(remove_direction(title)) for title in sheet.header]
    others = {column: key for column, key in enumerate(keys) if key and column not in beside_scores}
    not_human = {column: key for column, key in others.items() if key not in _HUMAN_KEYS}
    # A generic title such as "score" may hold human ratings, so it has no precedence over other numeric columns.
    method_key = column_key(method)
    by_preference = (
        [column for column, key in not_human.items() if key == method_key and key not in SCORE_KEYS],
        [column for column, key in not_human.items() if key in _PREDICTION_KEYS],
        [column for column, key in not_human.items() if key in SCORE_KEYS or sheet.contains_number(column)],
        list(not_human),
        list(others),
    )
    found = next((columns for columns in by_preference if columns), [])
    if len(found) != 1:
        candidates = _titles([sheet.header[column] for column in found] or sheet.header)
        raise ShamisaError(
            f"which of {candidates} has the method's scores? Title that column prediction, or name the method after it"
        )
    return found[0]


def _titles(header: Sequence[str]) -> str:
    titles = [repr(title) for title in header if title]
    return ", ".join(titles[:_MOST_TITLES_SHOWN]) + (" and more" if len(titles) > _MOST_TITLES_SHOWN else "")
