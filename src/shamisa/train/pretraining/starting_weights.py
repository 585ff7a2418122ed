"""The weights that a run starts from: telling them apart, keeping them, and moving back towards them."""

import copy
import hashlib
import logging
from typing import Any

import torch
from torch import Tensor, nn

from shamisa.runtime.collectives import of_first_process
from shamisa.runtime.processes import rank

_DIGEST_LENGTH = 32

_log = logging.getLogger(__name__)


def fingerprint(module: nn.Module) -> str:
    """A digest of a module's structure and weights. Checkpoints hold it, so it must never change."""
    digest = hashlib.sha256(repr(module).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:_DIGEST_LENGTH]


class StartingWeights:
    """A copy of a backbone's weights, towards which it moves back by ``share`` when training ends.

    Args:
        backbone: As it is before the first step.
        share: From 0, which keeps no copy, to 1, which undoes the training.
        can_be_had_again: Whether any process that builds the backbone gets these weights. If not, they are saved
            with the objective.

    Attributes:
        needs_saved_copy: Whether a checkpoint without these weights is of a run that was not to move back.
    """

    def __init__(self, backbone: nn.Module, *, share: float, can_be_had_again: bool) -> None:
        self.share = share
        self.can_be_had_again = can_be_had_again
        self.needs_saved_copy = False
        self._weights: dict[str, Tensor] = copy.deepcopy(backbone.state_dict()) if share else {}

    def save_into(self, state: dict[str, Any], prefix: str) -> None:
        """Add the weights to an objective's ``state_dict``, unless they can be had again."""
        if not self.can_be_had_again:
            state.update({prefix + name: weight for name, weight in self._weights.items()})

    def take_from(self, state: dict[str, Any], prefix: str) -> None:
        """Take what :meth:`save_into` added out of ``state``, in place of this process's own copy."""
        keys = [key for key in state if key.startswith(prefix)]
        saved = {key.removeprefix(prefix): state.pop(key) for key in keys}
        if not self._weights:
            return
        if saved:
            self._weights = copy.deepcopy(saved)
        elif self.needs_saved_copy:
            self._weights = {}
            if rank() == 0:
                _log.warning("This run began without keeping its starting weights, so it will not move back to them.")

    @torch.no_grad()
    def blend_into(self, backbone: nn.Module) -> None:
        """Move ``backbone`` back in place. Every process must call this."""
        weights = backbone.state_dict()
        for name, start in self._weights.items():
            if not start.is_floating_point():
                continue
            start = start.to(weights[name].device)
            if not self.can_be_had_again:
                # All processes trained from the first one's weights, whatever they had built themselves.
                start = of_first_process(start)
            weights[name].lerp_(start, self.share)
