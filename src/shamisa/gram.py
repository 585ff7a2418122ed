"""Inner products between rows, which both the graphs and the losses spend most of their time on."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def gram_matrix(rows: Tensor) -> Tensor:
    """``rows @ rows.T``, ``(N, D)`` to ``(N, N)``. Its backward pass takes one product where autograd would take two.

    Example:
        >>> gram_matrix(torch.tensor([[1.0, 2.0], [0.0, 3.0]]))[0]
        tensor([5., 6.])
    """
    # Transforms such as torch.func.vmap and the compiler cannot see through oneDNN's tensors.
    if torch.compiler.is_compiling() or _may_be_under_torch_func():
        return rows @ rows.T
    products: Tensor = _Gram.apply(rows)
    return products


def squared_distances(rows: Tensor) -> Tensor:
    """Between all pairs of rows: ``(N, D)`` to ``(N, N)``.

    Example:
        >>> squared_distances(torch.tensor([[0.0], [3.0]]))[0]
        tensor([0., 9.])
    """
    # Centring saves precision. It moves no distance, so the mean needs no gradient.
    gram = gram_matrix(rows - rows.detach().mean(0))
    return (gram.diagonal()[:, None] + gram.diagonal()).sub_(gram, alpha=2)


def _may_be_under_torch_func() -> bool:
    # Only a private function can tell. In a torch without it, any call may be.
    are_transforms_active = getattr(torch._C, "_are_functorch_transforms_active", None)
    return are_transforms_active is None or bool(are_transforms_active())


class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        context.save_for_backward(rows)
        return _inner_products(rows, rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (gradient,) = gradients
        (rows,) = context.saved_tensors
        return _inner_products(gradient + gradient.T, rows.T)


def _inner_products(first: Tensor, second: Tensor) -> Tensor:
    """``first @ second.T``. On AMD processors with AVX-512, oneDNN takes half the time of torch's usual product."""
    if not _suits_onednn(first):
        return first @ second.T
    with torch.autocast("cpu", enabled=False):
        try:
            return F.linear(first.to_mkldnn(), second).to_dense()
        except (AttributeError, RuntimeError):
            # torch does not promise to keep oneDNN's layout, or a product for it.
            return first @ second.T


def _suits_onednn(matrix: Tensor) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.backends.mkldnn.enabled:
        return False
    return matrix.is_cpu and matrix.dtype == torch.float32 and not torch.is_grad_enabled()
