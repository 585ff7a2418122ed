"""The paper's features, and its full-reference extension."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.inputs import ImageLike, as_batch
from shamisa.data.images.viewing import halve, resize
from shamisa.errors import ShamisaError
from shamisa.eval.extraction import Extractor
from shamisa.inference.network import Network, pictures_at_once
from shamisa.models.frozen import Frozen, cannot_name
from shamisa.models.networks.encoder import Encoder
from shamisa.models.networks.mobilenet import MobileNet
from shamisa.models.networks.pooling import POOLINGS, pool_last
from shamisa.runtime.kernels import is_plain_inference

PAPER_CROP = 224
# Five at each of two sizes.
_CROPS_OF_A_PICTURE = 10


def five_crops(images: Tensor, size: int) -> Tensor:
    """Cut the centre and four corners, ``(B, 5, 3, size, size)``. A smaller image is centred on black."""
    padded, corners = _locate_crops(images, size)
    return torch.stack([padded[..., top : top + size, left : left + size] for top, left in corners], dim=1)


def _locate_crops(images: Tensor, size: int) -> tuple[Tensor, list[tuple[int, int]]]:
    """Return ``images`` padded to at least ``size`` per side, and the ``(top, left)`` corner of each crop."""
    height, width = images.shape[-2:]
    missing_rows = max(0, size - height)
    missing_columns = max(0, size - width)
    above = missing_rows // 2
    before = missing_columns // 2
    padding = (before, missing_columns - before, above, missing_rows - above)
    padded = F.pad(images, padding) if any(padding) else images

    bottom = padded.shape[-2] - size
    right = padded.shape[-1] - size
    return padded, [(bottom // 2, right // 2), (0, 0), (0, right), (bottom, 0), (bottom, right)]


class FiveCropFeatures(Frozen):
    r"""The features of the paper's protocol: for each of five crops, h at full size beside h at half size.

    .. math:: f_c(x) = [h(\operatorname{crop}_c x), h(\operatorname{crop}_c (x \downarrow 2))]

    Args:
        encoder: Gives h. It is copied and frozen.
        crop: The crops' side in pixels.
        short_side: Resize to it first, as the paper does for SPAQ.
        projected: Give z in place of h. The encoder must come from pre-training, which stores its projector.

    Example:
        >>> features = FiveCropFeatures(Encoder(torch.nn.Conv2d(3, 4, 3)), crop=16)
        >>> features(torch.rand(2, 3, 40, 60)).shape
        torch.Size([2, 5, 8])
    """

    def __init__(
        self, encoder: Encoder, *, crop: int = PAPER_CROP, short_side: int | None = None, projected: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(encoder, Encoder):
            raise ShamisaError(f"expected an Encoder, not {type(encoder).__name__}; wrap a backbone in one")
        if projected and encoder.projector is None:
            raise ShamisaError("full-reference features need a projector: give an encoder file from pretrain")
        self.encoder = copy.deepcopy(encoder)
        self.crop = crop
        self.short_side = short_side
        self.projected = projected
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB images, uint8 or floats in [0, 1], ``(B, 3, H, W)``, to ``(B, 5, 2 * width)``."""
        return self._encode_crops(*self._extract_unique_crops(images))

    def why_unstorable(self) -> str | None:
        """Say what keeps a cache key from describing these features, or return None if nothing does."""
        if type(self) is not FiveCropFeatures:
            return cannot_name(self)
        return self.encoder.why_unstorable()

    def description(self) -> dict[str, Any]:
        """Return the names of the backbone and its pooling, and the settings."""
        return {
            "backbone": self.encoder.name,
            "pooling": POOLINGS.name_of(self.encoder.pooling),
            "crop": self.crop,
            "short_side": self.short_side,
            "projected": self.projected,
        }

    def as_network(self) -> Network:
        """Return what the runner needs. Pictures are cropped one by one and then share a pass."""
        device = self.encoder.mean.device
        # Only a subclass's own forward knows what it computes.
        if type(self) is not FiveCropFeatures:
            return super().as_network()
        return Network(
            prepare=self._extract_unique_crops,
            forward=lambda crops, crop_indices: {"features": self._encode_crops(crops, crop_indices)},
            gives=("features",),
            batch_size=pictures_at_once(device, _CROPS_OF_A_PICTURE * self.crop**2),
            device=device,
        )

    def extra_repr(self) -> str:
        """Show the description in the module's repr."""
        return str(self.description())

    def _extract_unique_crops(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Cut five crops at two sizes, without duplicates. Corner crops coincide along a side of at most ``crop``.

        Returns:
            The U unique crops, channels last, ``(B, U, crop, crop, 3)``, and the index among them of each crop at
            each size, ``(B, 5, 2)`` on the CPU.
        """
        height, width = images.shape[-2:]
        scale = self.short_side / min(height, width) if self.short_side else 1
        full = resize(images, (round(height * scale), round(width * scale)))
        crops: list[Tensor] = []
        indices_by_size = []
        for resized in (full, halve(full)):
            padded, corners = _locate_crops(resized, self.crop)
            unique_corners = [corner for index, corner in enumerate(corners) if corner not in corners[:index]]
            indices_by_size.append([len(crops) + unique_corners.index(corner) for corner in corners])
            pixels = padded.permute(0, 2, 3, 1)
            crops += [pixels[:, top : top + self.crop, left : left + self.crop] for top, left in unique_corners]
        crop_indices = torch.tensor(indices_by_size, device="cpu").T
        return torch.stack(crops, dim=1), crop_indices.expand(images.shape[0], -1, -1)

    def _encode_crops(self, crops: Tensor, crop_indices: Tensor) -> Tensor:
        """Map the outputs of :meth:`_extract_unique_crops` to features ``(B, 5, 2 * width)``."""
        features = _encode_images(self.encoder, crops.flatten(0, 1).permute(0, 3, 1, 2).to(self.encoder.mean))
        if self.projected and self.encoder.projector is not None:
            features = self.encoder.projector(features)
        features = features.reshape(*crops.shape[:2], 1, -1)
        return features.take_along_dim(crop_indices.to(features.device)[..., None], dim=1).flatten(2)


def _encode_images(encoder: Encoder, images: Tensor) -> Tensor:
    """Compute ``encoder(images)``. The fast path keeps none of the feature maps that ``pool_last`` ignores."""
    backbone = encoder.backbone
    has_fast_path = type(encoder) is Encoder and encoder.pooling is pool_last and is_plain_inference(images)
    if has_fast_path and type(backbone) is MobileNet:
        return pool_last([backbone.compute_last_map(encoder.normalized(images))])
    features: Tensor = encoder(images)
    return features


class FullReference(Frozen):
    r"""The paper's comparison of an image with its reference, in each of five crops.

    .. math:: \lvert e(\text{reference}) - e(\text{distorted}) \rvert, \quad e = [z(\text{full}), z(\text{half})]

    Args:
        encoder: One from pre-training, with its projector.
        crop: The crops' side in pixels.

    Attributes:
        embedding: The module that gives e.

    Example:
        >>> from shamisa.models import Projector
        >>> encoder = Encoder(torch.nn.Conv2d(3, 4, 3))
        >>> encoder.projector = Projector(inputs=4, hidden=8, outputs=2)
        >>> image = torch.rand(3, 32, 32)
        >>> FullReference(encoder, crop=16)(image, image)
        tensor([0.])
    """

    def __init__(self, encoder: Encoder, *, crop: int = PAPER_CROP) -> None:
        super().__init__()
        self.embedding = FiveCropFeatures(encoder, crop=crop, projected=True)

    def features(self, reference: ImageLike, distorted: ImageLike) -> Tensor:
        """Give the differences that the paper fits a head to, ``(B, 5, 2 * D)``, for two images of one size."""
        first = as_batch(reference)
        second = as_batch(distorted)
        if first.shape != second.shape:
            raise ShamisaError(f"the two images differ in size: {tuple(first.shape)} and {tuple(second.shape)}")
        difference: Tensor = self.embedding(first) - self.embedding(second)
        return difference.abs()

    def forward(self, reference: ImageLike, distorted: ImageLike) -> Tensor:
        """Give a distance that needs no head, ``(B,)``: the mean of the features. It is 0 for equal images."""
        return self.features(reference, distorted).mean((1, 2))


def full_reference_features(extractor: Extractor, references: Sequence[Path], distorted: Sequence[Path]) -> Tensor:
    """Compute :meth:`FullReference.features` for a whole set. A reference that recurs is computed once.

    Args:
        extractor: An extractor of a :class:`FullReference`'s ``embedding``.
        references: The reference's file for each of N images.
        distorted: The N images' own files.

    Returns:
        ``(N, 5, 2 * D)``.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> extractor = Extractor(FiveCropFeatures(Encoder(torch.nn.Conv2d(3, 4, 3)), crop=16))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.new("RGB", (32, 32)).save(Path(folder, "a.png"))
        ...     full_reference_features(extractor, [Path(folder, "a.png")], [Path(folder, "a.png")]).shape
        torch.Size([1, 5, 8])
    """
    embeddings = extractor([*references, *distorted])
    of_references = embeddings[: len(references)]
    of_distorted = embeddings[len(references) :]
    return (of_references - of_distorted).abs()
