"""The head of a scorer that the pairwise learner made."""

from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.models.networks.heads import GatedHeads
from shamisa.models.networks.precision import Conversion, sparing_float32


class GatedScore(nn.Module):
    r"""Frozen :class:`GatedHeads`, each brought onto the scale from 0 to 100 before they are mixed.

    .. math:: q(x) = \sum_t \operatorname{gate}_t(x) \, (g_t q_t(x) + b_t)

    Args:
        heads: Those of T tasks. They are used as they are.
        gain: g, ``(T,)``.
        bias: b, ``(T,)``.
    """

    gain: Tensor
    bias: Tensor

    def __init__(self, heads: GatedHeads, *, gain: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.heads = heads.requires_grad_(False)
        self.register_buffer("gain", gain.float().clone())
        self.register_buffer("bias", bias.float().clone())

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], *, tau: float) -> "GatedScore":
        """Rebuild one from its ``state_dict``."""
        heads = GatedHeads(width=len(tensors["heads.weights.0"]), tau=tau)
        for task in range(len(tensors["gain"])):
            heads.add_task(tensors[f"heads.centroids.{task}"].float())
        score = cls(heads, gain=tensors["gain"], bias=tensors["bias"])
        score.load_state_dict(tensors)
        return score

    def forward(self, features: Tensor) -> Tensor:
        """Map a :class:`SplitBranch`'s features, ``(..., S + width)``, to ``(...)``."""
        rows = features.flatten(0, -2)
        summaries = F.normalize(rows[:, : -self.heads.width], dim=1)
        with torch.autocast(rows.device.type, enabled=False):
            of_tasks = self.gain * self.heads.each(rows[:, -self.heads.width :]) + self.bias
            mixed = (of_tasks * self.heads.gates(summaries)).sum(1)
        return mixed.view(features.shape[:-1])

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        """Convert the weights, as ``to`` asks, but never to half precision: features come in float32 anyway."""
        nn.Module._apply(self, sparing_float32(fn), recurse)
        return self
