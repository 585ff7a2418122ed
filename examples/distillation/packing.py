"""Making four models small enough for a package. A file stores in half precision whatever loses nothing by it."""

from torch import Tensor, nn

from shamisa.fitting import RunningSums, feature_scale
from shamisa.models import LinearHead

_SUMS_IN_HALF = ("gram", "scale", "total", "start.centre")


def round_weights(module: nn.Module) -> None:
    """Round a network to half precision, in place. That must come before any head is fitted to it."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.half())


def with_rounded_centre(head: LinearHead) -> LinearHead:
    """Give a head that computes the same from a centre in half precision."""
    centre = head.centre.half().float()
    return LinearHead(centre=centre, weight=head.weight, bias=head(centre))


def memory_of(head: LinearHead, sample: Tensor, *, slots: int) -> dict[str, Tensor]:
    """Give the sums from which a head with a rounded centre goes on learning. They stand for ``sample``, ``(N, D)``."""
    scale = feature_scale(sample).half().float()
    sums = RunningSums.of_head(head, sample, scale=scale, slots=slots).to_tensors()
    return sums | {name: sums[name].half() for name in _SUMS_IN_HALF}
