"""The undamaged square pictures that the built-in models' examples start from."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import einops
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from distillation import documents, graphics
from shamisa.data import RAW_SUFFIXES, UnreadableImageError, as_tensor, read_image, resize
from shamisa.distortions import pillow_jpeg


class Source(NamedTuple):
    """What is known of a kind of original.

    Attributes:
        level: Its score at an ordinary size, or NaN where the teacher gives that.
        focus: Its ``focus``.
        trust: How sure we are of its score, and that it is sharp and has no fault. Differences are always sure.
    """

    level: float
    focus: float
    trust: tuple[float, float]


SOURCES = {
    "photo": Source(math.nan, 88, trust=(1, 1)),
    "pristine": Source(math.nan, 90, trust=(1, 1)),
    # A camera's file is soft and grainy pixel by pixel, and crisp once it is reduced.
    "reduced": Source(math.nan, 88, trust=(1, 0.7)),
    "zoomed": Source(math.nan, 70, trust=(1, 0.1)),
    "full size": Source(math.nan, 75, trust=(0.5, 0.5)),
    "collage": Source(66, 85, trust=(0.3, 1)),
    "drawn": Source(66, 92, trust=(1, 1)),
    "scanned": Source(60, 80, trust=(1, 1)),
    "sky": Source(58, 85, trust=(1, 1)),
    # These are there for one hard case each, of which only the differences matter.
    "to be blurred": Source(70, 88, trust=(0.1, 1)),
    "to be fogged": Source(70, 88, trust=(0.1, 1)),
    "to be crushed": Source(70, 88, trust=(0.5, 1)),
}


class Original(NamedTuple):
    """A picture in [0, 1], ``(1, 3, S, S)``, and the name of its source."""

    picture: Tensor
    source: str


# Makes an original, or None if its file is of no use for that.
Maker = Callable[[np.random.Generator], Original | None]

_USUAL_SIDE = 512
_LEAST_SIDE = 440
_LARGE_SIDES = (640, 2200)
_LARGEST_SIDE = 3600
_CRISP_FROM_REDUCTION = 2
_DARKEST_PAPER = 230
_DRAWINGS = (
    *(documents.page, documents.page, documents.bill, documents.bill, documents.bill, documents.interface),
    *(graphics.chart, graphics.logo, graphics.logo, graphics.line_art, graphics.night_sky),
)


def photo_makers(paths: Sequence[Path], source: str, *, each: int) -> list[Maker]:
    """Make ``each`` originals of about 512 pixels from every photo. The first is as much of it as a square holds."""
    return [functools.partial(_photo, path, source, is_whole=copy == 0) for path in paths for copy in range(each)]


def camera_makers(paths: Sequence[Path]) -> list[Maker]:
    """Make, from every file as a camera wrote it, a part shown at 512 pixels, a large part and the whole."""
    return [functools.partial(make, path) for path in paths for make in (_small_part, _large_part, _full_frame)]


def collage_makers(paths: Sequence[Path], count: int) -> list[Maker]:
    """Make large pictures out of small photos, because the camera files show few subjects."""
    return [functools.partial(_collage, paths)] * count


def drawing_makers(count: int) -> list[Maker]:
    """Make pages, bills, interfaces, charts, logos, line art and night skies in turn."""
    return [functools.partial(_drawing, _DRAWINGS[number % len(_DRAWINGS)]) for number in range(count)]


# A file's originals are made one after another.
@functools.lru_cache(maxsize=4)
def _read(path: Path) -> Tensor:
    nothing = torch.empty(1, 3, 0, 0)
    if path.suffix.lower() in RAW_SUFFIXES:  # The models must not depend on whether the raw extra is installed.
        return nothing
    try:
        return as_tensor(read_image(path))
    except UnreadableImageError:
        return nothing


def _square(photo: Tensor, rng: np.random.Generator, *, cut: float, shown: float) -> Tensor:
    height, width = photo.shape[-2:]
    cut = min(round(cut), height, width)
    shown = min(round(shown), cut)
    top, left = rng.integers((height - cut + 1, width - cut + 1))
    return resize(photo[..., top : top + cut, left : left + cut], (shown, shown)).contiguous()


def _between(least: float, most: float, rng: np.random.Generator) -> float:
    return least * (most / least) ** rng.random()


def _photo(path: Path, source: str, rng: np.random.Generator, *, is_whole: bool) -> Original | None:
    photo = _read(path)
    shorter = min(photo.shape[-2:])
    if shorter == 0:
        return None
    cut = shorter if is_whole else rng.uniform(min(_LEAST_SIDE, shorter), shorter)
    return Original(_square(photo, rng, cut=cut, shown=min(cut, _LARGE_SIDES[0])), source)


def _small_part(path: Path, rng: np.random.Generator) -> Original | None:
    photo = _read(path)
    shorter = min(photo.shape[-2:])
    if shorter < _LEAST_SIDE:
        return None
    cut = min(shorter, _between(_USUAL_SIDE, 1.5 * shorter, rng))
    source = "reduced" if cut > _CRISP_FROM_REDUCTION * _USUAL_SIDE else "zoomed"
    return Original(_square(photo, rng, cut=cut, shown=_USUAL_SIDE), source)


def _large_part(path: Path, rng: np.random.Generator) -> Original | None:
    photo = _read(path)
    shorter = min(photo.shape[-2:])
    least, most = _LARGE_SIDES
    if shorter < 1.5 * least:
        return None
    most_if_crisp = shorter / _CRISP_FROM_REDUCTION
    if most_if_crisp > least and rng.random() < 0.6:
        return Original(_square(photo, rng, cut=shorter, shown=_between(least, most_if_crisp, rng)), "reduced")
    side = _between(1.5 * least, min(most, shorter), rng)
    return Original(_square(photo, rng, cut=side, shown=side), "full size")


def _full_frame(path: Path, rng: np.random.Generator) -> Original | None:
    photo = _read(path)
    if min(photo.shape[-2:]) < 1.5 * _LARGE_SIDES[0]:
        return None
    return Original(_square(photo, rng, cut=_LARGEST_SIDE, shown=_LARGEST_SIDE), "full size")


def _collage(paths: Sequence[Path], rng: np.random.Generator) -> Original:
    across = rng.choice([2, 2, 2, 3, 3, 4])
    # A camera's pixels are never as crisp as a reduced photo's.
    side = round(_USUAL_SIDE * rng.uniform(0.8, 1.25))
    parts = []
    for number in rng.integers(len(paths), size=across * across):
        photo = as_tensor(read_image(paths[number]))
        parts.append(resize(photo, (side, side)))
    collage = einops.rearrange(torch.cat(parts), "(down across) c h w -> 1 c (down h) (across w)", across=across)
    return Original(collage.contiguous(), "collage")


def _drawing(draw: Callable[[int, np.random.Generator], Image.Image], rng: np.random.Generator) -> Original:
    side = round(_LEAST_SIDE * (_LARGE_SIDES[1] / _LEAST_SIDE) ** (rng.random() ** 1.5))
    is_text = draw in (documents.page, documents.bill, documents.interface)
    if draw is graphics.night_sky:
        return Original(_from_pillow(draw(side, rng)), "sky")
    if not is_text and rng.random() < 0.7:  # Pillow smooths the edges of letters, but not those of shapes.
        return Original(_from_pillow(draw(2 * side, rng).reduce(2)), "drawn")
    drawn = draw(side, rng)
    is_on_paper = min(drawn.getpixel((0, 0))) > _DARKEST_PAPER and draw is not documents.interface
    if not is_on_paper or rng.random() < 0.35:
        return Original(_from_pillow(drawn), "drawn")
    scan = _from_pillow(documents.scanned(drawn, rng))
    return Original(pillow_jpeg(scan, torch.tensor([rng.uniform(60, 95)])), "scanned")


def _from_pillow(picture: Image.Image) -> Tensor:
    return as_tensor(np.array(picture)).contiguous() / 255
