"""A convolution, its batch normalisation and its activation, in as few passes over the activations as can be."""

import itertools
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.runtime.kernels import (
    ACTIVATIONS,
    Activation,
    can_fuse,
    fused_convolution,
    fused_linear,
    has_onednn,
    is_plain_inference,
    packed,
)

# torch never gives oneDNN a single input with fewer values.
_ONEDNN_FROM = 20480

# Distributed trainers replace each BatchNorm2d with a SyncBatchNorm, which is not a subclass of it.
BatchNorm = nn.BatchNorm2d | nn.SyncBatchNorm


def convolve(x: Tensor, conv: nn.Conv2d, norm: BatchNorm, activation: Activation = "none") -> Tensor:
    """Compute ``activation(norm(conv(x)))`` for ``(B, C, H, W)``. ``conv`` has no bias."""
    if x.dtype != conv.weight.dtype and not torch.is_autocast_enabled(x.device.type):
        x = x.to(conv.weight.dtype)  # In a network in half precision, some layers stay in float32.
    if norm.training:
        return ACTIVATIONS[activation](norm(conv(x)))
    # With fixed statistics the normalisation folds into the convolution, which saves a pass.
    kept = _kept_fold(conv)
    weight, bias = kept or _fold(conv, norm)
    if not can_fuse(x, weight, bias):
        return ACTIVATIONS[activation](_unfused(x, weight, bias, conv))
    # A convolution lays its weights out anew at each call, since their layout depends on the input's shape.
    if kept and conv.kernel_size == conv.stride == (1, 1):
        return fused_linear(x.permute(0, 2, 3, 1), packed(weight), bias, activation).permute(0, 3, 1, 2)
    return fused_convolution(x, weight, bias, conv, activation)


def convolve_vectors(x: Tensor, conv: nn.Conv2d) -> Tensor:
    """Apply a 1 x 1 convolution with a bias to vectors ``(B, 1, C)``."""
    weight, bias = conv.weight.flatten(1), conv.bias
    if bias is None or not is_plain_inference(x, weight, bias):
        return F.linear(x, weight, bias)
    # One product for each, because a product of many rows rounds a row in a way that depends on their number.
    return torch.baddbmm(bias, x, weight.T.expand(len(x), -1, -1))


@torch.no_grad()
def keep_fold(conv: nn.Conv2d, norm: BatchNorm) -> None:
    """Fold once, not at each call. The result is no part of the state, so the network can be stored as before."""
    weight, bias = _fold(conv, norm)
    conv.register_buffer("folded_weight", weight, persistent=False)
    conv.register_buffer("folded_bias", bias, persistent=False)


def drop_fold(conv: nn.Conv2d) -> None:
    """Undo :func:`keep_fold`, before the weights change."""
    if _kept_fold(conv):
        del conv.folded_weight
        del conv.folded_bias


def _kept_fold(conv: nn.Conv2d) -> tuple[Tensor, Tensor] | None:
    weight = getattr(conv, "folded_weight", None)
    return None if weight is None else (weight, cast(Tensor, conv.folded_bias))


def _fold(conv: nn.Conv2d, norm: BatchNorm) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of one convolution that does both."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight = conv.weight * scale.view(-1, 1, 1, 1)
    bias = norm.bias - norm.running_mean * scale
    return weight.to(conv.weight.dtype), bias.to(conv.weight.dtype)


def _unfused(x: Tensor, weight: Tensor, bias: Tensor, conv: nn.Conv2d) -> Tensor:
    if is_plain_inference(x, weight, bias) and not has_onednn():
        return _without_onednn(x, weight, bias, conv)
    # Dilation means nothing to a 1 x 1 kernel, but makes torch use oneDNN for one image on one thread too.
    suits_onednn = not torch.compiler.is_compiling() and x.is_cpu and x.numel() > _ONEDNN_FROM
    dilation = 2 if suits_onednn and conv.kernel_size == (1, 1) else 1
    return F.conv2d(x, weight, bias, conv.stride, conv.padding, dilation, conv.groups)


def _without_onednn(x: Tensor, weight: Tensor, bias: Tensor, conv: nn.Conv2d) -> Tensor:
    """torch's own depthwise convolution takes each channel in turn. Adding up shifted maps is many times as fast."""
    (kernel, _), (stride, _) = conv.kernel_size, conv.stride
    padded = F.pad(x, [kernel // 2] * 4) if kernel > 1 else x
    windows = padded.permute(0, 2, 3, 1).unfold(1, kernel, stride).unfold(2, kernel, stride)  # (B, H, W, C, k, k)
    if conv.groups == 1:
        return F.linear(windows.flatten(3), weight.flatten(1), bias).permute(0, 3, 1, 2)
    # A whole row of each weight, because broadcasting over a few interleaved channels is slow.
    taps = weight.permute(2, 3, 1, 0).repeat(1, 1, windows.shape[2], 1)
    output = torch.addcmul(bias.repeat(windows.shape[2], 1), windows[..., 0, 0], taps[0, 0])
    _, *other_taps = itertools.product(range(kernel), repeat=2)
    for row, column in other_taps:
        output.addcmul_(windows[..., row, column], taps[row, column])
    return output.permute(0, 3, 1, 2)
