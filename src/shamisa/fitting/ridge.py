r"""Ridge regression. Every fit comes down to the equations :math:`(G + \alpha I) w = m`.

For one penalty, :func:`solve_ridge` factorises their matrix. For a whole grid of penalties, :class:`RidgePath` takes
the eigenvectors of G, which cost several times as much and then serve every alpha.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shamisa.fitting.feature_tables import feature_means, pieces
from shamisa.fitting.lanczos import project
from shamisa.fitting.normal_equations import compute_normal_equations

ALPHAS = np.logspace(-3, 3, 100)
"""The penalties that the evaluation protocol chooses from: 100 steps of equal ratio, from 0.001 to 1000."""

_EXACT_UP_TO = 2048


def solve_ridge(gram: Tensor, moment: Tensor, penalty: float | Tensor) -> Tensor:
    r"""Solve a ridge problem that is given by its inner products.

    .. math:: (G + \operatorname{diag}(\alpha))^{-1} m

    With :math:`G = X^T X` and :math:`m = X^T y`, that is the weights. With :math:`G = X X^T` and :math:`m = y`, it
    is each row's coefficient in the weights, and a row with half the penalty counts twice.

    Args:
        gram: Symmetric, with no negative eigenvalue, ``(S, S)``. It is left as it is.
        moment: ``(S,)``.
        penalty: Positive: one value, or ``(S,)``.

    Returns:
        ``(S,)``.

    Example:
        >>> solve_ridge(3 * torch.eye(2), torch.tensor([4.0, 8.0]), penalty=1)
        tensor([1., 2.])
    """
    system = gram.clone()
    system.diagonal().add_(penalty)
    factor, failed = torch.linalg.cholesky_ex(system)
    if failed:
        # Rounding can leave an eigenvalue negative by more than a tiny penalty.
        solution: Tensor = torch.linalg.solve(system, moment)
        return solution
    del system  # The next step copies the factor.
    return torch.cholesky_solve(moment[:, None], factor)[:, 0]


class Problem(NamedTuple):
    """One of several fits to the same features.

    Attributes:
        targets: ``(N,)``.
        used: The rows to learn from, boolean ``(N,)``. By default, all.
        scale: Divides each feature first, ``(D,)``.
    """

    targets: ArrayLike | Tensor
    used: Tensor | None = None
    scale: Tensor | None = None


class _Equations(NamedTuple):
    """The weights of the divided features are ``solve(gram + alpha, moment)``, times ``basis`` if there is one."""

    gram: Tensor
    moment: Tensor
    basis: Tensor | None


class _System(NamedTuple):
    """A problem's equations, and what leads from their solution back to the features as they were given."""

    equations: _Equations
    centre: Tensor
    scale: Tensor
    bias: Tensor


class SolvedPath:
    """The weights and predictions of one problem, for any alpha.

    Attributes:
        centre: The mean of the features that were learned from, ``(D,)``.
        bias: The prediction there, which is the targets' mean.
    """

    def __init__(self, system: _System) -> None:
        self.centre = system.centre
        self.bias = system.bias
        self._scale = system.scale
        self._basis = system.equations.basis
        # On AMD processors, torch.linalg.eigh takes almost twice as long for the same algorithm.
        decomposition = scipy.linalg.eigh(system.equations.gram.double().numpy(), driver="evd", check_finite=False)
        eigenvalues, self._eigenvectors = map(torch.from_numpy, decomposition)
        # Rounding can leave a zero eigenvalue negative, where it could cancel an alpha.
        self._eigenvalues = eigenvalues.abs()
        self._moment = system.equations.moment.double() @ self._eigenvectors

    def weights(self, alphas: ArrayLike) -> Tensor:
        """Give the weights at each penalty.

        Args:
            alphas: A penalties, each 0 or more.

        Returns:
            ``(D, A)`` in float64, for undivided features.
        """
        shifted = self._eigenvalues[:, None] + _double(alphas)
        solution: Tensor = self._eigenvectors @ (self._moment[:, None] / shifted)
        if self._basis is not None:
            solution = (solution.T @ self._basis.double()).T
        return solution / self._scale[:, None]

    def predict(self, features: ArrayLike | Tensor, alphas: ArrayLike, used: Tensor | None = None) -> Tensor:
        """Give the predictions at each penalty.

        Args:
            features: ``(N, D)``.
            alphas: A penalties, each 0 or more.
            used: The M rows to predict, boolean ``(N,)``. By default, all.

        Returns:
            ``(M, A)`` in float64.
        """
        weights = self.weights(alphas)
        offsets = [(rows - self.centre) @ weights for rows in pieces(_as_tensor(features), used)]
        return torch.cat(offsets) + self.bias


class RidgePath(SolvedPath):
    r"""Ridge regression for any alpha, from one decomposition.

    .. math:: \min_{w, b} \lVert X w + b - y \rVert^2 + \alpha \lVert w \rVert^2

    It decomposes the smaller of :math:`X X^T` and :math:`X^T X` in float64. That takes cubic time, so a large problem
    is first shrunk by 300 Lanczos steps, whose time is linear in the size of X.

    Args:
        features: ``(N, D)``.
        targets: ``(N,)``.
        scale: Divides each feature first, ``(D,)``. The weights returned are for undivided features.
        exact_up_to: A problem is large if it has more rows than this, and more than twice as many columns.

    Example:
        >>> RidgePath([[0.0], [2.0]], [0.0, 2.0]).predict([[2.0]], [0.0, 2.0])
        tensor([[2.0000, 1.5000]], dtype=torch.float64)
    """

    def __init__(
        self,
        features: ArrayLike | Tensor,
        targets: ArrayLike | Tensor,
        *,
        scale: Tensor | None = None,
        exact_up_to: int = _EXACT_UP_TO,
    ) -> None:
        (system,) = _systems(_as_tensor(features), [Problem(targets, scale=scale)], exact_up_to)
        super().__init__(system)


def ridge_paths(
    features: ArrayLike | Tensor, problems: Sequence[Problem], *, exact_up_to: int = _EXACT_UP_TO
) -> Iterator[SolvedPath]:
    """Yield each problem's path on ``(N, D)`` features. Large ones are never copied, and each pass serves all."""
    return map(SolvedPath, _systems(_as_tensor(features), problems, exact_up_to))


def _systems(features: Tensor, problems: Sequence[Problem], exact_up_to: int) -> Iterator[_System]:
    count, width = features.shape
    every_row = torch.ones(count, dtype=torch.bool)
    used = torch.stack([every_row if each.used is None else each.used for each in problems])
    scales = torch.stack([torch.ones(width) if each.scale is None else each.scale for each in problems]).double()
    centres = torch.stack([feature_means(features, rows) for rows in used])
    targets = torch.stack([_double(each.targets) for each in problems])
    biases = targets.where(used, 0).sum(1) / used.sum(1)
    targets = targets - biases[:, None]

    if used.sum(1).max() <= exact_up_to or width <= 2 * exact_up_to:
        equations = _build_exact_equations(features, used, targets, centres, scales)
    else:
        bases, grams, moments = project(features, used=used, targets=targets, centres=centres, scales=scales)
        equations = (_Equations(*each) for each in zip(grams, moments, bases, strict=True))
    return map(_System, equations, centres, scales, biases)


def _build_exact_equations(
    features: Tensor, used: Tensor, targets: Tensor, centres: Tensor, scales: Tensor
) -> Iterator[_Equations]:
    """Yield each problem's equations in the rows' coefficients (dual) or in the weights (primal), whichever are fewer.

    They are built lazily, because each may hold a copy of its rows.
    """
    is_primal = used.sum(1) >= features.shape[1]
    primal_equations = compute_normal_equations(
        features, used=used[is_primal], targets=targets[is_primal], centres=centres[is_primal]
    )
    for index, scale in enumerate(scales):
        if is_primal[index]:
            gram, moment = next(primal_equations)
            yield _Equations(gram.div_(scale).div_(scale[:, None]), moment / scale, basis=None)
        else:
            yield _build_dual_equations(features, used[index], targets[index], centres[index], scale)


def _build_dual_equations(features: Tensor, used: Tensor, targets: Tensor, centre: Tensor, scale: Tensor) -> _Equations:
    rows = features[used].double().sub_(centre).div_(scale)
    return _Equations(rows @ rows.T, targets[used], basis=rows)


def _as_tensor(values: ArrayLike | Tensor) -> Tensor:
    return values.detach() if isinstance(values, Tensor) else _double(values)


def _double(values: ArrayLike | Tensor) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64).detach()
