"""A benchmark's results, and the tables that show them."""

import functools
import io
import itertools
import json
import os
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from shamisa.eval.measurements import PREDICTION_COLUMNS, Measurement
from shamisa.eval.result_tables import Row, Tables
from shamisa.eval.significance import Certainty, paired_test
from shamisa.registry import unknown_name
from shamisa.report.tables import as_latex, as_markdown, as_plain_text, write_csv, write_csv_file

Layout = Literal["table", "markdown", "latex", "csv", "json"]
"""The forms in which results can be shown."""


@attrs.frozen(eq=False)
class Results:
    """What :func:`benchmark` finds.

    Attributes:
        measurements: One for each run of a method and each set, method by method.
        flattered: The names of each method and set such that the method had already learned from the set's ratings.

    Example:
        >>> from shamisa.data import RatedSet
        >>> rated = RatedSet(name="pets", paths=["a", "b", "c"], scores=[1, 2, 3], references=["cat", "dog", "owl"])
        >>> results = Results([Measurement.as_it_is("mine", rated, [20, 70, 50])])
        >>> results.as_text("markdown").splitlines()[2]
        '| mine | 0.500 | 0.596 |'
    """

    measurements: Sequence[Measurement]
    flattered: frozenset[tuple[str, str]] = frozenset()

    def rows(self) -> list[dict[str, Any]]:
        """Give a row of plain values for each method and set.

        Returns:
            ``method``, ``dataset``, its number of ``images``, the medians ``srcc`` and ``plcc`` (raw), and the
            ``interval`` and ``p`` of :func:`paired_test`. An encoder whose heads were tried on other sets also has
            ``transfer``, its SRCC on each by name. For a method with several runs, the figures are their means, and
            ``runs``, ``srcc_std`` and ``plcc_std`` follow.
        """
        return [dict(row) for row in self._rows]

    def as_text(self, layout: Layout = "table") -> str:
        """Lay the results out.

        Args:
            layout: ``table``, ``csv`` and ``json`` have a row for each method and set. ``markdown`` and ``latex`` have
                a row for each method, as papers do.

        Returns:
            Whole lines. Any transfer table follows the main one, or adds to its rows in ``csv`` and ``json``.
        """
        if layout == "json":
            return json.dumps(self._rows, indent=2) + "\n"
        tables = Tables(self._rows, self.flattered, is_split=bool(self.measurements[0].splits[0].train.any()))
        if layout == "csv":
            stream = io.StringIO()
            write_csv(stream, tables.for_a_spreadsheet())
            return stream.getvalue()
        writers = {"table": as_plain_text, "markdown": as_markdown, "latex": as_latex}
        if layout not in writers:
            raise unknown_name("format", layout, [*writers, "csv", "json"])
        grids = [tables.long() if layout == "table" else tables.wide(), *tables.transfers()]
        gap = "\n\n\\bigskip\n" if layout == "latex" else "\n\n"
        return gap.join(map(writers[layout], grids)) + "\n"

    def write_predictions(self, path: str | os.PathLike[str]) -> None:
        """Write each image's prediction and part in each split, as CSV.

        Args:
            path: The file, which is replaced whole or not at all. Its columns are ``method``, ``dataset``, ``split``,
                ``path``, ``part``, ``prediction`` and ``human``. In the last two higher is better, so a DMOS is
                negated.
        """
        predictions = itertools.chain.from_iterable(each.each_prediction() for each in self.measurements)
        write_csv_file(path, itertools.chain([PREDICTION_COLUMNS], predictions))

    @functools.cached_property
    def _rows(self) -> list[Row]:
        runs_of: dict[tuple[str, str], list[Measurement]] = {}
        for each in self.measurements:
            runs_of.setdefault((each.method, each.rated.name), []).append(each)
        certainties: dict[tuple[str, str], Certainty] = {}
        for dataset in {dataset for _, dataset in runs_of}:
            of_set = {key: runs for key, runs in runs_of.items() if key[1] == dataset}
            certainties |= zip(of_set, paired_test(list(of_set.values())), strict=True)
        return [_row_of(runs, certainties[key]) for key, runs in runs_of.items()]


def _row_of(runs: Sequence[Measurement], certainty: Certainty) -> Row:
    first = runs[0]
    figures = {metric: [run.median(metric) for run in runs] for metric in ("srcc", "plcc")}
    row: Row = {"method": first.method, "dataset": first.rated.name, "images": len(first.rated)}
    row |= {metric: float(np.mean(values)) for metric, values in figures.items()}
    row |= certainty._asdict()
    if len(runs) > 1:
        row["runs"] = len(runs)
        row |= {f"{metric}_std": float(np.std(values, ddof=1)) for metric, values in figures.items()}
    if first.transfer:
        row["transfer"] = {name: float(np.mean([run.transfer[name] for run in runs])) for name in first.transfer}
    return row
