"""A square sheet to draw on, with the lettering that pages, charts and logos share."""

import functools
import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

# These come with matplotlib, so every machine draws the same letters.
_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSerif", "DejaVuSerif-Bold"),
    *("DejaVuSansMono", "DejaVuSansMono-Bold", "STIXGeneral", "STIXGeneralItalic", "cmr10", "cmss10", "cmtt10"),
)
_LETTERS = list("eeeettaaooiinnsshhrrdlcu" + string.ascii_lowercase)


@functools.cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)


class Sheet:
    """Places and lengths are shares of its side, and colours are RGB from 0 to 255."""

    def __init__(self, side: int, rng: np.random.Generator, background: tuple[int, ...]) -> None:
        self.side = side
        self.rng = rng
        self.picture = Image.new("RGB", (side, side), background)
        self.draw = ImageDraw.Draw(self.picture)
        self.font = rng.choice(_FONTS)

    def pixels(self, *shares: float) -> list[int]:
        """Turn places and lengths into whole pixels."""
        return [round(share * self.side) for share in shares]

    def write(self, text: str, x: float, y: float, size: float, color: tuple[int, ...], anchor: str = "la") -> None:
        """Write one line, of at least nine pixels' height."""
        font = _font(self.font, max(9, round(size * self.side)))
        self.draw.text(self.pixels(x, y), text, color, font, anchor)

    def line(self, points: np.ndarray | list[float], color: tuple[int, ...], width: float = 0.0) -> None:
        """Join points, given as x and y in turn, with a line that is at least one pixel wide."""
        self.draw.line(self.pixels(*np.ravel(points)), color, max(1, round(width * self.side)), joint="curve")

    def box(self, x: float, y: float, width: float, height: float, *, radius: float = 0.0, **style) -> None:
        """Draw a rectangle with the ``fill`` and ``outline`` that Pillow takes."""
        self.draw.rounded_rectangle(self.pixels(x, y, x + width, y + height), radius * self.side, **style)

    def disc(self, x: float, y: float, radius: float, **style) -> None:
        """Draw a circle around a point."""
        self.draw.ellipse(self.pixels(x - radius, y - radius, x + radius, y + radius), **style)


def words(rng: np.random.Generator, letters: int) -> str:
    """Make up a line of this many letters and spaces."""
    characters = rng.choice(_LETTERS, max(1, letters))
    characters[1:][rng.random(len(characters) - 1) < 0.17] = " "
    return "".join(characters).capitalize()


def figure(rng: np.random.Generator) -> str:
    """Make up a price."""
    return f"{10 ** rng.uniform(0, 3.5):.2f}"


def any_color(rng: np.random.Generator, darkest: int = 0, lightest: int = 255) -> tuple[int, ...]:
    """Draw each channel between two levels."""
    return tuple(rng.integers(darkest, lightest + 1, 3).tolist())


def paper_and_ink(rng: np.random.Generator, *, chance_of_dark: float) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Draw a background, most often pure white, and a colour that stands out on it."""
    if rng.random() < chance_of_dark:
        paper = (0, 0, 0) if rng.random() < 0.4 else any_color(rng, 10, 50)
        return paper, (255, 255, 255) if rng.random() < 0.5 else any_color(rng, 190, 255)
    paper = (255, 255, 255) if rng.random() < 0.75 else any_color(rng, 232, 255)
    return paper, (0, 0, 0) if rng.random() < 0.5 else any_color(rng, 10, 70)
