"""A report of tables and figures."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from shamisa.report.pages import data_uri, write_page
from shamisa.report.tables import Cell, Grid, as_markdown, write_csv_file
from shamisa.runtime.atomic import atomic_write

__all__ = ["Report", "Table", "markdown_table"]

Table = Mapping[str, Mapping[str, float | str | None]]
"""Values by ``table[row][column]``. Floats are shown with three decimals, and gaps as a dash."""

# For the photos within a figure in print.
_DOTS_PER_INCH = 300
# Publishers refuse the Type 3 fonts that matplotlib writes by default.
_FOR_PRINT: Any = {"pdf.fonttype": 42}


def markdown_table(table: Table) -> str:
    """Lay a table out as Markdown.

    Args:
        table: Values by row and then by column.

    Returns:
        Its lines, with the columns in the order in which they first appear.

    Example:
        >>> print(markdown_table({"ours": {"SRCC": 0.9}, "theirs": {}}))
        |  | SRCC |
        | --- | --- |
        | ours | 0.900 |
        | theirs | - |
    """
    header, *rows = _table_cells(table)
    return as_markdown(Grid([("", title) for title in header], [list(map(Cell, row)) for row in rows]))


class _Section(NamedTuple):
    heading: str
    note: str
    cells: list[list[str]]
    pictures: list[str]


class Report:
    """Collects sections, and writes them as one HTML file that needs no other.

    Args:
        title: The page's title.

    Example:
        >>> import pathlib, tempfile
        >>> report = Report("Ablations")
        >>> report.add("Accuracy", table={"ours": {"SRCC": 0.9}})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     page = pathlib.Path(folder, "report.html")
        ...     report.write(page)
        ...     "0.900" in page.read_text()
        True
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self._sections: list[_Section] = []
        self._figures: list[Sequence[Figure]] = []

    def add(self, heading: str, *, note: str = "", table: Table | None = None, figures: Sequence[Figure] = ()) -> None:
        """Append a section.

        Args:
            heading: Its title.
            note: A paragraph of plain text under that.
            table: Values by row and then by column.
            figures: They are drawn now, and follow the table.
        """
        cells = _table_cells(table) if table else []
        pictures = [data_uri(figure) for figure in figures]
        self._sections.append(_Section(heading, note, cells, pictures))
        self._figures.append(figures)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the sections so far.

        Args:
            path: The HTML file, which is replaced if it exists.
        """
        write_page("report.html", path, title=self.title, sections=self._sections)

    def write_parts(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV and each figure as PDF, for use in a paper.

        Args:
            folder: Files in it are named by the number and the heading of their section, and are replaced.
        """
        for number, (section, figures) in enumerate(zip(self._sections, self._figures, strict=True), 1):
            name = f"{number:02}-{'-'.join(re.findall('[a-z0-9]+', section.heading.lower()))}"
            if section.cells:
                write_csv_file(Path(folder, f"{name}.csv"), section.cells)
            for index, figure in enumerate(figures, 1):
                with atomic_write(Path(folder, f"{name}-{index}.pdf")) as stream, matplotlib.rc_context(_FOR_PRINT):
                    figure.savefig(stream, format="pdf", dpi=_DOTS_PER_INCH)


def _table_cells(table: Table) -> list[list[str]]:
    """Each row as text, header first."""
    columns: list[str] = []
    for row in table.values():
        columns += [column for column in row if column not in columns]
    cells = [["", *columns]]
    for name, row in table.items():
        cells.append([name, *(_text(row.get(column)) for column in columns)])
    return cells


def _text(value: float | str | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}"
    return str(value)
