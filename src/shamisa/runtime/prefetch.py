"""Producing the next batches on a separate thread and CUDA stream, while the caller's stream runs a step."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

_PREFETCH_DEPTH = 2
# Lower is more urgent. At the default priority, each small kernel would queue behind the backbone's large ones.
_STREAM_PRIORITY = -1


def prefetch_on_stream[T](
    batches: Generator[T, None, None], device: torch.device, get_tensors: Callable[[T], Iterable[Tensor]]
) -> Generator[T, None, None]:
    """Advance ``batches`` ahead of the caller, and close it at the end.

    Args:
        batches: A generator that launches kernels on the current CUDA stream.
        device: The CUDA device of its tensors.
        get_tensors: Returns the tensors of a batch.

    Yields:
        Each batch, ready for use on the caller's current stream. An error is raised in its batch's position.
    """
    producer_stream = torch.cuda.Stream(device, priority=_STREAM_PRIORITY)
    producer_stream.wait_stream(torch.cuda.current_stream(device))

    def produce_batch() -> tuple[T | None, torch.cuda.Event]:
        with torch.cuda.stream(producer_stream):
            return next(batches, None), producer_stream.record_event()

    with contextlib.closing(batches), ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(produce_batch) for _ in range(_PREFETCH_DEPTH))
        while True:
            batch, ready_event = futures.popleft().result()
            if batch is None:
                return
            futures.append(executor.submit(produce_batch))
            consumer_stream = torch.cuda.current_stream(device)
            consumer_stream.wait_event(ready_event)
            for tensor in get_tensors(batch):
                # Otherwise the allocator could reuse the memory for the producer while the step still reads it.
                tensor.record_stream(consumer_stream)
            yield batch
