"""``shamisa fit``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shamisa.cli import options, table_options
from shamisa.cli.outputs import check_output
from shamisa.cli.terminal import is_leader, printable, stopping_cleanly, tell, track
from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from shamisa.data import RatedSet
    from shamisa.models import Scorer

# For N unrelated ratings, SRCC has a deviation of about 1 / sqrt(N).
_DEVIATIONS_OF_CHANCE = 2


def fit(
    data: Annotated[
        list[Path], Argument(help="Rating tables or benchmarks' folders; with --label-free, a folder of photos.")
    ],
    out: Annotated[Path, Option(help="The model file to write.")],
    encoder: options.EncoderSource = None,
    semantic: options.Semantic = None,
    label_free: Annotated[
        bool, Option("--label-free", help="Adapt to a folder of unrated photos, good and bad alike.")
    ] = False,
    photos: Annotated[
        Path | None, Option(help="Clean photos to damage, teaching kinds of fault that the ratings lack, and maps.")
    ] = None,
    examples: Annotated[
        int | None, Option(min=16, max=20_000, help="Damaged crops to make. By default 32 a photo, up to 2400.")
    ] = None,
    finetune: Annotated[
        bool, Option("--finetune", help="Train the network too, and not only a head. It takes some minutes.")
    ] = False,
    steps: Annotated[
        int | None, Option(min=1, help="Fine-tuning's updates. By default, enough for ten passes over the pictures.")
    ] = None,
    run: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep fine-tuning's log and checkpoints here, and resume from them.")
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
    """Fit a head to ratings, or to none, and write a model that scores from 0 to 100."""
    from shamisa import train
    from shamisa.data import TableOptions, load_rated
    from shamisa.models import Features, Scorer, load, load_features, load_scorer_or_features, save_scorer
    from shamisa.runtime.cache_folder import cache_folder
    from shamisa.runtime.processes import process_group

    check_output(out, overwrite=overwrite)
    if label_free and (len(data) > 1 or photos):
        raise ShamisaError("--label-free takes one folder of photos, and no --photos")
    if finetune and (label_free or photos or examples):
        raise ShamisaError("--finetune learns from ratings alone; drop --label-free, --photos and --examples")
    if not finetune and (steps or run):
        raise ShamisaError("--steps and --run belong to --finetune")
    table = TableOptions(image_column, score_column, reference_column, std_column, sheet, images, direction)
    rated = [] if label_free else [load_rated(path, table) for path in data]
    with process_group(device) as chosen:
        default = load(device=chosen, size=size)
        start: Scorer | Features = default  # Sharing its features saves a pass over the pictures.
        if semantic:
            start = load_features(encoder or "default", semantic=semantic, size=size).to(chosen)
        elif encoder:
            start = load_scorer_or_features(encoder, size=size).to(chosen)
        features = start.features if isinstance(start, Scorer) else start
        shared: dict[str, Any] = {"baseline": default, "cache": cache_folder(cache), "track": track}
        if finetune:
            with stopping_cleanly():
                scorer = train.finetune(
                    features, rated, settings=train.FinetuneSettings(steps=steps), out=run, **shared
                )
        elif label_free:
            teacher = start if isinstance(start, Scorer) else load("label-free", device=chosen, size=size)
            scorer = train.adapt(teacher, data[0], features=features, examples=examples, track=track)
        else:
            scorer = train.fit_scorer(start, rated, photos=photos, examples=examples, **shared)
    if is_leader():
        check_output(out, overwrite=overwrite)  # Another run may have finished meanwhile.
        save_scorer(scorer, out)
        results = scorer.provenance["rated_sets"] if rated else []
        for each, result in zip(rated, results, strict=True):
            _report(each, result, default, cache)
        if label_free:
            tell("The folder's own pictures keep nearly their scores. To rank them better, rate some and use `learn`")
        tell(f"Wrote {out}")


def _report(rated: "RatedSet", result: dict[str, Any], default: "Scorer", cache: bool) -> None:
    """Set the new model's figure beside that of doing nothing."""
    from shamisa.eval.traces import seen_before

    ours = result["held_out_srcc"]
    theirs = result["baseline_srcc"]
    default_has_seen_it = seen_before(rated, default.provenance, cache) is not None
    remark = ", but was fitted to them" if default_has_seen_it else ""
    name = printable(rated.name)
    print(f"held-out SRCC on {name}: {ours:.4f}; default has {theirs:.4f} on the same pictures{remark}")
    measured = result.get("held_out_images", len(rated))
    if "frozen_srcc" in result:
        print(f"a head on the frozen network has {result['frozen_srcc']:.4f} on those {measured} pictures")
        if ours < result["frozen_srcc"]:
            tell(
                f"warning: on {name} fine-tuning is worse than a head alone. Leave out --finetune, or try more --steps"
            )
    if ours < _DEVIATIONS_OF_CHANCE / math.sqrt(measured):
        tell(
            f"warning: on {name} the new model is no better than chance on {measured} pictures. "
            "Rate more, or check that the ratings fit their images"
        )
    if ours < theirs and not default_has_seen_it:
        tell(f"warning: on {name} the new model is worse than default. Use default, or teach it with `shamisa learn`")
