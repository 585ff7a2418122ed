"""Tables of text as plain lines, Markdown, LaTeX and CSV. Whatever is in a cell stays text."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TextIO

from shamisa.runtime.atomic import atomic_write

_MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # Within a word, _ means nothing.
_LATEX_SPECIALS = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # At the start of a row, these would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)
_LATEX_MARKS = {"*": "*", "†": r"\dagger"}
_NEGATIVE_OR_DASH = re.compile(r"-([\d.]+( ± [\d.]+)?)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Cell(NamedTuple):
    """Some text, perhaps in bold, and any of the marks ``*`` and ``†`` after it."""

    text: str
    bold: bool = False
    marks: str = ""


class Grid(NamedTuple):
    """A table whose first ``labels`` columns are names, and whose others are figures.

    A column's title has two parts, of which neighbours may share the first. Either may be empty.
    """

    titles: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    caption: str = ""


def as_plain_text(grid: Grid) -> str:
    """Lay a table out in aligned columns, under its caption."""
    lines = [_joined_titles(grid)]
    lines += [[_one_line(cell.text) + cell.marks for cell in row] for row in grid.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = []
    for cells in lines:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        aligned.append("  ".join(padded).rstrip())
    return "\n".join([*aligned, "", grid.caption] if grid.caption else aligned)


def as_markdown(grid: Grid) -> str:
    """Lay a table out as Markdown, with its caption as a paragraph below."""
    header = [_markdown_text(title) for title in _joined_titles(grid)]
    rule = ["---"] * len(header)
    rows = [[_markdown_cell(cell) for cell in row] for row in grid.rows]
    lines = [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
    return "\n".join([*lines, "", _markdown_text(grid.caption)] if grid.caption else lines)


def as_latex(grid: Grid) -> str:
    """Lay a table out as a ``tabular`` for the booktabs package, with its caption as a comment."""
    alignment = "l" * grid.labels + "c" * (len(grid.titles) - grid.labels)
    lines = [f"% {_one_line(grid.caption)}"] if grid.caption else []
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if any(group for group, _ in grid.titles):
        lines += _latex_groups([group for group, _ in grid.titles])
    lines += [_latex_row(_latex_text(title) for _, title in grid.titles), r"\midrule"]
    lines += [_latex_row(map(_latex_cell, row)) for row in grid.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def write_csv(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write rows of text, numbers and None. Text that a spreadsheet would compute gets an apostrophe in front."""
    plain = csv.writer(stream, lineterminator="\n")
    # Quotes stop a split at other locales' delimiters.
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [f"'{cell}" if _is_formula(cell) else cell for cell in row]
        needs_quotes = any(isinstance(cell, str) and re.search("[;\t\r]", cell) for cell in cells)
        (quoted if needs_quotes else plain).writerow(cells)


def write_csv_file(path: str | os.PathLike[str], rows: Iterable[Sequence[object]]) -> None:
    """Do what :func:`write_csv` does to a file, which is replaced whole or not at all."""
    with atomic_write(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
        write_csv(text, rows)
        text.detach()


def _is_formula(cell: object) -> bool:
    if not isinstance(cell, str) or _NEGATIVE_OR_DASH.fullmatch(cell):
        return False
    return cell.lstrip(" ").startswith(_FORMULA_STARTS)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _joined_titles(grid: Grid) -> list[str]:
    return [_one_line(f"{group} {title}".strip()) for group, title in grid.titles]


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", _one_line(text))


def _markdown_cell(cell: Cell) -> str:
    text = _markdown_text(cell.text)
    return (f"**{text}**" if cell.bold else text) + _markdown_text(cell.marks)


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX_SPECIALS)


def _latex_cell(cell: Cell) -> str:
    text = _latex_text(cell.text)
    if _NEGATIVE_OR_DASH.fullmatch(cell.text):
        text = "--" if text == "-" else rf"\llap{{$-$}}{text[1:]}"
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    marks = "".join(_LATEX_MARKS[mark] for mark in cell.marks)
    # With no width of their own, marks leave the figures aligned.
    return rf"{text}\rlap{{$^{{{marks}}}$}}" if marks else text


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_groups(groups: Sequence[str]) -> list[str]:
    """The row of the titles' first parts, and the rules under them."""
    cells = []
    rules = []
    first = 1
    for group, columns in itertools.groupby(groups):
        span = len(list(columns))
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    return [_latex_row(cells), " ".join(rules)]
