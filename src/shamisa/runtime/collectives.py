"""Making several processes compute what one would on the joined batch."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from shamisa.runtime.processes import get_group, rank, world_size


class _SumOverProcesses(torch.autograd.Function):
    """Every process's loss depends on every term of the sum, so the gradients are summed too."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=get_group(total.device))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return sum_over_processes(gradients[0])


def sum_over_processes(values: Tensor) -> Tensor:
    """The sum of every process's ``values``, which have one shape, with gradients. It needs a process group."""
    total: Tensor = _SumOverProcesses.apply(values)
    return total


def of_first_process(values: Tensor) -> Tensor:
    """The first process's ``values``, which have one shape in all, without gradients."""
    if world_size() == 1:
        return values
    received = values.clone(memory_format=torch.contiguous_format)
    dist.broadcast(received, src=0, group=get_group(received.device))
    return received


def broadcast_object[T](value: T) -> T:
    """Return rank 0's picklable ``value`` on every rank."""
    if world_size() == 1:
        return value
    values = [value]
    dist.broadcast_object_list(values, src=0, group=get_group("cpu"))
    return values[0]


def highest_of_processes(value: int) -> int:
    """The highest ``value`` that any process gives. None returns before all have asked."""
    if world_size() == 1:
        return value
    highest = torch.tensor(value, device="cpu")
    dist.all_reduce(highest, dist.ReduceOp.MAX, group=get_group("cpu"))
    return int(highest)


def wait_for_processes() -> None:
    """Return once every process has come this far."""
    highest_of_processes(0)


def gather(*columns: Tensor) -> tuple[Tensor, ...]:
    """Join each ``(n, ...)`` tensor with its counterparts in the other processes, with gradients. n may differ.

    Each of W processes then computes the same loss, so our rows get W times their gradient. DistributedDataParallel
    divides by W, which leaves the gradient of one process on the joined batch.
    """
    if world_size() == 1:
        return columns
    sizes = torch.zeros(world_size(), dtype=torch.int64, device="cpu")
    sizes[rank()] = len(columns[0])
    dist.all_reduce(sizes, group=get_group("cpu"))
    before = int(sizes[: rank()].sum())
    after = int(sizes[rank() + 1 :].sum())
    # Each process has zeros where the others have their rows, so the sum is the rows joined.
    return tuple(sum_over_processes(_between_zeros(column, before, after)) for column in columns)


def _between_zeros(column: Tensor, before: int, after: int) -> Tensor:
    # The padding is listed from the last dimension to the first.
    other_dimensions = (0, 0) * (column.ndim - 1)
    return F.pad(column, (*other_dimensions, before, after))
