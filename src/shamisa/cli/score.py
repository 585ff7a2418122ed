"""``shamisa score``."""

import contextlib
import gc
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from shamisa.cli import options
from shamisa.cli.given_paths import STANDARD_INPUT, arrivals_of_paths
from shamisa.cli.outputs import OwnOutput
from shamisa.cli.rows import RowFormat, RowPrinter
from shamisa.cli.selection import GROUP_COLUMNS, Selection
from shamisa.cli.terminal import Failures, is_leader, tell
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.data.images.shards import Source
    from shamisa.models import Scorer
    from shamisa.report.gallery import CardRenderer

Row = Mapping[str, Any]
Result = float | Row | ShamisaError


def score(
    paths: Annotated[list[Path], Argument(help="Images, folders to search, tar shards, or - for standard input.")],
    model: options.Model = "default",
    layout: Annotated[RowFormat, Option("--format")] = RowFormat.table,
    faults: Annotated[bool, Option("--faults", help="Add the main fault, each fault's size, focus and size.")] = False,
    group: Annotated[
        bool, Option("--group", help="Add each picture's group of copies and near frames, and its rank. 1 is the best.")
    ] = False,
    worst_first: Annotated[bool, Option("--worst-first", help="Sort by score. Rows then come at the end.")] = False,
    below: Annotated[float | None, Option(help="List only the images that score under this.")] = None,
    above: Annotated[float | None, Option(help="List only the images that score this or more.")] = None,
    worst: Annotated[str | None, Option(metavar="N|N%", help="List only the worst ones.")] = None,
    best: Annotated[str | None, Option(metavar="N|N%", help="List only the best ones, best first.")] = None,
    by: Annotated[
        str,
        Option(
            metavar="COLUMN",
            help="Make --below, --above, --worst, --best and --worst-first go by focus, rank, a fault or the like.",
        ),
    ] = "score",
    companions: Annotated[
        bool, Option("--companions", help="With --format paths, also list each picture's RAW file and sidecars.")
    ] = False,
    links: Annotated[bool, Option(help="Follow the links that a folder holds.")] = True,
    null: Annotated[bool, Option("-0", "--null", help="NUL ends each path that is read, or printed as paths.")] = False,
    html: Annotated[
        Path | None, Option(help="Also write a self-contained gallery to sort, filter and pick from.")
    ] = None,
    size: options.Size = None,
    device: options.Device = None,
    cache: options.Cache = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Score images from 0 to 100. Higher is better."""
    with _hidden_from_the_collector():
        from shamisa.models import Diagnosis, load
        from shamisa.runtime import process_group, world_size

    selection = Selection(by=by, below=below, above=above, worst=worst, best=best, worst_first=worst_first)
    if companions and layout != RowFormat.paths:
        raise ShamisaError("--companions lists further files, so it needs --format paths")
    gallery = None
    if html:
        gallery = OwnOutput(html, "score", overwrite=overwrite, inputs=paths, suffixes=(".html", ".htm"))
    group = group or by in GROUP_COLUMNS
    columns = _columns(list(Diagnosis.__annotations__) if faults else ["score"], group=group, by=by)
    faults = not {"score", *GROUP_COLUMNS}.issuperset(columns)
    failures = Failures()
    empty_folders = _EmptyFolders()
    # The reader of the rows may leave early, as `head` does. A page must still be written.
    printer = RowPrinter(layout, columns, null=null, outlives_its_reader=gallery is not None)
    listing = _Listing(selection, printer, failures, for_gallery=gallery is not None, companions=companions)

    with process_group(device) as chosen_device:
        if world_size() > 1 and STANDARD_INPUT in paths:
            raise ShamisaError("several processes cannot share standard input; name the folders")
        scorer = load(model, device=chosen_device, size=size)
        faults = faults or (gallery is not None and scorer.fault_head is not None)
        arrivals = empty_folders.watching(arrivals_of_paths(paths, null=null))
        renderer = None
        results: Iterable[tuple[Source, Result]]
        if group:
            from shamisa.grouping import group_files

            every_path = list(itertools.chain.from_iterable(arrivals))
            results = group_files(scorer, every_path, faults=faults, cache=cache, follow_links=links)
        else:
            lists_every_image = all(limit is None for limit in (below, above, worst, best))
            if gallery and lists_every_image and is_leader():
                renderer = _create_single_pass_renderer(scorer, paths, follow_links=links)
            on_decode = renderer.prerender if renderer else None
            score_files = scorer.file_scorer(
                faults=faults, cache=cache, once=True, follow_links=links, on_decode=on_decode
            )
            results = itertools.chain.from_iterable(map(score_files, arrivals))
        for source, row in _rows(results, failures):
            listing.add(source, row)
    if not is_leader():
        # If this rank exited with an error status, torchrun would terminate rank 0 before it has written the gallery.
        return
    if not listing.scored and not failures.count:
        raise ShamisaError(f"no images in {', '.join(map(str, paths))}")
    chosen = listing.finish()
    empty_folders.warn()

    if gallery:
        from shamisa.report.gallery import write_gallery

        with gallery.writing() as page:
            write_gallery(chosen, page, scorer=scorer, scores=listing.scores, renderer=renderer)
    if failures.count:
        raise Exit(1)


@contextlib.contextmanager
def _hidden_from_the_collector() -> Iterator[None]:
    """Importing torch makes many lasting objects. Searching them for garbage would delay the first row."""
    if "torch" in sys.modules:
        # Freezing would affect only the calling program's objects, which nanobind then reports as leaked at exit.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _create_single_pass_renderer(scorer: "Scorer", paths: list[Path], *, follow_links: bool) -> "CardRenderer | None":
    """Return a renderer for use during scoring if all images under ``paths`` are known to fit on one page.

    Otherwise the scores determine which images are shown, and rendering every image would waste time and memory.
    """
    from shamisa.data.images.finding import SourceFinder
    from shamisa.report.gallery import MOST_PICTURES, CardRenderer

    if STANDARD_INPUT in paths:
        return None
    sources = SourceFinder(once=True, follow_links=follow_links, warns=False)(paths)
    image_count = sum(1 for _ in itertools.islice(sources, MOST_PICTURES + 1))
    return CardRenderer(scorer, image_count=image_count) if image_count <= MOST_PICTURES else None


def _columns(first: list[str], *, group: bool, by: str) -> list[str]:
    columns = [*first, *GROUP_COLUMNS] if group else first
    return columns if by in columns else [*columns, by]


def _rows(results: Iterable[tuple["Source", Result]], failures: Failures) -> Iterator[tuple["Source", Row]]:
    """Yield each picture's row as soon as it is ready, and report the files that have none."""
    for source, result in results:
        if isinstance(result, ShamisaError):
            failures.report(result)
        elif isinstance(result, Mapping):
            yield source, result
        else:
            yield source, {"score": result}


def _with_companions(rows: list[tuple["Source", Row]], scored: list["Source"]) -> list[tuple["Source", Row]]:
    """All are found before any is printed, and may then be moved. A shard's members have none."""
    from shamisa.data import Member, with_companions

    files = [Path(source) for source, _ in rows if not isinstance(source, Member)]
    members = [(source, row) for source, row in rows if isinstance(source, Member)]
    scored_files = [source for source in scored if not isinstance(source, Member)]
    return [*((path, {}) for path in with_companions(files, scored=scored_files)), *members]


def _is_empty(path: Path) -> bool:
    from shamisa.data.images.finding import SourceFinder
    from shamisa.data.images.shards import is_shard

    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied)
    return (is_folder or is_shard(path)) and next(SourceFinder(warns=False)(path), None) is None


class _EmptyFolders:
    """The given folders and shards that hold no image. They are no failure: ``find`` and globs name such ones too."""

    def __init__(self) -> None:
        self._folders: list[Path] = []

    def watching(self, arrivals: Iterable[list[Path]]) -> Iterator[list[Path]]:
        """Pass the paths on. A folder is looked at before it is scored, since a pipeline may then move its files."""
        for paths in arrivals:
            self._folders += filter(_is_empty, paths)
            yield paths

    def warn(self) -> None:
        for folder in self._folders:
            tell(f"warning: no images in {folder}")


class _Listing:
    """Prints the selected rows, at once where it can. It keeps rows only to sort them or for a gallery.

    Attributes:
        scored: The number of rows that it was given, selected or not.
        scores: Their scores, if there is a gallery.
    """

    def __init__(
        self, selection: Selection, printer: RowPrinter, failures: Failures, *, for_gallery: bool, companions: bool
    ) -> None:
        self._companions = companions
        # A RAW file that was moved while the folder is still being read would be reported as missing.
        self._waits = selection.needs_all_scores or companions
        self.scored = 0
        self.scores: list[float] = []
        self._selection = selection
        self._printer = printer
        self._failures = failures
        self._for_gallery = for_gallery
        self._admitted: list[tuple[Source, Row]] = []
        self._scored_sources: list[Source] = []

    def add(self, source: "Source", row: Row) -> None:
        self.scored += 1
        if self._companions:
            self._scored_sources.append(source)
        if self._for_gallery:
            self.scores.append(row["score"])
        if not self._selection.admits(row):
            return
        if self._for_gallery or self._waits:
            self._admitted.append((source, row))
        if not self._waits:
            self._print(source, row)

    def finish(self) -> list[tuple["Source", Row]]:
        """Print what had to wait, and return the chosen rows among those that were kept."""
        chosen = self._selection.choose(self._admitted, scored=self.scored)
        waiting = self._admitted if self._waits else []
        if self._selection.needs_all_scores:
            waiting = self._selection.in_printing_order(chosen)
        if self._companions:
            waiting = _with_companions(waiting, self._scored_sources)
        for source, row in waiting:
            self._print(source, row)
        self._printer.header()  # A table with no rows has one too.
        return chosen

    def _print(self, source: "Source", row: Row) -> None:
        from shamisa.data import Member

        if not is_leader():
            return
        row = {column: row[column] for column in self._printer.columns if column in row}
        if isinstance(source, Member):
            row = {"shard": str(source.shard), "member": source.name, **row}
        try:
            self._printer.row(str(source), row)
        except ShamisaError as error:
            self._failures.report(error)
