"""Losses sum many squares, which half precision cannot hold."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _widen(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16):
        return value.float()
    return value


def full_precision[**P, R](loss: Callable[P, R]) -> Callable[P, R]:
    """Run a loss in at least float32, also under autocast."""
    call: Callable[..., R] = loss

    @functools.wraps(loss)
    def widened(*args: P.args, **kwargs: P.kwargs) -> R:
        first_tensor = next(value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        wide_args = [_widen(value) for value in args]
        wide_kwargs = {name: _widen(value) for name, value in kwargs.items()}
        with torch.autocast(first_tensor.device.type, enabled=False):
            return call(*wide_args, **wide_kwargs)

    return widened
