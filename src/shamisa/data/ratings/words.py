"""Ratings that are words, such as good and bad, or keep and reject."""

from typing import NamedTuple

from shamisa.data.ratings.options import Direction
from shamisa.data.ratings.sheets import Sheet, column_key, refuse_if_any

# On the five points of ITU-T P.910, from bad to excellent. Words are compared as keys.
_JUDGEMENTS: dict[str, float] = {
    **dict.fromkeys(("verybad", "verypoor", "terrible", "awful", "unusable", "worst"), 0.5),
    **dict.fromkeys(("bad", "reject", "rejected", "discard", "delete", "drop", "fail", "failed", "unacceptable"), 1),
    "poor": 2,
    **dict.fromkeys(("fair", "ok", "okay", "average", "acceptable", "usable", "maybe", "unsure"), 3),
    **dict.fromkeys(("good", "keep", "kept", "keeper", "pick", "picked", "accept", "accepted", "pass", "passed"), 4),
    "verygood": 4.5,
    **dict.fromkeys(("excellent", "great", "perfect", "best"), 5),
}
# These say how much of something there is, and the column's title must say whether that is good.
_AMOUNTS: dict[str, float] = {
    **dict.fromkeys(("no", "n", "false", "low"), 1),
    "medium": 3,
    **dict.fromkeys(("yes", "y", "true", "high"), 5),
}
_MIDDLE = 3


class Words(NamedTuple):
    """A column of words as numbers by row, and which way they run, if the words or their title say."""

    numbers: dict[int, float]
    direction: Direction | None


def is_of_words(sheet: Sheet, column: int) -> bool:
    """Whether most of a column's filled cells are words that rate."""
    keys = [column_key(cell) for cell in sheet.values(column).values() if cell]
    known = [key for key in keys if key in _JUDGEMENTS or key in _AMOUNTS]
    return len(known) > len(keys) / 2


def read_words(sheet: Sheet, column: int) -> Words:
    """Read a column of words. A cell that is not on the ladder of most of the others is refused."""
    cells = {row: cell for row, cell in sheet.values(column).items() if cell}
    keys = {row: column_key(cell) for row, cell in cells.items()}
    judges = sum(key in _JUDGEMENTS for key in keys.values()) > sum(key in _AMOUNTS for key in keys.values())
    ladder = (_JUDGEMENTS | {"medium": _MIDDLE}) if judges else (_AMOUNTS | {"maybe": _MIDDLE})
    title = sheet.header[column]
    strangers = [f"row {row}: {title!r} is {cells[row]!r}" for row, key in keys.items() if key not in ladder]
    usual = next(cells[row] for row, key in keys.items() if key in ladder)
    refuse_if_any(strangers, ending=f", which has no known rank beside words such as {usual!r}; give numbers instead")
    numbers = {row: float(ladder[key]) for row, key in keys.items()}
    return Words(numbers, "higher" if judges else _direction_of_title(title))


def _direction_of_title(title: str) -> Direction | None:
    """Under the title ``keep``, yes is good. Under ``reject``, it is bad."""
    rank = _JUDGEMENTS.get(column_key(title).removeprefix("is"))
    if rank is None:
        return None
    return "higher" if rank >= _MIDDLE else "lower"
