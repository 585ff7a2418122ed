"""The second view of a picture: what a network reads in its tiles, and its size."""

from typing import Any

import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.models.frozen import Frozen, cannot_name

# Beyond 60 and 3,840 pixels a side, size makes no further difference.
_MOST_OCTAVES = 3.0
_LEAST_SIDE = 16


class Tiles(Frozen):
    r"""Says how :class:`Features` reads a picture's four tiles, and joins the four readings into one.

    .. math:: f = \left[\sum_t \operatorname{softmax}_t(a \cdot f_t) \, f_t, \; \min(k, 0), \; \max(k, 0)\right]

    Here k is the picture's :func:`~shamisa.data.size_in_octaves`. A soft tile costs less in a large picture than in a
    small one, and no tile can tell which it is from.

    Args:
        side: A tile's side, in pixels.
        stages: How many of the backbone's maps are computed for a tile. By default, all.
        attention: a, ``(D,)``. It lets a tile of blank sky or of a date stamp count for less. By default all count
            alike.

    Example:
        >>> readings = torch.tensor([[[1.0], [2.0], [3.0], [6.0]]])
        >>> Tiles()(readings, octaves=torch.tensor([2.0]))
        tensor([[3., 0., 2.]])
    """

    attention: Tensor | None

    def __init__(self, *, side: int = 128, stages: int | None = None, attention: Tensor | None = None) -> None:
        super().__init__()
        if side < _LEAST_SIDE:
            raise ShamisaError(f"a tile's `side` is at least {_LEAST_SIDE} pixels, not {side}")
        if stages is not None and stages < 1:
            raise ShamisaError(f"a tile needs at least one of the backbone's `stages`, not {stages}")
        self.side = side
        self.stages = stages
        self.register_buffer("attention", None if attention is None else attention.detach().float().clone())

    def forward(self, readings: Tensor, octaves: Tensor, *, attention: Tensor | None = None) -> Tensor:
        """Join each picture's ``readings``, ``(B, 4, D)``, and its size, ``(B,)``, to ``(B, D + 2)``.

        An ``attention`` that is being trained takes the place of the stored one.
        """
        if attention is None:
            attention = self.attention
        if attention is None:
            joined = readings.mean(1)
        else:
            # Only differences matter, and they are small enough for any precision.
            logits = ((readings - readings.mean(1, keepdim=True)) * attention).sum(2, keepdim=True)
            joined = (logits.softmax(1) * readings).sum(1)
        smaller = octaves.clamp(-_MOST_OCTAVES, 0.0)
        larger = octaves.clamp(0.0, _MOST_OCTAVES)
        return torch.cat([joined, torch.stack([smaller, larger], dim=1).to(joined)], dim=1)

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing these tiles, or return None if nothing does."""
        return None if type(self) is Tiles else cannot_name(self)

    def description(self) -> dict[str, Any]:
        """Return the side and the number of stages."""
        return {"side": self.side, "stages": self.stages}
