"""The one training loop. It knows nothing of any method."""

import contextlib
import logging
import os
import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from shamisa.models.files.saving import save_encoder
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.batch_norm import restore_batch_norm
from shamisa.runtime.collectives import broadcast_object, wait_for_processes
from shamisa.runtime.devices import choose_device
from shamisa.runtime.processes import is_sharding, rank, use_ranks
from shamisa.runtime.signals import StopRequests, TrainingInterrupted
from shamisa.runtime.threads import get_worker_count
from shamisa.train.loop.batch_sources import BatchOfStep, BatchSource, stream_of
from shamisa.train.loop.code_fingerprints import fingerprint_custom_code
from shamisa.train.loop.monitors import CollapseAlarm, Monitor, needs_encoder
from shamisa.train.loop.records import PendingRecord
from shamisa.train.loop.run_folder import RunFolder
from shamisa.train.loop.stored_settings import FINGERPRINTS, Settings, as_json
from shamisa.train.loop.updates import Updater

_SCHEDULE_SAMPLE_COUNT = 100

_log = logging.getLogger(__name__)


def run(
    objective: nn.Module,
    batches: BatchSource | BatchOfStep,
    out: str | os.PathLike[str],
    *,
    steps: int,
    optimizer: Optimizer,
    schedule: Callable[[int], float] | None = None,
    settings: Mapping[str, Any] | None = None,
    device: torch.device | str | None = None,
    checkpoint_every: int = 200,
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    compiled: bool = False,
    monitors: Sequence[Monitor] = (),
    distributed: bool = True,
) -> None:
    """Train ``objective`` in place, and write its log and checkpoint into ``out``. It also runs under ``torchrun``.

    On the CPU, one thread count gives the same weights, however often the run is stopped and resumed.

    Args:
        objective: Its ``forward(images, rows)`` gives a :class:`~shamisa.losses.Loss` or a scalar. If it has methods
            ``after_step`` and ``after_training``, they are called. Its ``encoder``, if a file can describe it, is
            written at the end. Otherwise the last checkpoint holds the final weights.
        batches: From :func:`build_batches`, or a function from the step, counted from 0, to ``(images, rows)``. Such
            a function gives the whole batch, with rows that are a tensor, ``Rows`` or None.
        out: The folder for the files of a :class:`RunFolder`.
        steps: How many updates the whole run makes.
        optimizer: Over some or all of the objective's parameters.
        schedule: Maps the step to a factor on the optimizer's rates.
        settings: JSON values that a resumed run must have in common with this one, beside the ``settings`` attributes
            of the objective and the batches. A ``seed`` among them seeds dropout and the like. Digests of the
            schedule and of user-defined code are compared too, unless ``fingerprints`` is None here.
        device: Where to train. By default it is a GPU, if there is one.
        checkpoint_every: The steps between checkpoints. The last step has one too.
        resume: Continue from the checkpoint in ``out``, if there is one. If no step is left, a warning is logged.
        overwrite: Replace an earlier run in ``out``.
        workers: Threads that prepare batches. By default there is one per core, up to 16.
        compiled: Run the encoders' backbones through ``torch.compile``, or all of an objective that has none.
        monitors: Each is called after every step, with its record and the encoder. See :data:`Monitor`.
        distributed: Under ``torchrun``, or in a process group that you initialized, train one model on all ranks,
            each of which must make this call. With False, this process trains alone.

    Raises:
        TrainingInterrupted: SIGTERM or Ctrl-C came, and a checkpoint was saved.
        ShamisaError: ``out`` is in use or holds a run with other settings or code, a step does not fit in memory,
            or a loss or a gradient is not finite.

    Example:
        >>> import tempfile
        >>> class Brightness(nn.Linear):
        ...     def forward(self, images, rows):
        ...         return (super().forward(images.mean((2, 3))) - rows).square().mean()
        >>> def batch(step):
        ...     return torch.ones(4, 3, 8, 8), torch.ones(4, 1)
        >>> objective = Brightness(3, 1)
        >>> optimizer = torch.optim.SGD(objective.parameters(), lr=0.1)
        >>> with tempfile.TemporaryDirectory() as out:
        ...     run(objective, batch, out, steps=10, optimizer=optimizer, device="cpu")
        ...     last = RunFolder(out).records()[-1]
        >>> last["step"], round(last["loss/total"], 3)
        (10, 0.0)
    """
    folder = RunFolder(out)
    encoder = _encoder_of(objective)
    settings = _all_settings(objective, batches, optimizer, steps, schedule, settings or {})
    device = choose_device(device)
    with (
        # A monitor or an objective that scores files stays local, unless the caller asked for sharding.
        use_ranks(device, distributed=distributed, sharding=is_sharding()),
        StopRequests() as stop,
        contextlib.ExitStack() as held,
    ):
        held.callback(restore_batch_norm, objective)
        is_leader = rank() == 0
        if is_leader:
            held.enter_context(folder.claim(resume=resume, overwrite=overwrite))
            _warn_if_unstorable(encoder)
            monitors = [CollapseAlarm(), *monitors]
        wait_for_processes()  # Another rank may still be reading or writing the files of the previous call.
        # User-defined code may read constants that differ between ranks, and the checkpoint has those of rank 0.
        settings = {**settings, FINGERPRINTS: broadcast_object(settings[FINGERPRINTS])}

        objective.to(device)
        steps_done = 0
        if resume:
            if folder.restore_finished(encoder, settings):
                _warn_no_step_run(folder, steps)
                objective.eval()
                return
            steps_done = folder.restore(objective, optimizer, settings)
        if steps_done >= steps:
            _warn_no_step_run(folder, steps)
        was_finished = steps_done == steps and folder.checkpoint_is_finished()

        pending_records: deque[PendingRecord] = deque()

        def publish_records(*, deferred_count: int) -> None:
            while len(pending_records) > deferred_count:
                record = pending_records.popleft().read()
                for monitor in monitors:
                    monitor(record, encoder)
                if is_leader:
                    folder.append(record)

        stream = stream_of(batches, range(steps_done, steps), device=device, workers=workers or get_worker_count())
        updater = Updater(objective, optimizer, schedule=schedule, seed=settings.get("seed", 0), compiled=compiled)
        with contextlib.closing(stream), contextlib.closing(updater):
            if is_leader:
                folder.begin(steps_done)
            for step, (images, rows) in enumerate(stream, steps_done):
                pending_records.append(updater(images, rows, step))
                steps_done = step + 1
                is_checkpoint_due = steps_done % checkpoint_every == 0 or steps_done == steps
                # Reading a record one step late keeps a GPU's queue full.
                can_defer = device.type == "cuda" and not needs_encoder(monitors, steps_done)
                publish_records(deferred_count=int(can_defer))
                signal = stop.received()
                if signal or is_checkpoint_due:
                    publish_records(deferred_count=0)
                    if is_leader:
                        folder.save_checkpoint(objective, optimizer, settings, steps_done)
                if signal:
                    wait_for_processes()  # No rank reports the checkpoint before it is saved.
                    raise TrainingInterrupted(signal, steps_done)

        if not was_finished:
            _finish(folder, objective, optimizer, settings, steps_done)
        objective.eval()


def _encoder_of(objective: nn.Module) -> Any:
    return getattr(objective, "encoder", objective)


def _all_settings(
    objective: nn.Module,
    batches: object,
    optimizer: Optimizer,
    steps: int,
    schedule: Callable[[int], float] | None,
    given: Settings,
) -> Settings:
    rates = [group["lr"] for group in optimizer.param_groups]
    settings = {"steps": steps, "optimizer": {"kind": optimizer, "rates": rates}}
    fingerprints = {
        "objective": fingerprint_custom_code(objective),
        "batches": fingerprint_custom_code(batches),
        "schedule": _fingerprint_schedule(schedule, steps),
    }
    for component in (objective, batches):
        component_settings = getattr(component, "settings", {})
        settings.update(component_settings)
        fingerprints.update(component_settings.get(FINGERPRINTS, {}))
    settings[FINGERPRINTS] = fingerprints
    settings.update(given)
    stored: Settings = as_json(settings)
    return stored


def _fingerprint_schedule(schedule: Callable[[int], float] | None, steps: int) -> str:
    """Return a digest of the factors at evenly spaced steps, rounded because libm differs between platforms."""
    sampled_steps = range(0, steps, max(1, steps // _SCHEDULE_SAMPLE_COUNT))
    factors = [f"{schedule(step) if schedule else 1:.6g}" for step in sampled_steps]
    return f"{zlib.crc32(' '.join(factors).encode()):08x}"


def _warn_no_step_run(folder: RunFolder, steps: int) -> None:
    if rank() == 0:
        _log.warning(
            "No step was run: the run in %s has already completed its %d steps, so its stored weights are used. "
            "Delete that directory or choose another one to train again.",
            folder.folder,
            steps,
        )


def _warn_if_unstorable(encoder: object) -> None:
    if isinstance(encoder, Encoder) and encoder.why_unstorable():
        _log.warning("The weights will be in the checkpoint alone, because %s", encoder.why_unstorable())


def _finish(folder: RunFolder, objective: nn.Module, optimizer: Optimizer, settings: Settings, steps_done: int) -> None:
    """Let the objective settle its weights, and store the result."""
    wait_for_processes()  # Others may still be reading the checkpoint that is about to be replaced.
    after_training = getattr(objective, "after_training", None)
    if after_training:
        after_training()
    objective.eval()

    encoder = _encoder_of(objective)
    if rank() == 0:
        if isinstance(encoder, Encoder) and not encoder.why_unstorable():
            save_encoder(encoder, folder.encoder, provenance={"settings": settings})
        elif after_training:
            folder.save_checkpoint(objective, optimizer, settings, steps_done, finished=True)
    wait_for_processes()  # No process returns before the files are there.
