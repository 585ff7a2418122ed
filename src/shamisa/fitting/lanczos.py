"""Shrinking large ridge problems to small ones, in time that is linear in the size of the features."""

import torch
import torch.nn.functional as F
from torch import Tensor

# On photos' features, two thirds as many already give the exact predictions to three decimals.
_STEPS = 300
# So many rows stay in the processor's cache between their two uses in a step.
_ROWS_AT_ONCE = 32


def project(
    features: Tensor, *, used: Tensor, targets: Tensor, centres: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    r"""Project K problems on their Krylov spaces, which are the same for every alpha.

    Problem k has the rows :math:`X = (\text{features}[\text{used}_k] - \text{centre}_k) / \text{scale}_k`. They are
    never formed, and the problems share each read of ``features``, which is what takes the time.

    Args:
        features: ``(N, D)``.
        used: Boolean, ``(K, N)``.
        targets: ``(K, N)``, each with a mean of zero over its rows.
        centres: The mean of each problem's rows, ``(K, D)``.
        scales: ``(K, D)``.

    Returns:
        Orthonormal rows B, ``(K, S, D)``, then :math:`B X^T X B^T`, ``(K, S, S)``, and :math:`B X^T y`, ``(K, S)``.
    """
    products = _Products(features, used=used, centres=centres, scales=scales)
    moment = products.moment(targets)
    steps = min(_STEPS, *features.shape)
    basis = moment.new_zeros(len(used), steps, features.shape[1])
    lower_gram = moment.new_zeros(len(used), steps, steps)

    vectors = moment
    for step in range(steps):
        for problem, earlier in enumerate(basis[:, :step]):
            overlap = earlier @ vectors[problem]
            lower_gram[problem, step - 1, :step] = overlap
            remainder = vectors[problem] - overlap @ earlier
            # Removing the earlier directions once leaves too much rounding error.
            remainder = remainder - (earlier @ remainder) @ earlier
            basis[problem, step] = F.normalize(remainder, dim=0)
        vectors = products.gram_times(basis[:, step])
    lower_gram[:, -1] = _coordinates(basis, vectors)

    gram = lower_gram + lower_gram.tril(-1).mT
    return basis, gram, _coordinates(basis, moment)


def _coordinates(basis: Tensor, vectors: Tensor) -> Tensor:
    return (basis @ vectors[..., None])[..., 0]


class _Products:
    """Products with each problem's X, all from one pass over the features."""

    def __init__(self, features: Tensor, *, used: Tensor, centres: Tensor, scales: Tensor) -> None:
        self._dtype = torch.promote_types(features.dtype, torch.float32)
        self._features = features
        self._used = used.to(self._dtype)
        self._scales = scales.to(self._dtype)
        # The rows are centred once for all problems, whose own centres lie near this one.
        self._origin = centres.mean(0).to(self._dtype)
        self._offsets = (centres - self._origin).to(self._dtype)
        self._pieces = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(features), _ROWS_AT_ONCE)]

    def moment(self, targets: Tensor) -> Tensor:
        """X^T y for each problem: ``(K, N)`` to ``(K, D)``."""
        targets = targets.to(self._dtype) * self._used
        total = torch.zeros_like(self._scales)
        for piece in self._pieces:
            total.addmm_(targets[:, piece], self._features[piece] - self._origin)
        return total / self._scales

    def gram_times(self, vectors: Tensor) -> Tensor:
        """X^T X v for each problem: ``(K, D)`` to ``(K, D)``."""
        weights = vectors / self._scales
        shifts = (self._offsets * weights).sum(1, keepdim=True)
        total = torch.zeros_like(vectors)
        for piece in self._pieces:
            rows = self._features[piece] - self._origin
            predictions = (weights @ rows.T - shifts) * self._used[:, piece]
            total.addmm_(predictions, rows)
        return total / self._scales
