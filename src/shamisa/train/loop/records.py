"""A step's logged values, which stay on the device until they are needed."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.runtime.collectives import sum_over_processes
from shamisa.runtime.processes import world_size
from shamisa.train.loop.checks import Check, raise_first_failure

Record = dict[str, float]
"""One step's line of the log: its values by name."""


class PendingRecord:
    """Averages a step's scalars over the ranks, and copies them to the host without waiting for the device.

    Args:
        header: The values that are already on the host, including ``step``.
        required: Scalars that must be finite.
        measures: Further scalars.
        checks: The step's postponed checks.

    Attributes:
        has_failed: A boolean scalar on the device: whether :meth:`read` will raise. All ranks have the same value.
    """

    def __init__(
        self, header: Record, required: Mapping[str, Tensor], measures: Mapping[str, Tensor], checks: Sequence[Check]
    ) -> None:
        logged = {**required, **measures}
        self._header = header
        self._names = list(logged)
        self._required_names = list(required)
        self._checks = checks
        scalars = [*logged.values(), *(check.failed for check in checks)]
        values = torch.stack([scalar.detach().float() for scalar in scalars])
        if world_size() > 1:
            values = sum_over_processes(values) / world_size()
        self.has_failed = ~values[: len(required)].isfinite().all() | values[len(logged) :].any()
        self._values = values.to("cpu", non_blocking=values.is_cuda)
        self._copy_event = torch.cuda.current_stream(values.device).record_event() if values.is_cuda else None

    def read(self) -> Record:
        """Wait for this step, but not for later ones, and return its record.

        Raises:
            ShamisaError: A check failed, or a required value is not finite.
        """
        if self._copy_event is not None:
            self._copy_event.synchronize()
        values = self._values.tolist()
        raise_first_failure(self._checks, values[len(self._names) :])
        record = self._header | dict(zip(self._names, values, strict=False))
        non_finite = [name for name in self._required_names if not math.isfinite(record[name])]
        if non_finite:
            raise ShamisaError(f"not finite at step {record['step']}: {', '.join(non_finite)}; try a lower rate")
        return record
