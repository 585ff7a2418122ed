"""The objective of fine-tuning."""

import copy

import torch
from torch import Tensor, nn

from shamisa.models.features import Features
from shamisa.models.networks.heads import LinearHead
from shamisa.train.heads.rated_batches import RatedRows

# The usual deviation of scores. Errors and the head's change are counted in it, so that both are near 1.
_POINTS = 20.0


class Regression(nn.Module):
    """The squared error of a head on features. It trains a copy of their first encoder, and a change to the head.

    Args:
        features: What to start from.
        head: The head to start from.
        scale: Each feature's divisor, ``(D,)``. The change applies to the divided ones, so one rate suits them all.
    """

    scale: Tensor

    def __init__(self, features: Features, head: LinearHead, scale: Tensor) -> None:
        super().__init__()
        self.features = copy.deepcopy(features)
        self.features.each_branch()[0].encoder.requires_grad_(True)
        self.head = head
        self.register_buffer("scale", scale.float())
        self.change = nn.Parameter(torch.zeros(len(scale)))

    def forward(self, wholes: Tensor, rows: RatedRows) -> Tensor:
        """Give the mean squared error of a batch from :class:`RatedBatches`, a scalar."""
        errors = []
        # Batch statistics are fixed, so each size can have a pass of its own.
        for height, width in dict.fromkeys(rows.sizes):
            chosen = [number for number, size in enumerate(rows.sizes) if size == (height, width)]
            detail = [each[chosen] for each in rows.detail]
            features = self.features.of_views(wholes[chosen, :, :height, :width], *detail)
            predictions = ((features - self.head.centre) * self._weight()).sum(1) + self.head.bias
            errors.append((predictions - rows.targets[chosen]) / _POINTS)
        return torch.cat(errors).square().mean()

    def learned_head(self) -> LinearHead:
        """Return the head with its change, on the CPU."""
        return LinearHead(centre=self.head.centre, weight=self._weight().detach(), bias=self.head.bias).cpu()

    def _weight(self) -> Tensor:
        return self.head.weight + _POINTS * self.change / self.scale
