"""Teaching a scorer one more rated set."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
from torch import Tensor

from shamisa.data.ratings.rated_set import Floats, RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.extraction import Extractor
from shamisa.eval.metrics import srcc
from shamisa.eval.traces import provenance_after, seen_before, trace_of
from shamisa.fitting.folds import cross_validate, held_out_folds
from shamisa.fitting.running_sums import LEAST_SPREAD, PENALTY, RunningSums
from shamisa.models.features import Features
from shamisa.models.networks.gated_score import GatedScore
from shamisa.models.scorer import Scorer
from shamisa.runtime.progress import Track, untracked

_log = logging.getLogger(__name__)


class _Pull(NamedTuple):
    """How hard a new set pulls on the head."""

    penalty: float
    least_spread: float

    def add(self, sums: RunningSums, rows: Tensor, scores: Floats) -> RunningSums:
        # A higher penalty would take back what an earlier set needed a lower one for.
        loosened = attrs.evolve(sums, penalty=min(self.penalty, sums.penalty))
        return loosened.add(rows, scores, least_spread=self.least_spread)


# The gentlest comes first. A set that the start misjudges must overrule it, at some cost to what it knew.
_PULLS = (_Pull(PENALTY, LEAST_SPREAD), _Pull(0.15, LEAST_SPREAD), _Pull(0.015, 14.0))
_CLOSE_ENOUGH_SRCC = 0.02
_REVERSED_SRCC = -0.5


class Lesson(NamedTuple):
    """What :func:`learn` gives. Each SRCC is on images of the new set that the head in question had not learned from.

    That does not hold if the start had already seen them, of which :func:`learn` logs a warning.

    Attributes:
        scorer: The new scorer.
        srcc_before: That of the scorer that learning began from, or None if it began from bare features.
        srcc_after: That of the new one, in five-fold cross-validation by reference. For the pairwise method, both
            are on the first fold alone.

    Example:
        >>> import shamisa
        >>> scorer, before, after = Lesson(shamisa.load(), srcc_before=0.25, srcc_after=0.75)
        >>> after - before
        0.5
    """

    scorer: Scorer
    srcc_before: float | None
    srcc_after: float


def learn(start: Scorer | Features, rated: RatedSet, *, cache: Path | None = None, track: Track = untracked) -> Lesson:
    """Add a task to a scorer's running sums, or begin them from features with no head.

    The new scorer learns from every image. Cross-validation chooses how hard the new set pulls: as gently as gives
    nearly the best result.

    Args:
        start: A built-in scorer, one from :func:`fit_scorer` or from here, or bare features. It is left as it was.
        rated: The new set, on any scale.
        cache: A folder that keeps the images' features; see :class:`~shamisa.eval.Extractor`.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        The new scorer, and the set's SRCC before and after.

    Raises:
        ShamisaError: If the scorer has no running sums, all images share one reference, or an image is unreadable.

    Example:
        >>> import tempfile
        >>> import torch
        >>> from PIL import Image
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     paths = [Path(folder, f"{number}.png") for number in range(4)]
        ...     for number, path in enumerate(paths):
        ...         Image.new("L", (32, 32), 60 * number).save(path)
        ...     rated = RatedSet(name="greys", paths=paths, scores=[1, 2, 3, 4], references=list("abcd"))
        ...     lesson = learn(features, rated)
        >>> [each["name"] for each in lesson.scorer.provenance["learned_sets"]]
        ['greys']
    """
    check_start(start)
    folds = held_out_folds(rated.references)
    if isinstance(start, Scorer) and isinstance(start.head, GatedScore):
        raise ShamisaError("this model was made by the pairwise method; teach it with `learn_pairwise`")
    if isinstance(start, Scorer) and not start.memory:
        raise ShamisaError("this model has no running sums to learn from; make it with fit or learn")
    features = start.features if isinstance(start, Scorer) else start
    rows = Extractor(features, cache=cache, track=track)(rated.paths)

    if isinstance(start, Scorer):
        sums = RunningSums.from_tensors(start.memory)
        before = srcc(start.score_features(rows).cpu().numpy(), rated.scores)
        warn_of_the_set(start, rated, before, cache)
    else:
        sums = RunningSums.blank(rows.shape[1])
        before = None
    pull, after = _gentlest_pull(sums, rows, rated.scores, folds)
    learned = pull.add(sums, rows, rated.scores)
    return Lesson(_scorer_of(learned, start, trace_of(rated, cache)), before, after)


def check_start(start: object) -> None:
    """Refuse what learning cannot start from."""
    if not isinstance(start, Scorer | Features):
        raise ShamisaError(
            f"learning starts from a Scorer or Features, not {type(start).__name__}; use `build_features(encoder)`"
        )


def warn_of_the_set(scorer: Scorer, rated: RatedSet, before: float, cache: Path | None) -> None:
    """Warn if a scorer has seen a set, or if its SRCC on it suggests that the set is upside down."""
    if seen := seen_before(rated, scorer.provenance, cache):
        _log.warning(
            "the model has already learned from images of %s, as the set %s. They now count twice, and neither SRCC "
            "says how it does on new ones",
            rated.name,
            seen["name"],
        )
    if before < _REVERSED_SRCC:
        _log.warning(
            "%s runs against the model's scores. If it is upside down, learn again with `direction`", rated.name
        )


def _gentlest_pull(sums: RunningSums, rows: Tensor, scores: Floats, folds: Sequence[Tensor]) -> tuple[_Pull, float]:
    """The first pull that is nearly as good as the best, and its held-out SRCC."""
    results = {pull: _held_out_srcc(pull, sums, rows, scores, folds) for pull in _PULLS}
    good_enough = max(results.values()) - _CLOSE_ENOUGH_SRCC
    gentlest = next(pull for pull in _PULLS if results[pull] >= good_enough)
    return gentlest, results[gentlest]


def _held_out_srcc(pull: _Pull, sums: RunningSums, rows: Tensor, scores: Floats, folds: Sequence[Tensor]) -> float:
    def predict(held: Tensor) -> Tensor:
        head = pull.add(sums, rows[~held], scores[~held.numpy()]).head()
        predictions: Tensor = head(rows[held])
        return predictions

    return srcc(cross_validate(folds, predict).numpy(), scores)


def _scorer_of(learned: RunningSums, start: Scorer | Features, entry: dict[str, Any]) -> Scorer:
    """The new head, with everything else that the start had."""
    if not isinstance(start, Scorer):
        return Scorer(start, learned.head(), memory=learned.to_tensors(), provenance={"learned_sets": [entry]})

    return Scorer(
        start.features,
        learned.head(),
        map_head=start.map_head,
        anchors_map=start.anchors_map,
        fault_head=start.fault_head,
        focus_head=start.focus_head,
        memory=learned.to_tensors(),
        provenance=provenance_after(start.provenance, entry),
    )
