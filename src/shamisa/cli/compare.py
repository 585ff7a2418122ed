"""``shamisa compare``."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from shamisa.cli import options
from shamisa.cli.outputs import OwnOutput
from shamisa.cli.terminal import Failures, printable, track
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.data import UnreadableImageError
    from shamisa.models import Scorer
    from shamisa.report.pairs import ScoredPair

_PairsAndErrors = tuple[list["ScoredPair"], list["UnreadableImageError"]]


def compare(
    a: Annotated[Path, Argument(help="A folder of images.")],
    b: Annotated[Path, Argument(help="Another, with the same names apart from the suffixes.")],
    reference: Annotated[Path | None, Option(help="A folder of originals, for a full-reference score too.")] = None,
    model: options.Model = "default",
    layout: Annotated[Literal["table", "json"], Option("--format")] = "table",
    html: Annotated[Path | None, Option(help="Also write a page with the pairs side by side.")] = None,
    size: options.Size = None,
    device: options.Device = None,
    cache: options.Cache = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Say whether B's images are better than A's."""
    from shamisa.eval.comparison import pair_images
    from shamisa.models import load
    from shamisa.report.pairs import write_pairs
    from shamisa.runtime import choose_device

    page = OwnOutput(html, "compare", overwrite=overwrite, suffixes=(".html", ".htm")) if html else None
    failures = Failures()
    folders = [a, b, reference] if reference else [a, b]
    matched, unpaired = pair_images(folders, spare_in_last=reference is not None)
    for path, why in unpaired.items():
        failures.report(f"{path} is unpaired: {why}")

    scorer = load(model, device=choose_device(device), size=size)
    pairs, unreadable = _scored_pairs(scorer, matched, cache=cache)
    if reference:
        pairs, not_measured = _with_likeness(pairs)
        unreadable += not_measured
    for error in unreadable:
        failures.report(error)
    if not pairs:
        raise ShamisaError(f"no pair of images to compare in {a} and {b}")

    summary = _summary({pair.name: pair.scores for pair in pairs})
    summary["unpaired"] = list(map(str, unpaired))
    summary["unreadable"] = [{"path": str(error.path), "cause": error.cause} for error in unreadable]
    measures = {"Score": summary}
    if reference:
        summary["reference"] = _summary({pair.name: pair.likeness for pair in pairs})
        measures["Likeness to the reference"] = summary["reference"]
    if layout == "json":
        print(json.dumps(summary, indent=2))
    else:
        _print_in_words(measures)

    if page:
        verdicts = [_verdict(measure, figures) for measure, figures in measures.items()]
        left_out = {str(path): reason for path, reason in unpaired.items()}
        left_out |= {str(error.path): error.cause for error in unreadable}
        with page.writing() as path:
            write_pairs(pairs, path, title=f"A: {a}, B: {b}", summary=verdicts, left_out=left_out)
    if failures.count:
        raise Exit(1)


def _scored_pairs(scorer: "Scorer", matched: dict[str, list[Path]], *, cache: bool) -> _PairsAndErrors:
    """Score A's and B's files. A pair with an unreadable one is left out."""
    from shamisa.data import UnreadableImageError
    from shamisa.report.pairs import ScoredPair

    files = [path for paths in matched.values() for path in paths[:2]]
    scores: dict[object, float] = {}
    errors = []
    for source, result in track(scorer.score_files(files, cache=cache), len(files), "Scoring"):
        if isinstance(result, float):
            scores[source] = result
        elif isinstance(result, UnreadableImageError):
            errors.append(result)
    pairs = []
    for name, paths in matched.items():
        first, second = paths[:2]
        if first in scores and second in scores:
            pairs.append(ScoredPair(name, paths, scores=[scores[first], scores[second]], likeness=[]))
    return pairs, errors


def _with_likeness(pairs: list["ScoredPair"]) -> _PairsAndErrors:
    """Add each side's likeness to the reference. A pair that has none is left out."""
    from shamisa.data import UnreadableImageError
    from shamisa.runtime import parallel_map

    measured = []
    errors = []
    for result in track(parallel_map(_measure_likeness, pairs), len(pairs), "Comparing"):
        if isinstance(result, UnreadableImageError):
            errors.append(result)
        else:
            measured.append(result)
    return measured, errors


def _measure_likeness(pair: "ScoredPair") -> "ScoredPair | UnreadableImageError":
    """Return the pair with its likeness, or why it has none."""
    from shamisa.data import UnreadableImageError, read_image
    from shamisa.eval import reference_score

    *sides, reference = pair.files
    likeness = []
    try:
        original = read_image(reference)
        for path in sides:
            likeness.append(reference_score(original, path).item())
    except UnreadableImageError as error:
        # A fresh error, because the raised one holds on to the pictures through its traceback.
        return UnreadableImageError(error.path, error.cause)
    except ShamisaError as error:  # The sizes differ.
        return UnreadableImageError(path, str(error))
    return pair._replace(likeness=likeness)


def _summary(by_name: dict[str, Sequence[float]]) -> dict[str, Any]:
    from shamisa.eval.comparison import compare_scores

    of_a, of_b = zip(*by_name.values(), strict=True)
    return compare_scores(list(by_name), of_a, of_b)


def _print_in_words(measures: dict[str, dict[str, Any]]) -> None:
    for measure, summary in measures.items():
        print(*_verdict(measure, summary), sep="\n")
        for pair in summary["most_worse"]:
            print(f"    {pair['difference']:+6.1f}  {printable(pair['name'])}")


def _verdict(measure: str, summary: dict[str, Any]) -> list[str]:
    verdict = f"{summary['better']} is better" if summary["better"] else "no clear difference"
    interval = "one pair gives no interval"
    if summary["interval"]:
        low, high = summary["interval"]
        interval = f"95% interval {low:+.2f} to {high:+.2f}"
    means = f"A has {summary['mean_a']:.1f} and B {summary['mean_b']:.1f}"
    pairs = "1 pair" if summary["pairs"] == 1 else f"{summary['pairs']} pairs"
    win_count = round(summary["wins"] * summary["pairs"])
    tie_count = round(summary["ties"] * summary["pairs"])
    loss_count = summary["pairs"] - win_count - tie_count
    return [
        f"{measure}: {verdict}",
        f"  B - A is {summary['mean_difference']:+.2f} ({interval}); {means}",
        f"  B wins {win_count}, loses {loss_count} and ties {tie_count} of {pairs}",
    ]
