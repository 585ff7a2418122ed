"""The paths that a command is given, as arguments and on standard input."""

import codecs
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from shamisa.errors import ShamisaError

STANDARD_INPUT = Path("-")

_BYTES_AT_ONCE = 2**16


def arrivals_of_paths(arguments: Iterable[Path], *, null: bool) -> Iterator[list[Path]]:
    """Yield the paths in order, in lists of those that are at hand.

    Asking for the next list may wait for standard input, so a caller finishes each list first.
    """
    for is_input, paths in itertools.groupby(arguments, key=lambda path: path == STANDARD_INPUT):
        if is_input:
            yield from _arrivals_on_standard_input(null)
        else:
            yield list(paths)


def _arrivals_on_standard_input(null: bool) -> Iterator[list[Path]]:
    separator = b"\0" if null else b"\n"
    unfinished = b""
    # read1 gives whatever has arrived, and waits only if nothing has.
    while chunk := sys.stdin.buffer.read1(_BYTES_AT_ONCE):  # type: ignore[union-attr]
        if not null and b"\0" in chunk:
            raise ShamisaError("the paths on standard input are separated by NUL; add -0")
        *names, unfinished = (unfinished + chunk).split(separator)
        yield _as_paths(names, null)
    yield _as_paths([unfinished], null)


def _as_paths(names: list[bytes], null: bool) -> list[Path]:
    if not null:  # A list that an editor on Windows saved.
        names = [name.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for name in names]
    return [Path(os.fsdecode(name)) for name in names if name]
