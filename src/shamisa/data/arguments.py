"""Taking a caller's argument as it is, or refusing it with the reason."""

import numbers
import os
from pathlib import Path

from shamisa.errors import ShamisaError

AnyPath = str | os.PathLike[str]
"""A path as a string, a ``Path`` or any other ``os.PathLike``."""


def as_path(value: AnyPath, argument: str) -> Path:
    """``value`` as a ``Path``. A refusal names ``argument``."""
    if isinstance(value, Path):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ShamisaError(f"`{argument}`: a path is a str or a PathLike, not {type(value).__name__}")
    return Path(os.fsdecode(value))


def path_text(path: AnyPath) -> str:
    """A path as a message gives it. Not every ``os.PathLike`` prints as its path."""
    return os.fsdecode(path) if isinstance(path, os.PathLike) else str(path)


def check_whole_number(value: object, argument: str, *, least: int) -> None:
    """Refuse whatever is not a whole number of at least ``least``."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ShamisaError(f"`{argument}` must be a whole number of at least {least}, not {value!r}")
