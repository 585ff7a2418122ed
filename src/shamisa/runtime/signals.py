"""Finishing the step in hand when asked to stop."""

import signal
import threading
from types import FrameType
from typing import Any

from shamisa.runtime.collectives import highest_of_processes
from shamisa.runtime.processes import world_size


class TrainingInterrupted(BaseException):
    """A signal ended the run, after its checkpoint was saved.

    Like ``KeyboardInterrupt``, it passes through ``except Exception``.

    Args:
        signal_number: SIGTERM's or SIGINT's.
        steps_done: How many steps the checkpoint holds.

    Attributes:
        signal_number: The argument. A command that is stopped exits with 128 more than this.

    Example:
        >>> print(TrainingInterrupted(signal.SIGTERM, steps_done=3))
        Stopped after step 3. The checkpoint is saved: add `resume=True` to go on.
    """

    def __init__(self, signal_number: int, steps_done: int) -> None:
        super().__init__(f"Stopped after step {steps_done}. The checkpoint is saved: add `resume=True` to go on.")
        self.signal_number = signal_number


class StopRequests:
    """Holds back SIGTERM and Ctrl-C until the loop asks. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self._received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequests":
        # No other thread may set a handler.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # torchrun passes on the terminal's Ctrl-C, so its workers get each one twice.
        if self._received and number == signal.SIGINT and world_size() == 1:
            raise KeyboardInterrupt
        self._received = number

    def received(self) -> int:
        """The signal that any process has had, or 0. All processes must ask at the same step."""
        return highest_of_processes(self._received)
