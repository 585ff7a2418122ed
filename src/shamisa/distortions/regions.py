"""Boxes, masks, and confining a distortion to them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from shamisa.distortions.registry import DISTORTIONS, Distortion
from shamisa.errors import ShamisaError

_WIDEST_ASPECT = 2


class Box(NamedTuple):
    """A rectangle in shares of the image's height and width, each from 0 to 1. The default is the whole image.

    Attributes:
        top: Its distance from the top edge.
        left: Its distance from the left edge.
        height: Its share of the height.
        width: Its share of the width.

    Example:
        >>> lower_half = Box(top=0.5, height=0.5)
        >>> lower_half.edges(100, 200)
        (50, 0, 100, 200)
    """

    top: float = 0.0
    left: float = 0.0
    height: float = 1.0
    width: float = 1.0

    def edges(self, height: int, width: int) -> tuple[int, int, int, int]:
        """Place the box in an image.

        Args:
            height: The image's height in pixels.
            width: The image's width in pixels.

        Returns:
            Top, left, bottom and right in pixels. The last two lie just outside the box.
        """
        bottom = self.top + self.height
        right = self.left + self.width
        return round(self.top * height), round(self.left * width), round(bottom * height), round(right * width)


def draw_box(rng: np.random.Generator, *, area: tuple[float, float]) -> Box:
    """Draw a box anywhere in the image, with an aspect ratio of at most 2.

    Args:
        rng: The source of every random number.
        area: The range from which its share of the image is drawn uniformly.

    Returns:
        A box that lies wholly inside the image.

    Raises:
        ShamisaError: If ``area`` is not a range within (0, 1].

    Example:
        >>> box = draw_box(np.random.default_rng(0), area=(0.25, 0.25))
        >>> round(box.height * box.width, 6)
        0.25
    """
    least, most = area
    if not 0 < least <= most <= 1:
        raise ShamisaError(f"a box's area share must lie in (0, 1], not {area}")
    share = rng.uniform(least, most)
    # A large box must be nearly square to fit.
    log_widest = min(math.log(_WIDEST_ASPECT), abs(math.log(share)))
    aspect = math.exp(rng.uniform(-log_widest, log_widest))
    height = math.sqrt(share * aspect)
    width = share / height
    top = rng.random() * (1 - height)
    left = rng.random() * (1 - width)
    return Box(top, left, height, width)


def box_masks(boxes: Sequence[Box], *, height: int, width: int, device: torch.device | str = "cpu") -> Tensor:
    """Turn boxes into masks.

    Args:
        boxes: B boxes.
        height: The masks' height in pixels.
        width: The masks' width in pixels.
        device: Where to make them.

    Returns:
        Booleans that are true inside each box, ``(B, 1, H, W)``.

    Example:
        >>> box_masks([Box(width=0.5)], height=1, width=4)
        tensor([[[[ True,  True, False, False]]]])
    """
    edges = torch.tensor([box.edges(height, width) for box in boxes]).to(device, non_blocking=True)
    top, left, bottom, right = edges.view(-1, 4, 1, 1, 1).unbind(1)
    rows = torch.arange(height, device=device)[:, None]
    columns = torch.arange(width, device=device)
    return (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)


def mask_ratio(masks: Tensor) -> Tensor:
    """Measure how much of each image lies under any of its masks.

    Args:
        masks: K boolean masks for each image, ``(B, K, H, W)``.

    Returns:
        Shares from 0 to 1, ``(B,)``.

    Example:
        >>> mask_ratio(box_masks([Box(), Box(width=0.25)], height=8, width=8))
        tensor([1.0000, 0.2500])
    """
    return masks.any(dim=1).float().mean((1, 2))


def distort_inside(
    distortion: str | Distortion, images: Tensor, severity: Tensor | float, generator: Generator, *, masks: Tensor
) -> Tensor:
    """Distort only where masks are true. Other pixels stay as they are.

    Args:
        distortion: A localizable distortion, or its name.
        images: RGB in [0, 1], ``(B, 3, H, W)``.
        severity: From 0 to 1, one for all or ``(B,)``.
        generator: The source of every random number.
        masks: Booleans, ``(B, 1, H, W)`` or one for all, ``(H, W)``.

    Returns:
        New images in [0, 1], ``(B, 3, H, W)``.

    Raises:
        ShamisaError: If the distortion is not localizable, or the masks have another dtype or shape.

    Example:
        >>> grey = torch.full((1, 3, 1, 2), 0.5)
        >>> distort_inside("darken", grey, 1.0, torch.Generator(), masks=torch.tensor([[True, False]]))[0, 0]
        tensor([[0.1000, 0.5000]])
    """
    distortion = DISTORTIONS[distortion]
    if not distortion.localizable:
        raise ShamisaError(f"{distortion} is global-only: it cannot be confined to a mask")
    one_for_all = images.shape[-2:]
    one_each = (len(images), 1, *one_for_all)
    if masks.dtype != torch.bool or masks.shape not in (one_for_all, one_each):
        raise ShamisaError(f"masks must be boolean and shaped {one_each}, not {masks.dtype} {tuple(masks.shape)}")
    return torch.where(masks, distortion(images, severity, generator), images)
