"""One update of the weights."""

import contextlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from shamisa.errors import ShamisaError
from shamisa.losses import Loss
from shamisa.models.networks.encoder import Encoder
from shamisa.runtime.batch_norm import share_batch_statistics
from shamisa.runtime.devices import available_bytes, mixed_precision, needs_loss_scaling
from shamisa.runtime.processes import get_group, rank, world_size
from shamisa.train.loop.checks import postponing_checks
from shamisa.train.loop.fused_optimizers import enable_fused_step, step_unless
from shamisa.train.loop.memory import fit_in_memory
from shamisa.train.loop.records import PendingRecord

# Each parameter, its gradient and Adam's two moments.
_COPIES_OF_A_PARAMETER = 4
# A resumed run starts from this scale again. torch's default of 2**16 would skip more steps each time.
_INITIAL_LOSS_SCALE = 2.0**10


class _Logged(nn.Module):
    """An objective's result as plain tensors, in which DistributedDataParallel can trace the parameters in use."""

    def __init__(self, objective: nn.Module) -> None:
        super().__init__()
        self.objective = objective

    def forward(self, images: Tensor, rows: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The loss's terms with their total, and its measures, by their names in the log."""
        loss = self.objective(images, rows)
        if isinstance(loss, Tensor) and loss.ndim == 0:
            return {"loss/total": loss}, {}
        if not isinstance(loss, Loss):
            given = getattr(loss, "shape", type(loss))
            raise ShamisaError(f"an objective gives a Loss or a scalar tensor, not {given}")
        terms = {f"loss/{name}": term.detach() for name, term in loss.terms.items()}
        terms["loss/total"] = loss.total
        measures = {name: value.detach() for name, value in loss.measures.items()}
        return terms, measures


class Updater:
    """Steps an optimizer, in concert with the other processes if there are any. See :func:`run` for the arguments."""

    def __init__(
        self,
        objective: nn.Module,
        optimizer: Optimizer,
        *,
        schedule: Callable[[int], float] | None = None,
        seed: Any = 0,
        compiled: bool = False,
    ) -> None:
        saved = set(objective.parameters())
        if not all(saved.issuperset(group["params"]) for group in optimizer.param_groups):
            raise ShamisaError("the optimizer has parameters that the objective lacks, which no checkpoint would hold")
        self.objective = objective.train()
        self.optimizer = optimizer
        self.schedule = schedule
        self._seed = _as_number(seed)
        self._compiled = compiled
        self._rates = [group["lr"] for group in optimizer.param_groups]
        self._encoders = [module for module in objective.modules() if isinstance(module, Encoder)]
        for encoder in self._encoders:
            encoder.to(memory_format=torch.channels_last)
        self._parameters = list(objective.parameters())
        device = self._parameters[0].device
        self._scaler = torch.amp.GradScaler(device.type, _INITIAL_LOSS_SCALE, enabled=needs_loss_scaling(device))
        self._is_fused = enable_fused_step(optimizer)
        self._has_failed = torch.zeros((), dtype=torch.bool, device=device)
        # The first batch decides these.
        self._model: nn.Module | None = None
        self._recomputes = False

    def __call__(self, images: Tensor, rows: Any, step: int) -> PendingRecord:
        """Update the weights, and return the log's values.

        If the loss is not finite or a check fails, neither this call nor a later one changes a weight. With a fused
        optimizer, the device decides that, and reading the record raises. Otherwise this call raises.
        """
        for parameter in self._parameters:
            parameter.grad = None
        if self._model is None:
            with self._seeded(step, images.device):
                self._model = self._prepare(images)
        with self._seeded(step, images.device):
            with mixed_precision(images.device, allow_float16=True), postponing_checks() as checks:
                terms, measures = self._model(images, rows)
            self._backward(self._scaler.scale(terms["loss/total"]))

        if self.schedule:
            self._scale_rates(self.schedule(step))
        gradient_norm, scaling_measures = self._unscale_gradients()
        header = {"step": step + 1, "rate": float(self.optimizer.param_groups[0]["lr"])}
        record = PendingRecord(header, terms | {"gradient_norm": gradient_norm}, measures | scaling_measures, checks)
        self._step_optimizer(record, scaling_measures.get("overflow"))
        after_step = getattr(self.objective, "after_step", None)
        if after_step:
            after_step()
        return record

    def _unscale_gradients(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the gradient norm, and in float16 also ``loss_scale`` and ``overflow``, the flag that skips a step."""
        if not self._scaler.is_enabled():
            return _compute_gradient_norm(self._parameters), {}
        self._scaler.unscale_(self.optimizer)
        norm = _compute_gradient_norm(each for group in self.optimizer.param_groups for each in group["params"])
        loss_scale = self._scaler.scale(torch.ones_like(norm))
        self._scaler.update()
        # A gradient that is not finite even without scaling is an error.
        overflow = ~norm.isfinite() & (loss_scale > 1)
        return norm.masked_fill(overflow, 0), {"loss_scale": loss_scale, "overflow": overflow}

    def _step_optimizer(self, record: PendingRecord, overflow: Tensor | None) -> None:
        if self._is_fused:
            # The next step is launched before this one's record is read, so a failure must block that step too.
            self._has_failed = record.has_failed | self._has_failed
            step_unless(self.optimizer, self._has_failed if overflow is None else self._has_failed | overflow)
            return
        record.read()
        if overflow is None or not overflow:
            self.optimizer.step()

    def close(self) -> None:
        """Give the optimizer its rates back, so that a run that goes on with it starts from the same ones."""
        self._scale_rates(1)
        # As the process group's last owner, the wrapper would wait for its threads while holding the GIL, for ever.
        self._model = None

    def _prepare(self, images: Tensor) -> nn.Module:
        if world_size() > 1:  # First, because it changes how much memory a step needs.
            share_batch_statistics(self.objective, images.device)
        state = _COPIES_OF_A_PARAMETER * sum(parameter.nbytes for parameter in self.objective.parameters())
        learning = [encoder for encoder in self._encoders if _learns(encoder.backbone)]
        self._recomputes = fit_in_memory(learning, images, state=state, available=available_bytes(images.device))
        if self._compiled:
            self._compile()
        if world_size() == 1:
            return _Logged(self.objective)
        # Looking for unused parameters costs time, and warns where there are none.
        may_leave_some_out = not getattr(self.objective, "uses_every_parameter", False)
        return DistributedDataParallel(
            _Logged(self.objective), process_group=get_group(images.device), find_unused_parameters=may_leave_some_out
        )

    def _compile(self) -> None:
        if not self._encoders:
            self.objective.compile()
        for encoder in self._encoders:
            encoder.backbone.compile()

    def _scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor

    @contextlib.contextmanager
    def _seeded(self, step: int, device: torch.device) -> Iterator[None]:
        """Dropout draws from the global generator, which must not depend on where a run was resumed."""
        seed = hash((self._seed, step, rank()))
        gpus = [device] if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(seed)
            yield

    def _backward(self, total: Tensor) -> None:
        if not self._recomputes:
            total.backward()
            return
        # Recomputing activations would count the batch twice in the running statistics.
        kept = [(buffer, buffer.clone()) for buffer in self.objective.buffers()]
        total.backward()
        for buffer, before in kept:
            buffer.copy_(before)


def _learns(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def _as_number(seed: Any) -> float:
    """Any JSON value as a number, because only a number has the same hash in every process."""
    if isinstance(seed, int | float):
        return seed
    return zlib.crc32(json.dumps(seed).encode())


def _compute_gradient_norm(parameters: Iterable[Tensor]) -> Tensor:
    return nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
