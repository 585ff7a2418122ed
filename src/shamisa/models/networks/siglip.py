"""SigLIP 2's image tower (Tschannen et al., arXiv 2502.14786), the large models' second backbone."""

import contextlib
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.models.networks.downloads import HubFile
from shamisa.models.networks.quick_linear import QuickLinear

SIGLIP = "ViT-B-16-SigLIP2"
"""The name of SigLIP 2's image tower as a backbone: a ViT-B with patches of 16 pixels."""

SIGLIP_WEIGHTS = HubFile(
    repository=f"timm/{SIGLIP}",
    name="open_clip_model.safetensors",
    sha256="d0a51069d2fa6c95b371b3bffd2a2c765c1815004798ee99f075290dbca73041",
    folder_variable="SHAMISA_SIGLIP",
)
"""The file of both of SigLIP 2's towers. ``path()`` gives it, and ``tensors(prefix)`` reads part of it."""

_SIDE = 224
_PATCH = 16
_BLOCKS_PER_STAGE = 3
# Dividing by this keeps the tokens' means where the pooling's scale is nearly linear.
_TOKEN_SCALE = 10


class SigLIP(nn.Module):
    """SigLIP 2's image tower as a backbone. It squeezes every image to 224 x 224.

    Args:
        pretrained: Whether it gets the weights in ``SIGLIP_WEIGHTS``.
    """

    mean = std = (0.5, 0.5, 0.5)

    def __init__(self, pretrained: bool) -> None:
        import timm

        super().__init__()
        # Drawing weights that are about to be replaced would take two seconds.
        with torch.device("meta") if pretrained else contextlib.nullcontext():
            self.model: Any = timm.create_model("vit_base_patch16_siglip_224", num_classes=0, act_layer="gelu_tanh")
        if pretrained:
            self.model.to_empty(device=torch.get_default_device())
            self.model.load_state_dict(SIGLIP_WEIGHTS.tensors("visual.trunk."))

    def prepare_for_many(self) -> None:
        """Give the layers that do nearly all of the arithmetic their fastest form for the CPU."""
        for block in self.model.blocks:
            block.attn.qkv = QuickLinear(block.attn.qkv)
            block.attn.proj = QuickLinear(block.attn.proj)
            block.mlp.fc1 = QuickLinear(block.mlp.fc1, "gelu")
            block.mlp.act = nn.Identity()
            block.mlp.fc2 = QuickLinear(block.mlp.fc2)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Normalised ``(B, 3, H, W)`` to four maps ``(B, 768, 14, 14)`` and then the unit embedding, ``(B, 768)``."""
        squeezed = F.interpolate(images.float(), (_SIDE, _SIDE), mode="bicubic", antialias=True).to(images.dtype)
        tokens = self.model.patch_embed(squeezed) + self.model.pos_embed
        maps = []
        for number, block in enumerate(self.model.blocks, 1):
            tokens = block(tokens)
            if number % _BLOCKS_PER_STAGE == 0:
                normalized = self.model.norm(tokens)
                as_map = normalized.mT.unflatten(2, (_SIDE // _PATCH, -1))
                maps.append(as_map / _TOKEN_SCALE)
        embedding = F.normalize(self.model.attn_pool(normalized), dim=1)
        return [*maps, embedding]
