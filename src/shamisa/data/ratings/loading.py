"""Telling what kind of rated data a path holds."""

from pathlib import Path
from typing import NamedTuple

from shamisa.data.arguments import AnyPath, as_path
from shamisa.data.images.folders import each_path
from shamisa.data.ratings.benchmark_folder import BenchmarkFolder, levels_below
from shamisa.data.ratings.benchmarks import BENCHMARKS, Benchmark
from shamisa.data.ratings.options import TableOptions, as_options
from shamisa.data.ratings.rated_set import FileFinder, RatedSet
from shamisa.data.ratings.table_files import SPREADSHEET_SUFFIXES
from shamisa.data.ratings.tables import read_table
from shamisa.errors import ShamisaError

_TABLE_SUFFIXES = (".csv", ".tsv", *SPREADSHEET_SUFFIXES)
# Notes and logs have these suffixes too, so they count only where nothing else does.
_DOUBTFUL_SUFFIXES = (".jsonl", ".ndjson", ".txt")
# Hidden files, and the locks that Excel keeps beside an open workbook.
_PASSED_OVER = (".", "~$")


class _Found(NamedTuple):
    benchmark: Benchmark
    folder: Path


def load_rated(path: AnyPath, options: TableOptions | None = None) -> RatedSet:
    r"""Read a rating table, a benchmark's download, or a folder that holds exactly one of those.

    Args:
        path: A table, as :func:`read_table` takes it, or a folder. One of the ``BENCHMARKS`` is recognised by its
            files, and may lie up to two levels below the folder.
        options: How to read a table. A benchmark takes none.

    Returns:
        The images and their scores, of which higher is better.

    Raises:
        ShamisaError: If there is no rated set, or more than one, or its labels are incomplete or ambiguous.

    Example:
        >>> import pathlib, tempfile
        >>> lines = ["image,mos"] + [f"{number}.png,{1 + number / 4}" for number in range(12)]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "study.csv").write_text("\n".join(lines))
        ...     rated = load_rated(folder)
        >>> rated.name, len(rated)
        ('study', 12)
    """
    path = as_path(path, "path")
    options = as_options(options)
    if not path.exists():
        raise ShamisaError(f"{path}: no such table or folder")
    if path.is_dir():
        return _load_folder(path, options)
    return read_table(path, options)


def _load_folder(folder: Path, options: TableOptions) -> RatedSet:
    tables = _files_in(folder, _TABLE_SUFFIXES)
    benchmarks = _benchmarks_in([folder])
    if not benchmarks and not tables:
        benchmarks = _nearest_benchmarks_below(folder)

    if len(benchmarks) > 1:
        raise _several_sets(folder, [f"{found.benchmark.name} in {found.folder}" for found in benchmarks])
    if benchmarks:
        if options != TableOptions():
            name = benchmarks[0].benchmark.name
            raise ShamisaError(f"{folder} is {name}, whose columns and direction are known; drop the table options")
        return _load_benchmark(*benchmarks[0])

    tables = tables or _files_in(folder, _DOUBTFUL_SUFFIXES)
    if len(tables) > 1:
        raise _several_sets(folder, list(map(str, tables)))
    if tables:
        return read_table(tables[0], options)
    raise ShamisaError(
        f"{folder} holds no rating table and none of {', '.join(BENCHMARKS)}; "
        "for unrated photos, see `fit_scorer(photos=...)`"
    )


def _several_sets(folder: Path, choices: list[str]) -> ShamisaError:
    return ShamisaError(f"{folder} holds several rated sets; name one: {', '.join(choices)}")


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(_PASSED_OVER)]
    return sorted(entry for entry in entries if entry.suffix.lower() in suffixes)


def _benchmarks_in(folders: list[Path]) -> list[_Found]:
    found = []
    for folder in folders:
        find = FileFinder(folder)
        for benchmark in BENCHMARKS.values():
            if any(find(str(sign)).exists() for sign in each_path(benchmark.signs)):
                found.append(_Found(benchmark, folder))
    return found


def _nearest_benchmarks_below(folder: Path) -> list[_Found]:
    for level in levels_below(folder):
        found = _benchmarks_in(level)
        if found:
            return found
    return []


def _load_benchmark(benchmark: Benchmark, folder: Path) -> RatedSet:
    try:
        rated = benchmark.load(BenchmarkFolder(folder))
    except (ValueError, KeyError, IndexError) as error:
        raise ShamisaError(f"{folder} looks like {benchmark.name}, but its labels cannot be read: {error}") from error
    image_folders = {path.parent for path in rated.paths}
    if not any(map(Path.is_dir, image_folders)):
        raise ShamisaError(f"{folder} is an incomplete {benchmark.name} download: {rated.paths[0].parent} is missing")
    return rated
