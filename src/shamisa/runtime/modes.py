"""Using a module without changing it."""

import contextlib
from collections.abc import Iterator

from torch import nn


@contextlib.contextmanager
def evaluating(module: object) -> Iterator[None]:
    """Hold a module in evaluation mode for a ``with`` block, and then give each of its parts its own mode back.

    Anything but a module is left alone.
    """
    parts = list(module.modules()) if isinstance(module, nn.Module) else []
    modes = [part.training for part in parts]
    if isinstance(module, nn.Module):
        module.eval()
    try:
        yield
    finally:
        for part, training in zip(parts, modes, strict=True):
            part.training = training
