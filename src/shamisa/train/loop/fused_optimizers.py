"""torch's fused optimizers, which can skip an update on a flag that is on the device."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer


def enable_fused_step(optimizer: Optimizer) -> bool:
    """Select the fused CUDA implementation where the optimizer leaves that choice to torch.

    Returns:
        Whether :func:`step_unless` can be used with it.
    """
    groups = optimizer.param_groups
    if type(optimizer) not in (SGD, Adam, AdamW) or not all(map(_can_fuse_group, groups)):
        return False
    for group in groups:
        group["fused"] = True
    # Loading moves Adam's step counts to the device, where the fused kernel needs them.
    optimizer.load_state_dict(optimizer.state_dict())
    for group in groups:
        for parameter in group["params"]:
            state = optimizer.state[parameter]
            # After a skipped first step, torch would leave this buffer uninitialized.
            if group.get("momentum") and state.get("momentum_buffer") is None:
                state["momentum_buffer"] = torch.zeros_like(parameter)
            # A checkpoint's tensors are contiguous, but the kernel needs the parameter's memory format.
            for name in state.keys() - {"step"}:
                state[name] = torch.empty_like(parameter).copy_(state[name])
    return True


def step_unless(optimizer: Optimizer, skip: Tensor) -> None:
    """Step a fused optimizer. If the boolean scalar ``skip`` is true, its parameters and state do not change."""
    # This is the attribute through which torch.amp.GradScaler skips an update.
    vars(optimizer)["found_inf"] = skip.float()
    try:
        optimizer.step()
    finally:
        del vars(optimizer)["found_inf"]


def _can_fuse_group(group: dict[str, Any]) -> bool:
    # With dampening, SGD's first step differs from a step with a zero momentum buffer.
    if group["fused"] is False or group["foreach"] is not None or group["differentiable"] or group.get("dampening"):
        return False
    return all(parameter.is_cuda and parameter.is_floating_point() for parameter in group["params"])
