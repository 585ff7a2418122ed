"""Cutting an encoder into stable and plastic layers."""

import copy

import torch
from torch import Tensor, nn

from shamisa.errors import ShamisaError
from shamisa.models.networks.encoder import Encoder


class _Normalize(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.mean = nn.Buffer(encoder.mean)
        self.std = nn.Buffer(encoder.std)

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype == torch.uint8:
            images = images / 255
        return (images - self.mean) / self.std


def split_encoder(encoder: Encoder, *, plastic_stages: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Cut a copy of an encoder's backbone into frozen early layers and trainable late ones.

    Args:
        encoder: It stays as it is. Its pooling and projector are in neither part.
        plastic_stages: How many stages the second part gets, from 0 to all but one.

    Returns:
        The stable layers, which take RGB in [0, 1], ``(B, 3, H, W)``, and the plastic ones, which take their output.
        Both are in evaluation mode.

    Raises:
        ShamisaError: If the backbone is not a chain of stages, or has too few.

    Example:
        >>> encoder = Encoder(nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 16, 3)))
        >>> stable, plastic = split_encoder(encoder, plastic_stages=1)
        >>> plastic(stable(torch.rand(1, 3, 32, 32))).shape
        torch.Size([1, 16, 28, 28])
    """
    encoder = copy.deepcopy(encoder)
    stable, plastic = shared_parts(encoder, plastic_stages=plastic_stages)
    stable = nn.Sequential(_Normalize(encoder), *stable).requires_grad_(False)
    return stable.eval(), plastic.requires_grad_(True).eval()


def shared_parts(encoder: Encoder, *, plastic_stages: int) -> tuple[nn.Sequential, nn.Sequential]:
    """The stable layers, which take normalised images, and the plastic ones. Both are the encoder's own, not copies."""
    stages = _stages(encoder.backbone)
    if not stages:
        raise ShamisaError(
            "only MobileNetV3, ResNets, timm models with a stem and stages, and nn.Sequential can be cut"
        )
    cut = len(stages) - plastic_stages
    if not 0 < cut <= len(stages):
        raise ShamisaError(f"this backbone can have 0 to {len(stages) - 1} plastic stages, not {plastic_stages}")
    return nn.Sequential(*stages[:cut]), nn.Sequential(*stages[cut:])


def _stages(backbone: nn.Module) -> list[nn.Module]:
    """Modules that feed one another, or none if the backbone is built otherwise."""
    if isinstance(backbone, nn.Sequential):
        return list(backbone)
    as_sequence = getattr(backbone, "as_sequence", None)
    return [] if as_sequence is None else list(as_sequence())
