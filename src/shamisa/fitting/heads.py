"""Fitting one head to examples."""

import logging
from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from shamisa.fitting.examples import Examples
from shamisa.fitting.feature_tables import feature_scale
from shamisa.fitting.folds import cross_validate, held_out_folds
from shamisa.fitting.ridge import Problem, ridge_paths
from shamisa.models.networks.heads import LinearHead, stack_heads

_ALPHAS = tuple(np.logspace(-2, 2, 25).tolist())

_log = logging.getLogger(__name__)


def choose_alpha(examples: Examples) -> float:
    """Find the penalty with the least squared error in five-fold cross-validation by reference.

    Args:
        examples: With targets ``(N,)``, and two references or more.

    Returns:
        One of 25 values from 0.01 to 100, for :func:`fit_head`. A warning is logged if it is the first or the last.

    Example:
        >>> import torch
        >>> line = torch.arange(10.0)
        >>> round(choose_alpha(Examples(line[:, None], 10 * line, list("abcdefghij"))), 4)
        0.01
    """
    alpha, _ = best_held_out(examples)
    if alpha in (_ALPHAS[0], _ALPHAS[-1]):
        _log.warning("alpha %.3g is at the edge of its grid, so one beyond it may do better", alpha)
    return alpha


def best_held_out(
    examples: Examples, *, alphas: Sequence[float] = _ALPHAS, rated: int | None = None, scale: Tensor | None = None
) -> tuple[float, Tensor]:
    """Give the best of some penalties, and each row's prediction under it by a head that did not learn from that row.

    Only the first ``rated`` rows are ever held out and predicted, ``(rated,)``. By default that is all of them.
    ``scale`` is as for :func:`fit_head`.
    """
    features, targets, references = examples
    rated = rated or len(targets)
    folds = [F.pad(held, (0, len(targets) - rated)) for held in held_out_folds(references[:rated])]
    if scale is None:
        scale = feature_scale(features)
    # Posed together, the folds share each pass over the features.
    paths = ridge_paths(features, [Problem(targets, ~held, scale) for held in folds])
    predictions = cross_validate(folds, lambda held: next(paths).predict(features, alphas, held))
    errors = (predictions - targets[:rated, None]).square().sum(0)
    best = int(errors.argmin())
    return alphas[best], predictions[:, best]


def fit_head(examples: Examples, *, alpha: float, scale: Tensor | None = None) -> LinearHead:
    r"""Fit a head by ridge regression.

    .. math:: \min_{w, b} \lVert X w + b - y \rVert^2 + \alpha \lVert s \odot w \rVert^2

    Args:
        examples: With targets ``(N,)``, or ``(N, K)`` for a head with K outputs.
        alpha: The penalty, 0 or more.
        scale: The divisor s of each feature, ``(D,)``. By default it is :func:`~shamisa.fitting.feature_scale`.

    Returns:
        A head for the undivided features.

    Example:
        >>> import torch
        >>> examples = Examples(torch.tensor([[0.0], [2.0]]), torch.tensor([30.0, 70.0]), ["cat", "dog"])
        >>> fit_head(examples, alpha=0)(torch.tensor([[1.5]])).round()
        tensor([60.])
    """
    if scale is None:
        scale = feature_scale(examples.features)
    columns = examples.targets.reshape(len(examples.features), -1).unbind(1)
    heads = []
    for path in ridge_paths(examples.features, [Problem(column, scale=scale) for column in columns]):
        heads.append(LinearHead(centre=path.centre, weight=path.weights([alpha])[:, 0], bias=path.bias))
    return stack_heads(heads) if examples.targets.ndim == 2 else heads[0]
