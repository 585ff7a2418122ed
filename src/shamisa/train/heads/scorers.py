"""Making a scorer from frozen features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import torch
from torch import Tensor

from shamisa.data.images.crops import PhotoCrops, Photos
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.extraction import Extractor
from shamisa.eval.metrics import srcc
from shamisa.eval.traces import trace_of, warn_if_network_has_seen
from shamisa.fitting.examples import Examples, as_differences, join_examples, rated_examples
from shamisa.fitting.feature_tables import feature_scale
from shamisa.fitting.heads import best_held_out, fit_head
from shamisa.fitting.running_sums import RunningSums
from shamisa.models.features import Features
from shamisa.models.maps import fine_features
from shamisa.models.networks.heads import LinearHead
from shamisa.models.scorer import Scorer
from shamisa.runtime.progress import Track, untracked
from shamisa.train.heads.engine_examples import EngineExamples, crops_to_damage, engine_examples

# How much an engine example counts beside a rated image.
_ENGINE_WEIGHT = 0.15
# Fixed, because cross-validation on engine examples cannot tell what transfers to real faults.
_LABEL_FREE_ALPHA = 0.1
_MAP_ALPHA = 0.1


def fit_scorer(
    features: Features | Scorer,
    rated: RatedSet | Sequence[RatedSet] = (),
    *,
    photos: Photos | PhotoCrops | EngineExamples | None = None,
    examples: int | None = None,
    baseline: Scorer | None = None,
    cache: Path | None = None,
    track: Track = untracked,
) -> Scorer:
    """Fit a head to rated sets, to damaged photos, or to both.

    With ``photos`` alone, the head owes nothing to any human score or other model, and takes every photo to be good.
    For a folder of mixed quality, use :func:`adapt`.

    Args:
        features: What the head reads. They stay frozen. Of a scorer, the features are taken, and its heads for faults,
            focus and maps are kept.
        rated: One set with human scores, or several. Each has its own scale.
        photos: Clean photos to damage: a folder, a list of paths or images, a ``Dataset``, a
            :class:`~shamisa.data.PhotoCrops`, or the examples already made from them. They add a head for faults
            and, if the features can be computed cell by cell, one for maps.
        examples: How many damaged crops to make; see :func:`engine_examples`.
        baseline: A model to measure on the rated sets as it is, for comparison.
        cache: A folder that keeps the rated images' features; see :class:`~shamisa.eval.Extractor`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        A scorer from 0 to 100, which :func:`learn` can go on from. Each entry of its ``provenance["rated_sets"]`` has
        the set's ``held_out_srcc`` in five-fold cross-validation by reference, and any ``baseline_srcc``.

    Raises:
        ShamisaError: If there is nothing to learn from, or a rated image is missing or broken.

    Example:
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> scorer = fit_scorer(features, photos=[torch.rand(3, 96, 96)], examples=4)
        >>> scorer(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2])
    """
    start = features if isinstance(features, Scorer) else None
    if isinstance(features, Scorer):
        features = features.features
    check_features(features)
    sets = as_sets(rated)
    if start is not None and not sets:
        raise ShamisaError(
            "with no rated set, use `adapt` to go on from a scorer, or give its `features` to start anew"
        )
    for each in sets:
        warn_if_network_has_seen(each, features, "the encoder", cache)
    human, engine = _make_examples(
        features, sets, photos, count=examples, cells=not lends_heads(start), cache=cache, track=track
    )
    sums, held_out = _sums_and_held_out(human, engine)

    entries = [trace_of(each, cache) for each in sets]
    if sets:
        _note_srcc(entries, "held_out_srcc", held_out, sets)
    if sets and baseline is not None:
        scores = _scores_of(baseline, sets, human[0].features if baseline.features is features else None, cache, track)
        _note_srcc(entries, "baseline_srcc", scores, sets)
    provenance = {
        "rated_sets": entries,
        "engine_examples": 0 if engine is None else len(engine.whole.targets),
    }
    heads = other_heads(features, start, engine)
    return Scorer(features, sums.start, memory=sums.to_tensors(), provenance=provenance, **heads)


def lends_heads(owner: Scorer | None) -> TypeGuard[Scorer]:
    """Say whether a new scorer on this one's features keeps its heads for faults, focus and maps."""
    return owner is not None and owner.fault_head is not None


def other_heads(features: Features, owner: Scorer | None, engine: EngineExamples | None) -> dict[str, Any]:
    """Give the heads for faults, focus and maps: those of the features' owner, or else ones fitted to the engine's."""
    if lends_heads(owner):
        return {"fault_head": owner.fault_head, "focus_head": owner.focus_head, "map_head": owner.map_head}
    if engine is None:
        return {}
    heads = {"fault_head": fit_head(engine.whole._replace(targets=engine.faults), alpha=_LABEL_FREE_ALPHA)}
    if engine.cells is not None and not features.why_no_maps():
        heads["map_head"] = fit_map_head(engine.cells, features)
    return heads


def fit_sums(rated: Sequence[Examples], engine: EngineExamples | None = None) -> RunningSums:
    """Fit one head to rated examples, to the engine's, or to both.

    Beside rated examples, the engine teaches only which version of a photo is better, and the ratings set the level.

    Args:
        rated: From :func:`~shamisa.fitting.rated_examples`. Cross-validation on them chooses the penalty.
        engine: From :func:`engine_examples`.

    Returns:
        Running sums, whose ``start`` is the head.

    Raises:
        ShamisaError: If there are no examples of either kind.

    Example:
        >>> line = torch.arange(10.0)
        >>> sums = fit_sums([Examples(line[:, None], 10 * line, list("abcdefghij"))])
        >>> sums.start(torch.tensor([[3.0]])).round()
        tensor([30.])
    """
    sums, _ = _sums_and_held_out(rated, engine)
    return sums


def _sums_and_held_out(rated: Sequence[Examples], engine: EngineExamples | None) -> tuple[RunningSums, Tensor]:
    """Also give each rated row's prediction in cross-validation."""
    held_out = torch.empty(0)
    if rated:
        examples = join_examples(rated)
        alpha, held_out = best_held_out(examples)
        if engine is not None:
            differences = as_differences(engine.whole, around=examples, weight=_ENGINE_WEIGHT)
            del examples  # It may be a copy of every rated image's features.
            examples = join_examples([*rated, differences])
            _, held_out = best_held_out(examples, alphas=[alpha], rated=len(held_out))
    elif engine is not None:
        examples = engine.whole
        alpha = _LABEL_FREE_ALPHA
    else:
        raise ShamisaError("a head needs a rated set or a folder of photos")
    scale = feature_scale(examples.features)
    head = fit_head(examples, alpha=alpha, scale=scale)
    return RunningSums.of_head(head, examples.features, scale=scale), held_out


def fit_map_head(cells: Examples, features: Features) -> LinearHead:
    """Fit the head of a quality map. A map takes its level from the score, so it need only tell cells apart.

    Args:
        cells: From :func:`cell_examples`.
        features: What made them.

    Returns:
        A head for all the features, whose weight is zero on those that are coarser than a cell.

    Example:
        >>> from shamisa.models import Encoder, build_features
        >>> from shamisa.train import cell_examples
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> cells = cell_examples(features, PhotoCrops([torch.rand(3, 96, 96)], size=96), crops=2)
        >>> fit_map_head(cells, features).weight.shape
        torch.Size([8])
    """
    differences = as_differences(cells, around=cells, weight=1)
    head = fit_head(differences, alpha=_MAP_ALPHA, scale=feature_scale(cells.features))
    fine = fine_features(features)
    centre = torch.zeros(len(fine)).masked_scatter(fine, head.centre)
    weight = torch.zeros(len(fine)).masked_scatter(fine, head.weight)
    return LinearHead(centre=centre, weight=weight, bias=head.bias)


def _note_srcc(entries: Sequence[dict[str, Any]], key: str, predictions: Tensor, sets: Sequence[RatedSet]) -> None:
    parts = predictions.cpu().split([len(each) for each in sets])
    for entry, part, each in zip(entries, parts, sets, strict=True):
        entry[key] = srcc(part.numpy(), each.scores)


def _scores_of(
    scorer: Scorer, sets: Sequence[RatedSet], its_features: Tensor | None, cache: Path | None, track: Track
) -> Tensor:
    if its_features is not None:
        return scorer.score_features(its_features)
    return Extractor(scorer, cache=cache, track=track)([path for each in sets for path in each.paths])


def check_features(features: object) -> None:
    """Refuse what a head cannot be fitted to."""
    if not isinstance(features, Features):
        raise ShamisaError(
            f"a head is fitted to Features, not {type(features).__name__}; "
            "use `build_features(encoder)`, or a scorer's `features`"
        )


def as_sets(rated: RatedSet | Sequence[RatedSet]) -> list[RatedSet]:
    """One rated set or several, as a list."""
    sets = [rated] if isinstance(rated, RatedSet | Path) else list(rated)
    for each in sets:
        if not isinstance(each, RatedSet):
            raise ShamisaError(f"rated sets must be RatedSets, as load_rated gives, not {type(each).__name__}")
    return sets


def _make_examples(
    features: Features,
    sets: Sequence[RatedSet],
    photos: Photos | PhotoCrops | EngineExamples | None,
    *,
    count: int | None,
    cells: bool,
    cache: Path | None,
    track: Track,
) -> tuple[list[Examples], EngineExamples | None]:
    """The examples for :func:`fit_sums`. Whatever can be refused comes before the work that would be lost."""
    if photos is None or isinstance(photos, EngineExamples):
        return _human_examples(features, sets, cache=cache, track=track), photos
    crops = crops_to_damage(photos, features)
    human = _human_examples(features, sets, cache=cache, track=track)
    return human, engine_examples(features, crops, count=count, cells=cells, track=track)


def _human_examples(
    features: Features, sets: Sequence[RatedSet], *, cache: Path | None, track: Track
) -> list[Examples]:
    """All sets go into one table, so that each file is read once and the fit has no tables to join."""
    if not sets:
        return []
    paths: list[Path] = []
    for each in sets:
        paths += each.paths
    table = Extractor(features, cache=cache, track=track)(paths)
    return [rated_examples(table, sets)]
