"""Choosing a device, and what it offers."""

import logging
import os
from pathlib import Path

import torch

from shamisa.errors import ShamisaError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# The text of cudaErrorNoKernelImageForDevice.
_NO_KERNELS_MESSAGE = "no kernel image is available"

_log = logging.getLogger(__name__)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Return the named device, or by default a CUDA GPU if there is one.

    If this build of torch has no kernels for that GPU, the default is the CPU, with a warning.

    Args:
        name: Such as ``cpu``, ``cuda:1`` or the untested ``mps``. Under ``torchrun``, ``cuda`` is this rank's GPU.

    Raises:
        ShamisaError: The device cannot be used.

    Example:
        >>> choose_device("cpu")
        device(type='cpu')
    """
    requested = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(requested)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        # torch may continue with a thousand characters about its dispatcher.
        cause = str(error).splitlines()[0].partition(". ")[0]
        if name or _NO_KERNELS_MESSAGE not in cause:
            raise ShamisaError(f"the device {requested} cannot be used: {cause}; try cpu") from error
        _log.warning("Using the CPU, because torch %s has no kernels for this GPU.", torch.__version__)
        return torch.device("cpu")
    return device


def mixed_precision(device: torch.device, *, allow_float16: bool = False) -> torch.autocast:
    """Return a context that computes in bfloat16 on a GPU that has it, and changes nothing on any other device.

    Args:
        device: The device of the computation.
        allow_float16: Compute in float16 on a CUDA GPU without bfloat16. Training then needs a
            :class:`torch.amp.GradScaler`, because float16 lacks the range of float32.

    Example:
        >>> with mixed_precision(torch.device("cpu")):
        ...     (torch.eye(2) @ torch.eye(2)).dtype
        torch.float32
    """
    if device.type != "cuda":
        return torch.autocast("cpu", torch.bfloat16, enabled=False)
    if needs_loss_scaling(device):
        return torch.autocast("cuda", torch.float16, enabled=allow_float16)
    return torch.autocast("cuda", torch.bfloat16)


def needs_loss_scaling(device: torch.device) -> bool:
    """Return whether mixed-precision training on ``device`` is in float16, as on a CUDA GPU without bfloat16."""
    return device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)


def available_bytes(device: torch.device) -> int:
    """Return the free memory that this process can count on."""
    import psutil  # Scoring does without it.

    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit != "max":
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
