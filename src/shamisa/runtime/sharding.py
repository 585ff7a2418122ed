"""Sharding one job's inputs among the ranks of a ``process_group`` block."""

import functools
import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch.distributed as dist

from shamisa.errors import ShamisaError
from shamisa.runtime.processes import get_group, is_sharding, rank, world_size
from shamisa.runtime.threads import parallel_map

# The processes exchange their results after this many each.
_ROUND = 64


def sharded[T, R](
    work: Callable[[Iterable[T]], Iterator[R]], inputs: Iterable[T], *, get_name: Callable[[T], str] = lambda _: ""
) -> Iterator[R]:
    """Deal the inputs out among the processes, where ``work`` gives one result each. All get them all, in order.

    Raises:
        ShamisaError: The ranks' inputs differ in their count, or in what ``get_name`` returns for them.
    """
    if not is_sharding():
        yield from work(inputs)
        return
    unchecked_names: deque[str] = deque()

    def record_name(entry: T) -> T:
        unchecked_names.append(get_name(entry))
        return entry

    processes = world_size()
    own_results = work(itertools.islice(map(record_name, inputs), rank(), None, processes))
    # After a round, every rank has read at least as far as rank 0's last input in it.
    checked_count = (_ROUND - 1) * processes + 1
    while True:
        results = list(itertools.islice(own_results, _ROUND))
        names = [unchecked_names.popleft() for _ in range(min(checked_count, len(unchecked_names)))]
        checked_count = _ROUND * processes
        gathered: list[Any] = [None] * processes
        dist.all_gather_object(gathered, (zlib.crc32(ascii(names).encode()), results), group=get_group("cpu"))
        checksums, shares = zip(*gathered, strict=True)
        if len(set(checksums)) > 1:
            raise ShamisaError(
                "inside process_group, every rank must pass the same inputs, but they differ; "
                "to process each rank's own inputs, make the call outside that block"
            )
        for index in range(sum(map(len, shares))):
            turn, process = divmod(index, processes)
            yield shares[process][turn]
        if len(shares[0]) < _ROUND:
            return


def sharded_map[T, R](function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """Do what :func:`parallel_map` does, with the inputs shared among the processes of a :func:`process_group`.

    Args:
        function: Maps one input to a result that can be pickled. Tensors in it must be on the CPU.
        inputs: The same in every process.

    Yields:
        Every result, in order, in every process.

    Example:
        >>> list(sharded_map(abs, [-1, 2]))
        [1, 2]
    """
    return sharded(functools.partial(parallel_map, function), inputs)
