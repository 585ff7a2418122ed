"""What the loop asks of its batches. A batch depends on its step alone, so a run can resume anywhere."""

import contextlib
from collections.abc import Callable, Generator, Iterable
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.runtime.processes import own_share
from shamisa.runtime.threads import threaded_map

Stream = Generator[tuple[Tensor, Any], None, None]
"""Images and their rows, step after step."""

BatchOfStep = Callable[[int], tuple[Tensor, Any]]
"""Maps a step to the whole batch's images and its rows, which are a tensor, ``Rows`` or None."""


@runtime_checkable
class BatchSource(Protocol):
    """Batches for :func:`run`, of which each process makes only its own share. :func:`build_batches` gives one.

    Any object with this one method will do. If it has a dictionary ``settings``, a resumed run must have the same.

    Example:
        >>> class Blank:
        ...     def stream(self, steps, *, device, workers):
        ...         for step in steps:
        ...             yield torch.zeros(4, 3, 8, 8, device=device), None
        >>> isinstance(Blank(), BatchSource)
        True
    """

    def stream(self, steps: Iterable[int], *, device: torch.device, workers: int) -> Stream:
        """Make each step's batch, which must depend on that step alone.

        Args:
            steps: Counted from 0. A resumed run starts later.
            device: Where the batches are wanted.
            workers: How many threads may work ahead.

        Returns:
            A generator of this process's share of each step's images, ``(n, 3, H, W)``, with their rows.
        """


def stream_of(batches: BatchSource | BatchOfStep, steps: range, *, device: torch.device, workers: int) -> Stream:
    """This process's share of each step's batch, from either kind of source."""
    if isinstance(batches, BatchSource):
        return batches.stream(steps, device=device, workers=workers)
    if not callable(batches):
        raise ShamisaError(
            f"a {type(batches).__name__} cannot be resumed at a step; give `build_batches` your dataset, "
            "or give a function from the step to (images, rows)"
        )
    return _shares(batches, steps, device, workers)


def _shares(batches: BatchOfStep, steps: range, device: torch.device, workers: int) -> Stream:
    is_cuda = device.type == "cuda"

    def load_shard(step: int) -> tuple[Tensor, Any]:
        images, rows = batches(step)
        shard = own_share(len(images))
        images = images[shard].pin_memory() if is_cuda and images.is_cpu else images[shard]
        return images, None if rows is None else rows[shard]

    with contextlib.closing(threaded_map(load_shard, steps, workers=workers)) as loaded:
        for images, rows in loaded:
            # A blocking copy would wait for the previous step.
            if isinstance(rows, Tensor):
                rows = rows.to(device, non_blocking=is_cuda)
            elif rows is not None:
                rows = rows.to(device)
            yield images.to(device, non_blocking=is_cuda), rows
