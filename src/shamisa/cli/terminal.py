"""Messages and progress, all on standard error, so that standard output holds only results."""

import contextlib
import logging
import os
import re
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self

from typer import Exit

if TYPE_CHECKING:
    from rich.progress import Progress


# Control characters, lone surrogates, and line and paragraph separators.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_OVERRIDES = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_SECONDS_BETWEEN_LINES = 30
# A shell's exit status for a command that a signal ended is this much more than the signal's number.
_SIGNAL_STATUS = 128
_OUR_TERMS = {
    **{f"{role}_column": f"--{role}-column" for role in ("image", "score", "reference", "std")},
    **{name: f"--{name}" for name in ("sheet", "images", "direction", "photos")},
    "resume=True": "--resume",
    "overwrite=True": "--overwrite",
    "fit_scorer": "shamisa fit DATA --encoder SOURCE --out MODEL",
    "fit_scorer(photos=...)": "fit --label-free",
    "learn_pairwise": "--method pairwise",
    "load_encoder": "--encoder",
}


def is_leader() -> bool:
    """Say whether this process writes the results. Under ``torchrun``, only the first does."""
    return os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return "".join(map(_printable_letter, str(text)))


def _printable_letter(letter: str) -> str:
    if unicodedata.category(letter) in _UNPRINTABLE_CATEGORIES or letter in _DIRECTION_OVERRIDES:
        return letter.encode("unicode_escape").decode()
    return letter


def tell(message: object) -> None:
    """Print a line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def in_our_terms(message: object) -> str:
    """Turn the arguments and functions that the library names into options and commands."""
    return re.sub("`([^`]+)`", lambda found: _OUR_TERMS.get(found[1], found[0]), str(message))


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """End the command with a message and the signal's status, if a signal ends a training run."""
    from shamisa.runtime.signals import TrainingInterrupted

    try:
        yield
    except TrainingInterrupted as stop:
        tell(in_our_terms(stop))
        raise Exit(_SIGNAL_STATUS + stop.signal_number) from None


class Failures:
    """Reports and counts the errors that do not end a command, but make its exit status 1."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, error: object) -> None:
        """Tell of one more."""
        self.count += 1
        if is_leader():
            tell(f"error: {error}")


class WarningPrinter(logging.Handler):
    """Shows the library's warnings in the command line's terms."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one."""
        tell(f"warning: {in_our_terms(record.getMessage())}")


class ProgressBar:
    """A bar with the time left on a terminal. In a log file, it is a line every half minute."""

    def __init__(self, description: str, total: int) -> None:
        self._description = description
        self.total = total
        self._bar: Progress | None = None
        # A resumed run starts part of the way, so the pace is measured from the first update.
        self._first_update: tuple[float, int] | None = None
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if is_leader() and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._bar.add_task(self._description, total=self.total)
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, done: int, note: str = "") -> None:
        """Show that ``done`` steps are finished."""
        text = f"{self._description} {done}/{self.total}{note}"
        if self._bar:
            self._bar.update(self._task, completed=done, description=text)
            return
        now = time.monotonic()
        if self._first_update is None:
            self._first_update = (now, done)
        start, done_at_start = self._first_update
        if is_leader() and done > done_at_start and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            seconds_per_step = (now - start) / (done - done_at_start)
            tell(f"{text}, {seconds_per_step * (self.total - done) / 60:.1f} min left")


def track[T](steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the steps of a long loop, and show their progress."""
    with ProgressBar(description, total) as bar:
        for done, step in enumerate(steps, 1):
            bar.update(done)
            yield step
