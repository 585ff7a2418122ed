"""Adapting a scorer to a folder of pictures that no one has rated."""

import math

import torch
from torch import Tensor

from shamisa.data.images.crops import PhotoCrops, Photos
from shamisa.errors import ShamisaError
from shamisa.eval.traces import provenance_after
from shamisa.fitting.examples import Examples, as_differences, join_examples
from shamisa.fitting.feature_tables import feature_scale
from shamisa.fitting.heads import best_held_out, fit_head
from shamisa.fitting.running_sums import RunningSums
from shamisa.models.features import Features
from shamisa.models.networks.heads import LinearHead
from shamisa.models.scorer import Scorer
from shamisa.runtime.progress import Track, untracked
from shamisa.runtime.sharding import sharded_map
from shamisa.train.heads.engine_examples import crops_to_damage, engine_examples
from shamisa.train.heads.scorers import check_features, lends_heads, other_heads

_MOST_PHOTOS = 1200
_ALPHA = 1.0
# A pair's two rows each hold half of its difference.
_WEIGHT_OF_PAIRS = 2.0
# All the photos together count this many times as much as all the pairs.
_WEIGHT_OF_PHOTOS = 10.0
# The deviation, in points, by which the scores of further photos of the folder's kind may move.
_MOST_SHIFT = 1.5


def adapt(
    start: Scorer,
    photos: Photos | PhotoCrops,
    *,
    features: Features | None = None,
    examples: int | None = None,
    track: Track = untracked,
) -> Scorer:
    """Teach a scorer what damage does to pictures of one kind, with no ratings.

    The photos may be good and bad alike. Each keeps nearly the score that ``start`` gives it, and the head learns only
    from the difference between a crop and its damaged twin.

    Args:
        start: It is left as it was.
        photos: In any form that :func:`fit_scorer` takes. Up to 1,200 are used.
        features: Other features to fit the head on. ``start`` then only scores the photos.
        examples: How many damaged crops to make; see :func:`engine_examples`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        A scorer from 0 to 100, which :func:`learn` can go on from.

    Raises:
        ShamisaError: If there is no readable photo.

    Example:
        >>> import shamisa
        >>> photos = [torch.rand(3, 96, 96), torch.zeros(3, 96, 96)]
        >>> adapted = adapt(shamisa.load(), photos, examples=4)
        >>> bool((adapted(photos) - shamisa.load()(photos)).abs().max() < 3)
        True
    """
    if not isinstance(start, Scorer):
        raise ShamisaError(f"adapting starts from a Scorer, not {type(start).__name__}; give others as `features`")
    features = features or start.features
    check_features(features)
    owner = start if features is start.features else None
    crops = crops_to_damage(photos, features)
    as_they_are = _judge_photos(crops, start, features, track)
    engine = engine_examples(features, crops, count=examples, cells=not lends_heads(owner), track=track)
    scale = feature_scale(engine.whole.features)

    if owner and isinstance(owner.head, LinearHead):
        head = _corrected(owner.head, as_they_are, engine.whole, scale)
    else:
        head = fit_head(_weighed(as_they_are, engine.whole), alpha=_ALPHA, scale=scale)
    sums = RunningSums.of_head(head, torch.cat([as_they_are.features, engine.whole.features]), scale=scale)
    provenance = provenance_after(start.provenance) | {"engine_examples": len(engine.whole.targets)}
    return Scorer(
        features, head, memory=sums.to_tensors(), provenance=provenance, **other_heads(features, owner, engine)
    )


def _judge_photos(photos: PhotoCrops, start: Scorer, features: Features, track: Track) -> Examples:
    """Give whole photos' features, each with what ``start``'s head makes of it."""
    judge = start.for_many_images()
    describe = None if features is start.features else features.for_many_images()

    def make(position: int) -> tuple[Tensor, Tensor]:
        photo = photos.whole(position)
        own = judge.features(photo)
        described = own if describe is None else describe(photo)
        return described.cpu(), judge.head(own).cpu()

    count = min(len(photos), _MOST_PHOTOS)
    rows, levels = zip(*track(sharded_map(make, range(count)), count, "Scoring photos"), strict=True)
    return Examples(torch.cat(rows), torch.cat(levels), [str(number) for number in range(count)])


def _weight_of_a_photo(photos: Examples, pairs: Examples) -> float:
    return _WEIGHT_OF_PHOTOS * (len(pairs.targets) / 2) / len(photos.targets)


def _weighed(photos: Examples, pairs: Examples) -> Examples:
    """The photos' rows come first. They alone set the level."""
    as_one_group = photos._replace(references=["photos"] * len(photos.targets))
    levels = as_differences(as_one_group, around=photos, weight=_weight_of_a_photo(photos, pairs))
    differences = as_differences(pairs, around=photos, weight=_WEIGHT_OF_PAIRS)
    return join_examples([levels, differences])


def _corrected(head: LinearHead, photos: Examples, pairs: Examples, scale: Tensor) -> LinearHead:
    """Add to a head what it misses within the pairs, as far as that leaves the scores of unseen photos alone."""
    missed = pairs.targets - head(pairs.features.to(head.bias.device)).cpu()
    wanted = _weighed(photos._replace(targets=torch.zeros_like(photos.targets)), pairs._replace(targets=missed))
    correction = fit_head(wanted, alpha=_ALPHA, scale=scale)

    shift = _held_out_shift(wanted, photos, scale) / math.sqrt(_weight_of_a_photo(photos, pairs))
    added = correction.weight * _MOST_SHIFT / max(shift, _MOST_SHIFT)
    level = photos.targets.mean()
    return LinearHead(centre=photos.features.mean(0), weight=head.weight.cpu() + added, bias=level)


def _held_out_shift(wanted: Examples, photos: Examples, scale: Tensor) -> float:
    """The root mean square of the correction on the photos' rows, each by a fit that left it out."""
    if len(photos.references) < 2:
        return 0.0
    # Each photo is held out alone, although all were centred as one group.
    by_photo = wanted._replace(references=photos.references)
    _, shifts = best_held_out(by_photo, alphas=[_ALPHA], rated=len(photos.references), scale=scale)
    return shifts.square().mean().sqrt().item()
