"""Keeping the few weights that need it in float32, when a module is converted to half precision."""

from collections.abc import Callable

import torch
from torch import Tensor

Conversion = Callable[[Tensor], Tensor]


def sparing_float32(convert: Conversion) -> Conversion:
    """Wrap what ``Module.to`` applies to each tensor, so that the tensor moves but is not narrowed to 16 bits."""

    def converted(tensor: Tensor) -> Tensor:
        result = convert(tensor)
        if result.dtype not in (torch.float16, torch.bfloat16):
            return result
        return tensor.to(result.device, torch.float32)

    return converted
