"""Mapping a network over files and shards' members. Every command that judges pictures goes through here."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

from torch import Tensor

from shamisa.data.images.reading import UnreadableImageError
from shamisa.data.images.shards import Source, without_content
from shamisa.data.images.sources import OpenSource
from shamisa.data.images.viewing import as_tensor
from shamisa.inference.batching import forward_all, prepare_or_pin
from shamisa.inference.cache import ResultCache
from shamisa.inference.network import Network, Prepared, Result
from shamisa.runtime.sharding import sharded
from shamisa.runtime.threads import inference_workers

# A source, and what became of it.
Outcome = tuple[Source, Result | UnreadableImageError]

# Pictures of one shape are looked for among this many batches' worth.
_BATCHES_IN_VIEW = 2


class _Unread(NamedTuple):
    """A source that must be read. It has a key already if the cache knows its file, but lacks its result."""

    source: Source
    opened: OpenSource
    cache_key: bytes | None


class _Waiting(NamedTuple):
    """A picture that needs the network. Its full-size pixels are gone, so that many can wait."""

    source: Source
    prepared: Prepared | Tensor
    measured: Result
    cache_key: bytes | None


def map_network(
    network: Network, sources: Iterable[Source | UnreadableImageError], *, cache: ResultCache | None = None
) -> Generator[Outcome, None, None]:
    """Run a network over pictures, on every core. Each is read and decoded once.

    Inside a :func:`~shamisa.runtime.process_group`, the sources are sharded among the ranks.

    Only a file's own faults are handed back as values. Whatever goes wrong in the network is raised.

    Args:
        network: What to compute.
        sources: Files and shards' members. An error among them is passed on in its place.
        cache: Answers for the pictures that it knows, and is told the others' results.

    Yields:
        Each source with its result or its error, in order. Some sources are taken ahead.
    """
    work = functools.partial(_map_in_this_process, network, cache)
    with contextlib.closing(cache) if cache else contextlib.nullcontext():
        yield from sharded(work, sources, get_name=str)


def _map_in_this_process(
    network: Network, cache: ResultCache | None, sources: Iterable[Source | UnreadableImageError]
) -> Iterator[Outcome]:
    start = functools.partial(_start, network, cache)
    finish = functools.partial(_finish, network, cache)
    # Handing a known result to another thread and back would take longer than finding it.
    opened = (_open(network, cache, source) for source in sources)
    with inference_workers() as workers:
        if network.batch_size == 1:
            # Each thread takes its picture all the way.
            yield from workers.map(lambda source: finish([start(source)])[0], opened, stays=_is_settled)
            return
        in_view = _BATCHES_IN_VIEW * network.batch_size
        started = workers.map(start, opened, ahead=in_view, stays=_is_settled)
        lots = _in_lots(started, in_view)
        is_cpu = network.device.type == "cpu"
        for outcomes in workers.map(finish, lots, stays=lambda lot: not is_cpu or _is_settled(lot[0])):
            yield from outcomes


def _is_settled(picture: Outcome | _Unread | _Waiting) -> bool:
    return not isinstance(picture, _Unread | _Waiting)


def _in_lots(pictures: Iterator[Outcome | _Waiting], size: int) -> Iterator[list[Outcome | _Waiting]]:
    """Each lot starts with a picture that waits, or else is one that need not."""
    for first in pictures:
        yield [first] if _is_settled(first) else [first, *itertools.islice(pictures, size - 1)]


def _open(network: Network, cache: ResultCache | None, source: Source | UnreadableImageError) -> Outcome | _Unread:
    """Settle what can be settled without reading a file."""
    if isinstance(source, UnreadableImageError):
        return source.path, source
    label = without_content(source)
    opened = OpenSource(source)
    cache_key = cache.key_if_unchanged(opened) if cache else None
    known = cache and _known(network, cache, cache_key)
    return (label, known) if known else _Unread(label, opened, cache_key)


def _known(network: Network, cache: ResultCache, key: bytes | None) -> Result | None:
    known = cache.get(key) if key else None
    return known if known and known.keys() >= set(network.gives) else None


def _start(network: Network, cache: ResultCache | None, given: Outcome | _Unread) -> Outcome | _Waiting:
    """Do all that a picture needs before the network, which may be all that it needs."""
    if not isinstance(given, _Unread):
        return given
    label, opened, cache_key = given
    if cache and not cache_key:
        cache_key = cache.key_by_reading(opened)
        if known := _known(network, cache, cache_key):
            return label, known
    try:
        picture = as_tensor(opened.decode())
    except UnreadableImageError as error:
        # A fresh error, because the raised one holds on to the file's content through its traceback.
        return label, UnreadableImageError(error.path, error.cause)
    if not opened.is_as_stamped():
        cache_key = None
    if network.on_decode:
        network.on_decode(label, picture)
    measured = network.measure(picture) | network.inspect(opened)
    return _Waiting(label, prepare_or_pin(network, picture), measured, cache_key)


def _finish(network: Network, cache: ResultCache | None, pictures: list[Outcome | _Waiting]) -> list[Outcome]:
    """Pass the pictures that wait through the network, and return every picture's outcome."""
    inputs = [picture.prepared for picture in pictures if isinstance(picture, _Waiting)]
    outputs = iter(forward_all(network, inputs) if inputs else ())
    outcomes: list[Outcome] = []
    for picture in pictures:
        if not isinstance(picture, _Waiting):
            outcomes.append(picture)
            continue
        result = next(outputs) | picture.measured
        if cache and picture.cache_key:
            cache.put(picture.cache_key, result)
        outcomes.append((picture.source, result))
    return outcomes
