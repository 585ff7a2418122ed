"""A run's folder: its encoder, its checkpoint and its log."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock
from torch import Tensor, nn
from torch.optim import Optimizer

from shamisa.errors import ShamisaError
from shamisa.models.files.container import read_file, write_file
from shamisa.runtime.atomic import atomic_write
from shamisa.runtime.processes import rank
from shamisa.train.loop.checkpoints import pack, read_same_run, unpack
from shamisa.train.loop.records import Record
from shamisa.train.loop.stored_settings import Settings

# What a kill leaves of a file that was being written.
_UNFINISHED_FILE = re.compile(r"\.[0-9a-f]+\.partial")
_LINE_START = b'{"step": '

_log = logging.getLogger(__name__)


class RunFolder:
    """The files that :func:`run` writes. They are replaced whole, so a kill or a full disk leaves the last good ones.

    Args:
        folder: The run's ``out``. It need not exist yet.

    Attributes:
        folder: That folder.
        encoder: The path of the trained encoder, which is written at the end.
        checkpoint: The path of the latest checkpoint.
        log: The path of the log, which has a line of JSON for each step.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as out:
        ...     RunFolder(out).append({"step": 1, "loss/total": 0.5})
        ...     RunFolder(out).records()
        [{'step': 1, 'loss/total': 0.5}]
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.encoder = self.folder / "encoder.safetensors"
        self.checkpoint = self.folder / "checkpoint.safetensors"
        self.log = self.folder / "log.jsonl"

    @contextlib.contextmanager
    def claim(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Make the folder, and hold it against other runs for the length of a ``with`` block.

        Args:
            resume: Whether an earlier run's files may be there, to go on from.
            overwrite: Whether any files of these names may be there, to be replaced.

        Raises:
            ShamisaError: Another run holds the folder, or files would be replaced unasked.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.folder / "shamisa.lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise ShamisaError(f"another run is writing to {self.folder}; choose another folder") from error
        with held:
            holds_a_run = self.encoder.exists() or self.checkpoint.exists()
            if holds_a_run and not (resume or overwrite):
                raise ShamisaError(
                    f"{self.folder} holds an earlier run; add `resume=True` or `overwrite=True`, or choose another"
                )
            if not overwrite and self.log.exists() and not _is_a_runs_log(self.log.read_bytes()):
                raise ShamisaError(f"{self.log} is not a run's log; add `overwrite=True` to replace it, or move it")
            yield

    def stored_settings(self) -> Settings:
        """Return the settings of the run that is here, as nested tables. They are empty if there is none."""
        for path in (self.checkpoint, self.encoder):
            if path.exists():
                settings: Settings = read_file(path).provenance.get("settings", {})
                return settings
        return {}

    def restore_finished(self, encoder: nn.Module, settings: Settings) -> bool:
        """Load the encoder of a finished run whose checkpoint is gone.

        Args:
            encoder: Gets the stored weights.
            settings: Must be those that the run stored.

        Returns:
            Whether this is such a run. If not, nothing was loaded.

        Raises:
            ShamisaError: The settings differ.
        """
        if self.checkpoint.exists() or not self.encoder.exists():
            return False
        encoder.load_state_dict(read_same_run(self.encoder, settings).tensors)
        return True

    def restore(self, objective: nn.Module, optimizer: Optimizer, settings: Settings) -> int:
        """Load the checkpoint, or warn that there is none.

        Args:
            objective: Gets the stored weights.
            optimizer: Gets its stored state.
            settings: Must be those that the run stored.

        Returns:
            The number of steps that are done.

        Raises:
            ShamisaError: The settings differ, or the objective has other weights.
        """
        if not self.checkpoint.exists():
            if rank() == 0:
                _log.warning("%s holds no checkpoint, so the run starts from its first step", self.folder)
            return 0
        stored = read_same_run(self.checkpoint, settings)
        unpack(stored, objective, optimizer)
        return int(stored.description["steps_done"])

    def checkpoint_is_finished(self) -> bool:
        """Return whether there is a checkpoint that was saved after the objective's ``after_training``."""
        return self.checkpoint.exists() and read_file(self.checkpoint).description.get("finished", False)

    def checkpoint_weights(self, part: str) -> dict[str, Tensor]:
        """Read the saved state of one of the objective's modules.

        Args:
            part: Its attribute's name, such as ``relations`` or ``encoder.backbone``.

        Returns:
            What that module's ``load_state_dict`` takes.
        """
        return read_file(self.checkpoint).section(f"objective.{part}.")

    def begin(self, steps_done: int) -> None:
        """Drop what the steps after ``steps_done`` left behind. With 0, that is the whole log and the checkpoint."""
        for path in list(self.folder.iterdir()):
            if _UNFINISHED_FILE.fullmatch(path.name):
                path.unlink(missing_ok=True)
        if steps_done == 0:
            self.checkpoint.unlink(missing_ok=True)
            kept = []
        else:
            kept = self.records()[:steps_done]
        with atomic_write(self.log) as stream:
            stream.writelines(_as_line(record).encode() for record in kept)

    def records(self) -> list[Record]:
        """Return the log, as each step's values by name. A last line that a kill cut short is left out."""
        if not self.log.exists():
            return []
        *whole_lines, _cut_short = self.log.read_text().split("\n")
        return [json.loads(line) for line in whole_lines]

    def append(self, record: Record) -> None:
        """Add ``record``, one step's values by name, to the log."""
        with self.log.open("a") as stream:
            stream.write(_as_line(record))

    def save_checkpoint(
        self, objective: nn.Module, optimizer: Optimizer, settings: Settings, steps_done: int, *, finished: bool = False
    ) -> None:
        """Replace the checkpoint, and delete any encoder of an earlier run.

        Args:
            objective: Its ``state_dict`` is stored.
            optimizer: Its state is stored, but not its rates.
            settings: JSON values that a resumed run must have too.
            steps_done: Where a resumed run goes on.
            finished: Whether the objective's ``after_training`` has been called.
        """
        write_file(self.checkpoint, pack(objective, optimizer, settings, steps_done, finished=finished))
        # An overwritten run's encoder would now pass for this run's.
        self.encoder.unlink(missing_ok=True)


def _as_line(record: Record) -> str:
    return json.dumps(record) + "\n"


def _is_a_runs_log(content: bytes) -> bool:
    """Whether each line is the record of the next step, apart from a last one that a kill may have cut short."""
    *whole_lines, last = content.split(b"\n")
    for step, line in enumerate(whole_lines, 1):
        if not line.startswith(_LINE_START + b'%d, "rate": ' % step) or b'"gradient_norm": ' not in line:
            return False
    is_a_json_file = not whole_lines and last.endswith(b"}")
    return _LINE_START.startswith(last[: len(_LINE_START)]) and not is_a_json_file
