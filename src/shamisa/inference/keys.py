"""The part of a cache key that stands for a model."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from shamisa.runtime.threads import parallel_map
from shamisa.version import __version__

_PROBE_SHAPE = (1, 3, 256, 320)


def model_key(module: nn.Module, description: Mapping[str, Any]) -> bytes:
    """Digest a model's stored description, its weights, the package's version and its output on a probe picture.

    All four are the same in every process. The probe stands for what the others cannot see: a registered backbone's
    code, the libraries underneath, and the device.

    Args:
        module: Maps a uint8 picture ``(1, 3, H, W)`` to a tensor.
        description: JSON values that say how the module is built.
    """
    digest = hashlib.sha256(json.dumps([__version__, description], sort_keys=True).encode())
    tensors = {**module.state_dict(), "output on the probe": _probe(module)}
    for name, tensor in tensors.items():
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.digest()


def _probe(module: nn.Module) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    picture = torch.randint(256, _PROBE_SHAPE, dtype=torch.uint8, generator=generator, device="cpu")
    # On a worker's single thread, as real pictures are, because rounding depends on the number of threads.
    outputs: list[Tensor] = list(parallel_map(module, [picture]))
    return outputs[0]
