"""Agreement between predicted and human scores. A constant input has correlation 0, and NaN is refused."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

from shamisa.data.ratings.rated_set import Floats
from shamisa.errors import ShamisaError

_LOGISTIC_PARAMETERS = 4
_MOST_EVALUATIONS = 200


def _center(values: Floats) -> Floats:
    """Subtract each column's mean. A constant column becomes exactly 0, even if its mean has a rounding error."""
    offsets = values - values[:1]
    return np.asarray(offsets - offsets.mean(0))


def column_correlations(predictions: Floats, targets: Floats) -> Floats:
    """Give Pearson's correlation of each column of ``(N, K)`` with ``(N,)``, as ``(K,)``."""
    predictions = _center(predictions)
    targets = _center(targets)
    norms = np.linalg.norm(predictions, axis=0) * np.linalg.norm(targets)
    return np.asarray(targets @ predictions / np.where(norms > 0, norms, np.inf))


def column_srcc(predictions: Floats, targets: Floats) -> Floats:
    """Give Spearman's correlation of each column of ``(N, K)`` with ``(N,)``, as ``(K,)``."""
    prediction_ranks = np.asarray(stats.rankdata(predictions, axis=0), np.float64)
    target_ranks = np.asarray(stats.rankdata(targets), np.float64)
    return column_correlations(prediction_ranks, target_ranks)


def plcc(predictions: ArrayLike, targets: ArrayLike) -> float:
    r"""Measure Pearson's linear correlation.

    .. math:: \frac{\operatorname{cov}(x, y)}{\sigma_x \sigma_y}

    Args:
        predictions: ``(N,)``.
        targets: ``(N,)``.

    Returns:
        From -1 to 1, and 0 if either is constant.

    Example:
        >>> round(plcc([1, 2, 3], [1, 3, 2]), 6)
        0.5
    """
    x, y = paired_floats(predictions, targets)
    (correlation,) = column_correlations(x[:, None], y)
    return float(correlation)


def srcc(predictions: ArrayLike, targets: ArrayLike) -> float:
    r"""Measure Spearman's rank correlation. Ties share their mean rank.

    .. math:: \text{PLCC}(\operatorname{rank} x, \operatorname{rank} y)

    Args:
        predictions: ``(N,)``.
        targets: ``(N,)``.

    Returns:
        From -1 to 1, and 0 if either is constant.

    Example:
        >>> round(srcc([1, 2, 30], [4, 5, 6]), 6)
        1.0
    """
    x, y = paired_floats(predictions, targets)
    (correlation,) = column_srcc(x[:, None], y)
    return float(correlation)


def krcc(predictions: ArrayLike, targets: ArrayLike) -> float:
    r"""Measure Kendall's rank correlation, tau-b.

    .. math:: \frac{P - Q}{\sqrt{(P + Q + T_x)(P + Q + T_y)}}

    P pairs are in the same order and Q in opposite orders. :math:`T_x` are tied only in x, and :math:`T_y` only in y.

    Args:
        predictions: ``(N,)``.
        targets: ``(N,)``.

    Returns:
        From -1 to 1, and 0 if either is constant.

    Example:
        >>> round(krcc([1, 2, 3], [1, 3, 2]), 2)
        0.33
    """
    tau = stats.kendalltau(*paired_floats(predictions, targets)).statistic
    return float(np.nan_to_num(tau))


def rmse(predictions: ArrayLike, targets: ArrayLike) -> float:
    r"""Measure the root mean square error.

    .. math:: \sqrt{\operatorname{mean} (x - y)^2}

    Args:
        predictions: ``(N,)``.
        targets: ``(N,)``.

    Returns:
        0 or more, in the targets' units.

    Example:
        >>> rmse([1, 5], [3, 3])
        2.0
    """
    x, y = paired_floats(predictions, targets)
    return float(np.sqrt(np.mean((x - y) ** 2)))


def fit_logistic(predictions: ArrayLike, targets: ArrayLike) -> Floats:
    r"""Map predictions onto the targets' scale, by the logistic curve with the least squared error.

    .. math:: \beta_2 + \frac{\beta_1 - \beta_2}{1 + \exp(-(x - \beta_3) / \lvert \beta_4 \rvert)}

    Args:
        predictions: On any scale, ``(N,)``.
        targets: ``(N,)``.

    Returns:
        The curve's value at each prediction, ``(N,)``.

    Example:
        >>> x = np.arange(-3.0, 4.0)
        >>> fit_logistic(x, 1 + 4 / (1 + np.exp(-x))).round(1).tolist()
        [1.2, 1.5, 2.1, 3.0, 3.9, 4.5, 4.8]
    """
    x, y = paired_floats(predictions, targets)
    x = _center(x)
    x = x / (x.std() or 1)
    count = len(x)
    if count < _LOGISTIC_PARAMETERS:
        # The solver wants as many errors as parameters. Repeating the data leaves the optimum where it is.
        x = np.tile(x, _LOGISTIC_PARAMETERS)
        y = np.tile(y, _LOGISTIC_PARAMETERS)

    # The same curves, by their offset and steepness, so that nothing is divided by zero.
    def curve(parameters: Floats) -> Floats:
        right, left, offset, steepness = parameters
        return np.asarray(left + (right - left) * special.expit(offset + steepness * x))

    def errors(parameters: Floats, *_: Any) -> Floats:
        return np.asarray(curve(parameters) - y)

    def slopes(parameters: Floats, *_: Any) -> Floats:
        right, left, offset, steepness = parameters
        rise = special.expit(offset + steepness * x)
        bell = (right - left) * rise * (1 - rise)
        return np.array([rise, 1 - rise, bell, bell * x])

    ends = [y.max(), y.min()] if plcc(x, y) >= 0 else [y.min(), y.max()]
    # Nearly linear data have their optimum at infinity. With the full output, stopping short of it gives no warning.
    best, *_ = optimize.leastsq(
        errors, [*ends, 0, 1], Dfun=slopes, col_deriv=True, full_output=True, maxfev=_MOST_EVALUATIONS
    )
    return curve(best)[:count]


def logistic_plcc(predictions: ArrayLike, targets: ArrayLike) -> float:
    r"""Measure Pearson's correlation after :func:`fit_logistic`, so that a bent scale costs nothing.

    .. math:: \text{PLCC}(f_\beta(x), y)

    Args:
        predictions: ``(N,)``.
        targets: ``(N,)``.

    Returns:
        From 0 to 1, since the curve may fall as well as rise.

    Example:
        >>> x = np.arange(-6.0, 7.0)
        >>> round(plcc(x, np.tanh(x)), 2), round(logistic_plcc(x, np.tanh(x)), 2)
        (0.92, 1.0)
    """
    return plcc(fit_logistic(predictions, targets), targets)


def paired_floats(predictions: ArrayLike, targets: ArrayLike) -> tuple[Floats, Floats]:
    """Give both as ``(N,)`` in float64, or refuse them unless they are as many and all finite."""
    x = np.asarray(predictions, np.float64)
    y = np.asarray(targets, np.float64)
    if x.ndim != 1 or x.shape != y.shape:
        raise ShamisaError(f"predictions and scores must both be shaped (N,), not {x.shape} and {y.shape}")
    broken = np.flatnonzero(~(np.isfinite(x) & np.isfinite(y)))
    if len(broken):
        raise ShamisaError(f"{len(broken)} predictions or scores are not finite; the first is number {broken[0]}")
    return x, y


METRICS: dict[str, Callable[[ArrayLike, ArrayLike], float]] = {
    "srcc": srcc,
    "plcc": plcc,
    "plcc_logistic": logistic_plcc,
    "krcc": krcc,
    "rmse": rmse,
}
"""Every metric, by its name in a summary."""
