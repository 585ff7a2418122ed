"""From a table's columns of scores to each image's votes: the ratings that count towards its mean."""

from pathlib import Path
from typing import NamedTuple

from shamisa.data.ratings.columns import has_rater_column
from shamisa.data.ratings.directions import direction_of, stated_scale
from shamisa.data.ratings.options import Direction
from shamisa.data.ratings.scales import off_the_scale
from shamisa.data.ratings.sheets import Sheet, refuse_if_any
from shamisa.data.ratings.words import is_of_words, read_words
from shamisa.errors import ShamisaError

RowsOfImages = dict[Path, list[int]]
"""The numbers of the rows that name each image."""

# The keys of a column that says what was rated in each row, such as sharpness or colour.
_CRITERION_KEYS = ("criterion", "attribute", "aspect", "dimension", "question", "metric")


class Ratings(NamedTuple):
    """The scores in a table, as they are written.

    Attributes:
        by_row: Each row's scores: one, one for each rater, or none.
        direction: Which are the better ones.
        title: That of the first column of scores.
    """

    by_row: dict[int, list[float]]
    direction: Direction
    title: str


def read_ratings(sheet: Sheet, columns: list[int], direction: Direction | None) -> Ratings:
    """The scores in ``columns``. Without a ``direction``, it is told from the header."""
    words = {column: read_words(sheet, column) for column in columns if is_of_words(sheet, column)}
    if words and len(words) < len(columns):
        raise ShamisaError("some raters' columns hold words and others numbers; give all of them one kind")
    if words:
        direction = _direction_of_words({each.direction for each in words.values()}, direction)
    by_column = {column: words[column].numbers if words else sheet.numbers(column) for column in columns}
    by_row = {}
    for row in sheet.rows:
        by_row[row] = [numbers[row] for numbers in by_column.values() if row in numbers]
    ratings = Ratings(by_row, direction or _common_direction(sheet, by_column), title=sheet.header[columns[0]])
    if not words:
        _refuse_codes(sheet, by_column, ratings)
    return ratings


def collect_votes(sheet: Sheet, rows_of: RowsOfImages, ratings: Ratings) -> list[list[float]]:
    """Each image's votes. Rows that disagree are several raters' if a column says so, or if most images have them."""
    names_raters = has_rater_column(sheet)
    if names_raters:
        # Only here is an exact repeat sure to be one. Raters who are not named may simply agree.
        rows_of = {image: _without_repeats(sheet, rows) for image, rows in rows_of.items()}

    unrated = [rows[0] for rows in rows_of.values() if not _scores_in(rows, ratings)]
    refuse_if_any([f"row {row}: {ratings.title!r} is empty" for row in unrated])

    disputed = {image: rows for image, rows in rows_of.items() if _disagree(rows, ratings)}
    if not names_raters and not disputed:
        # An image's further rows only repeat its first.
        return [ratings.by_row[rows[0]] for rows in rows_of.values()]
    if not names_raters and not _half_have_several_rows(rows_of):
        _refuse_conflicts(disputed)
    if disputed:
        _refuse_several_criteria(sheet)
    return [_scores_in(rows, ratings) for rows in rows_of.values()]


def _direction_of_words(implied: set[Direction | None], given: Direction | None) -> Direction | None:
    if len(implied) > 1:
        raise ShamisaError("the raters' columns do not use one kind of word")
    (of_words,) = implied
    if of_words and given and of_words != given:
        raise ShamisaError("the ratings are words, which say themselves what is better; drop `direction`")
    return of_words or given


def _common_direction(sheet: Sheet, by_column: dict[int, dict[int, float]]) -> Direction:
    directions = {direction_of(sheet, column, list(numbers.values())) for column, numbers in by_column.items()}
    if len(directions) > 1:
        raise ShamisaError("the raters' columns do not run in one direction")
    return directions.pop()


def _refuse_codes(sheet: Sheet, by_column: dict[int, dict[int, float]], ratings: Ratings) -> None:
    scores = _scores_in(list(sheet.rows), ratings)
    codes = off_the_scale(scores, lower_is_better=ratings.direction == "lower", stated=stated_scale(ratings.title))
    problems = []
    for column, numbers in by_column.items():
        title = sheet.header[column]
        problems += [f"row {row}: {title!r} is {score:g}" for row, score in numbers.items() if score in codes]

    others = [score for score in scores if score not in codes]
    reason = f"the others lie from {min(others):g} to {max(others):g}" if others else "its title gives another scale"
    refuse_if_any(problems, ending=f", but {reason}. Correct each, or remove it if it means 'not rated'")


def _scores_in(rows: list[int], ratings: Ratings) -> list[float]:
    scores = []
    for row in rows:
        scores += ratings.by_row[row]
    return scores


def _without_repeats(sheet: Sheet, rows: list[int]) -> list[int]:
    by_content = {tuple(sheet.rows[row]): row for row in rows}
    return list(by_content.values())


def _disagree(rows: list[int], ratings: Ratings) -> bool:
    first = ratings.by_row[rows[0]]
    return any(ratings.by_row[row] != first for row in rows)


def _half_have_several_rows(rows_of: RowsOfImages) -> bool:
    repeated = [image for image, rows in rows_of.items() if len(rows) > 1]
    return len(repeated) >= len(rows_of) / 2


def _refuse_conflicts(disputed: RowsOfImages) -> None:
    problems = []
    for image, rows in disputed.items():
        numbers = " and ".join(map(str, rows))
        problems.append(f"rows {numbers} give {image.name} conflicting scores")
    refuse_if_any(problems)


def _refuse_several_criteria(sheet: Sheet) -> None:
    for column, key in enumerate(sheet.keys):
        if key in _CRITERION_KEYS and len(set(sheet.at(column))) > 1:
            title = sheet.header[column]
            raise ShamisaError(f"column {title!r} says that the rows rate different things; keep the rows of one")
