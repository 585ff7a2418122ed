"""Finding the header and the rows in a CSV, TSV, JSON or spreadsheet file."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from shamisa.data.ratings.sheets import Sheet, column_key
from shamisa.errors import ShamisaError

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
"""Files that are read as workbooks."""

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_MAX_TABLE_MEGABYTES = 256
# Where two read a file equally well, the earlier one is taken.
_DELIMITERS = ("\t", ";", ",", "|")
_HEADER_WITHIN_ROWS = 100

_Grid = list[list[str]]
_CountWanted = Callable[[set[str]], int]


class _Fit(NamedTuple):
    """How well a row would serve as the header. The greater fits better."""

    wanted_columns: int
    has_several_cells: bool


class _Reading(NamedTuple):
    """One way to read a file, with one of its sheets or one delimiter, and the row that is then its header."""

    grid: _Grid
    header_index: int
    fit: _Fit
    delimiter: str | None


def read_sheet(path: Path, *, wanted: _CountWanted, sheet: str | None = None) -> Sheet:
    """Read a table whose delimiter, or sheet, and header row are not known.

    Args:
        path: The file. Its suffix says whether it is JSON, a workbook or delimited text.
        wanted: Says how many of the wanted columns are among a row's keys. The first row with the most is the header.
        sheet: The name of the sheet, for a workbook. By default each is tried.
    """
    if path.stat().st_size > _MAX_TABLE_MEGABYTES * 2**20:
        raise ShamisaError(f"over the limit of {_MAX_TABLE_MEGABYTES} MB for a table")
    suffix = path.suffix.lower()
    try:
        if suffix in _JSON_SUFFIXES:
            return _read_json(_read_text(path))
        if suffix in SPREADSHEET_SUFFIXES:
            return _read_workbook(path, wanted, sheet)
        return _read_delimited(_read_text(path), wanted)
    except (CalamineError, csv.Error, json.JSONDecodeError) as error:
        raise ShamisaError(f"not a readable table ({error})") from error


def _read_text(path: Path) -> str:
    """UTF-8, UTF-16 with its mark, or Windows-1252, with any system's line endings."""
    from bs4.dammit import UnicodeDammit  # It is slow to import, and scoring reads no table.

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return io.StringIO(text, newline=None).read()


def _as_text(cell: object) -> str:
    """A workbook holds every number as a float, but an image named 12 is not named 12.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _read_json(text: str) -> Sheet:
    records = _json_records(text)
    for number, record in records.items():
        if not isinstance(record, dict):
            raise ShamisaError(f"row {number} is not a JSON object")
    header = list(dict.fromkeys(itertools.chain.from_iterable(records.values())))
    rows = {}
    for number, record in records.items():
        rows[number] = [_as_text(record.get(title, "")) for title in header]
    return Sheet(header, rows)


def _json_records(text: str) -> dict[int, Any]:
    """The entries of one JSON list, or else one value a line, numbered from 1."""
    entries = json.loads(text) if text.lstrip().startswith("[") else []
    if entries:
        return dict(enumerate(entries, 1))
    records = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            records[number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise ShamisaError(f"row {number} is not JSON: {error.msg}") from error
    return records


def _read_workbook(path: Path, wanted: _CountWanted, sheet: str | None) -> Sheet:
    readings = [_find_header(grid, wanted) for grid in _workbook_grids(path, sheet) if grid]
    best = _best_of(readings)
    equally_good = [reading for reading in readings if reading.fit == best.fit]
    # One familiar title, such as "name" on a cover sheet, does not make a sheet of ratings.
    if len(equally_good) > 1 and best.fit.wanted_columns > 1:
        raise ShamisaError("more than one sheet holds ratings; choose with `sheet`")
    return _as_sheet(best)


def _workbook_grids(path: Path, sheet: str | None) -> Iterator[_Grid]:
    with CalamineWorkbook.from_path(path) as workbook:
        names = [sheet] if sheet else workbook.sheet_names
        for name in names:
            # Empty rows at the top stay, so that every row keeps its number.
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield [list(map(_as_text, row)) for row in rows]


def _read_delimited(text: str, wanted: _CountWanted) -> Sheet:
    readings = []
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        grid = [list(map(str.strip, row)) for row in rows]
        if grid:
            readings.append(_find_header(grid, wanted, delimiter))
    best = _best_of(readings)
    assert best.delimiter is not None
    _refuse_open_quote(text, best.delimiter)
    return _as_sheet(best)


def _refuse_open_quote(text: str, delimiter: str) -> None:
    """A quote that is never closed swallows the rows below it. Stray quotes within one line do no harm."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in itertools.count(1):
        first_line = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return
        except csv.Error as error:
            if reader.line_num > first_line:
                raise ShamisaError(f"row {row} opens a quote that it does not close") from error


def _find_header(grid: _Grid, wanted: _CountWanted, delimiter: str | None = None) -> _Reading:
    fits = []
    for cells in grid[:_HEADER_WITHIN_ROWS]:
        keys = set(map(column_key, cells))
        filled = [cell for cell in cells if cell]
        fits.append(_Fit(wanted(keys), has_several_cells=len(filled) > 1))
    best = max(fits)
    return _Reading(grid, fits.index(best), best, delimiter)


def _best_of(readings: list[_Reading]) -> _Reading:
    if not readings:
        raise ShamisaError("the table is empty")
    return max(readings, key=lambda reading: reading.fit)


def _as_sheet(reading: _Reading) -> Sheet:
    above = reading.grid[: reading.header_index]
    header, *below = reading.grid[reading.header_index :]
    header_number = reading.header_index + 1
    # Where tables have been joined, the header comes again.
    rows = {number: cells for number, cells in enumerate(below, header_number + 1) if any(cells) and cells != header}
    return Sheet(header, rows, preamble=" ".join(itertools.chain.from_iterable(above)))
