"""A table's cells, whatever file they came from, and the numbers in them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shamisa.errors import ShamisaError

_BRACKETED_UNIT = r"(?<=\w)\s*[(\[].*[)\]]\s*$"
_NOT_IN_A_KEY = re.compile(rf"{_BRACKETED_UNIT}|[\W_]")
# How people and programs write "no value", and how spreadsheets write their errors.
_MISSING = re.compile(
    r"<?n[./]?a\.?>?|nan|null|none|nil|missing"  # NA, <NA>, n/a, n.a.
    r"|[-?.\N{EN DASH}\N{EM DASH}]+"
    r"|#n/?[adv]|#\S+[!?]|err:\d+",  # #N/A, #DIV/0!, Err:502
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Beside a number as large as this, 1,500 may well be fifteen hundred.
_LARGE_NUMBER = 100
_MOST_LISTED = 20


def column_key(title: str) -> str:
    """A column's title without case, spacing, punctuation or a bracketed unit.

    Example:
        >>> column_key("Mean Score (1-5)")
        'meanscore'
    """
    return _NOT_IN_A_KEY.sub("", title).casefold()


def refuse_if_any(problems: Sequence[str], ending: str = "") -> None:
    """Raise one error that lists the first of the problems, if there are any."""
    if not problems:
        return
    listed = list(problems[:_MOST_LISTED])
    if len(problems) > _MOST_LISTED:
        listed.append(f"and {len(problems) - _MOST_LISTED} more")
    raise ShamisaError("; ".join(listed) + ending)


class Sheet(NamedTuple):
    """A table as text. Columns are counted from 0, and rows have the numbers that an editor shows for them.

    Attributes:
        header: The columns' titles.
        rows: The cells of each row below the header that is not empty, by the row's number.
        preamble: The text above the header.
    """

    header: list[str]
    rows: dict[int, list[str]]
    preamble: str = ""

    @property
    def keys(self) -> list[str]:
        """Each column's :func:`column_key`."""
        return [column_key(title) for title in self.header]

    def column(self, title: str) -> list[str]:
        """The cells of the first column with this title's key."""
        key = column_key(title)
        if key not in self.keys:
            raise ShamisaError(f"no column {title!r} among {', '.join(filter(None, self.header))}")
        return self.at(self.keys.index(key))

    def at(self, column: int) -> list[str]:
        """A column's cells as they are written. A row that stops short has an empty one."""
        return [cells[column] if column < len(cells) else "" for cells in self.rows.values()]

    def values(self, column: int) -> dict[int, str]:
        """A column's cells by row, with ``NA`` and the like as empty ones."""
        cells = zip(self.rows, self.at(column), strict=True)
        return {row: "" if _MISSING.fullmatch(cell) else cell for row, cell in cells}

    def contains_number(self, column: int) -> bool:
        """Return whether :meth:`numbers` can parse at least one cell of ``column``."""
        return any(_NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")) for cell in self.at(column))

    def numbers(self, column: int) -> dict[int, float]:
        """The numbers in a column by row, without its empty cells. A comma is a decimal comma."""
        title = self.header[column]
        cells = {row: cell.replace("\N{MINUS SIGN}", "-") for row, cell in self.values(column).items() if cell}
        with_points = {row: cell.replace(",", ".") for row, cell in cells.items()}

        not_numbers = [row for row, cell in with_points.items() if not _NUMBER.fullmatch(cell)]
        refuse_if_any([f"row {row}: {title!r} is {cells[row]!r}, not a number" for row in not_numbers])
        doubtful = _rows_with_thousands(cells)
        refuse_if_any(
            [f"row {row}: {title!r} is {cells[row]!r}, which could be a decimal or thousands" for row in doubtful]
        )
        return {row: float(cell) for row, cell in with_points.items()}


def _rows_with_thousands(cells: dict[int, str]) -> list[int]:
    """The rows with a comma, if every comma could group thousands and the other numbers make that likely."""
    with_comma = [row for row, cell in cells.items() if "," in cell]
    others = [cell for cell in cells.values() if "," not in cell]
    all_could_group = all(_THOUSANDS.fullmatch(cells[row]) for row in with_comma)
    others_suggest_it = any("." in cell or abs(float(cell)) >= _LARGE_NUMBER for cell in others)
    return with_comma if all_could_group and others_suggest_it else []
