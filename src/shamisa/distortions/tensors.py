"""Constants and random numbers on the images' device, made without waiting for it."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Generator, Tensor

_WORDS = 2**16
_WORDS_PER_DRAW = 4
# Training on crops of one size needs about 70.
_MAX_CACHED_CONSTANTS = 96


class SegmentedGenerator(NamedTuple):
    """Replaces a generator when a batch concatenates segments that each have their own random numbers.

    The sampling functions of this module accept it. They split the first dimension of the requested shape.
    """

    generators: Sequence[Generator]
    segment_sizes: Sequence[int]


def get_constant(build: Callable[..., Any], *arguments: Hashable, device: torch.device) -> Tensor:
    """Return the array or tensor ``build(*arguments)`` on ``device``. It is cached, so it must not be modified."""
    if torch.compiler.is_compiling():  # A traced tensor has no values, and must not enter the cache.
        return torch.as_tensor(build(*arguments), device=device)
    return _build_cached_constant(build, arguments, device)


@functools.lru_cache(maxsize=_MAX_CACHED_CONSTANTS)
def _build_cached_constant(build: Callable[..., Any], arguments: tuple[Hashable, ...], device: torch.device) -> Tensor:
    # Autograd cannot save an inference tensor. The copy is blocking, so that any CUDA stream may read the result.
    with torch.inference_mode(False), torch.device("cpu"):
        return torch.as_tensor(build(*arguments)).to(device)


def constant(values: tuple[float, ...] | tuple[tuple[float, ...], ...], like: Tensor) -> Tensor:
    """Return a cached vector or matrix of ``values``, with the dtype and device of ``like``."""
    return get_constant(_build_tensor, values, like.dtype, device=like.device)


def _build_tensor(values: Sequence[Any], dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, dtype=dtype)


def normal(shape: Sequence[int], generator: Generator | SegmentedGenerator, like: Tensor) -> Tensor:
    """Standard normal noise on the device of ``like``.

    From a CPU generator each value is one of 65,536 quantiles, which is quicker than ``torch.randn``.
    """
    if isinstance(generator, SegmentedGenerator):
        return _sample_segments(normal, shape, generator, like)
    if generator.device.type != "cpu":
        return _beside(torch.randn(shape, generator=generator, device=generator.device), like)
    count = math.prod(shape)
    words = _random_words([math.ceil(count / 2)], generator)
    pairs = _pairs_of_quantiles().take(words, mode="wrap")
    values = pairs.view(np.float32)[:count]
    return _beside(torch.from_numpy(values.reshape(shape)), like)


def coarse_uniform(shape: Sequence[int], generator: Generator | SegmentedGenerator, like: Tensor) -> Tensor:
    """:func:`uniform` for a draw at every pixel. A CPU generator gives one of 65,536 values, which is quicker."""
    if isinstance(generator, SegmentedGenerator):
        return _sample_segments(coarse_uniform, shape, generator, like)
    if generator.device.type != "cpu":
        return uniform(shape, generator, like)
    words = torch.from_numpy(_random_words(shape, generator).astype(np.float32))
    return _beside(words.add_(0.5).div_(_WORDS), like)


def uniform(shape: Sequence[int], generator: Generator | SegmentedGenerator, like: Tensor) -> Tensor:
    """Uniform numbers in [0, 1) on the device of ``like``."""
    if isinstance(generator, SegmentedGenerator):
        return _sample_segments(uniform, shape, generator, like)
    return _beside(torch.rand(shape, generator=generator, device=generator.device), like)


def _sample_segments(
    sample: Callable[[Sequence[int], Generator, Tensor], Tensor],
    shape: Sequence[int],
    segments: SegmentedGenerator,
    like: Tensor,
) -> Tensor:
    pairs = zip(segments.generators, segments.segment_sizes, strict=True)
    return torch.cat([sample((size, *shape[1:]), generator, like) for generator, size in pairs])


def _beside(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like.device, non_blocking=True)


def _random_words(shape: Sequence[int], generator: Generator) -> NDArray[np.uint16]:
    seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
    count = math.prod(shape)
    draws = np.random.SFC64(seed).random_raw(math.ceil(count / _WORDS_PER_DRAW))
    return draws.view(np.uint16)[:count].reshape(shape)


@functools.cache
def _pairs_of_quantiles() -> NDArray[np.complex64]:
    """Each half has every quantile once, in an order of its own, so that one look-up gives two unrelated values."""
    quantiles = ndtri((np.arange(_WORDS) + 0.5) / _WORDS)
    shuffled = np.random.RandomState(0).permutation(quantiles)
    return np.asarray(quantiles + 1j * shuffled, np.complex64)
