"""Judging frozen features by how well a ridge head on them predicts human scores."""

import logging
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shamisa.data.ratings.rated_set import Floats, RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.metrics import METRICS, column_srcc, srcc
from shamisa.eval.splits import LEAST_IMAGES, Mask, Split, checked_splits
from shamisa.fitting.feature_tables import checked_features, feature_scale
from shamisa.fitting.ridge import ALPHAS, Problem, ridge_paths
from shamisa.models.networks.heads import LinearHead
from shamisa.registry import unknown_name
from shamisa.runtime.processes import rank

_log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class Evaluation:
    """What :func:`evaluate` finds.

    Attributes:
        rated: The set, of N images.
        alpha: The penalty that was chosen.
        validation_srcc: Its median SRCC on the validation parts.
        splits: Each split's masks.
        heads: Each split's head. It predicts in the set's own units.
        predictions: Each split's predictions for every image, ``(N,)``.
        per_split: Each split's test metrics: ``srcc``, ``plcc``, ``plcc_logistic``, ``krcc`` and ``rmse``.
        alpha_at_edge: Whether alpha is the least or the greatest that was tried, so that one beyond may be better.

    Example:
        >>> names = [str(number) for number in range(20)]
        >>> rated = RatedSet(name="line", paths=names, scores=range(20), references=names)
        >>> evaluation = evaluate(torch.arange(20.0)[:, None], rated)
        >>> round(evaluation.transfer(-torch.arange(20.0)[:, None], rated), 2)
        -1.0
    """

    rated: RatedSet
    alpha: float
    validation_srcc: float
    splits: Sequence[Split]
    heads: Sequence[LinearHead]
    predictions: Sequence[Floats]
    per_split: Sequence[dict[str, float]]
    alpha_at_edge: bool = False

    def median(self, metric: str = "srcc") -> float:
        """Give the figure that papers report.

        Args:
            metric: One of the names in ``per_split``.

        Returns:
            Its median over the splits' test parts.
        """
        if metric not in METRICS:
            raise unknown_name("metric", metric, METRICS)
        return float(np.median(self._over_splits(metric)))

    def per_distortion(self) -> dict[str, float]:
        """Measure each kind of distortion apart.

        Returns:
            The median test SRCC within each kind, by name. It is empty if the set names no distortions.
        """
        medians = {}
        for kind, parts in self._test_parts_by_distortion().items():
            values = [srcc(self.predictions[split][rows], self.rated.scores[rows]) for split, rows in parts.items()]
            medians[kind] = float(np.median(values))
        return medians

    def distortion_counts(self) -> dict[str, dict[str, int]]:
        """Count the images behind :meth:`per_distortion`.

        Returns:
            By kind, its ``images`` in the whole set and its median number of ``test_images`` in a split.
        """
        counts = {}
        for kind, parts in self._test_parts_by_distortion().items():
            test_images = np.median([rows.sum() for rows in parts.values()])
            counts[kind] = {"images": list(self.rated.distortions or []).count(kind), "test_images": int(test_images)}
        return counts

    def transfer(self, features: Tensor | ArrayLike, target: RatedSet) -> float:
        """Measure across data sets, with each split's head on the whole of another set.

        Args:
            features: Of the other set's M images, ``(M, D)`` or ``(M, crops, D)``.
            target: The other set.

        Returns:
            The heads' median SRCC.
        """
        means = _image_means(checked_features(features, target))
        width = len(self.heads[0].weight)
        if means.shape[1] != width:
            raise ShamisaError(f"the heads were fitted to {width} features, and {target.name} has {means.shape[1]}")
        return float(np.median([srcc(_predict(head, means), target.scores) for head in self.heads]))

    def summary(self) -> dict[str, Any]:
        """Gather the results.

        Returns:
            Plain values, ready for JSON: the set's size, each metric's median, its standard deviation over the splits
            under ``spread``, ``alpha``, ``alpha_at_edge``, ``validation_srcc``, ``per_distortion``,
            ``distortion_counts``, and each of the ``splits``' metrics.
        """
        return {
            "dataset": self.rated.name,
            "images": len(self.rated),
            "references": len(set(self.rated.references)),
            **{metric: self.median(metric) for metric in METRICS},
            "spread": {metric: float(np.std(self._over_splits(metric))) for metric in METRICS},
            "alpha": self.alpha,
            "alpha_at_edge": self.alpha_at_edge,
            "validation_srcc": self.validation_srcc,
            "per_distortion": self.per_distortion(),
            "distortion_counts": self.distortion_counts(),
            "splits": list(self.per_split),
        }

    def _test_parts_by_distortion(self) -> dict[str, dict[int, Mask]]:
        """Each kind's test images, by the number of each split that has enough of them."""
        kinds = np.array(self.rated.distortions or [])
        parts: dict[str, dict[int, Mask]] = {}
        for kind in np.unique(kinds).tolist():
            for number, split in enumerate(self.splits):
                rows = split.test & (kinds == kind)
                if rows.sum() >= LEAST_IMAGES:
                    parts.setdefault(kind, {})[number] = rows
        return parts

    def _over_splits(self, metric: str) -> list[float]:
        return [values[metric] for values in self.per_split]


def evaluate(
    features: Tensor | ArrayLike,
    rated: RatedSet,
    *,
    standardize: bool = True,
    alphas: Floats = ALPHAS,
    splits: Sequence[Split] | None = None,
    name: str = "",
) -> Evaluation:
    """Fit on each split's training part, pick one alpha by median validation SRCC, and measure on the test parts.

    Args:
        features: A tensor or an array ``(N, D)``, or ``(N, crops, D)`` to train on every crop as the paper does.
        rated: The set of those N images.
        standardize: Scale each feature by its spread in the training part. The paper does not.
        alphas: The penalties to choose from. A warning is logged if the least or the greatest is chosen.
        splits: By default, the set's :func:`protocol_splits`.
        name: What that warning calls the features.

    Returns:
        The chosen alpha, and each split's head, predictions and metrics.

    Raises:
        ShamisaError: If the set is too small to split, a split leaks, or the features do not fit or are not finite.

    Example:
        >>> names = [str(number) for number in range(20)]
        >>> rated = RatedSet(name="line", paths=names, scores=range(20), references=names)
        >>> round(evaluate(torch.arange(20.0)[:, None], rated).median("srcc"), 2)
        1.0
    """
    splits = checked_splits(rated, splits)
    features = checked_features(features, rated)
    means = _image_means(features)
    rows, problems = _training_problems(features, rated.scores, splits, standardize=standardize)

    # A path may hold a copy of its rows, so only its weights are kept.
    fits = []
    validation_srccs = []
    for split, path in zip(splits, ridge_paths(rows, problems), strict=True):
        fits.append((path.centre, path.weights(alphas), path.bias))
        predicted = path.predict(means, alphas, torch.from_numpy(split.validation))
        validation_srccs.append(column_srcc(predicted.numpy(), rated.scores[split.validation]))
    medians = np.median(validation_srccs, axis=0)
    best = int(medians.argmax())

    heads = [LinearHead(centre=centre, weight=weights[:, best], bias=bias) for centre, weights, bias in fits]
    predictions = [_predict(head, means) for head in heads]
    per_split = [_test_metrics(each, rated.scores, split) for each, split in zip(predictions, splits, strict=True)]
    alpha = float(alphas[best])
    at_edge = len(alphas) > 1 and alpha in (min(alphas), max(alphas))
    if at_edge and rank() == 0:
        _log.warning(
            "%s: alpha %.3g is at the edge of its grid, so one beyond it may do better",
            f"{name} on {rated.name}" if name else rated.name,
            alpha,
        )
    return Evaluation(rated, alpha, float(medians[best]), splits, heads, predictions, per_split, at_edge)


def _training_problems(
    features: Tensor, scores: Floats, splits: Sequence[Split], *, standardize: bool
) -> tuple[Tensor, list[Problem]]:
    """A row for each crop, with its image's score, and each split's problem on those rows."""
    crops = features.shape[1] if features.ndim == 3 else 1
    rows = features.flatten(0, -2)
    targets = scores.repeat(crops)
    problems = []
    for split in splits:
        used = torch.from_numpy(split.train.repeat(crops))
        scale = feature_scale(rows, used) if standardize else None
        problems.append(Problem(targets, used, scale))
    return rows, problems


def _test_metrics(predictions: Floats, scores: Floats, split: Split) -> dict[str, float]:
    return {name: metric(predictions[split.test], scores[split.test]) for name, metric in METRICS.items()}


def _image_means(features: Tensor) -> Tensor:
    """A linear head's mean over an image's crops is its value at their mean."""
    return features.mean(1) if features.ndim == 3 else features


def _predict(head: LinearHead, features: Tensor) -> Floats:
    predictions: Tensor = head(features)
    return predictions.double().numpy()
