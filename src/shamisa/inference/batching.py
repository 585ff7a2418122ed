"""Passing prepared pictures through a network, those of one shape together."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from shamisa.inference.network import Network, Prepared, Result

# Maps a batch of prepared pictures to one value for each.
type _Pass[R] = Callable[..., Sequence[R]]
# A larger image takes more memory than its prepared views, and decoding it limits the throughput anyway.
_MAX_UPLOADED_PIXELS = 1024 * 1024


def prepare_or_pin(network: Network, image: Tensor) -> Prepared | Tensor:
    """Prepare a decoded image, or pin it, so that :func:`forward_all` uploads it and prepares it in a batch."""
    if network.device.type != "cuda" or image.shape[-2] * image.shape[-1] > _MAX_UPLOADED_PIXELS:
        return network.prepare(image)
    return image.pin_memory()


@torch.no_grad()
def forward_all(network: Network, inputs: Sequence[Prepared | Tensor]) -> list[Result]:
    """Return the network's outputs for each result of :func:`prepare_or_pin`, in their order."""
    uploaded = [(image.to(network.device, non_blocking=True),) for image in inputs if isinstance(image, Tensor)]
    prepared_on_device = iter(_in_batches(functools.partial(_prepare, network), uploaded, network.batch_size))
    prepared = [next(prepared_on_device) if isinstance(each, Tensor) else each for each in inputs]
    parts: list[Sequence[Tensor]] = list(zip(*prepared, strict=True))
    for place, reader in enumerate(network.readers):
        tensors = [(tensor,) for tensor in parts[place]]
        parts[place] = _in_batches(functools.partial(_read, reader), tensors, network.batch_size)
    readings = list(zip(*parts, strict=True))
    return _in_batches(functools.partial(_forward, network), readings, network.batch_size)


def _prepare(network: Network, images: Tensor) -> list[Prepared]:
    return list(zip(*(part.split(1) for part in network.prepare(images)), strict=True))


def _read(reader: Callable[[Tensor], Tensor], batch: Tensor) -> Sequence[Tensor]:
    return torch.split(reader(batch), 1)


def _forward(network: Network, *batch: Tensor) -> list[Result]:
    outputs = {name: output.cpu().float().numpy() for name, output in network.forward(*batch).items()}
    # Copies, because a view would keep its whole batch alive.
    return [{name: output[row].copy() for name, output in outputs.items()} for row in range(len(batch[0]))]


def _in_batches[R](work: _Pass[R], inputs: Sequence[Prepared], batch_size: int) -> list[R]:
    places_by_shape: dict[tuple[tuple[torch.Size, torch.device], ...], list[int]] = {}
    for place, prepared in enumerate(inputs):
        shapes = tuple((part.shape, part.device) for part in prepared)
        places_by_shape.setdefault(shapes, []).append(place)
    results: dict[int, R] = {}
    for places in places_by_shape.values():
        for start in range(0, len(places), batch_size):
            together = places[start : start + batch_size]
            outputs = _within_memory(work, [inputs[place] for place in together])
            results.update(zip(together, outputs, strict=True))
    return [results[place] for place in range(len(inputs))]


def _within_memory[R](work: _Pass[R], inputs: list[Prepared]) -> list[R]:
    try:
        batch = inputs[0] if len(inputs) == 1 else [torch.cat(parts) for parts in zip(*inputs, strict=True)]
        return list(work(*batch))
    except (torch.OutOfMemoryError, MemoryError):
        if len(inputs) == 1:
            raise
    # Outside the handler, whose traceback holds on to the failed batch's activations.
    half = len(inputs) // 2
    return _within_memory(work, inputs[:half]) + _within_memory(work, inputs[half:])
