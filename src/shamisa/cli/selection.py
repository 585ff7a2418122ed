"""Which images ``score`` lists, and in what order."""

import math
import re
from collections.abc import Mapping
from typing import Any

from shamisa.errors import ShamisaError
from shamisa.registry import unknown_name

GROUP_COLUMNS = ("group", "rank")


class Amount:
    """A count, or a share such as ``10%`` of all the images that were scored."""

    def __init__(self, text: str, option: str) -> None:
        count = re.fullmatch(r"\d+", text.strip())
        share = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?%", text.strip())
        self._count = int(count[0]) if count else None
        self._percent = float(share[1].replace(",", ".")) if share else 0.0
        if not (count or share) or self._percent > 100:
            raise ShamisaError(f"{option} takes a count such as 20 or a share such as 10%, not {text!r}")

    def of(self, total: int) -> int:
        """Return the number of images. A share is rounded up."""
        if self._count is not None:
            return self._count
        # Rounding first keeps 7% of 100 from becoming 8.
        return math.ceil(round(self._percent * total / 100, 6))


class Selection:
    """What the options of ``score`` with these names ask for."""

    def __init__(
        self,
        *,
        by: str,
        below: float | None,
        above: float | None,
        worst: str | None,
        best: str | None,
        worst_first: bool,
    ) -> None:
        from shamisa.models import FAULTS

        signs = dict.fromkeys(("score", "focus", "width", "height", "group"), 1) | dict.fromkeys((*FAULTS, "rank"), -1)
        if by not in signs:
            raise unknown_name("column of numbers", by, signs)
        self.column = by
        self._sign_of_better = signs[by]
        if worst is not None and best is not None:
            raise ShamisaError("give --worst or --best, not both")
        self._below = below
        self._above = above
        self._worst_first = worst_first
        self._wants_best = best is not None
        self._amount: Amount | None = None
        if worst is not None:
            self._amount = Amount(worst, "--worst")
        if best is not None:
            self._amount = Amount(best, "--best")

    @property
    def needs_all_scores(self) -> bool:
        """Whether no row can be printed before the last image is scored."""
        return self._worst_first or self._amount is not None

    def admits(self, row: Mapping[str, Any]) -> bool:
        """Say whether a row's value is within the thresholds."""
        value: float = row[self.column]
        is_low_enough = self._below is None or value < self._below
        is_high_enough = self._above is None or value >= self._above
        return is_low_enough and is_high_enough

    def choose[T](
        self, admitted: list[tuple[T, Mapping[str, Any]]], *, scored: int
    ) -> list[tuple[T, Mapping[str, Any]]]:
        """Rank the admitted images from the end that is wanted, and keep as many as were asked for."""
        ranked = sorted(admitted, key=lambda entry: self._merit(entry[1]), reverse=self._wants_best)
        if self._amount is None:
            return ranked
        return ranked[: self._amount.of(scored)]

    def in_printing_order[T](self, chosen: list[T]) -> list[T]:
        """Return what :meth:`choose` gave, turned round if the best are to be printed worst first."""
        if self._wants_best and self._worst_first:
            return list(reversed(chosen))
        return chosen

    def _merit(self, row: Mapping[str, Any]) -> tuple[float, float]:
        """Higher is better. Among equals, the score decides."""
        return self._sign_of_better * row[self.column], row["score"]
