"""Getting large tensors without paying for a page fault every 4 kB."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

_LARGEST_REUSED_BYTES = 31 * 2**20


@functools.cache
def reuse_large_blocks() -> None:
    """Once glibc has freed a block this large, it keeps twice as much for reuse: see M_MMAP_THRESHOLD in mallopt(3).

    Otherwise it hands each image's temporaries back to the system, and faults them in again for the next.
    """
    torch.empty(_LARGEST_REUSED_BYTES, dtype=torch.uint8, device="cpu")


def empty_batch(count: int, like: Tensor) -> Tensor:
    """Room for ``count`` entries of the batch ``like``. On the CPU it comes from NumPy, which asks for huge pages."""
    shape = count, *like.shape[1:]
    if not like.is_cpu:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(math.prod(shape) * like.itemsize, np.uint8)).view(like.dtype).view(shape)
