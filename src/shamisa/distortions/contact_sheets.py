"""A contact sheet of distortions."""

from collections.abc import Sequence

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from shamisa.data.images.viewing import FOR_CROPS, as_picture
from shamisa.distortions.registry import Distortion

_SEVERITIES = (0, 0.25, 0.5, 0.75, 1)
_CROP = 224
_CAPTION = 18
_GAP = 4


def contact_sheet(image: Tensor, distortions: Sequence[Distortion], *, seed: int = 0) -> Image.Image:
    """Show what distortions do to the centre of an image: a labelled row for each, clean and then at five severities.

    Args:
        image: RGB, ``(1, 3, H, W)``, as uint8 or as floats in [0, 1]. It is shrunk as a photo for training is.
        distortions: One for each row.
        seed: Drives the distortions' noise.

    Returns:
        An RGB picture with tiles of at most 224 x 224.

    Example:
        >>> from shamisa.distortions import blur, noise
        >>> contact_sheet(torch.rand(1, 3, 300, 300), [blur.lens_blur, noise.white_noise]).size
        (1368, 492)
    """
    clean = _centre(FOR_CROPS(image))
    copies = clean.repeat(len(_SEVERITIES), 1, 1, 1)
    cell_width = _CROP + _GAP
    cell_height = clean.shape[-2] + _CAPTION + _GAP
    sheet = Image.new("RGB", (cell_width * (1 + len(_SEVERITIES)), cell_height * len(distortions)), "white")
    for row, distortion in enumerate(distortions):
        damaged = distortion(copies, torch.tensor(_SEVERITIES), torch.Generator().manual_seed(seed))
        tiles = torch.cat([clean, damaged])
        captions = ["clean", *(f"{distortion} {severity}" for severity in _SEVERITIES)]
        for column, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
            _paste(sheet, tile, caption, left=column * cell_width, top=row * cell_height)
    return sheet


def _centre(image: Tensor) -> Tensor:
    height, width = image.shape[-2:]
    top = max(0, (height - _CROP) // 2)
    left = max(0, (width - _CROP) // 2)
    return image[..., top : top + _CROP, left : left + _CROP]


def _paste(sheet: Image.Image, tile: Tensor, caption: str, *, left: int, top: int) -> None:
    ImageDraw.Draw(sheet).text((left + 2, top + 1), caption, "black", font_size=13)
    sheet.paste(as_picture(tile), (left, top + _CAPTION))
