"""Figures of scores. They are plain matplotlib objects, and touch none of pyplot's global state."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from shamisa.data.images.reading import Pixels

# In inches. The colour bar takes the rest of the figure's width.
_FIGURE_WIDTH = 9
_PHOTO_WIDTH = 7.7
_HEIGHTS = (2.5, 12)


def panel_grid(count: int, *, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Make a figure of ``count`` panels in rows of at most ``columns``. ``size`` is a panel's width and height."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    panel_width, panel_height = size
    figure = Figure((panel_width * columns, panel_height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    return figure, panels


def heat_map(pixels: Pixels, quality: ArrayLike) -> Figure:
    """Draw a quality map ``(H, W)`` over the photo in grey. Colours are fixed from 0 to 100, so maps compare."""
    values = np.asarray(quality)
    height, width = values.shape
    figure_height = float(np.clip(_PHOTO_WIDTH * height / width, *_HEIGHTS))
    figure, (axes,) = panel_grid(1, columns=1, size=(_FIGURE_WIDTH, figure_height))
    grey = Image.fromarray(pixels).resize((width, height)).convert("L")
    axes.imshow(grey, cmap="gray", vmin=0, vmax=255)
    overlay = axes.imshow(values, cmap="RdYlBu", vmin=0, vmax=100, alpha=0.6)
    figure.colorbar(overlay, label="local quality (higher is better)")
    axes.set_axis_off()
    return figure
