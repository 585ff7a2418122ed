"""Heads map features to quality."""

from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from shamisa.models.networks.precision import Conversion, sparing_float32

FAULTS = ("blur", "noise", "compression", "underexposure", "overexposure", "low_contrast")
"""The faults that a model can name, in the order of its fault head's outputs."""

_SOFTNESS = 10.0
_VALUES_AT_ONCE = 2**20


def squash(raw: Tensor) -> Tensor:
    r"""Bend a value into (0, 100). It is nearly unchanged from 20 to 80, and order and gradients survive at the ends.

    .. math:: 50 + \frac{\sqrt{x^2 + 10^2} - \sqrt{(x - 100)^2 + 10^2}}{2}

    Args:
        raw: A head's outputs, of any shape.

    Example:
        >>> squash(torch.tensor([-50.0, 0.0, 30.0, 50.0]))
        tensor([ 0.3286,  4.7506, 30.4560, 50.0000])
    """
    from_bottom = (raw**2 + _SOFTNESS**2).sqrt()
    from_top = ((raw - 100) ** 2 + _SOFTNESS**2).sqrt()
    return 50 + (from_bottom - from_top) / 2


def unsquash(scores: Tensor) -> Tensor:
    """Undo :func:`squash`, for scores in (0, 100) of any shape."""
    from_middle = scores - 50
    return 50 + from_middle * (1 + _SOFTNESS**2 / (50**2 - from_middle**2)).sqrt()


class LinearHead(nn.Module):
    r"""A frozen linear map of features. Centring first keeps float32 precise over thousands of them.

    .. math:: y = (f - c) \cdot w + b

    Args:
        centre: c, ``(D,)``.
        weight: w, ``(D,)``, or ``(K, D)`` for K outputs.
        bias: b, a number, or ``(K,)``.

    Example:
        >>> LinearHead(centre=[1, 1], weight=[2, 0], bias=50)(torch.tensor([[3.0, 9.0]]))
        tensor([54.])
    """

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, *, centre: ArrayLike | Tensor, weight: ArrayLike | Tensor, bias: float | Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", torch.as_tensor(centre).float().clone())
        self.register_buffer("weight", torch.as_tensor(weight).float().clone())
        self.register_buffer("bias", torch.as_tensor(bias).float().clone())

    def forward(self, features: Tensor) -> Tensor:
        """Map ``(..., D)`` to ``(...)``, or to ``(..., K)`` for K rows of weights."""
        if torch.compiler.is_compiling() or features.ndim != 2 or features.numel() <= _VALUES_AT_ONCE:
            return self._of(features)
        # Each step copies what it is given, which may be a whole data set's features.
        rows_at_once = max(1, _VALUES_AT_ONCE // features.shape[1])
        return torch.cat([self._of(rows) for rows in features.split(rows_at_once)])

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        """Convert the weights, as ``to`` asks, but never to half precision: features come in float32 anyway."""
        nn.Module._apply(self, sparing_float32(fn), recurse)
        return self

    def _of(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        if self.weight.ndim == 2:
            centred = centred[..., None, :]
        # Autocast would round a matrix product, but leaves a plain sum precise.
        return (centred * self.weight).sum(-1) + self.bias


def stack_heads(heads: Sequence[LinearHead]) -> LinearHead:
    """Join K heads that have one output each and share a centre into one head with K outputs.

    Example:
        >>> heads = [LinearHead(centre=[0], weight=[slope], bias=0) for slope in (1, 2)]
        >>> stack_heads(heads)(torch.ones(1, 1))
        tensor([[1., 2.]])
    """
    weights = torch.stack([head.weight for head in heads])
    biases = torch.stack([head.bias for head in heads])
    return LinearHead(centre=heads[0].centre, weight=weights, bias=biases)


class GatedHeads(nn.Module):
    r"""A head per task, mixed by how near an image is to each task's centroids (Zhang et al., arXiv 2102.09717).

    .. math:: q(x) = \sum_t \operatorname{softmax}_t(-\tau d_t(x)) \; w_t \cdot f(x) / \lVert f(x) \rVert

    Here :math:`d_t` is the distance from an image's summary to the nearest of task t's centroids.

    Args:
        width: The number of features.
        tau: How sharply the nearest task wins.

    Example:
        >>> heads = GatedHeads(width=4)
        >>> _ = heads.add_task(centroids=torch.rand(3, 8))
        >>> heads(torch.rand(2, 4), torch.rand(2, 8)).tolist()
        [0.0, 0.0]
    """

    def __init__(self, *, width: int, tau: float = 32.0) -> None:
        super().__init__()
        self.width = width
        self.tau = tau
        self.weights = nn.ParameterList()
        self.centroids = nn.ParameterList()

    def add_task(self, centroids: Tensor) -> nn.Parameter:
        """Add a task with centroids ``(K, S)`` and a head that starts at zero, and return its weights ``(width,)``."""
        head = nn.Parameter(centroids.new_zeros(self.width))
        self.centroids.append(nn.Parameter(centroids, requires_grad=False))
        self.weights.append(head)
        return head

    def each(self, features: Tensor) -> Tensor:
        """Give every head's score of features ``(B, width)``, as ``(B, tasks)``."""
        return F.normalize(features, dim=1) @ torch.stack(list(self.weights)).T

    def gates(self, summaries: Tensor) -> Tensor:
        """Give each task's share for summaries ``(B, S)``, as ``(B, tasks)``. Each row sums to 1."""
        distances = [torch.cdist(summaries, centroids).amin(1) for centroids in self.centroids]
        return (-self.tau * torch.stack(distances, dim=1)).softmax(1)

    def forward(self, features: Tensor, summaries: Tensor) -> Tensor:
        """Map features ``(B, width)`` and summaries ``(B, S)`` to scores ``(B,)``."""
        return (self.each(features) * self.gates(summaries)).sum(1)
