"""What the runner needs to know about a model."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from shamisa.data.images.shards import Source
from shamisa.data.images.sources import OpenSource
from shamisa.runtime.kernels import has_onednn

# One picture's values by name. The network's outputs are float32 NumPy arrays, without the batch dimension.
Result = dict[str, Any]
# The arguments of a network's ``forward``.
Prepared = tuple[Tensor, ...]
# Receives a source and its decoded image, uint8 ``(1, 3, H, W)``.
DecodeCallback = Callable[[Source, Tensor], None]

_PICTURES_AT_ONCE_ON_A_GPU = 64
# With more, the activations fall out of a core's cache. With fewer, setting up each layer takes as long as its work.
_PIXELS_AT_ONCE_ON_A_CORE = 4 * 256 * 256
_MOST_PICTURES_ON_A_CORE = 4
_CPU = torch.device("cpu")


def pictures_at_once(device: torch.device, pixels: int) -> int:
    """Return how many pictures should share a pass, if a network sees this many ``pixels`` of each."""
    if device.type != "cpu":
        return _PICTURES_AT_ONCE_ON_A_GPU
    if not has_onednn():
        return 1
    return max(1, min(int(_PIXELS_AT_ONCE_ON_A_CORE // pixels), _MOST_PICTURES_ON_A_CORE))


def _unchanged(picture: Tensor) -> Prepared:
    return (picture,)


def _nothing(given: object) -> Result:
    return {}


@attrs.frozen(kw_only=True)
class Network:
    """A model, cut into the work that each picture needs alone and the work that pictures can share.

    Attributes:
        forward: Maps a batch of prepared pictures to named outputs. All are ``(B, ...)``.
        prepare: Maps one decoded picture, uint8 ``(1, 3, H, W)``, to the arguments of ``forward``, ``(1, ...)``.
        readers: One for each of the first prepared tensors. It maps a batch of them to what ``forward`` gets in their
            place. Pictures then share a reader's pass even if their other tensors differ in shape.
        measure: Gives further named values from the decoded picture at its full size. To be cached, they are numbers.
        inspect: Gives such values from the picture's file, once it is known to be readable.
        on_decode: Called on a worker thread for each image that is decoded, so not for a cache hit.
        gives: The names of the outputs and of the measured values. A cached result serves only if it has them all.
        batch_size: The most prepared pictures of one shape that share a pass.
        device: Where the network runs. On the CPU, each core makes passes of its own. Another device is fed by the
            caller's thread, and ``prepare`` must then also accept a batch on that device.
    """

    forward: Callable[..., Mapping[str, Tensor]]
    prepare: Callable[[Tensor], Prepared] = _unchanged
    readers: tuple[Callable[[Tensor], Tensor], ...] = ()
    measure: Callable[[Tensor], Result] = _nothing
    inspect: Callable[[OpenSource], Result] = _nothing
    on_decode: DecodeCallback | None = None
    gives: tuple[str, ...] = ()
    batch_size: int = 1
    device: torch.device = _CPU

    @classmethod
    def of_module(cls, module: Callable[[Tensor], Tensor], *, gives: str) -> "Network":
        """Call a module as it is, on one decoded picture at a time, and give its output a name."""
        return cls(forward=lambda picture: {gives: module(picture)}, gives=(gives,))
