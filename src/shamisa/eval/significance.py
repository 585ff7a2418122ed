"""How sure a method's SRCC is, and its difference from another's."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from shamisa.data.ratings.rated_set import Floats
from shamisa.errors import ShamisaError
from shamisa.eval.measurements import Measurement
from shamisa.eval.resampling import resampled_srcc, resamples
from shamisa.eval.splits import LEAST_IMAGES

# Fisher's transform is infinite at 1.
_MOST_CORRELATION = 0.9999
# It keeps the p of equal methods at 1.
_LEAST_VARIANCE = 1e-18


class Certainty(NamedTuple):
    """What :func:`paired_test` says of one method.

    Attributes:
        interval: The 95% interval of its median test SRCC, ``[low, high]``.
        p: Two-sided, for the hypothesis that it is as good as the first method. That one's is None.

    Example:
        >>> Certainty([0.8, 0.9], p=0.2).p
        0.2
    """

    interval: list[float]
    p: float | None


class _Variance(NamedTuple):
    """One independent part of an estimate's variance."""

    value: float
    degrees_of_freedom: float


def paired_test(methods: Sequence[Measurement | Sequence[Measurement]]) -> list[Certainty]:
    r"""Give each method's interval, and test it against the first, by resampling the set's references.

    .. math:: t = \frac{d}{\sqrt{G / (G - 1)} \, \operatorname{sd}(d^*)}, \quad d = \text{SRCC} - \text{SRCC}_1

    Splits overlap, so they are not independent samples, and nor are the versions of one picture. Each of 1000 resamples
    draws the G references anew, for all splits and methods at once, and gives a difference :math:`d^*` of the medians.
    Student's distribution with G - 1 degrees of freedom turns t into p, which keeps the test honest for few references.
    The interval is found alike, on Fisher's scale. Heads are not fitted again.

    Args:
        methods: Measurements of one set, on the same splits. If all its images share one reference, images are
            resampled. A list holds a method's runs from several seeds. Its SRCC is then their mean, and that mean's
            variance joins the test, as in Welch's.

    Returns:
        An interval and a p for each.

    Raises:
        ShamisaError: The measurements are of different sets or splits.

    Example:
        >>> from shamisa.data import RatedSet
        >>> names = [str(number) for number in range(50)]
        >>> rated = RatedSet(name="line", paths=names, scores=range(50), references=names)
        >>> right = Measurement.as_it_is("right", rated, np.arange(50))
        >>> wrong = Measurement.as_it_is("wrong", rated, np.arange(50) % 7)
        >>> paired_test([right, wrong])[1].p < 0.001
        True
    """
    groups = [[each] if isinstance(each, Measurement) else list(each) for each in methods]
    _refuse_unpaired([run for runs in groups for run in runs])
    _, units = np.unique(groups[0][0].rated.references, return_inverse=True)
    if not units.any():
        units = np.arange(len(units))
    count = int(units.max()) + 1

    pieces = []
    for weights in resamples(units, np.random.default_rng(0)):
        pieces.append([np.mean([_resampled_medians(run, weights) for run in runs], axis=0) for runs in groups])
    resampled = np.concatenate(pieces, axis=1)
    resampled = resampled[:, ~np.isnan(resampled[0])]

    srccs = [np.array([run.median() for run in runs]) for runs in groups]
    certainties = [Certainty(_interval(srccs[0], resampled[0], count), p=None)]
    for of_runs, its_resamples in zip(srccs[1:], resampled[1:], strict=True):
        p = _p_value(of_runs, srccs[0], its_resamples - resampled[0], count)
        certainties.append(Certainty(_interval(of_runs, its_resamples, count), p))
    return certainties


def _refuse_unpaired(measurements: Sequence[Measurement]) -> None:
    first, *others = measurements
    for other in others:
        has_same_set = np.array_equal(other.rated.scores, first.rated.scores)
        if not has_same_set or not np.array_equal(other.splits, first.splits):
            raise ShamisaError(f"{other.method} and {first.method} were not measured on the same set and splits")


def _resampled_medians(measurement: Measurement, weights: Floats) -> Floats:
    """The median test SRCC in each resample, ``(R,)``, over the parts that it left enough of. With none, it is NaN."""
    of_parts = []
    for test, predicted in measurement.test_parts():
        srccs = resampled_srcc(predicted, measurement.rated.scores[test], weights[:, test])
        is_too_small = np.count_nonzero(weights[:, test], axis=1) < LEAST_IMAGES
        of_parts.append(np.where(is_too_small, np.nan, srccs))
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of a resample that has only NaNs.
        return np.asarray(np.nanmedian(of_parts, axis=0))


def _interval(of_runs: Floats, resampled: Floats, count: int) -> list[float]:
    value = float(of_runs.mean())
    error, freedom = _joined([_over_references(_fisher(resampled), count), *_over_runs(_fisher(of_runs))])
    reach = stats.t.ppf(0.975, freedom) * error
    low, high = np.tanh(_fisher(value) + np.array([-reach, reach])).tolist()
    return [min(low, value), max(high, value)]


def _p_value(of_runs: Floats, of_first: Floats, differences: Floats, count: int) -> float:
    error, freedom = _joined([_over_references(differences, count), *_over_runs(of_runs), *_over_runs(of_first)])
    return float(2 * stats.t.sf(abs(of_runs.mean() - of_first.mean()) / error, freedom))


def _over_references(resampled: Floats, count: int) -> _Variance:
    return _Variance(max(float(resampled.var()) * count / (count - 1), _LEAST_VARIANCE), count - 1)


def _over_runs(values: Floats) -> list[_Variance]:
    """That of their mean. One run tells nothing of it."""
    return [_Variance(float(values.var(ddof=1)) / len(values), len(values) - 1)] if len(values) > 1 else []


def _joined(parts: Sequence[_Variance]) -> tuple[float, float]:
    """The standard error, and Satterthwaite's degrees of freedom."""
    total = sum(part.value for part in parts)
    return math.sqrt(total), total**2 / sum(part.value**2 / part.degrees_of_freedom for part in parts)


def _fisher(correlation: Floats | float) -> Floats:
    return np.asarray(np.arctanh(np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)))
