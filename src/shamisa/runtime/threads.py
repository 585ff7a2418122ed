"""Working through many images at once, in order, with bounded memory."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from shamisa.runtime.allocation import reuse_large_blocks

# Each worker may hold a whole photo.
_MOST_WORKERS = 16


def _never(entry: object) -> bool:
    return False


class Workers:
    """Threads that several maps can share, so that a chain of maps takes no more cores than one does."""

    def __init__(self, count: int, initializer: Callable[[], None] | None = None) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count, initializer=initializer)

    def map[T, R](
        self, function: Callable[[T], R], inputs: Iterable[T], *, ahead: int = 0, stays: Callable[[T], bool] = _never
    ) -> Generator[R, None, None]:
        """Do what :func:`threaded_map` does. An input that ``stays`` is mapped at once, on the caller's thread."""
        most_pending = ahead + 2 * self._count
        pending: deque[Future[R]] = deque()
        for entry in inputs:
            if not stays(entry):
                pending.append(self._pool.submit(function, entry))
            elif pending:
                pending.append(Future())
                pending[-1].set_result(function(entry))
            else:
                yield function(entry)
            while pending and (len(pending) > most_pending or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        """Drop the work that has not begun, and wait for the rest."""
        self._pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def inference_workers() -> Iterator[Workers]:
    """Give the threads that :func:`parallel_map` uses."""
    reuse_large_blocks()
    threads = torch.get_num_threads()
    try:
        with contextlib.closing(Workers(get_worker_count(), _work_alone)) as workers:
            yield workers
    finally:
        torch.set_num_threads(threads)


def threaded_map[T, R](
    function: Callable[[T], R],
    inputs: Iterable[T],
    *,
    workers: int,
    ahead: int = 0,
    initializer: Callable[[], None] | None = None,
) -> Generator[R, None, None]:
    """Map a function over inputs on several threads, taking only a few inputs ahead of the results.

    Args:
        function: Maps one input to its result.
        inputs: They may be endless. They are taken on the caller's thread.
        workers: The number of threads.
        ahead: How many inputs may be under way beyond two for each worker.
        initializer: Called once on each thread.

    Yields:
        The results, in order. An error in ``function`` is raised in its result's place.

    Example:
        >>> list(threaded_map(abs, [-1, 2], workers=2))
        [1, 2]
    """
    with contextlib.closing(Workers(workers, initializer)) as threads:
        yield from threads.map(function, inputs, ahead=ahead)


def parallel_map[T, R](function: Callable[[T], R], inputs: Iterable[T], *, ahead: int = 0) -> Generator[R, None, None]:
    """Do what :func:`threaded_map` does for inference: without gradients, on as many threads as torch may use.

    Each input gets one thread. That is faster than sharing every layer between threads, and makes a result
    independent of the number of cores.

    Args:
        function: Maps one input to its result.
        inputs: They may be endless.
        ahead: As for :func:`threaded_map`.

    Yields:
        The results, in order.

    Example:
        >>> list(parallel_map(torch.sum, torch.ones(2, 3)))
        [tensor(3.), tensor(3.)]
    """
    with inference_workers() as workers:
        yield from workers.map(function, inputs, ahead=ahead)


@functools.cache
def give_forks_one_thread() -> None:
    """Keep a forked child from waiting for ever on torch's OpenMP threads, which a fork does not copy.

    torch does the same in a DataLoader's workers.
    """
    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(after_in_child=functools.partial(torch.set_num_threads, 1))


def get_worker_count() -> int:
    """Return the default number of worker threads: one for each core that this rank may use, up to 16."""
    threads = torch.get_num_threads()
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    # torchrun gives each of its processes one thread, however many cores there are.
    if threads == 1 and processes > 1:
        threads = max(1, (os.cpu_count() or 1) // processes)
    return min(threads, _MOST_WORKERS)


def _work_alone() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
