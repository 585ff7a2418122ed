"""``shamisa benchmark``."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Option

from shamisa.cli import options, protocol_options, table_options
from shamisa.cli.protocol_options import PredictionsFile, load_for_protocol, splits_of
from shamisa.cli.terminal import is_leader, track
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.data import RatedSet, TableOptions
    from shamisa.models import Encoder, Features


class _Method(NamedTuple):
    name: str
    source: str
    kind: str


def benchmark(
    data: Annotated[list[Path], Argument(help="Rating tables, or benchmarks' folders.")],
    encoder: Annotated[
        list[str] | None,
        Option(metavar="FILE|NAME", help="A run, an encoder or a backbone, which gets a ridge head on each split."),
    ] = None,
    model: Annotated[list[str] | None, Option(metavar="FILE|NAME", help="A finished model, measured as it is.")] = None,
    scores: Annotated[
        list[str] | None, Option(metavar="FILE", help="A table of any other method's scores, measured as they are.")
    ] = None,
    cross: Annotated[bool, Option("--cross", help="Add the table of transfers from each set to the others.")] = False,
    layout: Annotated[Literal["table", "markdown", "latex", "csv", "json"], Option("--format")] = "table",
    protocol: protocol_options.Protocol = "default",
    pooling: protocol_options.Pooling = None,
    semantic: options.Semantic = None,
    seed: protocol_options.Seed = None,
    splits: protocol_options.Splits = None,
    predictions: protocol_options.Predictions = None,
    overwrite: options.Overwrite = False,
    size: options.Size = None,
    device: options.Device = None,
    cache: options.Cache = True,
    image_column: table_options.ImageColumn = None,
    score_column: table_options.ScoreColumn = None,
    reference_column: table_options.ReferenceColumn = None,
    std_column: table_options.StdColumn = None,
    sheet: table_options.Sheet = None,
    images: table_options.Images = None,
    direction: table_options.Direction = None,
) -> None:
    """Make a paper's table: several methods on several rated sets, each tested against the first.

    Repeat --encoder, --model and --scores for more methods. Beside an encoder, all are measured on the same test parts.
    NAME=SOURCE names a method, and encoders that share a NAME are its runs from several seeds.
    """
    from shamisa import eval as evaluation
    from shamisa.data import TableOptions
    from shamisa.models import load
    from shamisa.runtime import process_group

    encoder = encoder or []
    model = model or []
    scores = scores or []
    if not (encoder or model or scores):
        raise ShamisaError("there is nothing to measure; give --encoder, --model or --scores")
    if not encoder and (protocol == "paper" or pooling or semantic):
        raise ShamisaError("--protocol, --pooling and --semantic say how an encoder is measured; give --encoder")
    if cross and (not encoder or len(data) < 2):
        raise ShamisaError("--cross takes an encoder's heads from one set to another; give --encoder and two sets")
    methods = _methods({"encoder": encoder, "model": model, "scores": scores})
    score_files = {each.name: Path(each.source) for each in methods if each.kind == "scores"}
    predictions_file = PredictionsFile(predictions, overwrite=overwrite, inputs=[*data, *score_files.values(), splits])
    table = TableOptions(image_column, score_column, reference_column, std_column, sheet, images, direction)
    sets = _load_sets(data, table)

    with process_group(device) as chosen:
        encoders: dict[str, list[Encoder | Features]] = {}
        for name, source, kind in methods:
            if kind == "encoder":
                loaded = load_for_protocol(source, protocol, semantic=semantic, pooling=pooling, size=size)
                encoders.setdefault(name, []).append(loaded.to(chosen))
        models = {name: load(source, device=chosen, size=size) for name, source, kind in methods if kind == "model"}
        is_split = encoder or splits or seed is not None
        results = evaluation.benchmark(
            sets,
            encoders=encoders,
            models=models,
            scores=score_files,
            protocol=protocol,
            cross=cross,
            splits=splits_of(sets, seed=seed, file=splits) if is_split else None,
            cache=cache,
            track=track,
        )
    if is_leader():
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        print(results.as_text(layout), end="")
        predictions_file.write(*results.measurements)


def _load_sets(data: Sequence[Path], table: "TableOptions") -> "list[RatedSet]":
    """Sets that would share a name are named by their paths."""
    import attrs

    from shamisa.data import load_rated

    # Beside a table, the options are not for the benchmarks' folders, which would refuse them.
    has_a_table = any(path.is_file() for path in data)
    sets = [load_rated(path, None if has_a_table and path.is_dir() else table) for path in data]
    names = _told_apart([rated.name for rated in sets], list(map(str, data)))
    return [attrs.evolve(rated, name=name) for rated, name in zip(sets, names, strict=True)]


def _methods(arguments: Mapping[str, Sequence[str]]) -> list[_Method]:
    """Name each option's methods. Only encoders that were given one name may share it."""
    named: list[_Method] = []
    unnamed = {}
    for kind, of_kind in arguments.items():
        for argument in of_kind:
            name, _, source = argument.partition("=")
            # Runs are often kept in folders such as rate=0.1.
            if not (name and source) or os.sep in name or os.path.exists(argument):  # noqa: PTH110
                source = argument
                name = Path(source).stem if kind == "scores" else source
                unnamed[len(named)] = source if kind == "scores" else f"{source} ({kind})"
            named.append(_Method(name, source, kind))

    short = [each.name for each in named]
    names = _told_apart(short, [unnamed.get(number, name) for number, name in enumerate(short)])
    numbered = [f"{name} {number + 1}" if number in unnamed else name for number, name in enumerate(names)]
    methods = [each._replace(name=name) for each, name in zip(named, _told_apart(names, numbered), strict=True)]
    for each in methods:
        if each.kind != "encoder" and [other.name for other in methods].count(each.name) > 1:
            raise ShamisaError(f"two methods are named {each.name}; only an encoder's runs may share a name")
    return methods


def _told_apart(short: Sequence[str], full: Sequence[str]) -> list[str]:
    """Each short name, or its full one where another has the same."""
    return [name if short.count(name) == 1 else longer for name, longer in zip(short, full, strict=True)]
