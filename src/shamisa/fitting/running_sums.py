"""Continual learning in closed form: a ridge head on frozen features needs only sums over the images it has seen."""

from collections.abc import Mapping

import attrs
import numpy as np
import torch
from torch import Tensor

from shamisa.data.ratings.rated_set import Floats
from shamisa.fitting.ridge import solve_ridge
from shamisa.fitting.scale import Scale, rescale
from shamisa.models.networks.heads import LinearHead

PENALTY = 1.5
"""The penalty that new sums begin with."""

LEAST_SPREAD = 12.0
"""The least standard deviation that a task's scores are given, in points."""

# The deviation that they are given when no starting head suggests one.
_SPREAD = 20.0
_MIDDLE_SCORE = 50.0
_SLOTS = 2048
# A starting head counts as at most this many images. At its full weight it would drown a set of a few hundred.
_START_IMAGES = 500
_ROWS_AT_ONCE = 128


@attrs.frozen(kw_only=True, eq=False)
class RunningSums:
    r"""All that is kept of past tasks. Its size does not depend on their number.

    The head is ``start`` plus the correction d that minimises, over all tasks t,

    .. math:: \sum_t \min_{b_t} \lVert \text{start}(X_t) + Z_t d - y_t - b_t \rVert^2 + \alpha \lVert d \rVert^2

    The free offset :math:`b_t` and a rescaling of :math:`y_t` bring the tasks onto one scale. Z is the scaled features,
    added with fixed random signs into S slots. Sums commute, so this is the joint fit, in any order.

    Attributes:
        start: The head that learning began from. Its weights are zero if it began from a bare encoder.
        scale: Divides each feature, ``(D,)``.
        gram: The sum of :math:`Z^T Z`, each task centred, ``(S, S)``.
        moment: The sum of :math:`Z^T (y - \text{start}(X))`, ``(S,)``.
        total: The sum of X, ``(D,)``. It places the scale when there is no starting head.
        count: The number of images in the sums.
        penalty: Alpha is this times the mean squared length of a row of Z.

    Example:
        >>> features = torch.arange(12.0)[:, None]
        >>> head = RunningSums.blank(1).add(features, np.arange(12.0)).head()
        >>> bool(head(features).diff().min() > 0)
        True
    """

    start: LinearHead
    scale: Tensor
    gram: Tensor
    moment: Tensor
    total: Tensor
    count: Tensor
    penalty: float = PENALTY

    @classmethod
    def blank(cls, width: int, *, slots: int = _SLOTS) -> "RunningSums":
        """Begin with no head, so that all of it must pass through the slots.

        Args:
            width: The number of features, D.
            slots: The most columns that they are added into.

        Returns:
            Sums of no image.
        """
        flat = LinearHead(centre=torch.zeros(width), weight=torch.zeros(width), bias=_MIDDLE_SCORE)
        return cls._empty(flat, torch.ones(width), slots)

    @classmethod
    def of_head(cls, head: LinearHead, features: Tensor, *, scale: Tensor, slots: int = _SLOTS) -> "RunningSums":
        """Begin from a fitted head.

        Args:
            head: It has one output.
            features: Later tasks will try to keep the head's scores of these, ``(N, D)``.
            scale: Divides each feature, ``(D,)``.
            slots: The most columns that the features are added into.

        Returns:
            Sums whose :meth:`head` is ``head``, and which count as at most 500 images.
        """
        no_residuals = torch.zeros(len(features), dtype=torch.float64)
        sums = cls._empty(head, scale, slots)._plus(features, no_residuals)
        weight = min(1, _START_IMAGES / len(features))
        return attrs.evolve(sums, gram=weight * sums.gram, total=weight * sums.total, count=weight * sums.count)

    @classmethod
    def _empty(cls, start: LinearHead, scale: Tensor, slots: int) -> "RunningSums":
        slots = min(slots, len(scale))
        return cls(
            start=start,
            scale=scale.double(),
            gram=torch.zeros(slots, slots, dtype=torch.float64),
            moment=torch.zeros(slots, dtype=torch.float64),
            total=torch.zeros(len(scale), dtype=torch.float64),
            count=torch.zeros((), dtype=torch.float64),
        )

    def fold(self, features: Tensor) -> Tensor:
        """Scale features and add them into the slots.

        Args:
            features: ``(N, D)``.

        Returns:
            Z, ``(N, S)`` in float64.
        """
        slots, signs = self._slots_and_signs()
        factors = signs / self.scale
        folded = self.moment.new_zeros(len(features), len(self.moment))
        for into, rows in zip(folded.split(_ROWS_AT_ONCE), features.split(_ROWS_AT_ONCE), strict=True):
            into.index_add_(1, slots, rows * factors)
        return folded

    def residuals(self, features: Tensor, scores: Floats, least_spread: float = LEAST_SPREAD) -> Tensor:
        """Work out what the correction should add to a task's images.

        The task's scores take the mean and the spread that the starting head sees in its images, so their units do
        not matter.

        Args:
            features: ``(N, D)``.
            scores: Higher is better, on any scale, ``(N,)``.
            least_spread: The least standard deviation that the scores are given, in points.

        Returns:
            Points, with a mean of zero, ``(N,)``.
        """
        before: Tensor = self.start(features).double()
        seen = Scale.of(before)
        spread = max(seen.unit, least_spread) if self._began_from_a_head() else _SPREAD
        wanted = rescale(scores, source=Scale.of(scores), target=Scale(seen.origin, spread))
        return wanted - before

    def add(self, features: Tensor, scores: Floats, *, least_spread: float = LEAST_SPREAD) -> "RunningSums":
        """Take in one more task.

        Args:
            features: ``(N, D)``.
            scores: Higher is better, on any scale, ``(N,)``.
            least_spread: The least standard deviation that the scores are given, in points.

        Returns:
            New sums. These are left as they were.
        """
        return self._plus(features, self.residuals(features, scores, least_spread))

    def head(self, *, penalty: float | None = None) -> LinearHead:
        """Solve for the head.

        Args:
            penalty: Takes the place of the stored one.

        Returns:
            A head from ``(N, D)`` to ``(N,)``.
        """
        if penalty is None:
            penalty = self.penalty
        alpha = penalty * self.gram.trace() / self.count + 1e-12
        correction = solve_ridge(self.gram, self.moment, alpha)
        slots, signs = self._slots_and_signs()
        weight = self.start.weight + correction[slots] * signs / self.scale
        centre = self.start.centre if self._began_from_a_head() else self.total / self.count
        return LinearHead(centre=centre, weight=weight, bias=self.start.bias)

    def to_tensors(self) -> dict[str, Tensor]:
        """Give the form that a model file stores.

        Returns:
            Tensors in float32, for a scorer's ``memory``. Of the symmetric matrix, only the upper triangle is kept.
        """
        rows, columns = torch.triu_indices(*self.gram.shape)
        sums = {
            "scale": self.scale,
            "gram": self.gram[rows, columns],
            "moment": self.moment,
            "total": self.total,
            "count": self.count,
            "penalty": torch.tensor(self.penalty),
        }
        start = {f"start.{name}": tensor.cpu() for name, tensor in self.start.state_dict().items()}
        return start | {name: tensor.float() for name, tensor in sums.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "RunningSums":
        """Read the stored form.

        Args:
            tensors: What :meth:`to_tensors` gave, such as a scorer's ``memory``.

        Returns:
            The sums, in float64.
        """
        slots = len(tensors["moment"])
        rows, columns = torch.triu_indices(slots, slots)
        gram = torch.zeros(slots, slots, dtype=torch.float64)
        gram[rows, columns] = gram[columns, rows] = tensors["gram"].double()
        return cls(
            start=LinearHead(
                centre=tensors["start.centre"], weight=tensors["start.weight"], bias=tensors["start.bias"]
            ),
            scale=tensors["scale"].double(),
            gram=gram,
            moment=tensors["moment"].double(),
            total=tensors["total"].double(),
            count=tensors["count"].double(),
            penalty=tensors["penalty"].item(),
        )

    def _plus(self, features: Tensor, residuals: Tensor) -> "RunningSums":
        folded = self.fold(features)
        folded -= folded.mean(0)
        total = sum(rows.sum(0, dtype=torch.float64) for rows in features.split(_ROWS_AT_ONCE))
        return attrs.evolve(
            self,
            gram=self.gram + folded.T @ folded,
            moment=self.moment + folded.T @ residuals,
            total=self.total + total,
            count=self.count + len(features),
        )

    def _began_from_a_head(self) -> bool:
        return bool(self.start.weight.any())

    def _slots_and_signs(self) -> tuple[Tensor, Tensor]:
        """Where each feature goes. Stored sums depend on it, so it uses the generator that NumPy never changes."""
        rng = np.random.RandomState(0)
        width = len(self.scale)
        slots = rng.permutation(width) % len(self.moment)
        signs = rng.choice([-1.0, 1.0], width)
        return torch.from_numpy(slots), torch.from_numpy(signs)
