"""Making a step fit in memory, or saying that it will not before it starts."""

import copy
import functools
import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from shamisa.errors import ShamisaError
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.collectives import highest_of_processes
from shamisa.runtime.devices import mixed_precision

# A step's peak over its saved activations: gradients and the kernels' work space come on top.
_HEADROOM = 1.3
# The share of the activations that exists at once while they are recomputed.
_RECOMPUTED_SHARE = 0.15
_GIGABYTE = 1e9

_log = logging.getLogger(__name__)


def checkpoint_activations(module: nn.Module) -> None:
    """Make each block recompute its activations in the backward pass. A block is a compound member of a sequence."""
    for child in module.children():
        is_compound = bool(list(child.children()))
        if _is_sequence(module) and is_compound and not _is_sequence(child):
            child.forward = functools.partial(checkpoint, child.forward, use_reentrant=False)
        else:
            checkpoint_activations(child)


def _is_sequence(module: nn.Module) -> bool:
    return isinstance(module, nn.Sequential | nn.ModuleList)


def _saved_bytes(encoder: Encoder, images: Tensor) -> int:
    """What a forward pass keeps for the backward pass, weights included."""
    saved: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.detach()

    autocast = mixed_precision(images.device, allow_float16=True)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)), autocast:
        encoder(images)
    return sum(tensor.untyped_storage().nbytes() for tensor in saved.values())


def _saved_bytes_per_image(encoder: Encoder, batch: Tensor) -> int:
    # A copy, because a pass moves the running statistics.
    encoder = copy.deepcopy(encoder)
    three = _saved_bytes(encoder, encoder.mean.new_zeros(3, 3, *batch.shape[-2:]))
    two = _saved_bytes(encoder, encoder.mean.new_zeros(2, 3, *batch.shape[-2:]))
    # The difference leaves out the weights.
    return three - two


def _activation_bytes(encoders: Sequence[Encoder], images: Tensor) -> int:
    return len(images) * sum(_saved_bytes_per_image(encoder, images) for encoder in encoders)


def fit_in_memory(encoders: Sequence[Encoder], images: Tensor, *, state: int, available: int) -> bool:
    """Turn on activation checkpointing if the images need it beside ``state`` bytes, and return whether it is on.

    All processes decide alike, by the one with the least room: recomputing batch statistics takes them all.
    """
    all_activations = _activation_bytes(encoders, images)
    needed = state + _HEADROOM * all_activations
    shortfall = highest_of_processes(int(needed - available))
    if shortfall <= 0:
        return False

    for encoder in encoders:
        checkpoint_activations(encoder.backbone)
    needed = state + _HEADROOM * (_activation_bytes(encoders, images) + _RECOMPUTED_SHARE * all_activations)
    still_lacking = highest_of_processes(int(needed - available))
    if still_lacking > 0:
        raise ShamisaError(
            f"a step needs about {needed / _GIGABYTE:.1f} GB with activation checkpointing, "
            f"{still_lacking / _GIGABYTE:.1f} GB more than is free; use smaller or fewer crops, as the cpu preset does"
        )
    _log.warning("A step would need %.1f GB more than is free, so activations are checkpointed.", shortfall / _GIGABYTE)
    return True
