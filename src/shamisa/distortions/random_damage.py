"""The engine as a torchvision transform."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from shamisa.data.images.inputs import as_batch
from shamisa.data.images.viewing import as_float, as_picture
from shamisa.distortions.apply import apply_composition
from shamisa.distortions.colorspace import luma
from shamisa.distortions.compose import PAPER_DISTORTIONS, Composer, Composition
from shamisa.distortions.registry import Distortion
from shamisa.errors import ShamisaError

_COLOR_METADATA_KEYS = ("icc_profile", "nclx_profile", "transparency")


class RandomDamage(v2.Transform):  # type: ignore[misc]
    """Apply one random composition, seeded from torch's generator. Labels, boxes and masks pass through.

    It accepts a PIL image, a tensor ``(..., 1 or 3, H, W)``, or a NumPy array ``(H, W)`` or ``(..., H, W, 1 or 3)``,
    and returns the same type. Tensors and arrays are uint8, or floats in [0, 1]. A PIL image that is not grayscale is
    returned as RGB. Its EXIF orientation is ignored, as by torchvision's transforms, so it stays aligned with its mask.

    If a sample has no other image, its first RGB array is the image, or else its first array with two or more
    dimensions. Other arrays pass through. Every PIL image is distorted, so wrap a PIL mask in ``tv_tensors.Mask``.

    Args:
        distortions: Names or objects to draw from. A composition takes at most one from each family.
        longest: The most distortions in a composition.
        spread: Severities are ``min(|n|, 1)`` with ``n ~ Normal(0, spread)``.

    Example:
        >>> RandomDamage(["jpeg", "white_noise"])(torch.rand(3, 32, 32)).shape
        torch.Size([3, 32, 32])
    """

    def __init__(
        self, distortions: Iterable[str | Distortion] = PAPER_DISTORTIONS, *, longest: int = 7, spread: float = 0.625
    ) -> None:
        super().__init__()
        self.composer = Composer(distortions=distortions, compositions=1, levels=1, longest=longest, spread=spread)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Composition]:
        """Draw what one call does to all of its inputs.

        Args:
            flat_inputs: The call's inputs, on which nothing depends.

        Returns:
            The composition, under the key ``"composition"``.
        """
        seed = int(torch.randint(2**62, ()))
        return {"composition": self.composer.draw_composition(np.random.default_rng(seed))}

    def transform(self, given: Any, params: dict[str, Composition]) -> Any:
        """Damage one input, if it is an image or a video.

        Args:
            given: A PIL image, a tensor ``(..., 1 or 3, H, W)``, a NumPy array, or one of torchvision's ``tv_tensors``.
            params: What :meth:`make_params` drew.

        Returns:
            The same kind of object.

        Raises:
            ShamisaError: If a tensor or an array has another shape, or floats outside [0, 1].
        """
        composition = params["composition"]
        if isinstance(given, Image.Image):
            picture = as_picture(_damage(as_batch(_remove_orientation(given)), composition)[0])
            return picture.convert("L") if given.mode == "L" else picture
        if isinstance(given, np.ndarray):
            return _distort_array(given, composition)
        if isinstance(given, tv_tensors.Image | tv_tensors.Video):
            return tv_tensors.wrap(_damage(given.as_subclass(Tensor), composition), like=given)
        if isinstance(given, tv_tensors.TVTensor):
            return given
        return _damage(given, composition)

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        """Extend torchvision's selection of the image in a sample, which skips every NumPy array."""
        if not any(map(_is_pil_or_tensor_image, flat_inputs)):
            arrays = {index: value for index, value in enumerate(flat_inputs) if isinstance(value, np.ndarray)}
            candidates = [index for index, array in arrays.items() if array.ndim >= 3 and array.shape[-1] == 3]
            candidates += [index for index, array in arrays.items() if array.ndim >= 2]
            if candidates:
                return [index == candidates[0] for index in range(len(flat_inputs))]
        needs_transform: list[bool] = super()._needs_transform_list(flat_inputs)
        return needs_transform


def _is_pil_or_tensor_image(value: object) -> bool:
    if isinstance(value, Image.Image | tv_tensors.Image | tv_tensors.Video):
        return True
    return isinstance(value, Tensor) and not isinstance(value, tv_tensors.TVTensor) and value.ndim >= 3


def _remove_orientation(image: Image.Image) -> Image.Image:
    """Return a copy with only the metadata that defines its colors. EXIF, XMP and PNG text can all hold a rotation."""
    copy = image.copy()
    copy.info = {key: value for key, value in image.info.items() if key in _COLOR_METADATA_KEYS}
    return copy


def _distort_array(array: NDArray[Any], composition: Composition) -> NDArray[Any]:
    channels_last = array[..., None] if array.ndim == 2 else array
    if channels_last.shape[-1] not in (1, 3):
        raise ShamisaError(f"RandomDamage accepts arrays of shape (H, W) or (..., H, W, 1 or 3), got {array.shape}")
    # The copy is writable, and has the positive strides and the native byte order that torch requires.
    native_copy = np.array(channels_last, dtype=array.dtype.newbyteorder("="), order="C")
    distorted = _damage(torch.from_numpy(native_copy).movedim(-1, -3), composition)
    return distorted.movedim(-3, -1).numpy().astype(array.dtype, order="C").reshape(array.shape)


def _damage(images: Tensor, composition: Composition) -> Tensor:
    if images.ndim < 3 or images.shape[-3] not in (1, 3):
        raise ShamisaError(f"RandomDamage takes tensors shaped (..., 1 or 3, H, W), not {tuple(images.shape)}")
    channels, height, width = images.shape[-3:]
    batch = as_float(as_batch(images.reshape(-1, channels, height, width)))
    damaged = apply_composition(composition, batch)
    if channels == 1:
        damaged = luma(damaged).clamp(max=1)
    if not images.is_floating_point():
        damaged = (255 * damaged).round()
    return damaged.reshape(images.shape).to(images.dtype)
