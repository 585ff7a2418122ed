"""oneDNN's kernels for the CPU, which join a layer and its activation in one pass.

These are the operators that torch.compile would call. They are private to torch, so they are tried before any use.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils.weak import WeakTensorKeyDictionary

Activation = Literal["none", "relu", "hardswish", "gelu"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": torch.relu_,
    "hardswish": functools.partial(F.hardswish, inplace=True),
    "gelu": functools.partial(F.gelu, approximate="tanh"),
}
"""Each activation as torch computes it, in place where it can."""

# oneDNN's own tensors cannot be copied or pickled, so no module holds them.
_PACKED = WeakTensorKeyDictionary()
# oneDNN lays weights out for a number of rows. This one's layout suits the others too.
_USUAL_ROWS = 1024


def has_onednn() -> bool:
    """Say whether torch may use oneDNN. Its builds for Apple silicon have none."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def has_quick_bfloat16() -> bool:
    """Say whether :func:`fused_linear` is faster in bfloat16. Where the CPU lacks it, oneDNN imitates it slowly."""
    if not has_onednn() or not torch.cpu.get_capabilities().get("avx512_bf16"):
        return False
    # oneDNN can be told to leave the CPU's instructions unused.
    return _fusing_works() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def is_followed(*tensors: Tensor | None) -> bool:
    """Say whether a tracer, autograd or a transform of ``torch.func`` follows what is done to any of these."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return True
    return any(_has_follower(tensor) for tensor in tensors if tensor is not None)


def is_plain_inference(x: Tensor, *weights: Tensor | None) -> bool:
    """Say whether a layer's input is on the CPU in a type that has kernels, and nothing follows it or the weights."""
    if is_followed(x, *weights) or not x.is_cpu or torch.is_autocast_enabled("cpu"):
        return False
    return x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and has_quick_bfloat16())


def can_fuse(x: Tensor, *weights: Tensor | None) -> bool:
    """Say whether :func:`fused_convolution` and :func:`fused_linear` can take a layer's input and weights."""
    return is_plain_inference(x, *weights) and has_onednn() and _fusing_works()


def fused_convolution(x: Tensor, weight: Tensor, bias: Tensor, like: nn.Conv2d, activation: Activation) -> Tensor:
    """Convolve ``(B, C, H, W)`` with the stride, padding and groups of ``like``, and apply an activation."""
    output: Tensor = torch.ops.mkldnn._convolution_pointwise.default(
        x, weight, bias, like.padding, like.stride, like.dilation, like.groups, *_post_operation(activation)
    )
    return output


def fused_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none") -> Tensor:
    """Apply a linear layer and an activation to ``(..., C)``. On AMD's CPUs, torch's own takes twice as long."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, *_post_operation(activation))
    return output


def packed(weight: Tensor) -> Tensor:
    """Lay out a weight ``(outputs, inputs, ...)`` that never changes for :func:`fused_linear`, once for all calls."""
    laid_out: Tensor | None = _PACKED.get(weight)
    if laid_out is None:
        laid_out = _PACKED[weight] = torch.ops.mkldnn._reorder_linear_weight(weight.flatten(1), _USUAL_ROWS)
    return laid_out


def _has_follower(tensor: Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return torch.func.debug_unwrap(tensor) is not tensor or forward_ad.unpack_dual(tensor).tangent is not None


def _post_operation(activation: Activation) -> tuple[str, list[float], str]:
    return activation, [], "tanh" if activation == "gelu" else ""


@functools.cache
def _fusing_works() -> bool:
    """Any release of torch may drop the private operators, or change what they do."""
    # Initializing a real Conv2d consumes random numbers, and on the meta device imports SymPy, which is not fork-safe.
    like = cast(nn.Conv2d, SimpleNamespace(padding=(1, 1), stride=(1, 1), dilation=(1, 1), groups=1))
    x = torch.linspace(-3, 3, 32, dtype=torch.float32, device="cpu").view(1, 2, 4, 4)
    kernel = x.new_ones(2, 2, 3, 3) / 4
    matrix = x[0, :, 0] / 4
    bias = x.new_tensor([0.5, -0.5])
    pairs = []
    try:
        for name, activate in ACTIVATIONS.items():
            pairs.append((fused_convolution(x, kernel, bias, like, name), activate(F.conv2d(x, kernel, bias, 1, 1))))
            for weight in (matrix, packed(matrix)):
                pairs.append((fused_linear(x, weight, bias, name), activate(F.linear(x, matrix, bias))))
        return all(torch.allclose(theirs, ours, atol=1e-4) for theirs, ours in pairs)
    except (AttributeError, RuntimeError, TypeError):
        return False
