"""``shamisa evaluate``."""

import json
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from shamisa.cli import options, protocol_options, table_options
from shamisa.cli.protocol_options import PredictionsFile, load_for_protocol, splits_of
from shamisa.cli.terminal import is_leader, printable, track
from shamisa.errors import ShamisaError

_AGREEMENT_METRICS = ("srcc", "plcc", "plcc_logistic", "krcc", "within_scene_srcc")


class ReportFormat(StrEnum):
    """The values of ``--format``."""

    table = "table"
    json = "json"


def evaluate(
    data: options.Data,
    model: Annotated[
        str | None, Option(metavar="FILE|NAME", help="Measure this finished model on the whole set, with no fitting.")
    ] = None,
    encoder: options.EncoderSource = None,
    semantic: options.Semantic = None,
    protocol: protocol_options.Protocol = "default",
    pooling: protocol_options.Pooling = None,
    seed: protocol_options.Seed = None,
    splits: protocol_options.Splits = None,
    predictions: protocol_options.Predictions = None,
    overwrite: options.Overwrite = False,
    layout: Annotated[ReportFormat, Option("--format")] = ReportFormat.table,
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
    """Measure a model as it is, or an encoder by a ridge head on each of ten splits."""
    from shamisa import eval as evaluation
    from shamisa.data import TableOptions, load_rated
    from shamisa.eval.benchmarking import features_for, predictions_of, warn_if_fitted_to
    from shamisa.eval.traces import warn_if_network_has_seen
    from shamisa.models import load
    from shamisa.runtime import process_group

    as_in_paper = protocol == "paper"
    if model and (encoder or semantic or pooling or as_in_paper):
        raise ShamisaError("--model measures a model as it is; drop --encoder, --semantic, --pooling and --protocol")
    if model and (splits or seed is not None):
        raise ShamisaError(
            "--model is measured on the whole set here; for the splits' test parts, use shamisa benchmark"
        )
    predictions_file = PredictionsFile(predictions, overwrite=overwrite, inputs=[data, splits])
    table = TableOptions(image_column, score_column, reference_column, std_column, sheet, images, direction)
    rated = load_rated(data, table)

    if model:
        with process_group(device) as chosen:
            scorer = load(model, device=chosen, size=size)
            scores = predictions_of(scorer, rated, cache=cache, track=track)
        if is_leader():
            warn_if_fitted_to(rated, scorer, model, cache)
            _print({"model": model} | evaluation.agreement(scores, rated), layout, _agreement_lines)
            predictions_file.write(evaluation.Measurement.as_it_is(model, rated, scores))
        return

    encoder = encoder or "default"
    with process_group(device) as chosen:
        loaded = load_for_protocol(encoder, protocol, semantic=semantic, pooling=pooling, size=size)
        its_splits = splits_of([rated], seed=seed, file=splits)[rated]
        module = features_for(loaded, rated, protocol).to(chosen)
        features = evaluation.Extractor(module, cache=cache, track=track)(rated.paths)
    if is_leader():
        warn_if_network_has_seen(rated, module, encoder, cache)
        result = evaluation.evaluate(features, rated, standardize=not as_in_paper, splits=its_splits)
        _print({"encoder": encoder, "protocol": protocol} | result.summary(), layout, _split_lines)
        predictions_file.write(evaluation.Measurement(encoder, rated, result.splits, result.predictions))


def _print(summary: dict[str, Any], layout: ReportFormat, as_lines: Callable[[dict[str, Any]], list[str]]) -> None:
    if layout == ReportFormat.json:
        print(json.dumps(summary, indent=2))
        return
    for line in as_lines(summary):
        print(printable(line))


def _title(summary: dict[str, Any]) -> str:
    return f"{summary['dataset']}: {summary['images']} images of {summary['references']} references"


def _agreement_lines(summary: dict[str, Any]) -> list[str]:
    """Lay out a finished model's figures, a metric to a line."""
    lines = [
        f"{_title(summary)}, model {summary['model']}",
        f"{'':18}{'value':>7}  95% interval, resampling {summary['resampled']}",
    ]
    for metric in _AGREEMENT_METRICS:
        if summary[metric] is None:
            continue
        line = f"{metric:18}{summary[metric]:7.4f}"
        if metric in summary["intervals"]:
            low, high = summary["intervals"][metric]
            line += f"  {low:.4f} to {high:.4f}"
        lines.append(line)
    return lines


def _split_lines(summary: dict[str, Any]) -> list[str]:
    """Lay out an encoder's figures, a split to a line."""
    metrics = list(summary["spread"])
    rows = {str(number): values for number, values in enumerate(summary["splits"], 1)}
    rows["median"] = summary
    rows["spread"] = summary["spread"]

    method = f"encoder {summary['encoder']}, {summary['protocol']} protocol, alpha {summary['alpha']:.3g}"
    lines = [f"{_title(summary)}, {method}"]
    lines.append(f"{'split':8}" + "".join(f"{metric:>15}" for metric in metrics))
    for label, values in rows.items():
        lines.append(f"{label:8}" + "".join(f"{values[metric]:15.4f}" for metric in metrics))
    for kind, value in summary["per_distortion"].items():
        counts = summary["distortion_counts"][kind]
        lines.append(
            f"srcc within {kind}: {value:.4f} ({counts['images']} images, {counts['test_images']} in a test part)"
        )
    return lines
