"""Checks on values that lie on the device, which the loop reads together with its log."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor

from shamisa.errors import ShamisaError


class Check(NamedTuple):
    """A boolean scalar that is true if something is wrong, and what to say then."""

    failed: Tensor
    message: str


_postponed: ContextVar[list[Check] | None] = ContextVar("postponed_checks", default=None)


def enforce(checks: Sequence[Check]) -> None:
    """Raise the message of the first check that failed. That reads the device once, unless checks are postponed."""
    postponed = _postponed.get()
    if postponed is not None:
        postponed.extend(checks)
        return
    failed = torch.stack([check.failed for check in checks])
    if not failed.is_meta and failed.any():
        raise_first_failure(checks, [bool(each) for each in failed])


@contextlib.contextmanager
def postponing_checks() -> Iterator[list[Check]]:
    """Collect what :func:`enforce` is given. The caller must read them, and call :func:`raise_first_failure`."""
    postponed: list[Check] = []
    token = _postponed.set(postponed)
    try:
        yield postponed
    finally:
        _postponed.reset(token)


def raise_first_failure(checks: Sequence[Check], outcomes: Sequence[float]) -> None:
    """``outcomes`` has each check's ``failed``, as it was read from the device."""
    for check, failed in zip(checks, outcomes, strict=True):
        if failed:
            raise ShamisaError(check.message)
