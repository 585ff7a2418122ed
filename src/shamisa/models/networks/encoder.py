"""The encoder and the projector that pre-training puts on top of it."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shamisa.errors import ShamisaError
from shamisa.models.networks.backbones import IMAGENET_MEAN, IMAGENET_STD, build_backbone
from shamisa.models.networks.class_tokens import maps_and_class_tokens
from shamisa.models.networks.classifiers import reject_classifier
from shamisa.models.networks.pooling import POOLINGS, Pool, Pooling, pool_last, pool_stages, why_unnamed
from shamisa.runtime.modes import evaluating
from shamisa.signatures import takes_argument

# The side of the blank image from which the widths are found.
_PROBE_SIDE = 64


class Projector(nn.Sequential):
    r"""Maps features h, ``(B, inputs)``, to embeddings z, ``(B, outputs)``, through one hidden layer.

    .. math:: z = W_2 \max(0, W_1 h + b_1) + b_2

    The defaults are SHAMISA's (Naseri and Wang, arXiv 2603.13669).

    Args:
        inputs: The width of h.
        hidden: The width of the hidden layer.
        outputs: The width of z.
        batch_norm: Normalise the hidden layer over the batch, in place of its bias.

    Attributes:
        settings: Those four arguments, which a file stores.

    Example:
        >>> Projector(inputs=8, hidden=16, outputs=4)(torch.rand(2, 8)).shape
        torch.Size([2, 4])
    """

    def __init__(self, *, inputs: int, hidden: int = 3072, outputs: int = 768, batch_norm: bool = False) -> None:
        super().__init__(
            nn.Linear(inputs, hidden, bias=not batch_norm),
            nn.BatchNorm1d(hidden) if batch_norm else nn.Identity(),
            nn.ReLU(),
            nn.Linear(hidden, outputs),
        )
        self.settings: dict[str, Any] = {
            "inputs": inputs,
            "hidden": hidden,
            "outputs": outputs,
            "batch_norm": batch_norm,
        }


class _Widths(NamedTuple):
    stages: tuple[int, ...]
    pooled: int


class Encoder(nn.Module):
    """Maps RGB images in [0, 1], ``(B, 3, H, W)``, to features h, ``(B, width)``: by default of unit length.

    It also takes uint8 images, which it scales.

    Args:
        backbone: A name, or a module that returns a tensor or a list of them, earliest stage first. Each is a map
            ``(B, C, H, W)``, tokens ``(B, T, C)`` or a vector ``(B, C)``. Its input is normalised with its ``mean`` and
            ``std`` attributes, or with ImageNet's.
        pretrained: For a name, whether the backbone gets its published weights. For a module, whether the weights that
            it has are trained ones, to which ``model.keep_pretrained`` should apply. None counts as True, but
            pre-training then warns about a module.
        pooling: A name, or a function or module from the list of maps to ``(B, width)``.

    Attributes:
        name: The backbone's name, or None if it was given as a module.
        pretrained: The argument, as it was given.
        trained: Whether it was given trained weights that can be had again: published ones, or those of a file.
        learned_from: The trace of each rated set whose scores its weights were trained on. Files keep them.
        missed_hook: The objective's method that has yet to finish its training, if there is one.
        projector: Set by pre-training and stored in the file, for the full-reference extension. ``forward`` skips it.
        mean: What is subtracted from each channel of the input, ``(3, 1, 1)``.
        std: What each channel is then divided by, ``(3, 1, 1)``.

    Raises:
        ShamisaError: The backbone or the pooling is unknown, or the module is a torchvision or timm classifier,
            which returns logits.

    Example:
        >>> encoder = Encoder(nn.Conv2d(3, 8, 3), pretrained=False)
        >>> encoder(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2, 8])
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: str | nn.Module, *, pretrained: bool | None = None, pooling: Pooling = "last") -> None:
        super().__init__()
        self.name: str | None = None
        self.pretrained = pretrained
        self.trained = False
        self.learned_from: list[dict[str, Any]] = []
        self.missed_hook: str | None = None
        if isinstance(backbone, str):
            self.name = backbone.removeprefix("timm/")
            self.trained = pretrained is None or pretrained
            backbone = build_backbone(self.name, pretrained=self.trained)
        else:
            reject_classifier(backbone)
        if not isinstance(backbone, nn.Module):
            raise ShamisaError(f"a backbone is a name or a module, not {type(backbone)}; `load_encoder` reads files")
        self.backbone = backbone
        self.pooling = POOLINGS[pooling]
        self.projector: Projector | None = None
        self.register_buffer("mean", _per_channel(getattr(backbone, "mean", IMAGENET_MEAN)))
        self.register_buffer("std", _per_channel(getattr(backbone, "std", IMAGENET_STD)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("backbone", "pooling"):
            vars(self).pop("_widths", None)  # They were measured with the part that is being replaced.
        super().__setattr__(name, value)

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing this encoder, or return None if nothing does."""
        if self.name is None:
            return "a file names its backbone: register yours with @register_backbone, and build it by that name"
        if type(self) is not Encoder:
            return f"a file cannot name the class {type(self).__name__}: register its backbone and pooling instead"
        return why_unnamed(self.pooling)

    def normalized(self, images: Tensor) -> Tensor:
        """Map RGB images, uint8 or floats in [0, 1], ``(B, 3, H, W)``, to the backbone's input."""
        if images.dtype == torch.uint8:
            images = images.to(self.mean.dtype) / 255
        # A whole row of each in the images' layout, because broadcasting over three interleaved channels is slow.
        row = torch.zeros_like(images[..., :1, :], dtype=self.mean.dtype)
        return (images - (row + self.mean)) / (row + self.std)

    def stages(self, images: Tensor) -> list[Tensor]:
        """Run the backbone without the pooling.

        Args:
            images: RGB in [0, 1], ``(B, 3, H, W)``.

        Returns:
            Its outputs, earliest first, each as a map ``(B, C, H', W')``.
        """
        outputs = self.backbone(self.normalized(images))
        if isinstance(outputs, Tensor):
            outputs = [outputs]
        return [_as_map(output) for output in outputs]

    def stages_and_class_tokens(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Run a transformer without the pooling.

        Args:
            images: RGB in [0, 1], ``(B, 3, H, W)``.

        Returns:
            Each stage's patches as a map ``(B, C, H', W')``, and each stage's class token, ``(B, C)``.

        Raises:
            ShamisaError: The backbone has no class token.
        """
        return maps_and_class_tokens(self.backbone, self.normalized(images))

    def each_stage(self, images: Tensor, count: int | None = None) -> Iterator[Tensor]:
        """Give :meth:`stages` one by one. Where the backbone allows, each can be used while it is still in the cache.

        Args:
            images: RGB in [0, 1], ``(B, 3, H, W)``.
            count: Give only so many of the first maps.

        Returns:
            An iterator over the maps.
        """
        one_by_one = getattr(self.backbone, "each_map", None)
        if one_by_one is None:
            return iter(self.stages(images)[:count])
        maps: Iterable[Tensor] = one_by_one(self.normalized(images), count)
        return iter(maps)

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB images in [0, 1], ``(B, 3, H, W)``, to h, ``(B, width)``."""
        if reads_class_tokens(self.pooling):
            maps, class_tokens = self.stages_and_class_tokens(images)
            return self.pooling(maps, class_tokens=class_tokens)
        return self.pooling(self.stages(images))

    @functools.cached_property
    def _widths(self) -> _Widths:
        with evaluating(self), torch.no_grad():
            blank = self.mean.new_zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE)
            stages = self.stages(blank)
            pooled = self(blank)
        return _Widths(tuple(stage.shape[1] for stage in stages), pooled.shape[1])

    @property
    def stage_widths(self) -> tuple[int, ...]:
        """The number of channels in each of :meth:`stages`."""
        return self._widths.stages

    @property
    def width(self) -> int:
        """The length of h."""
        return self._widths.pooled


def reads_class_tokens(pooling: Pool) -> bool:
    """Say whether a pooling asks for a transformer's class tokens."""
    is_usual = pooling is pool_last or pooling is pool_stages  # These are spared the look at their signature.
    return not is_usual and takes_argument(pooling, "class_tokens")


def _per_channel(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32).reshape(3, 1, 1).clone()


def _as_map(output: Tensor) -> Tensor:
    if output.ndim == 2:  # One vector for each image.
        return output[:, :, None, None]
    if output.ndim == 3:  # Tokens.
        return output.mT[..., None]
    return output
