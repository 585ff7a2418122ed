"""A transformer's class tokens, for the poolings that ask for them."""

from collections.abc import Iterable, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.errors import ShamisaError


def pool_class_token(stages: Iterable[Tensor], class_tokens: Sequence[Tensor]) -> Tensor:
    """Give the last stage's class token, at unit length. Its name is ``class-token``.

    Args:
        stages: The patches' maps, which are not used.
        class_tokens: One for each stage, ``(B, C)``. Any pooling with an argument of this name is given them.

    Returns:
        ``(B, C)`` in at least float32.

    Example:
        >>> import torch
        >>> pool_class_token([], class_tokens=[torch.ones(1, 4)])
        tensor([[0.5000, 0.5000, 0.5000, 0.5000]])
    """
    last = class_tokens[-1]
    return F.normalize(last.float() if last.itemsize < 4 else last, dim=1)


def maps_and_class_tokens(backbone: nn.Module, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Run a backbone on normalised images, for each stage's patches ``(B, C, H, W)`` and class token ``(B, C)``.

    Of a module that returns tokens ``(B, T, C)``, the first is taken to be the class token.
    """
    own_way = getattr(backbone, "with_class_tokens", None)
    if own_way:
        maps, class_tokens = own_way(images)
        return maps, class_tokens
    outputs = backbone(images)
    stages = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    if any(stage.ndim != 3 for stage in stages):
        raise no_class_token()
    return [stage[:, 1:].mT[..., None] for stage in stages], [stage[:, 0] for stage in stages]


def no_class_token() -> ShamisaError:
    """The error for a backbone that has none."""
    return ShamisaError("this pooling reads a class token, and the backbone has none; use the pooling last or stages")
