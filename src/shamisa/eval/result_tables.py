"""A benchmark's rows, arranged as tables."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import attrs

from shamisa.report.tables import Cell, Grid

Row = dict[str, Any]

_SIGNIFICANT = 0.05
_TRANSFER_CAPTION = "Transfer: the median SRCC on all of the column's set, of heads that were fitted on the row's."


@attrs.frozen
class Tables:
    """The tables of :meth:`Results.rows`. ``is_split`` says whether they are of test parts, and not of whole sets."""

    rows: Sequence[Row]
    flattered: Collection[tuple[str, str]]
    is_split: bool

    def for_a_spreadsheet(self) -> list[list[Any]]:
        """A header, and then each row's plain values."""
        flat = []
        for row in self.rows:
            values = {key: value for key, value in row.items() if key not in ("interval", "transfer")}
            values["interval_low"], values["interval_high"] = row["interval"]
            flat.append(values | {f"transfer to {name}": srcc for name, srcc in row.get("transfer", {}).items()})
        header = list(dict.fromkeys(itertools.chain.from_iterable(flat)))
        return [header, *([values.get(key) for key in header] for values in flat)]

    def long(self) -> Grid:
        """A line for each method and set, with its interval and p."""
        lines = []
        for row in self.rows:
            low, high = row["interval"]
            names = [Cell(row["method"]), Cell(row["dataset"]), Cell(str(row["images"]))]
            srcc = Cell(_figure(row, "srcc"), marks=self._dagger(row))
            others = [_figure(row, "plcc"), f"{low:.3f} to {high:.3f}", _p_as_text(row["p"])]
            lines.append([*names, srcc, *map(Cell, others)])
        titles = ("method", "dataset", "images", "SRCC", "PLCC", "95% interval", "p")
        caption = self._caption(f"p is for the SRCC against {self.rows[0]['method']}'s")
        return Grid([("", title) for title in titles], lines, labels=2, caption=caption)

    def wide(self) -> Grid:
        """A line for each method, as papers have it."""
        by_method: dict[str, list[Cell]] = {}
        for row in self.rows:
            cells = by_method.setdefault(row["method"], [Cell(row["method"])])
            differs = row["p"] is not None and row["p"] < _SIGNIFICANT
            for metric in ("srcc", "plcc"):
                marks = ("*" if differs and metric == "srcc" else "") + self._dagger(row)
                is_best = self._is_best(row, [each[metric] for each in self._rivals(row)], row[metric])
                cells.append(Cell(_figure(row, metric), bold=is_best, marks=marks))
        titles = [("", "Method"), *itertools.product(self._datasets(), ("SRCC", "PLCC"))]
        caption = self._caption(f"* marks an SRCC that differs from {self.rows[0]['method']}'s at p < 0.05")
        return Grid(titles, list(by_method.values()), caption=caption)

    def transfers(self) -> list[Grid]:
        """The table of transfers, if there are any."""
        with_transfers = [row for row in self.rows if "transfer" in row]
        lines = []
        for row in sorted(with_transfers, key=lambda row: self._datasets().index(row["dataset"])):
            figures = [self._transfer(row, target) for target in self._datasets()]
            lines.append([Cell(row["dataset"]), Cell(row["method"]), *figures])
        titles = [("", "Fitted on"), ("", "Method"), *(("SRCC on", name) for name in self._datasets())]
        return [Grid(titles, lines, labels=2, caption=_TRANSFER_CAPTION)] if lines else []

    def _transfer(self, row: Row, target: str) -> Cell:
        if target not in row["transfer"]:
            return Cell("-")
        srcc = row["transfer"][target]
        on_target = {"method": row["method"], "dataset": target}
        rivals = [each for each in self.rows if each["dataset"] == row["dataset"] and "transfer" in each]
        fair = [each["transfer"][target] for each in rivals if (each["method"], target) not in self.flattered]
        return Cell(f"{srcc:.3f}", bold=self._is_best(on_target, fair, srcc), marks=self._dagger(on_target))

    def _datasets(self) -> list[str]:
        return list(dict.fromkeys(row["dataset"] for row in self.rows))

    def _dagger(self, row: Row) -> str:
        return "†" if (row["method"], row["dataset"]) in self.flattered else ""

    def _rivals(self, row: Row) -> list[Row]:
        """A method that has learned from the set does not compete."""
        return [each for each in self.rows if each["dataset"] == row["dataset"] and not self._dagger(each)]

    def _is_best(self, row: Row, values: Sequence[float], value: float) -> bool:
        return len(values) > 1 and not self._dagger(row) and round(value, 3) == round(max(values), 3)

    def _caption(self, about_the_test: str) -> str:
        sentences = ["Medians over the splits' test parts" if self.is_split else "On the whole of each set"]
        if any("runs" in row for row in self.rows):
            sentences.append("A figure with ± is the mean of several runs, with their standard deviation")
        sentences.append("PLCC is raw")
        if len({row["method"] for row in self.rows}) > 1:
            sentences.append(f"{about_the_test}, in a paired test that resamples references")
        if self.flattered:
            sentences.append("† marks a method that had already learned from the set's ratings")
        return ". ".join(sentences) + "."


def _figure(row: Row, metric: str) -> str:
    deviation = f" ± {row[f'{metric}_std']:.3f}" if "runs" in row else ""
    return f"{row[metric]:.3f}{deviation}"


def _p_as_text(p: float | None) -> str:
    if p is None:
        return "-"
    return "<0.001" if p < 0.001 else f"{p:.3f}"
