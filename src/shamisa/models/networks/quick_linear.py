"""A large linear layer in its fastest form for the CPU."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.runtime.kernels import ACTIVATIONS, Activation, can_fuse, fused_linear, has_quick_bfloat16, packed


class QuickLinear(nn.Module):
    """Stands in for a linear layer and the activation after it, and shares the layer's weights and their names.

    Where the CPU has bfloat16, it multiplies in that, and its outputs ``(..., C)`` have that type.
    """

    rounded_weight: Tensor | None

    def __init__(self, layer: "nn.Linear | QuickLinear", activation: Activation = "none") -> None:
        super().__init__()
        self.weight: Tensor = layer.weight
        self.bias: Tensor = layer.bias
        self.activation = activation
        is_rounded = self.weight.is_cpu and self.weight.dtype == torch.float32 and has_quick_bfloat16()
        rounded = self.weight.detach().bfloat16() if is_rounded else None
        self.register_buffer("rounded_weight", rounded, persistent=False)
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        """Map ``(..., inputs)`` to ``(..., outputs)``."""
        if not can_fuse(x, self.weight, self.bias):
            return ACTIVATIONS[self.activation](F.linear(x, self.weight, self.bias))
        rounded = self.rounded_weight
        if rounded is None:
            return fused_linear(x, self.weight, self.bias, self.activation)
        return fused_linear(x.to(rounded.dtype), packed(rounded), self.bias.to(rounded.dtype), self.activation)

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Training drops the rounded copy of the weights, which it would leave behind."""
        if mode:
            self.rounded_weight = None
        return super().train(mode)
