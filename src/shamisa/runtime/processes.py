"""The ranks that library calls cooperate with: none, unless the caller asks for them."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
import traceback
import weakref
from collections.abc import Iterator
from datetime import timedelta

import attrs
import torch
import torch.distributed as dist

from shamisa.runtime.devices import choose_device

# One process may evaluate or write for a long time while the others wait.
_LONGEST_WAIT = timedelta(hours=2)


@attrs.define
class _State:
    """Global, not a context variable, because the threads that load batches read the rank too.

    Attributes:
        is_distributed: Whether :func:`rank` and :func:`world_size` describe torch's default group.
        is_sharding: Whether calls over files split them among the ranks.
        has_failed: Whether an exception ended the latest distributed block.
        cpu_group: A gloo group of all ranks. The reference is weak, so that destroying the default group frees it.
    """

    is_distributed: bool = False
    is_sharding: bool = False
    has_failed: bool = False
    cpu_group: "weakref.ref[dist.ProcessGroup] | None" = None


_state = _State()


@contextlib.contextmanager
def process_group(device: torch.device | str | None = None) -> Iterator[torch.device]:
    """Split the work of library calls among all ranks, for the duration of a ``with`` block.

    Every rank must enter the block, and make the same calls with the same inputs in it. Files and batches are then
    sharded, and every rank gets the full results. Outside the block, every call but :func:`~shamisa.train.run` and
    :func:`~shamisa.train.pretrain` is local, even in a distributed job.

    The ranks are those of torch's default process group. Under ``torchrun``, that group is initialized if it does not
    exist, and then lasts until the process exits. In a single process, the block changes nothing.

    Args:
        device: As for :func:`choose_device`.

    Yields:
        This rank's device.

    Example:
        >>> with process_group("cpu") as device:
        ...     print(device, rank(), world_size())
        cpu 0 1
    """
    device = choose_device(device)
    with use_ranks(device, distributed=True, sharding=True):
        yield device


@contextlib.contextmanager
def use_ranks(device: torch.device, *, distributed: bool, sharding: bool) -> Iterator[None]:
    """Set what library calls do in a ``with`` block, and restore the previous mode afterwards.

    Args:
        device: This rank's device.
        distributed: Whether batches and training collectives span all ranks. If so, every rank must enter the block.
        sharding: Whether calls over files are sharded too. It has no effect without ``distributed``.
    """
    distributed = distributed and _connect_ranks(device)
    previous_mode = _state.is_distributed, _state.is_sharding
    _state.is_distributed, _state.is_sharding = distributed, distributed and sharding
    has_failed = True
    try:
        yield
        has_failed = False
    finally:
        _state.is_distributed, _state.is_sharding = previous_mode
        if distributed:
            _state.has_failed = has_failed


def is_sharding() -> bool:
    """Return whether the caller is inside a :func:`process_group` of several ranks."""
    return _state.is_sharding


def get_group(device: torch.device | str) -> "dist.ProcessGroup | None":
    """Return the ``group`` argument of a collective over tensors on ``device``. None is torch's default group.

    CPU tensors have a separate gloo group, because the default group may be NCCL-only. Moving them to the GPU instead
    would synchronize it whenever one is read.
    """
    if torch.device(device).type != "cpu" or _state.cpu_group is None:
        return None
    return _state.cpu_group()


def _connect_ranks(device: torch.device) -> bool:
    """Create the groups that do not exist yet, and return whether there are several ranks."""
    if not dist.is_available():
        return False
    under_torchrun = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ
    if under_torchrun and not dist.is_initialized():
        _initialize_default_group(device)
    if not dist.is_initialized() or dist.get_world_size() == 1:
        return False
    if get_group("cpu") is None:
        cpu_group = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        assert isinstance(cpu_group, dist.ProcessGroup)  # Every rank is a member.
        _state.cpu_group = weakref.ref(cpu_group)
    return True


def _initialize_default_group(device: torch.device) -> None:
    # DistributedDataParallel imports this module, whose default arguments would then hold our group for ever.
    # The group's threads would outlive it, and can abort the process as Python exits.
    importlib.import_module("torch.distributed.nn.functional")
    backend = "gloo"
    if device.type == "cuda":
        torch.cuda.set_device(device)
        backend = "cpu:gloo,cuda:nccl"
    dist.init_process_group(backend, timeout=_LONGEST_WAIT)
    # Not at the end of the block: a second initialization would read the first one's addresses from torchrun's store.
    atexit.register(_destroy_default_group)


def _destroy_default_group() -> None:
    """Stop the backends' threads, which abort the process if they need the GIL while the interpreter finalizes."""
    if not dist.is_initialized():
        return
    uncaught_error = getattr(sys, "last_value", None)
    if _state.has_failed or uncaught_error is not None:
        # An orderly NCCL shutdown would wait for ranks that are blocked in a collective with this one.
        assert dist.group.WORLD is not None
        dist.group.WORLD.abort()
        _clear_tracebacks(uncaught_error)
        gc.collect()
    dist.destroy_process_group()


def _clear_tracebacks(error: BaseException | None) -> None:
    """Release the locals of a failed step, through which DistributedDataParallel would keep its group alive."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def rank() -> int:
    """Return this process's rank, from 0. It is 0 outside a :func:`process_group` and :func:`~shamisa.train.run`.

    Example:
        >>> rank()
        0
    """
    return dist.get_rank() if _state.is_distributed else 0


def world_size() -> int:
    """Return the number of ranks. It is 1 outside a :func:`process_group` and :func:`~shamisa.train.run`.

    Example:
        >>> world_size()
        1
    """
    return dist.get_world_size() if _state.is_distributed else 1


def own_share(count: int) -> slice:
    """Return this process's part of ``count`` things in a row. The parts differ in length by at most one.

    Example:
        >>> own_share(10)
        slice(0, 10, None)
    """
    start = count * rank() // world_size()
    stop = count * (rank() + 1) // world_size()
    return slice(start, stop)
