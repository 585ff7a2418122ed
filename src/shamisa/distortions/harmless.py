"""Changes that are not damage, and so must not move a score. Each maps one image on the CPU to another."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.viewing import resize
from shamisa.distortions.block_dct import pillow_jpeg
from shamisa.distortions.colorspace import luma
from shamisa.distortions.filters import gaussian_filter
from shamisa.distortions.overlays import bordered, captioned, hot_pixels, plain_color, stamped, watermarked

__all__ = [
    "AFTER_DAMAGE",
    "BEFORE_DAMAGE",
    "Change",
    "bordered",
    "captioned",
    "cut_out",
    "finished",
    "framed",
    "grey",
    "hot_pixels",
    "shallow_focus",
    "stamped",
    "turned",
    "watermarked",
]

Change = Callable[[Tensor, np.random.Generator], Tensor]
"""Maps one RGB image in [0, 1], ``(1, 3, H, W)``, and a NumPy generator to another image."""


def _subject(image: Tensor, rng: np.random.Generator) -> Tensor:
    """A mask ``(H, W)`` of a rounded or square-cornered shape near the middle, with a smooth edge."""
    height, width = image.shape[-2:]
    y = _across_the_subject(height, rng)
    x = _across_the_subject(width, rng)
    power = int(rng.choice([2, 2, 3, 20]))
    radius: Tensor = (y[:, None].abs() ** power + x.abs() ** power) ** (1 / power)
    return ((1 - radius) * width / 3).clamp(0, 1)


def _across_the_subject(side: int, rng: np.random.Generator) -> Tensor:
    """A coordinate for each pixel along a side, which is -1 and 1 at the subject's edges."""
    middle = rng.uniform(-0.2, 0.2)
    extent = rng.uniform(0.5, 0.95)
    return (torch.linspace(-1, 1, side) - middle) / extent


def grey(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Make a black-and-white photo.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Not used.

    Returns:
        The luma in all three channels, ``(1, 3, H, W)``.

    Example:
        >>> red = torch.tensor([1.0, 0.0, 0.0]).view(1, 3, 1, 1)
        >>> grey(red, np.random.default_rng(0)).flatten()
        tensor([0.2990, 0.2990, 0.2990])
    """
    return luma(image).clamp(max=1).repeat(1, 3, 1, 1)


def turned(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Rotate by one, two or three quarter turns.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the number of turns.

    Returns:
        ``(1, 3, W, H)``, or ``(1, 3, H, W)`` after a half turn.

    Example:
        >>> turned(torch.rand(1, 3, 20, 30), np.random.default_rng(0)).shape
        torch.Size([1, 3, 30, 20])
    """
    quarter_turns = int(rng.choice([1, 2, 3, 1, 3]))
    return image.rot90(quarter_turns, (2, 3)).contiguous()


def framed(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Put a plain margin all round, or bars on two sides.

    Args:
        image: A square of RGB in [0, 1], ``(1, 3, S, S)``.
        rng: Draws the frame's shape and colour.

    Returns:
        ``(1, 3, S, S)``, in which the picture spans 62 to 94% of one side or of both.

    Example:
        >>> result = framed(torch.rand(1, 3, 64, 64), np.random.default_rng(0))
        >>> result[..., 0, 0].equal(result[..., -1, -1])
        True
    """
    side = image.shape[-1]
    height, width = _draw_window(side, rng)
    longer = max(height, width)
    part = image[..., : side * height // longer, : side * width // longer]
    top = (side - height) // 2
    left = (side - width) // 2
    frame = plain_color(rng).repeat(1, 1, side, side)
    frame[..., top : top + height, left : left + width] = resize(part, (height, width))
    return frame


def _draw_window(side: int, rng: np.random.Generator) -> tuple[int, int]:
    """The height and width that a frame leaves for the picture."""
    inner = int(side * rng.uniform(0.62, 0.94))
    has_bars = rng.random() < 0.5
    if not has_bars:
        return inner, inner
    bars_above_and_below = rng.random() < 0.5
    return (inner, side) if bars_above_and_below else (side, inner)


def cut_out(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Keep a shape near the middle on a plain background, as in a product photo.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the shape and the background's colour.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> noise = torch.rand(1, 3, 64, 64)
        >>> kept = cut_out(noise, np.random.default_rng(0)) == noise
        >>> bool(kept[..., 32, 32].all()), bool(kept[..., 0, 0].all())
        (True, False)
    """
    background = plain_color(rng)
    return background.lerp(image, _subject(image, rng))


def shallow_focus(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Keep a shape near the middle sharp and blur the rest, as in a portrait.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the shape, and the blur's deviation of 2 to 7 pixels.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> noise = torch.rand(1, 3, 64, 64)
        >>> kept = shallow_focus(noise, np.random.default_rng(0)) == noise
        >>> bool(kept[..., 32, 32].all()), bool(kept[..., 0, 0].all())
        (True, False)
    """
    background = gaussian_filter(image, rng.uniform(2, 7), radius=14)
    return background.lerp(image, _subject(image, rng))


def finished(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Add the fine grain, sharpening and light JPEG that every camera adds.

    A model that has never seen them takes any fine detail for proof that a photo is sharp.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the grain, the sharpening, and a quality of 82 to 96.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> plain = torch.full((1, 3, 32, 32), 0.5)
        >>> finished(plain, np.random.default_rng(0)).allclose(plain, atol=0.05)
        True
    """
    grain = torch.from_numpy(rng.standard_normal((1, 1, *image.shape[-2:]), np.float32))
    grainy = image + rng.uniform(0, 0.008) * grain
    soft = F.avg_pool2d(F.pad(grainy, (1, 1, 1, 1), mode="replicate"), 3, 1)
    sharpened = soft.lerp(grainy, rng.uniform(1, 1.5)).clamp(0, 1)
    quality = torch.tensor([rng.uniform(82, 97)])
    return pillow_jpeg(sharpened, quality)


BEFORE_DAMAGE: tuple[Change, ...] = (grey, grey, turned, turned)
"""The changes that come before any damage. Each is listed in proportion to how often it should be drawn."""

AFTER_DAMAGE: tuple[Change, ...] = (
    *(framed, framed, framed, bordered),
    *(cut_out, cut_out, shallow_focus),
    *(captioned, captioned, captioned, stamped, stamped),
    *(watermarked, watermarked, watermarked, hot_pixels),
)
"""The changes that are laid over the damage. Each is listed in proportion to how often it should be drawn."""
