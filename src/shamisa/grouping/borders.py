"""Locating the content of an image inside uniform borders, such as a frame or black bars."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

# A row belongs to a border if its levels deviate from the border's colour by at most these. They admit JPEG ringing.
_MAX_MEAN_DEVIATION = 4
_MAX_PEAK_DEVIATION = 28
# A border on one side only must end in an edge: this fraction of a row differs from it by _MAX_PEAK_DEVIATION.
_MIN_EDGE_FRACTION = 0.7
_MIN_BORDER_FRACTION = 0.01
_MIN_CONTENT_SIDE = 16


def remove_border(image: Tensor, preview: Tensor) -> Tensor | None:
    """Crop the outermost uniform border from an image.

    Args:
        image: uint8, ``(1, 3, H, W)``.
        preview: The same image at a lower or equal resolution, in which the border is located.

    Returns:
        A view of ``image``, or None if it has no border or is uniform.
    """
    pixels = preview[0].permute(1, 2, 0).numpy()
    top, bottom = _find_content_range(pixels, image.shape[-2])
    left, right = _find_content_range(pixels.swapaxes(0, 1), image.shape[-1])
    content = image[..., top:bottom, left:right]
    has_border = content.numel() <= (1 - _MIN_BORDER_FRACTION) * image.numel()
    return content if has_border and min(content.shape[-2:]) >= _MIN_CONTENT_SIDE else None


def _find_content_range(rows: NDArray[np.uint8], length: int) -> tuple[int, int]:
    """Return the start and end of the content along the first axis of ``rows``, scaled to ``length``."""
    start_count, start_has_edge = _measure_margin(rows)
    end_count, end_has_edge = _measure_margin(rows[::-1])
    # A clear sky is uniform too, but it has neither a straight edge nor a counterpart on the opposite side.
    is_two_sided = start_count > 0 and end_count > 0
    start = start_count if is_two_sided or start_has_edge else 0
    end = len(rows) - (end_count if is_two_sided or end_has_edge else 0)
    return round(start * length / len(rows)), round(end * length / len(rows))


def _measure_margin(rows: NDArray[np.uint8]) -> tuple[int, bool]:
    """Return the number of leading rows of one colour in ``(H, W, 3)``, and whether a straight edge follows them."""
    colour = rows[0].mean(0, dtype=np.float32)
    if not _compute_uniformity(rows[:1], colour)[0]:
        return 0, False
    row_count = int(_compute_uniformity(rows, colour).argmin())
    # The first row after the margin may blend the border with the content.
    deviations = np.abs(rows[row_count : row_count + 2] - colour).max(axis=(0, 2))
    return row_count, bool((deviations > _MAX_PEAK_DEVIATION).mean() >= _MIN_EDGE_FRACTION)


def _compute_uniformity(rows: NDArray[np.uint8], colour: NDArray[np.float32]) -> NDArray[np.bool_]:
    deviations = np.abs(rows - colour).reshape(len(rows), -1)
    is_uniform: NDArray[np.bool_] = deviations.mean(1) <= _MAX_MEAN_DEVIATION
    is_uniform &= deviations.max(1) <= _MAX_PEAK_DEVIATION
    return is_uniform
