"""What a rating table says about its scores: their scale, and which way they run."""

import re

from shamisa.data.ratings.columns import PLAIN_NUMBER, SCORE_KEYS, numbered_rater
from shamisa.data.ratings.options import Direction
from shamisa.data.ratings.sheets import Sheet, column_key
from shamisa.errors import ShamisaError

_DASH = re.compile("[\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}]")
# The words that a title starts with, and the punctuation round them.
_NAME = re.compile(r"^[\s_#\"']*(\w+([\s_.-]+\w+)*)?[\s_.:\"']*")
_RANGE = re.compile(rf"(?P<start>{PLAIN_NUMBER})\s*(?:-|to|\.\.\.?|,)\s*(?P<end>{PLAIN_NUMBER})")
_WHICH_IS_BETTER = re.compile(r"(?:(?P<higher>higher|larger|more)|lower|smaller|less)\s*(?:is|=)?\s*better")
# Units and punctuation, which say nothing of the direction.
_HARMLESS = re.compile(r"(?:out of|/)\s*\d+|\b(?:mean|average|avg|stars?|points?|pts|scale|range|acr)\b|[\s%,;:()\[\]]")
_HIGHER_IS_BETTER = re.compile(r"higher\s*(is|=)?\s*better", re.IGNORECASE)
_ABOUT_DIRECTION = re.compile(r"\b(?:lower|smaller|less|best|worst|better|worse|inverted|reversed?)\b", re.IGNORECASE)
_WORD_SEPARATOR = re.compile(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])")
_DIRECTION_PHRASE = re.compile(
    r"(?:the )?(?:(?P<lower>low(?:er)?|small(?:er)?|less)|high(?:er)?|larger?|bigger|more)"
    r"(?: ?(?:values?|scores?))? ?(?:is|are|means|the|=)? ?(?:(?P<better>better|best|good)|worse|worst|bad)"
)
# "predictedmos" and "predmos" contain the same letters, but are a MOS.
_DMOS = re.compile(r"\b(?:pred|predicted)?dmos")
_KADID_NAME = re.compile(r"(.*[/\\])?I\d\d_\d\d_0[1-5]\.png")


def stated_scale(title: str) -> tuple[float, float] | None:
    """The rising range in a column's title, if it has one.

    Example:
        >>> stated_scale("MOS (1 to 5)")
        (1.0, 5.0)
    """
    found = _RANGE.search(_remark(title))
    if not found:
        return None
    start = float(found["start"])
    end = float(found["end"])
    return (start, end) if start < end else None


def direction_of(sheet: Sheet, column: int, scores: list[float]) -> Direction:
    """Which way a column's scores run. Wherever there is doubt, it is asked for."""
    title = sheet.header[column]
    question = f"is higher or lower better in column {title!r}? Say so with `direction`"
    # A remark that is not understood may carry the direction.
    if _has_unknown_remark(title):
        raise ShamisaError(question)
    stated = _WHICH_IS_BETTER.search(_remark(title))
    if stated:
        return "higher" if stated["higher"] else "lower"

    key = column_key(title)
    rater = numbered_rater(key)
    if not rater and key not in SCORE_KEYS:
        raise ShamisaError(question)
    word = rater.word if rater else key
    usual: Direction = "lower" if word == "dmos" else "higher"
    if _casts_doubt(sheet.preamble, usual) or _resembles_a_misnamed_benchmark(sheet, word, scores):
        raise ShamisaError(question)
    return usual


def says_lower_is_better(title: str) -> bool:
    """Return whether a method's column title states that lower is better: in words, with an arrow, or as a DMOS.

    Raises:
        ShamisaError: The title mentions a direction in a form that cannot be parsed.
    """
    words = _split_words(title)
    if stated := _DIRECTION_PHRASE.search(words):
        return bool(stated["lower"]) == bool(stated["better"])
    if "\N{DOWNWARDS ARROW}" in title or "\N{UPWARDS ARROW}" in title:
        return "\N{DOWNWARDS ARROW}" in title
    if _ABOUT_DIRECTION.search(words):
        raise ShamisaError(
            f"cannot parse the direction of column {title!r}; write (lower is better) or (higher is better)"
        )
    return _DMOS.search(words) is not None


def remove_direction(title: str) -> str:
    """Return a column title in lower case, without a phrase such as ``lower_is_better``."""
    return _DIRECTION_PHRASE.sub("", _split_words(title))


def _split_words(title: str) -> str:
    """Convert snake_case, kebab-case and camelCase to lower-case words that are separated by spaces."""
    return _WORD_SEPARATOR.sub(" ", title).casefold()


def is_kadid(sheet: Sheet, image_names: list[str]) -> bool:
    """KADID-10k calls its higher-is-better scores ``dmos``. Its header or its file names give it away."""
    keys = set(sheet.keys)
    if {"distimg", "refimg", "dmos", "var"} <= keys:
        return True
    return "dmos" in keys and all(map(_KADID_NAME.fullmatch, image_names))


def _remark(title: str) -> str:
    """Whatever a title holds beside the words of its name."""
    plain = _DASH.sub("-", title.casefold()).replace("\N{HORIZONTAL ELLIPSIS}", "..")
    return _NAME.sub("", plain)


def _has_unknown_remark(title: str) -> bool:
    """Whether a title says more than a rising range, which way is better, and a unit."""
    remark = _remark(title)
    if stated_scale(title):
        remark = _RANGE.sub("", remark, count=1)
    remark = _WHICH_IS_BETTER.sub("", remark, count=1)
    return _HARMLESS.sub("", remark) != ""


def _casts_doubt(preamble: str, usual: Direction) -> bool:
    """Whether the text above the header speaks of the direction, other than to confirm that higher is better."""
    # Above a DMOS those words contradict the title, so there they stay, as one word that raises the doubt.
    replacement = "" if usual == "higher" else "best"
    return _ABOUT_DIRECTION.search(_HIGHER_IS_BETTER.sub(replacement, preamble)) is not None


def _resembles_a_misnamed_benchmark(sheet: Sheet, word: str, scores: list[float]) -> bool:
    """Whether the table looks like one of those in which ``word`` means the opposite of what it usually does."""
    keys = set(sheet.keys)
    like_kadid = word == "dmos" and {"distimg", "refimg"} <= keys and all(1 <= score <= 5 for score in scores)
    # Third-party tables of LIVE and CSIQ call their lower-is-better DMOS "score".
    like_live = word == "score" and "disimgpath" in keys
    return like_kadid or like_live
