"""Any of timm's models as a backbone that takes images of any size."""

import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.errors import ShamisaError
from shamisa.models.networks.class_tokens import no_class_token

_ANY_SIZE_FAMILIES = ("vision_transformer", "eva", "deit")
_MOST_TRANSFORMER_STAGES = 6
# Some networks shrink with no padding of their own, and some join scales that must divide evenly.
_LEAST_SIDES = (32, 96, 224)
_MULTIPLES = (1, 32)


def timm_model(name: str, *, pretrained: bool) -> Any:
    """timm's model without its classifier. A ``ShamisaError`` says why, if it or its weights cannot be had."""
    import timm  # Takes seconds, and the built-in models do without it.

    architecture = name.partition(".")[0]
    takes_any_size = any(architecture in timm.list_models(module=family) for family in _ANY_SIZE_FAMILIES)
    options: dict[str, Any] = {"dynamic_img_size": True} if takes_any_size else {}
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # Each of the hub's transports has errors of its own, such as a proxy's.
        raise ShamisaError(f"could not get the backbone {name} from timm: {_first_line(error)}") from error


class TimmBackbone(nn.Module):
    """A timm model that returns its stages as maps. A transformer's stages are up to six evenly spaced blocks.

    Attributes:
        patch: The patch size of a transformer that takes any number of patches, or else 0.
        indices: The blocks that are such a transformer's stages.
        fixed_size: The size that images are resized to, for a model that takes no other.
        multiple: For other models, sides are padded to a multiple of this.
        least_side: And to at least this.
    """

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        self.model: Any = timm_model(name, pretrained=pretrained)
        settings = self.model.pretrained_cfg
        self.mean = tuple(settings["mean"])
        self.std = tuple(settings["std"])
        self.patch = 0
        self.indices: list[int] | None = None
        self.fixed_size: tuple[int, int] | None = None
        if getattr(self.model, "dynamic_img_size", False):
            self.patch = self.model.patch_embed.patch_size[0]
            self.indices = _evenly_spaced_blocks(len(self.model.blocks))
        elif settings.get("fixed_input_size"):
            self.fixed_size = settings["input_size"][1:]
        self._find_sizes(name)
        self._freeze_unused_layers()

    def _find_sizes(self, name: str) -> None:
        """timm does not say which sizes a model takes, so the least padding that works is found by trying."""
        for multiple, least_side in itertools.product(_MULTIPLES, _LEAST_SIDES):
            self.multiple = multiple
            self.least_side = least_side
            failure = self._why_it_fails()
            if failure is None:
                return
        if self.fixed_size or self.patch:
            raise ShamisaError(f"timm's {name} cannot serve as a backbone: {failure}")
        # No padding helps, so the model gets the size that it was trained at.
        self.fixed_size = self.model.pretrained_cfg["input_size"][1:]
        self._find_sizes(name)

    @torch.no_grad()
    def _why_it_fails(self) -> str | None:
        """The error on the smallest image or on one of an awkward size, if there is one."""
        sizes = [(1, 1)]
        if not self.patch and not self.fixed_size:
            sizes.append((self.least_side + 69, self.least_side + 82))
        try:
            for size in sizes:
                self.eval()(torch.zeros(1, 3, *size))
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            return _first_line(error)
        return None

    def _freeze_unused_layers(self) -> None:
        """Classifier necks stay in the model but never run. They must not count as trainable."""
        with torch.enable_grad(), torch.inference_mode(False):
            maps = self.eval()(torch.zeros(1, 3, 64, 64))
            maps[-1].sum().backward()
        self.train()
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.grad is not None)
            parameter.grad = None

    def forward(self, images: Tensor) -> list[Tensor]:
        """Normalised images ``(B, 3, H, W)`` to each stage's output, earliest first."""
        images = self._at_a_size_that_it_takes(images)
        if not hasattr(self.model, "forward_intermediates"):
            maps = self.model.forward_features(images)
            return [maps] if isinstance(maps, Tensor) else list(maps)
        maps = self.model.forward_intermediates(images, indices=self.indices, norm=True, intermediates_only=True)
        return list(maps)

    def with_class_tokens(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """What :meth:`forward` gives, and each stage's class token ``(B, C)``."""
        if not self.patch or getattr(self.model, "cls_token", None) is None:
            raise no_class_token()
        stages = self.model.forward_intermediates(
            self._at_a_size_that_it_takes(images),
            indices=self.indices,
            norm=True,
            intermediates_only=True,
            return_prefix_tokens=True,
        )
        # Any register or distillation tokens follow the class token.
        return [patches for patches, _ in stages], [prefix[:, 0] for _, prefix in stages]

    def _at_a_size_that_it_takes(self, images: Tensor) -> Tensor:
        if self.fixed_size:
            return F.interpolate(images, self.fixed_size, mode="bicubic", antialias=True)
        height, width = images.shape[-2:]
        return F.pad(images, (0, self._padding(width), 0, self._padding(height)), "replicate")

    def _padding(self, side: int) -> int:
        if self.patch:
            return -side % self.patch
        return max(self.least_side - side, -side % self.multiple)

    def as_sequence(self) -> list[nn.Module]:
        """The stem and the stages, as modules that feed one another; none if the model is built otherwise."""
        model = self.model
        if hasattr(model, "layer4") and hasattr(model, "act1"):
            stem = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
            return [stem, model.layer1, model.layer2, model.layer3, model.layer4]
        if hasattr(model, "stem") and hasattr(model, "stages"):
            return [model.stem, *model.stages]
        return []


def _evenly_spaced_blocks(depth: int) -> list[int]:
    """Indices that end with the last block's."""
    last = depth - 1
    step = math.ceil(depth / _MOST_TRANSFORMER_STAGES)
    return list(range(last % step, depth, step))


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
