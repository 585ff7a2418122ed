"""How a long loop lets its caller show progress."""

from collections.abc import Callable, Iterable
from typing import Any

# It takes a loop's steps, their number and a description, and yields the same steps.
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]


def untracked(steps: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    """Show no progress."""
    return steps
