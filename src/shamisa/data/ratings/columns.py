"""Which column of a rating table is which. Titles are compared as keys: see :func:`column_key`."""

import re
from typing import Literal, NamedTuple

from shamisa.data.ratings.options import TableOptions
from shamisa.data.ratings.sheets import Sheet, column_key
from shamisa.data.ratings.words import is_of_words
from shamisa.errors import ShamisaError

Role = Literal["image", "score", "reference", "std", "distortion"]
"""What a column can hold."""

SCORE_KEYS = ("mos", "dmos", "score", "rating", "quality", "qualityscore", "meanopinionscore", "meanscore", "moszscore")
"""The keys by which a column of scores is recognised."""

PLAIN_NUMBER = r"[-+]?\d+(?:\.\d+)?"
"""The pattern of a number with no exponent."""

_NEEDED_ROLES: tuple[Role, ...] = ("image", "score")
_USUAL_KEYS: dict[Role, tuple[str, ...]] = {
    "image": (
        *("image", "imagename", "imagefile", "imagefilename", "imagepath", "img", "imgname", "imgpath"),
        *("file", "filename", "filepath", "path", "name", "photo", "picture"),
        *("distimg", "distimage", "distortedimage", "disimgpath"),
    ),
    "score": SCORE_KEYS,
    "reference": ("reference", "ref", "refimg", "refimage", "refname", "referenceimage", "referencename", "refimgpath"),
    "std": ("std", "sd", "stddev", "stdev", "standarddeviation", "mosstd", "dmosstd"),
    "distortion": ("distortion", "distortiontype", "distype", "disttype"),
}
# These count only where no other column fits: beside `mos`, a `quality` column is more likely a codec's setting.
_VAGUE_KEYS = frozenset({"name", "file", "path", "photo", "picture", "rating", "quality"})
# A mean opinion score is final, but one of these may have other raters' scores beside it.
_ONE_RATERS_KEYS = ("score", "rating", "quality", "qualityscore")

_RATER = "(?:rater|annotator|observer|subject|participant|worker|judge|reviewer|evaluator|viewer|user)"
_RATERS_NAME = re.compile(f"{_RATER}(id|name|no|number)?")
_NUMBERED_RATER = re.compile(rf"(?P<word>{'|'.join(SCORE_KEYS)}|{_RATER}|(?:score|rating){_RATER})(?P<number>\d+)")
# What follows "score" in the key of a column that sums ratings up, such as `score_std`.
_STATISTIC = re.compile(r"std|sd|dev|var|ci|count|votes|^n$|num|min|max|median|mean|avg|err|norm|rank|pred|^z$|id$")
_LONGEST_TITLE_SHOWN = 40


class Columns(NamedTuple):
    """Where a table holds what, counted from 0. ``scores`` is one column, or one for each rater."""

    image: int
    reference: int | None
    std: int | None
    distortion: int | None
    scores: list[int]


class NumberedRater(NamedTuple):
    """The parts of a title such as ``score 2`` or ``rater_1``."""

    word: str
    number: int


def find_columns(sheet: Sheet, options: TableOptions) -> Columns:
    """Each role's column. It is refused if two could be meant, or if one is missing that is needed or was named."""
    return Columns(
        image=_required_column(sheet, "image", options),
        reference=_optional_column(sheet, "reference", options),
        std=_optional_column(sheet, "std", options),
        # No option names this column, so the first of several has to do.
        distortion=min(_candidates(sheet, "distortion", options), default=None),
        scores=_score_columns(sheet, options),
    )


def count_needed_columns(keys: set[str], options: TableOptions) -> int:
    """How many of the two columns that a table needs, the images and their scores, are among these keys."""
    return len([role for role in _NEEDED_ROLES if _has_role(keys, role, options)])


def columns_of_role(sheet: Sheet, role: Role) -> list[int]:
    """The columns whose titles fit a role best."""
    return _candidates(sheet, role, TableOptions())


def has_rater_column(sheet: Sheet) -> bool:
    """Whether a column says who gave each row's rating."""
    return any(_RATERS_NAME.fullmatch(key) for key in sheet.keys)


def numbered_rater(key: str) -> NumberedRater | None:
    """The word and the number in the key of one rater's column, or None for any other key."""
    found = _NUMBERED_RATER.fullmatch(key)
    return NumberedRater(found["word"], int(found["number"])) if found else None


def _named_title(role: Role, options: TableOptions) -> str | None:
    return getattr(options, f"{role}_column", None)


def _keys_for(role: Role, options: TableOptions) -> set[str]:
    named = _named_title(role, options)
    return {column_key(named)} if named else set(_USUAL_KEYS[role])


def _has_role(keys: set[str], role: Role, options: TableOptions) -> bool:
    if keys & _keys_for(role, options):
        return True
    return role == "score" and not options.score_column and any(map(numbered_rater, keys))


def _candidates(sheet: Sheet, role: Role, options: TableOptions) -> list[int]:
    """The columns that fit a role best: by the exact title that was named, or else by their keys."""
    keys = sheet.keys
    named = _named_title(role, options)
    found = [column for column, title in enumerate(sheet.header) if title == named]
    if not found:
        wanted = _keys_for(role, options)
        found = [column for column, key in enumerate(keys) if key in wanted]
    clear = [column for column in found if keys[column] not in _VAGUE_KEYS]
    return clear or found


def _required_column(sheet: Sheet, role: Role, options: TableOptions) -> int:
    found = _candidates(sheet, role, options)
    if len(found) > 1:
        raise ShamisaError(_ambiguity(sheet, found, role))
    if not found:
        wanted = _named_title(role, options) or role
        titles = ", ".join(repr(title[:_LONGEST_TITLE_SHOWN]) for title in sheet.header if title)
        raise ShamisaError(f"no {wanted!r} column among {titles}; name it with `{role}_column`")
    return found[0]


def _optional_column(sheet: Sheet, role: Role, options: TableOptions) -> int | None:
    if _named_title(role, options) or _candidates(sheet, role, options):
        return _required_column(sheet, role, options)
    return None


def _ambiguity(sheet: Sheet, columns: list[int], role: Role) -> str:
    titles = " and ".join(repr(sheet.header[column]) for column in columns)
    return f"columns {titles} could each be the {role}; choose with `{role}_column`"


def _score_columns(sheet: Sheet, options: TableOptions) -> list[int]:
    """The column of scores, or one for each rater."""
    if options.score_column:
        return [_required_column(sheet, "score", options)]

    raters = _numbered_raters(sheet)
    if not raters and not _candidates(sheet, "score", options):
        # Words such as good and bad show what their column is, whatever its title.
        of_words = [column for column in range(len(sheet.header)) if is_of_words(sheet, column)]
        if len(of_words) == 1:
            return of_words
    if len(raters) > 1 and not _candidates(sheet, "score", options):
        columns = list(raters)
        is_one_series = len({rater.word for rater in raters.values()}) == 1
    else:
        first = _required_column(sheet, "score", options)
        others = _scores_beside(sheet, first)
        columns = [first, *others]
        is_one_series = _count_on_from(sheet, first, others)

    if not is_one_series:
        advice = "or title them rater 1, rater 2 and so on to have them averaged"
        raise ShamisaError(f"{_ambiguity(sheet, columns, 'score')}, {advice}")
    return columns


def _numbered_raters(sheet: Sheet) -> dict[int, NumberedRater]:
    raters = map(numbered_rater, sheet.keys)
    return {column: rater for column, rater in enumerate(raters) if rater}


def _scores_beside(sheet: Sheet, first: int) -> list[int]:
    """The columns of numbers whose titles start as the first score's does, such as ``score 2`` or ``score_ann``."""
    keys = sheet.keys
    word = keys[first]
    if word not in _ONE_RATERS_KEYS:
        return []
    others = []
    for column, key in enumerate(keys):
        if column == first or not key.startswith(word) or _STATISTIC.search(key.removeprefix(word)):
            continue
        if any(re.fullmatch(PLAIN_NUMBER, cell.replace(",", ".")) for cell in sheet.at(column)):
            others.append(column)
    return others


def _count_on_from(sheet: Sheet, first: int, others: list[int]) -> bool:
    """Whether the other titles are the first one, numbered as programs number a title that repeats."""
    if not others:
        return True
    keys = sheet.keys
    # pandas goes on from `score.1`, and Excel from `score2`.
    start = 1 if sheet.header[others[0]].endswith(".1") else 2
    return all(
        numbered_rater(keys[column]) == NumberedRater(keys[first], number)
        for number, column in enumerate(others, start)
    )
