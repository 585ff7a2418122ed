"""Printing scores. A file's name is always data, never a formula, an option or a terminal command."""

import contextlib
import csv
import io
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any

from shamisa.cli.terminal import printable
from shamisa.errors import ShamisaError

# Rows are printed before later names are known, so the first name sets the width, with this to spare.
_SPARE_WIDTH = 12
_FAULT_WIDTH = len("underexposure")
_NUMBER_WIDTH = len("100.0")
_FORMULA_STARTS = ("=", "+", "-", "@")


class RowFormat(StrEnum):
    """The values of ``--format``."""

    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    paths = "paths"


class RowPrinter:
    """Prints each row at once. The header comes with the first.

    With ``outlives_its_reader``, a closed pipe only ends the printing, and not the command.
    """

    def __init__(
        self, layout: RowFormat, columns: Sequence[str], *, null: bool = False, outlives_its_reader: bool = False
    ) -> None:
        self._outlives_its_reader = outlives_its_reader
        self._layout = layout
        self.columns = columns
        self._null = null
        self._has_header = False
        self._name_width = 0
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")

    def header(self, first_name: str = "") -> None:
        """Print the header, if the format has one and it has not been printed."""
        if self._has_header:
            return
        self._has_header = True
        self._name_width = len(printable(first_name)) + _SPARE_WIDTH
        with self._printing():
            if self._layout == RowFormat.csv:
                print("path", *self.columns, sep=",")
            elif self._layout == RowFormat.table:
                self._print_aligned("path", self.columns)

    def row(self, name: str, values: Mapping[str, Any]) -> None:
        """Print one picture's row. Values beyond the columns go into JSON alone."""
        self.header(name)
        with self._printing():
            if self._layout == RowFormat.table:
                self._print_aligned(printable(name), [_for_a_table(values[column]) for column in self.columns])
            elif self._layout == RowFormat.jsonl:
                print(json.dumps({"path": name} | _rounded(values)))
            elif self._layout == RowFormat.csv:
                self._print_csv(name, _rounded(values))
            else:
                self._print_path(name)

    @contextlib.contextmanager
    def _printing(self) -> Iterator[None]:
        try:
            yield
            sys.stdout.flush()
        except BrokenPipeError:
            if not self._outlives_its_reader:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _print_aligned(self, name: str, cells: Sequence[str]) -> None:
        padded = [name.ljust(self._name_width)]
        for column, cell in zip(self.columns, cells, strict=True):
            if column == "fault":
                padded.append(cell.ljust(_FAULT_WIDTH))
            else:
                padded.append(cell.rjust(max(_NUMBER_WIDTH, len(column))))
        print(*padded, sep="  ")

    def _print_csv(self, name: str, values: Mapping[str, Any]) -> None:
        if name.startswith(_FORMULA_STARTS) or name[0].isspace():
            name = _from_here(name)
        # Quotes stop a split at other locales' delimiters.
        needs_quotes = any(delimiter in name for delimiter in ";\t\r")
        quoting: Any = csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL
        cells = [values[column] for column in self.columns]
        csv.writer(sys.stdout, lineterminator="\n", quoting=quoting).writerow([name, *cells])

    def _print_path(self, name: str) -> None:
        if not self._null and ("\n" in name or "\r" in name):
            raise ShamisaError(f"{name} has a line break in its name, which would read as two paths; add -0")
        if name.startswith("-"):
            name = _from_here(name)
        if sys.stdout.isatty():
            name = printable(name)
        print(name, end="\0" if self._null else "\n")


def _from_here(name: str) -> str:
    """Put ``./`` in front, which names the same file and is neither a formula nor an option."""
    return f".{os.sep}{name}"


def _for_a_table(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def _rounded(values: Mapping[str, Any]) -> dict[str, Any]:
    rounded = dict(values)
    for column, value in values.items():
        if isinstance(value, float):
            rounded[column] = round(value, 4 if column == "score" else 1)
    return rounded
