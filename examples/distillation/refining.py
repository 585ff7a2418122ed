"""Moving a head as little as it takes to learn from further examples."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from shamisa.fitting import solve_ridge
from shamisa.models import LinearHead

# An offset's prior variance, beside the features' total of about 1.
_OFFSET_FREEDOM = 10.0
_ROUNDS_WITH_LIMITS = 3


class Evidence(NamedTuple):
    """Rows for a head to learn from.

    Attributes:
        features: ``(N, D)``.
        targets: ``(N,)``.
        weight: How much each row counts.
        teaches: ``level`` for scores on the head's own scale, ``order`` for scores with an offset of their own,
            ``difference`` where each row and target is one image's minus another's, and ``limit`` where that
            difference may be anything up to its target.
    """

    features: Tensor
    targets: Tensor
    weight: float = 1.0
    teaches: Literal["level", "order", "difference", "limit"] = "level"

    def counting(self, weight: float) -> "Evidence":
        """Give the same rows another weight."""
        return self._replace(weight=weight)

    def only(self, chosen: Tensor) -> "Evidence":
        """Keep the rows that a mask ``(N,)`` marks."""
        return self._replace(features=self.features[chosen], targets=self.targets[chosen])

    def as_judged_by(self, head: LinearHead) -> "Evidence":
        """Take a head's word for the targets."""
        is_difference = self.teaches in ("difference", "limit")
        return self._replace(targets=self.features @ head.weight if is_difference else head(self.features))


class Refinement:
    r"""Ridge regression towards ``start`` in place of zero, on features divided by ``scale``.

    .. math:: \min_w \sum_i c_i (x_i w - y_i)^2 + \lVert w - w_\text{start} \rVert^2

    The bias, and the own offset of each evidence of order, are further weights. A limit counts only where it is broken,
    and a feature whose scale is infinite keeps its weight. The problem is posed by the inner products of its rows. They
    are computed once, for all folds of a cross-validation.
    """

    def __init__(self, start: LinearHead, evidence: Sequence[Evidence], *, scale: Tensor) -> None:
        self._start = start
        self._is_free = scale.isfinite()
        self._scale = scale[self._is_free]
        parts = torch.cat([torch.full((len(part.targets),), number) for number, part in enumerate(evidence)])
        self._weights = torch.tensor([float(part.weight) for part in evidence])[parts]
        self._is_limit = torch.tensor([part.teaches == "limit" for part in evidence])[parts]
        # The centre and the bias cancel in a difference.
        self._has_bias = torch.tensor([part.teaches in ("level", "order") for part in evidence])[parts].float()
        has_own_offset = torch.tensor([part.teaches == "order" for part in evidence])[parts].float()

        rows = torch.cat([part.features for part in evidence]).addr_(self._has_bias, start.centre, alpha=-1)
        targets = torch.cat([part.targets.float() for part in evidence])
        self._errors = targets - rows @ start.weight - self._has_bias * start.bias
        self._rows = rows[:, self._is_free].div_(self._scale)

        self._kernel = self._rows @ self._rows.T
        self._kernel.addr_(self._has_bias, self._has_bias, alpha=_OFFSET_FREEDOM)
        self._kernel += _OFFSET_FREEDOM * has_own_offset * (parts[:, None] == parts)

    def head(self, held_out: Tensor | None = None) -> LinearHead:
        """Solve for the head. ``held_out`` marks rows to leave out among the first M of all evidence, ``(M,)``."""
        coefficients = torch.zeros(len(self._rows))
        for _ in range(_ROUNDS_WITH_LIMITS if self._is_limit.any() else 1):
            used = ~self._is_limit | (self._kernel @ coefficients > self._errors)
            if held_out is not None:
                used[: len(held_out)] &= ~held_out
            coefficients = torch.zeros(len(used))
            coefficients[used] = solve_ridge(self._kernel[used][:, used], self._errors[used], 1 / self._weights[used])
        weight = self._start.weight.clone()
        weight[self._is_free] += coefficients @ self._rows / self._scale
        bias = self._start.bias + _OFFSET_FREEDOM * coefficients @ self._has_bias
        return LinearHead(centre=self._start.centre, weight=weight, bias=bias)
