"""``shamisa learn``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from shamisa.cli import options, table_options
from shamisa.cli.outputs import check_output, is_same_file
from shamisa.cli.terminal import is_leader, printable, tell, track
from shamisa.errors import ShamisaError

_NOTABLE_SRCC = 0.02


def learn(
    data: options.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    model: Annotated[
        str, Option(metavar="FILE|NAME", help="The model to teach, or an encoder or backbone with no head.")
    ] = "default",
    method: Annotated[
        Literal["sums", "pairwise"] | None,
        Option(help="sums: a ridge head. pairwise: the continual paper's. By default, the one that made the model."),
    ] = None,
    size: options.Size = None,
    device: options.Device = None,
    cache: options.Cache = True,
    overwrite: options.Overwrite = False,
    image_column: table_options.ImageColumn = None,
    score_column: table_options.ScoreColumn = None,
    reference_column: table_options.ReferenceColumn = None,
    std_column: table_options.StdColumn = None,
    sheet: table_options.Sheet = None,
    images: table_options.Images = None,
    direction: table_options.Direction = None,
) -> None:
    """Teach a model one more rated set, without its earlier images."""
    from shamisa import train
    from shamisa.data import TableOptions, load_rated
    from shamisa.eval.traces import seen_before
    from shamisa.models import Scorer, load_scorer_or_features, save_scorer
    from shamisa.models.files.loading import model_path
    from shamisa.models.networks.gated_score import GatedScore
    from shamisa.runtime.cache_folder import cache_folder
    from shamisa.runtime.processes import process_group

    if is_same_file(out, model_path(model)):
        raise ShamisaError(f"{out} is the model to start from, which learn leaves as it is; choose another name")
    check_output(out, overwrite=overwrite)
    table = TableOptions(image_column, score_column, reference_column, std_column, sheet, images, direction)
    rated = load_rated(data, table)
    with process_group(device) as chosen:
        start = load_scorer_or_features(model, size=size).to(chosen)
        was_pairwise = isinstance(start, Scorer) and isinstance(start.head, GatedScore)
        is_pairwise = method == "pairwise" if method else was_pairwise
        teach = train.learn_pairwise if is_pairwise else train.learn
        lesson = teach(start, rated, cache=cache_folder(cache), track=track)
    if is_leader():
        check_output(out, overwrite=overwrite)  # Another run may have finished meanwhile.
        save_scorer(lesson.scorer, out)
        before = "none (no head)" if lesson.srcc_before is None else f"{lesson.srcc_before:.4f}"
        title = f"held-out SRCC on {printable(rated.name)}"
        if is_pairwise:
            title += ", on a fifth of its references"
        was_seen = isinstance(start, Scorer) and seen_before(rated, start.provenance, cache)
        if was_seen:
            title = f"SRCC on {printable(rated.name)}, which the model had already seen"
        print(f"{title}: before {before}, after {lesson.srcc_after:.4f}")
        if not was_seen and lesson.srcc_after < (lesson.srcc_before or 0) - _NOTABLE_SRCC:
            tell("warning: on these pictures the new model is worse than its start; more ratings may help")
        tell(f"Wrote {out}")
