"""What a distortion is, and the decorator that adds one."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import torch
from torch import Generator, Tensor

from shamisa.distortions.tensors import constant
from shamisa.distortions.validation import validate_pixel_range, validate_severities
from shamisa.errors import ShamisaError
from shamisa.registry import Registry

Transform = Callable[[Tensor, Tensor, Generator], Tensor]
"""Maps float32 images ``(B, 3, H, W)``, a parameter ``(B, 1, 1, 1)`` and a generator to new images."""

_HOW_IT_IS_CALLED = """\
Args:
    images: RGB in [0, 1], ``(B, 3, H, W)``.
    severity: From 0 to 1, one for all or ``(B,)``. It takes the parameter through {levels}.
    generator: The source of every random number.

Returns:
    New images in [0, 1], with the shape, dtype and device of ``images``.

"""


@attrs.frozen(repr=False, slots=False)
class Distortion:
    """One kind of damage with a continuous severity. ``help`` shows the docstring of its ``transform``.

    Gradients flow to the images, but are zero through the quantisers of ``jpeg``, ``jpeg2000`` and ``quantization``. On
    the CPU, ``jpeg`` and ``enlargement`` use libjpeg, and their results may have no gradient.

    Attributes:
        name: What settings and plans call it.
        family: A composition takes at most one distortion from each family.
        transform: Maps float32 images ``(B, 3, H, W)``, a parameter ``(B, 1, 1, 1)`` and a generator to new images.
        levels: The parameter at evenly spaced severities from 0 to 1.
        localizable: Whether it may be confined to a mask. Codecs and sensor noise may not.
        broadcasts: Whether ``transform`` also takes one image with B parameters, so that B severities share work.

    Example:
        >>> dim = Distortion("dim", "brightness", lambda images, gain, generator: gain * images, levels=(1.0, 0.5))
        >>> dim(torch.ones(1, 3, 1, 1), 0.5, torch.Generator()).flatten()
        tensor([0.7500, 0.7500, 0.7500])
    """

    name: str
    family: str
    transform: Transform
    levels: tuple[float, ...] = attrs.field(default=(0.0, 1.0), validator=attrs.validators.min_len(2))
    localizable: bool = True
    broadcasts: bool = False

    def __attrs_post_init__(self) -> None:
        if inspect.isfunction(self.transform):
            vars(self).update(
                __module__=self.transform.__module__,
                __name__=self.transform.__name__,
                __doc__=self._documentation(),
                __signature__=inspect.signature(self.__call__),
            )

    def _documentation(self) -> str:
        """The transform's docstring, and what the distortion takes: a severity, where the transform has a parameter."""
        description, heading, example = (inspect.getdoc(self.transform) or "").partition("Example:")
        call = _HOW_IT_IS_CALLED.format(levels=", ".join(map(str, self.levels)))
        return f"{description.rstrip()}\n\n{call}{heading}{example}".strip()

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        # This method is how help, doctest and Sphinx recognise an object that stands for a function.
        return self

    def __hash__(self) -> int:
        # Plans use distortions as keys in every step, and hashing all fields takes several times as long.
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        fields = attrs.asdict(self, recurse=False)
        module = getattr(self.transform, "__module__", "")
        name = getattr(self.transform, "__name__", "")
        # Pickle looks a function up by its name, which a decorator has handed to a Distortion.
        holder_of_name = getattr(sys.modules.get(module), name, None)
        if getattr(holder_of_name, "transform", None) is self.transform:
            del fields["transform"]
            return _from_decorated, (module, name, fields)
        return type(self), tuple(fields.values())

    def parameter(self, severity: Tensor) -> Tensor:
        """Interpolate the levels.

        Args:
            severity: Floats of any shape. They are clamped to [0, 1].

        Returns:
            The transform's parameter at each severity.

        Example:
            >>> DISTORTIONS["jpeg"].parameter(torch.tensor([0.0, 0.375, 1.0]))
            tensor([43., 30.,  4.])
        """
        position = severity.clamp(0, 1) * (len(self.levels) - 1)
        below = position.long().clamp(max=len(self.levels) - 2)
        levels = constant(tuple(self.levels), severity)
        return levels[below].lerp(levels[below + 1], position - below)

    def __call__(self, images: Tensor, severity: Tensor | float, generator: Generator) -> Tensor:
        """Distort a batch.

        Args:
            images: RGB in [0, 1], ``(B, 3, H, W)``. They are left as they are.
            severity: From 0 to 1, one for all or ``(B,)``.
            generator: The source of every random number.

        Returns:
            New images in [0, 1], with the shape, dtype and device of ``images``.

        Raises:
            ShamisaError: If the images are not floats or have another shape, or if severities or images on the CPU
                are out of range. Values on another device are clamped, since checking them would synchronize it.

        Example:
            >>> darken = DISTORTIONS["darken"]
            >>> darken(torch.full((2, 3, 1, 1), 0.5), torch.tensor([0.0, 1.0]), torch.Generator())[:, 0].flatten()
            tensor([0.4750, 0.1000])
        """
        validate_pixel_range(images)
        try:
            severities = torch.as_tensor(severity, dtype=torch.float32).expand(len(images))
        except (TypeError, RuntimeError) as error:
            raise ShamisaError(f"severity must be a number or have shape ({len(images)},), got {severity!r}") from error
        validate_severities(severities)
        return self._apply(images, self.parameter(severities), generator)

    def at_levels(self, severities: Sequence[float], generator: Generator) -> Callable[[Tensor], Tensor]:
        """Prepare to distort every image at several severities, which share work where they can.

        Args:
            severities: L numbers from 0 to 1.
            generator: The source of every random number.

        Returns:
            A function from ``(B, 3, H, W)`` to ``(B * L, 3, H, W)``, with each image's levels together.

        Example:
            >>> distort = DISTORTIONS["darken"].at_levels([0.0, 0.5, 1.0], torch.Generator())
            >>> distort(torch.rand(2, 3, 8, 8)).shape
            torch.Size([6, 3, 8, 8])
        """
        validate_severities(severities)
        parameters = self.parameter(torch.tensor(severities, dtype=torch.float32))

        def distort(images: Tensor) -> Tensor:
            parameter_of_each = parameters.repeat(len(images))
            levels_share_the_image = self.broadcasts and len(images) == 1
            if len(severities) > 1 and not levels_share_the_image:
                images = torch.stack([images] * len(severities), dim=1).flatten(0, 1)
            return self._apply(images, parameter_of_each, generator)

        return distort

    def _apply(self, images: Tensor, parameters: Tensor, generator: Generator) -> Tensor:
        if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
            raise ShamisaError(f"{self} needs float images (B, 3, H, W), not {images.dtype} {tuple(images.shape)}")
        parameter = parameters.to(images.device, non_blocking=True).reshape(-1, 1, 1, 1)
        with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
            result = self.transform(images.float(), parameter, generator)
        if result is images or result.requires_grad or _may_be_a_view(result):
            return result.clamp(0, 1).to(images.dtype)
        return result.clamp_(0, 1).to(images.dtype)


def _may_be_a_view(tensor: Tensor) -> bool:
    # The attribute is private. In a torch without it, any tensor may be one.
    return getattr(tensor, "_base", tensor) is not None


def _from_decorated(module: str, name: str, fields: dict[str, Any]) -> Distortion:
    decorated: Distortion = getattr(importlib.import_module(module), name)
    return attrs.evolve(decorated, **fields)


DISTORTIONS: Registry[Distortion] = Registry("distortion")
"""Every registered :class:`Distortion`, by name: ``DISTORTIONS["jpeg"]``."""


def register(
    *,
    family: str,
    levels: Sequence[float] = (0.0, 1.0),
    localizable: bool = True,
    name: str | None = None,
    broadcasts: bool = False,
) -> Callable[[Transform], Distortion]:
    """Turn a function of ``(images, parameter, generator)`` into a named :class:`Distortion`.

    The function gets float32 images ``(B, 3, H, W)`` and a parameter ``(B, 1, 1, 1)``. It must leave the images as they
    are and draw only from the generator. Its result is clamped to [0, 1] for it.

    Args:
        family: A composition takes at most one distortion from each family.
        levels: The parameter at two or more evenly spaced severities from 0 to 1.
        localizable: Whether it may be confined to a mask.
        name: Its name in ``DISTORTIONS``; by default the function's.
        broadcasts: Whether the function also takes one image with B parameters.

    Returns:
        A decorator. It raises ``ShamisaError`` if the name is taken.

    Example:
        >>> @register(family="brightness", levels=(0.9, 0.5))
        ... def dim(images, gain, generator):
        ...     return gain * images
        >>> DISTORTIONS["dim"](torch.ones(1, 3, 1, 1), 1.0, torch.Generator()).flatten()
        tensor([0.5000, 0.5000, 0.5000])
        >>> del DISTORTIONS["dim"]
    """

    def decorate(transform: Transform) -> Distortion:
        distortion = Distortion(name or transform.__name__, family, transform, tuple(levels), localizable, broadcasts)
        return DISTORTIONS.add(distortion.name, distortion)

    return decorate
