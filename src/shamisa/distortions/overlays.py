"""Sharp things that get laid over a photo, and that must not hide its damage. ``harmless`` exports them."""

import string

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

_LETTERS = list(string.ascii_lowercase * 2 + string.ascii_uppercase + string.digits + " " * 16)
_BACKINGS = ("none", "outline", "bar")
_OUTLINE_WIDTH = 2
_BAR_MARGIN = 5
_STAMP_COLORS = ((1, 0.55, 0.1), (1, 0.85, 0.1), (1, 0.2, 0.1), (1, 1, 1))


def plain_color(rng: np.random.Generator) -> Tensor:
    """``(1, 3, 1, 1)``: most often black or white."""
    black = np.zeros(3)
    white = np.ones(3)
    any_grey = np.full(3, rng.random())
    any_color = rng.random(3)
    colors = [black, black, white, white, any_grey, any_color]
    chosen = colors[rng.integers(len(colors))]
    return torch.from_numpy(chosen).float().view(1, 3, 1, 1)


def captioned(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Write one to three lines of random text: bare, outlined, or on a bar.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the text and its size, place and colour.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> plain = torch.full((1, 3, 128, 128), 0.5)
        >>> captioned(plain, np.random.default_rng(0)).equal(plain)
        False
    """
    height, width = image.shape[-2:]
    letters, backing = _draw_caption(height, width, rng)
    color = plain_color(rng)
    contrasting_color = 1 - color.round()
    return image.lerp(contrasting_color, backing).lerp(color, letters)


def _draw_caption(height: int, width: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The masks ``(H, W)`` of the letters and of what lies behind them."""
    size = int(rng.integers(11, 44))
    text = "\n".join(_draw_line(rng) for _ in range(rng.integers(1, 4)))
    left = int(width * rng.uniform(0, 0.3))
    top = int(height * rng.uniform(0, 0.9))
    style = _BACKINGS[rng.integers(len(_BACKINGS))]

    def written(outline: int) -> Image.Image:
        mask = Image.new("L", (width, height))
        ImageDraw.Draw(mask).text((left, top), text, 255, font_size=size, stroke_width=outline)
        return mask

    letters = written(outline=0)
    backing = letters if style == "none" else written(outline=_OUTLINE_WIDTH)
    box = backing.getbbox()
    if style == "bar" and box:
        _, text_top, _, text_bottom = box
        ImageDraw.Draw(backing).rectangle((0, text_top - _BAR_MARGIN, width, text_bottom + _BAR_MARGIN), 255)
    return _as_mask(letters), _as_mask(backing)


def _draw_line(rng: np.random.Generator) -> str:
    length = rng.integers(6, 40)
    return "".join(rng.choice(_LETTERS, length))


def _as_mask(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)) / 255


def bordered(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Paint a plain border over the edges, sometimes with a thin line inside it.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the colours, and a width of up to a twelfth of the picture's.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> result = bordered(torch.rand(1, 3, 64, 64), np.random.default_rng(0))
        >>> result[..., 0, 0].equal(result[..., -1, -1])
        True
    """
    height, width = image.shape[-2:]
    rows = torch.arange(height)
    columns = torch.arange(width)
    depth = torch.minimum(rows.minimum(rows.flip(0))[:, None], columns.minimum(columns.flip(0)))
    border = 1 + min(height, width) * rng.uniform(0.005, 0.08)
    line = rng.choice([0, 0, 1, 3])
    lined = torch.where(depth < border + line, plain_color(rng), image)
    return torch.where(depth < border, plain_color(rng), lined)


def stamped(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Print a date in a corner, as cameras do, or a line of figures on a black bar, as surveillance cameras do.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the date and its size, place and colour.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> plain = torch.full((1, 3, 128, 128), 0.5)
        >>> stamped(plain, np.random.default_rng(0)).equal(plain)
        False
    """
    height, width = image.shape[-2:]
    size = max(8, int(height * rng.uniform(0.02, 0.06)))
    year, month, day, hour, minute = rng.integers((1995, 1, 1, 0, 0), (2030, 13, 29, 24, 60))
    text = f"{year}/{month:02}/{day:02} {hour:02}:{minute:02}"
    inset = int(size * rng.uniform(0.2, 3))
    is_at_the_top = rng.random() < 0.3
    top = inset if is_at_the_top else height - size - inset
    left = int(width * rng.uniform(0.02, 0.7))
    color = torch.tensor(_STAMP_COLORS[rng.integers(len(_STAMP_COLORS))]).float().view(1, 3, 1, 1)

    if rng.random() < 0.5:
        rows = torch.arange(height)[:, None]
        on_the_bar = rows < top + 1.4 * size if is_at_the_top else rows > top - 0.3 * size
        image = image * ~on_the_bar
        text = f"{_draw_line(rng).upper()}  {text}  {_draw_line(rng).upper()}"
        left = size
    letters = Image.new("L", (width, height))
    ImageDraw.Draw(letters).text((left, top), text, 255, font_size=size, stroke_width=int(rng.integers(2)) * size // 24)
    return image.lerp(color, _as_mask(letters))


def watermarked(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Lay a translucent word over the picture: once across the middle, or slanted and repeated all over it.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws the word and its size, slant and opacity.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> plain = torch.full((1, 3, 128, 128), 0.5)
        >>> watermarked(plain, np.random.default_rng(0)).equal(plain)
        False
    """
    height, width = image.shape[-2:]
    word = "".join(rng.choice(_LETTERS, rng.integers(4, 11))).strip() + "x"
    is_repeated = rng.random() < 0.65
    size = max(8, int(width * (rng.uniform(0.025, 0.08) if is_repeated else rng.uniform(0.07, 0.2))))
    if is_repeated:
        word = "\n".join([(word + " " * rng.integers(3, 12)) * 12] * 24)
    letters = Image.new("L", (width, height))
    ImageDraw.Draw(letters).text(
        (width / 2, height / 2),
        word.upper() if rng.random() < 0.5 else word,
        255,
        anchor="mm",
        font_size=size,
        spacing=size * rng.uniform(0.8, 4),
        stroke_width=int(rng.integers(2)) * size // 24,
    )
    slant = rng.uniform(-45, 45) if rng.random() < 0.7 else 0
    mask = _as_mask(letters.rotate(slant, Image.Resampling.BICUBIC))
    tone = rng.choice([1, 1, 1, 0.7, 0])
    return image.lerp(image.new_tensor(tone), rng.uniform(0.2, 0.75) * mask)


def hot_pixels(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Set 3 to 300 specks of one or four pixels to white or to a primary colour.

    Args:
        image: RGB in [0, 1], ``(1, 3, H, W)``.
        rng: Draws their number, places and colours.

    Returns:
        ``(1, 3, H, W)``.

    Example:
        >>> hot_pixels(torch.zeros(1, 3, 64, 64), np.random.default_rng(0)).max()
        tensor(1.)
    """
    height, width = image.shape[-2:]
    specked = image.clone()
    side = rng.choice([1, 1, 2])
    are_white = rng.random() < 0.6
    for _ in range(int(3 * 100 ** rng.random())):
        top, left, channel = rng.integers((height, width, 3))
        channels = slice(None) if are_white else slice(channel, channel + 1)
        specked[:, channels, top : top + side, left : left + side] = 1
    return specked
