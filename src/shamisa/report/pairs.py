"""A page with two folders' pictures side by side."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops
from scipy import ndimage

from shamisa.data.images.reading import UnreadableImageError, read_image
from shamisa.report.pages import exact_copy, preview, write_page
from shamisa.runtime.threads import parallel_map

MOST_PAIRS = 300
# The sides of the crop at 100%, and of the cells in which differences are summed.
_CROP = 256
_CELL = 16
# An image that is only a few pixels smaller was trimmed, and resampling it would blur its crop.
_MIN_ENLARGEMENT = 1.05


class ScoredPair(NamedTuple):
    """One picture as A and as B have it.

    Attributes:
        name: The files' path within their folders, without the suffix.
        files: A's, B's and perhaps a reference's.
        scores: A's and B's.
        likeness: A's and B's to the reference. It is empty if there is none.
    """

    name: str
    files: Sequence[Path]
    scores: Sequence[float]
    likeness: Sequence[float]

    @property
    def gain(self) -> float:
        """B's score minus A's."""
        return self.scores[1] - self.scores[0]


class _ImageView(NamedTuple):
    """What the page shows of one file. ``preview`` and ``crop`` are data URIs."""

    size: tuple[int, int]
    preview: str
    crop: str
    crop_scale: float


def write_pairs(
    pairs: Sequence[ScoredPair],
    path: str | os.PathLike[str],
    *,
    title: str,
    summary: Sequence[Sequence[str]],
    left_out: Mapping[str, str],
) -> None:
    """Write up to 300 pairs, those in which B lost and gained most, under each measure's lines of ``summary``.

    ``left_out`` maps each file that was not compared to the reason.
    """
    shown = sorted(pairs, key=lambda pair: pair.gain)
    if len(shown) > MOST_PAIRS:
        at_each_end = MOST_PAIRS // 2
        shown = shown[:at_each_end] + shown[-at_each_end:]
    rows = parallel_map(_render_views, shown)
    write_page(
        "pairs.html",
        path,
        title=title,
        summary=summary,
        left_out=left_out,
        total=len(pairs),
        shown=len(shown),
        rows=rows,
    )


def _render_views(pair: ScoredPair) -> tuple[ScoredPair, list[_ImageView]]:
    """Return the pair with a view of each of its files."""
    try:
        images = [Image.fromarray(read_image(path)) for path in pair.files]
    except UnreadableImageError:  # It changed after it was scored.
        return pair, []
    largest_size = max((image.size for image in images), key=math.prod)
    center = _locate_largest_difference(*(image.resize(largest_size) for image in images[:2]))
    return pair, [_render_view(image, center, largest_size) for image in images]


def _render_view(image: Image.Image, center: tuple[float, float], largest_size: tuple[int, int]) -> _ImageView:
    """Crop around the relative position ``center``. A smaller image is enlarged by one factor on both axes."""
    scale = min(largest_size[0] / image.width, largest_size[1] / image.height)
    if scale < _MIN_ENLARGEMENT:
        scale = 1
    scaled = image.resize((round(scale * image.width), round(scale * image.height)))
    left, right = _span_around(round(center[0] * scaled.width), scaled.width)
    top, bottom = _span_around(round(center[1] * scaled.height), scaled.height)
    crop = exact_copy(scaled.crop((left, top, right, bottom)))
    return _ImageView(image.size, preview(image, side=768, quality=92), crop, scale)


def _locate_largest_difference(first: Image.Image, second: Image.Image) -> tuple[float, float]:
    """Return the position as fractions of the width and the height."""
    cells = np.asarray(ImageChops.difference(first, second).reduce(_CELL), np.float32).sum(2)
    # The weights put the difference in the middle of the crop.
    around = ndimage.gaussian_filter(cells**2, _CROP / _CELL / 4, mode="constant")
    row, column = divmod(int(around.argmax()), around.shape[1])
    return _CELL * (column + 0.5) / first.width, _CELL * (row + 0.5) / first.height


def _span_around(middle: int, side: int) -> tuple[int, int]:
    start = max(0, min(middle - _CROP // 2, side - _CROP))
    return start, min(start + _CROP, side)
