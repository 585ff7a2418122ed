"""Several methods on several rated sets, on the same test parts."""

import functools
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import attrs
import torch

from shamisa.data.ratings.method_scores import read_scores
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.extraction import Extractor
from shamisa.eval.five_crop import PAPER_CROP, FiveCropFeatures
from shamisa.eval.measurements import Measurement
from shamisa.eval.protocols import evaluate
from shamisa.eval.results import Results
from shamisa.eval.splits import PAPER_SEED, Split, checked_splits
from shamisa.eval.traces import seen_before, warn_if_network_has_seen
from shamisa.models.features import Features, build_features
from shamisa.models.frozen import Frozen
from shamisa.models.networks.encoder import Encoder
from shamisa.models.scorer import Scorer
from shamisa.registry import unknown_name
from shamisa.runtime.cache_folder import CacheChoice
from shamisa.runtime.processes import rank
from shamisa.runtime.progress import Track, untracked

Protocol = Literal["default", "paper"]
"""Every stage of the whole image, standardised, or the paper's last layer of ten crops."""

Measurable = Encoder | Features | FiveCropFeatures
"""An encoder, or features that are built on one."""

# For N unrelated scores, SRCC has a deviation of about 1 / sqrt(N).
_DEVIATIONS_OF_CHANCE = 3

_log = logging.getLogger(__name__)


def benchmark(
    sets: Sequence[RatedSet],
    *,
    encoders: Mapping[str, Measurable | Sequence[Measurable]] | None = None,
    models: Mapping[str, Scorer] | None = None,
    scores: Mapping[str, str | os.PathLike[str] | Sequence[Any]] | None = None,
    protocol: Protocol = "default",
    crop: int = PAPER_CROP,
    cross: bool = False,
    seed: int = PAPER_SEED,
    splits: Mapping[RatedSet, Sequence[Split]] | None = None,
    cache: CacheChoice = None,
    track: Track = untracked,
) -> Results:
    """Measure encoders by the ridge protocol, and models and outside methods as they are.

    Beside an encoder, or given ``splits``, every method is measured on the same test parts. Otherwise it is measured on
    the whole of each set. Each network runs on the device that it is on, and is left as it was.

    Args:
        sets: The rated sets, each with a name of its own.
        encoders: By name. Features that you have built are used as they are, whatever the ``protocol``. A list holds
            one method's runs from several seeds, whose mean is reported.
        models: Finished scorers, by name.
        scores: By name, a table for :func:`~shamisa.data.read_scores`, or for each set an array ``(N,)`` in which
            higher is better.
        protocol: Which features an encoder gives: ``default`` or ``paper``.
        crop: The side of the paper's crops, in pixels.
        cross: Also measure each encoder's heads on the whole of every other set.
        seed: Draws the splits.
        splits: Each set with its splits, in place of drawn ones.
        cache: A folder that keeps the features, or True for the commands'; see :class:`Extractor`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        The measurements of the encoders, then the models, then the scores. The first is what the others are tested
        against.

    Raises:
        ShamisaError: A set is too small to split, an image or a score is missing, or two methods or sets share a name.

    Example:
        >>> names = [str(number) for number in range(20)]
        >>> rated = RatedSet(name="line", paths=names, scores=range(20), references=names)
        >>> [row] = benchmark([rated], scores={"mine": [range(20)]}).rows()
        >>> row["method"], row["dataset"], round(row["srcc"], 2), row["p"]
        ('mine', 'line', 1.0, None)
    """
    sets = [sets] if isinstance(sets, RatedSet) else sets
    encoders = encoders or {}
    models = models or {}
    scores = scores or {}
    _refuse_unusable(sets, encoders, models, scores, protocol=protocol, cross=cross)

    # Whatever can be refused comes before the long work.
    splits_of: dict[RatedSet, list[Split]] = {}
    if encoders or splits:
        splits_of = {rated: checked_splits(rated, (splits or {}).get(rated), seed=seed) for rated in sets}
    of_scores = [each for name, given in scores.items() for each in _of_scores(name, given, sets, splits_of)]
    if encoders or models:
        Extractor.refuse_missing([path for rated in sets for path in rated.paths])

    measurements: list[Measurement] = []
    flattered = set()
    for name, given in encoders.items():
        for run, encoder in enumerate(_runs(given), 1):
            features_of = functools.partial(features_for, encoder, protocol=protocol, crop=crop)
            of_run = _of_encoder(name, features_of, splits_of, cross=cross, cache=cache, track=track)
            measurements += [attrs.evolve(each, run=run if len(_runs(given)) > 1 else None) for each in of_run]
            flattered |= {(name, rated.name) for rated in sets if warn_if_network_has_seen(rated, encoder, name, cache)}
    for name, model in models.items():
        for rated in sets:
            predictions = predictions_of(model, rated, cache=cache, track=track)
            measurements.append(Measurement.as_it_is(name, rated, predictions, splits_of.get(rated)))
            if warn_if_fitted_to(rated, model, name, cache):
                flattered.add((name, rated.name))
    return Results([*measurements, *of_scores], flattered=frozenset(flattered))


def predictions_of(model: Scorer, rated: RatedSet, *, cache: CacheChoice, track: Track) -> torch.Tensor:
    """A model's scores of a set, ``(N,)`` on the CPU. Ours go by way of their features, which others can use again."""
    if type(model) is not Scorer:
        return Extractor(model, cache=cache, track=track)(rated.paths)
    return model.score_features(Extractor(model.features, cache=cache, track=track)(rated.paths)).cpu()


def warn_if_fitted_to(rated: RatedSet, model: Scorer, name: str, cache: CacheChoice) -> bool:
    """Warn if a model has learned from a set's images, and return whether it has."""
    seen = seen_before(rated, model.provenance, cache)
    if seen and rank() == 0:
        _log.warning("%s was fitted to these images, as the set %s, so these figures flatter it", name, seen["name"])
    return seen is not None or warn_if_network_has_seen(rated, model, name, cache)


def features_for(encoder: Measurable, rated: RatedSet, protocol: Protocol, crop: int = PAPER_CROP) -> Frozen:
    """The module whose outputs a protocol fits its heads to."""
    if not isinstance(encoder, Encoder):
        return encoder
    if protocol == "paper":
        return FiveCropFeatures(encoder, crop=crop, short_side=rated.short_side)
    return build_features(encoder)


def _runs(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) and given else [given]


def _of_encoder(
    name: str,
    features_of: Callable[[RatedSet], Frozen],
    splits_of: Mapping[RatedSet, Sequence[Split]],
    *,
    cross: bool,
    cache: CacheChoice,
    track: Track,
) -> Iterator[Measurement]:
    evaluations = {}
    kept_features = {}
    for rated, splits in splits_of.items():
        module = features_of(rated)
        features = Extractor(module, cache=cache, track=track)(rated.paths)
        as_in_paper = isinstance(module, FiveCropFeatures)
        evaluations[rated] = evaluate(features, rated, standardize=not as_in_paper, splits=splits, name=name)
        if cross:
            kept_features[rated] = features
    for rated, evaluation in evaluations.items():
        targets = [target for target in kept_features if target is not rated]
        transfer = {target.name: evaluation.transfer(kept_features[target], target) for target in targets}
        yield Measurement(name, rated, evaluation.splits, evaluation.predictions, transfer, evaluation)


def _of_scores(
    name: str,
    given: str | os.PathLike[str] | Sequence[Any],
    sets: Sequence[RatedSet],
    splits_of: Mapping[RatedSet, Sequence[Split]],
) -> Iterator[Measurement]:
    of_sets = read_scores(given, sets, method=name) if isinstance(given, str | os.PathLike) else given
    if len(of_sets) != len(sets):
        raise ShamisaError(f"{name} needs a list with an array of scores for each of the {len(sets)} sets")
    for rated, scores in zip(sets, of_sets, strict=True):
        measurement = Measurement.as_it_is(name, rated, scores, splits_of.get(rated))
        is_reversed = measurement.median() < -min(0.5, _DEVIATIONS_OF_CHANCE / math.sqrt(len(rated)))
        if is_reversed and rank() == 0:
            _log.warning(
                "%s runs against the ratings of %s. Check its direction: lower scores count as better only if their "
                "column's title says (lower is better)",
                name,
                rated.name,
            )
        yield measurement


def _refuse_unusable(
    sets: Sequence[RatedSet],
    encoders: Mapping[str, object],
    models: Mapping[str, object],
    scores: Mapping[str, object],
    *,
    protocol: str,
    cross: bool,
) -> None:
    if protocol not in ("default", "paper"):
        raise unknown_name("protocol", protocol, ["default", "paper"])
    if not all(isinstance(each, Mapping) for each in (encoders, models, scores)):
        raise ShamisaError('methods are shown by name, so give them as {"name": method}')
    if not sets or not all(isinstance(rated, RatedSet) for rated in sets):
        raise ShamisaError("a benchmark needs one or more RatedSets, as load_rated gives")
    if not all(isinstance(run, Measurable) for given in encoders.values() for run in _runs(given)):
        raise ShamisaError("an encoder is an Encoder, or features built on one; load_encoder reads files and names")
    if not all(isinstance(each, Scorer) for each in models.values()):
        raise ShamisaError("a model is a Scorer; shamisa.load reads files and names")

    methods = [*encoders, *models, *scores]
    if not methods:
        raise ShamisaError("there is nothing to measure: give an encoder, a model or a table of scores")
    for kind, names in {"methods": methods, "sets": [rated.name for rated in sets]}.items():
        repeated = [name for name in names if names.count(name) > 1]
        if repeated:
            raise ShamisaError(f"two {kind} are named {repeated[0]}")
    if cross and (len(sets) < 2 or not encoders):
        raise ShamisaError("a transfer takes an encoder's heads from one set to another, so it needs one and two sets")
