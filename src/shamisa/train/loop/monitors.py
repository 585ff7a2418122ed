"""Things that watch a run without changing it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from torch import nn

from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import import_extra
from shamisa.eval.extraction import Extractor
from shamisa.eval.protocols import evaluate
from shamisa.eval.splits import checked_splits
from shamisa.models.features import build_features
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.processes import rank
from shamisa.train.loop.records import Record

Monitor = Callable[[Record, Any], None]
"""A function that :func:`run` calls after each step, in every process.

It is given the step's record, to which it may add, and the objective's ``encoder``, or else the objective.

On a GPU, calling it at once makes the host wait for every step. A monitor avoids that with a method
``needs_encoder(step)``: for the steps where it returns False, the call comes after the next step has been launched.
"""

# Features are collapsing once their spread is down to this share of its highest, or to nothing, or their rank is.
_COLLAPSED_SHARE = 1 / 3
_NO_SPREAD = 1e-6
_COLLAPSED_RANK = 1.2

_log = logging.getLogger(__name__)


@runtime_checkable
class _DeferrableMonitor(Protocol):
    def needs_encoder(self, step: int) -> bool: ...


def needs_encoder(monitors: Sequence[Monitor], step: int) -> bool:
    """Return whether any of ``monitors`` may use the weights as they are after ``step``, counted from 1."""
    return any(not isinstance(monitor, _DeferrableMonitor) or monitor.needs_encoder(step) for monitor in monitors)


class CollapseAlarm:
    """Warns once if a logged h or z loses most of the spread that it had, or shrinks to about one dimension."""

    def __init__(self) -> None:
        self._widest = {"h": 0.0, "z": 0.0}

    def __call__(self, record: Record, encoder: Encoder) -> None:
        for name in list(self._widest):
            if f"{name}/spread" in record and f"{name}/rank" in record:
                self._watch(name, record)

    def needs_encoder(self, step: int) -> bool:
        return False

    def _watch(self, name: str, record: Record) -> None:
        spread = record[f"{name}/spread"]
        effective_rank = record[f"{name}/rank"]
        widest = self._widest[name]
        self._widest[name] = max(widest, spread)
        if spread <= max(_COLLAPSED_SHARE * widest, _NO_SPREAD) or effective_rank < _COLLAPSED_RANK:
            del self._widest[name]
            _log.warning(
                "The features %s are collapsing at step %d: spread %.2g (it was %.2g), rank %.1f. "
                "Try a lower rate, or detach whatever rewards features for being alike.",
                name,
                record["step"],
                spread,
                widest,
                effective_rank,
            )


class Validation:
    r"""A monitor that adds ``validation/srcc``, in [-1, 1], to the log. Test parts of the splits play no role in it.

    Args:
        rated: The set on which ridge heads are fitted to the encoder's features, as :func:`~shamisa.eval.evaluate`
            does.
        every: The steps between validations.
        steps: The run's last step, which is validated too.

    Raises:
        ShamisaError: The set cannot be split, or has unreadable images. That shows before any training.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> from shamisa.data import load_rated
        >>> record = {"step": 200}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lines = ["image,mos"]
        ...     for grey in range(0, 200, 5):
        ...         Image.new("RGB", (32, 32), (grey, grey, grey)).save(Path(folder, f"{grey}.png"))
        ...         lines.append(f"{grey}.png,{1 + grey / 50}")
        ...     _ = Path(folder, "ratings.csv").write_text("\n".join(lines))
        ...     validation = Validation(load_rated(Path(folder, "ratings.csv")), every=200, steps=800)
        ...     validation(record, Encoder(nn.Conv2d(3, 4, 16, stride=16)))
        >>> round(record["validation/srcc"], 1)
        1.0
    """

    def __init__(self, rated: RatedSet, *, every: int, steps: int) -> None:
        checked_splits(rated)
        Extractor(nn.Identity()).check(rated.paths)
        self.rated = rated
        self.every = every
        self.steps = steps

    def __call__(self, record: Record, encoder: Encoder) -> None:
        """Add the SRCC of ``encoder`` to ``record``, if its step is due."""
        if self.needs_encoder(int(record["step"])):
            features = Extractor(build_features(encoder))(self.rated.paths)
            record["validation/srcc"] = evaluate(features, self.rated).validation_srcc

    def needs_encoder(self, step: int) -> bool:
        """Return whether a validation is due after ``step``, counted from 1."""
        return step % self.every == 0 or step == self.steps


class TensorBoard:
    """A monitor that writes every value of each record for TensorBoard. List it after those that add values.

    Args:
        folder: Where the event files go.

    Raises:
        ShamisaError: The ``tensorboard`` extra is not installed.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ...     TensorBoard(Path(folder))({"step": 1, "loss/total": 0.5}, Encoder(nn.Conv2d(3, 4, 3)))
        ...     len(list(Path(folder).glob("events.*")))
        1
    """

    def __init__(self, folder: Path) -> None:
        import_extra("tensorboard", extra="tensorboard")
        self.folder = folder
        self._writer: Any = None

    def __call__(self, record: Record, encoder: Encoder) -> None:
        """Write ``record``, in the first process only."""
        from torch.utils.tensorboard import SummaryWriter

        if rank() != 0:
            return
        if self._writer is None:
            # Purging hides what an interrupted run logged after its checkpoint.
            self._writer = SummaryWriter(str(self.folder), purge_step=int(record["step"]))
        for name, value in record.items():
            self._writer.add_scalar(name, value, record["step"])
        self._writer.flush()

    def needs_encoder(self, step: int) -> bool:
        """Return False, because only the record is written."""
        return False
