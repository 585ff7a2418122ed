"""How well a finished scorer agrees with people. Nothing is fitted to the ratings but the logistic PLCC's curve."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shamisa.data.ratings.rated_set import Floats, RatedSet
from shamisa.eval.metrics import METRICS, paired_floats, srcc
from shamisa.eval.resampling import RESAMPLES, resampled_plcc, resampled_srcc, resamples

# Fewer scenes than this give too few distinct resamples.
_LEAST_SCENES = 10
_LEAST_VERSIONS = 3


def agreement(predictions: ArrayLike, rated: RatedSet) -> dict[str, Any]:
    """Correlate predictions with a whole set's human scores, with 95% bootstrap intervals.

    Versions of one scene are resampled together, unless there are under ten scenes.

    Args:
        predictions: A score for each image, ``(N,)``.
        rated: The set of those N images.

    Returns:
        Plain values, ready for JSON. ``dataset``, ``images`` and ``references`` describe the set. ``srcc``, ``plcc``,
        ``plcc_logistic`` and ``krcc`` are over all its images. ``within_scene_srcc`` is the mean over the scenes that
        have three or more versions, or None if there is no such scene. ``intervals`` has ``[low, high]`` for ``srcc``,
        ``plcc`` and, given ten such scenes, ``within_scene_srcc``. ``resampled`` is ``references`` or ``images``.

    Example:
        >>> rated = RatedSet(name="pets", paths=["a", "b", "c"], scores=[1, 2, 3], references=["cat"] * 3)
        >>> summary = agreement([20, 70, 50], rated)
        >>> round(summary["srcc"], 2), summary["resampled"]
        (0.5, 'images')
    """
    predicted, _ = paired_floats(predictions, rated.scores)
    names, scenes = np.unique(rated.references, return_inverse=True)
    within = _within_scene_srccs(predicted, rated.scores, scenes)

    rng = np.random.default_rng(0)
    by_scene = len(names) >= _LEAST_SCENES
    units = scenes if by_scene else np.arange(len(rated))
    intervals = _correlation_intervals(predicted, rated.scores, units, rng)
    if len(within) >= _LEAST_SCENES:
        resampled = rng.choice(within, (RESAMPLES, len(within)))
        intervals["within_scene_srcc"] = central_interval(resampled.mean(1))

    # The predictions are not in the set's units, so their RMSE would mean nothing.
    correlations = {name: metric(predicted, rated.scores) for name, metric in METRICS.items() if name != "rmse"}
    return {
        "dataset": rated.name,
        "images": len(rated),
        "references": len(names),
        **correlations,
        "within_scene_srcc": float(within.mean()) if len(within) else None,
        "intervals": intervals,
        "resampled": "references" if by_scene else "images",
    }


def central_interval(values: ArrayLike) -> list[float]:
    """Give the ``[low, high]`` between which 95% of ``(N,)`` values lie."""
    interval: list[float] = np.percentile(np.asarray(values, float), [2.5, 97.5]).tolist()
    return interval


def _within_scene_srccs(predicted: Floats, human: Floats, scenes: NDArray[np.int64]) -> Floats:
    order = np.argsort(scenes, kind="stable")
    ends = np.bincount(scenes).cumsum()
    versions = np.split(order, ends[:-1])
    return np.array([srcc(predicted[rows], human[rows]) for rows in versions if len(rows) >= _LEAST_VERSIONS])


def _correlation_intervals(
    predicted: Floats, human: Floats, units: NDArray[np.int64], rng: np.random.Generator
) -> dict[str, list[float]]:
    """Images with the same number in ``units`` are drawn together."""
    srccs = []
    plccs = []
    for weights in resamples(units, rng):
        srccs.append(resampled_srcc(predicted, human, weights))
        plccs.append(resampled_plcc(predicted, human, weights))
    return {"srcc": central_interval(np.concatenate(srccs)), "plcc": central_interval(np.concatenate(plccs))}
