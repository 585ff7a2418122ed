"""Batch statistics that span all processes."""

import torch
from torch import Tensor, nn

from shamisa.errors import ShamisaError
from shamisa.runtime.collectives import sum_over_processes


def _copy_state(source: nn.Module, target: nn.Module) -> None:
    """Give ``target`` the mode of ``source`` and the same tensor objects, so that an optimizer still updates them."""
    target.training = source.training
    for name, tensor in (*source.named_parameters(recurse=False), *source.named_buffers(recurse=False)):
        setattr(target, name, tensor)


def _take_over(shared: nn.BatchNorm2d | nn.SyncBatchNorm, local: nn.BatchNorm2d) -> None:
    _copy_state(local, shared)
    # timm's normalisation layers carry their activation, which torch's own conversion would drop.
    shared.act = getattr(local, "act", nn.Identity())
    # Not registered as a submodule, which would add its tensors to the state_dict a second time.
    vars(shared)["original_layer"] = local


class GpuBatchNorm(nn.SyncBatchNorm):
    """torch's batch normalisation over all processes, which keeps less for the backward pass than ours."""

    act: nn.Module

    def __init__(self, local: nn.BatchNorm2d) -> None:
        super().__init__(local.num_features, local.eps, local.momentum, local.affine, local.track_running_stats)
        _take_over(self, local)

    def forward(self, x: Tensor) -> Tensor:
        normalized: Tensor = self.act(super().forward(x))
        return normalized


class CpuBatchNorm(nn.BatchNorm2d):
    """Batch normalisation over all processes on the CPU, where torch's does not run."""

    act: nn.Module

    def __init__(self, local: nn.BatchNorm2d) -> None:
        super().__init__(local.num_features, local.eps, local.momentum, local.affine, local.track_running_stats)
        _take_over(self, local)

    def forward(self, x: Tensor) -> Tensor:
        normalized = self._normalize(x) if self.training else super().forward(x)
        activated: Tensor = self.act(normalized)
        return activated

    def _normalize(self, x: Tensor) -> Tensor:
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        count, mean, variance = _statistics_of_all(wide)
        self._track(mean.detach().to(wide.dtype), (variance * count / (count - 1)).detach().to(wide.dtype))
        scale: Tensor = (variance + self.eps).rsqrt().to(wide.dtype)[:, None, None]
        centred = wide - mean.to(wide.dtype)[:, None, None]
        if not self.affine:
            return (centred * scale).to(x.dtype)
        return torch.addcmul(self.bias[:, None, None], centred, self.weight[:, None, None] * scale).to(x.dtype)

    def _track(self, mean: Tensor, unbiased_variance: Tensor) -> None:
        if self.running_mean is None or self.running_var is None or self.num_batches_tracked is None:
            return
        self.num_batches_tracked += 1
        momentum = self.momentum
        if momentum is None:  # torch's way to ask for the plain average of all batches.
            momentum = 1 / int(self.num_batches_tracked)
        self.running_mean.lerp_(mean, momentum)
        self.running_var.lerp_(unbiased_variance, momentum)


def _statistics_of_all(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's count, mean and variance over every process's ``(n, C, H, W)``, each float64 ``(C,)``."""
    own_variance, own_mean = torch.var_mean(x, (0, 2, 3), correction=0)
    own_variance = own_variance.double()
    own_mean = own_mean.double()
    own_count = x.numel() // x.shape[1]
    own_sums = torch.stack([torch.ones_like(own_mean), own_mean, own_variance + own_mean * own_mean]) * own_count
    count, total, squares = sum_over_processes(own_sums)
    mean = total / count
    return count, mean, squares / count - mean * mean


def share_batch_statistics(module: nn.Module, device: torch.device) -> None:
    """Replace every 2-D batch normalisation in place. Parameters and their names stay."""
    shared_norm = CpuBatchNorm if device.type == "cpu" else GpuBatchNorm
    for name, child in module.named_children():
        if not isinstance(child, nn.BatchNorm2d):
            share_batch_statistics(child, device)
            continue
        if type(child).forward is not nn.BatchNorm2d.forward and not hasattr(child, "act"):
            raise ShamisaError(
                f"several processes replace each BatchNorm2d, which would drop the forward of {type(child).__name__}; "
                "derive it from nn.Module, with a BatchNorm2d inside"
            )
        setattr(module, name, shared_norm(child))


def restore_batch_norm(module: nn.Module) -> None:
    """Undo :func:`share_batch_statistics` in place. The original layers get the current tensors and mode."""
    for name, child in module.named_children():
        if not isinstance(child, CpuBatchNorm | GpuBatchNorm):
            restore_batch_norm(child)
            continue
        original_layer = vars(child)["original_layer"]
        _copy_state(child, original_layer)
        setattr(module, name, original_layer)
