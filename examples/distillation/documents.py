"""Generated pages, bills and interfaces, and what a scanner makes of paper."""

import numpy as np
from PIL import Image, ImageFilter

from distillation.sheets import Sheet, any_color, figure, paper_and_ink, words

# A letter's width, as a share of its height.
_LETTER_WIDTH = 0.55


def page(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw paragraphs in one or two columns. Some pages are nearly empty."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0.1)
    sheet = Sheet(side, rng, paper)
    size = max(10 / side, rng.uniform(0.01, 0.035))
    margin = rng.uniform(0.03, 0.15)
    columns = rng.choice([1, 1, 2])
    width = (1 - 2 * margin) / columns
    pitch = size * rng.choice([1.2, 1.4, 1.7, 2.5, 5])
    bottom = min(1 - margin, rng.uniform(0.3, 1.6))
    for column in range(columns):
        for y in np.arange(margin, bottom, pitch):
            if rng.random() < 0.1:
                continue
            is_heading = rng.random() < 0.06
            line_size = 1.25 * size if is_heading else size
            filled = rng.uniform(0.2, 0.7) if is_heading or rng.random() < 0.15 else 0.93
            letters = int(filled * width / (_LETTER_WIDTH * line_size))
            sheet.write(words(rng, letters), margin + column * width, y, line_size, ink)
    return sheet.picture


def bill(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw a list of items and prices with some rules, which may take up only a strip of the sheet."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0)
    sheet = Sheet(side, rng, paper)
    width = rng.uniform(0.25, 0.92)
    left = rng.uniform(0.03, 0.97 - width)
    size = max(10 / side, width / rng.uniform(16, 40))
    top = rng.uniform(0.03, 0.2)
    bottom = min(0.95, top + rng.uniform(0.4, 1.4))
    for y in np.arange(top, bottom, size * rng.uniform(1.15, 1.9)):
        kind = rng.choice(["item", "centred", "rule", "empty"], p=[0.6, 0.2, 0.1, 0.1])
        text = words(rng, int(rng.uniform(0.2, 0.65) * width / (_LETTER_WIDTH * size)))
        if rng.random() < 0.5:
            text = text.upper()
        if kind == "item":
            sheet.write(text, left, y, size, ink)
            sheet.write(figure(rng), left + width, y, size, ink, anchor="ra")
        elif kind == "centred":
            sheet.write(text, left + width / 2, y, size, ink, anchor="ma")
        elif kind == "rule":
            sheet.line([left, y + size / 2, left + width, y + size / 2], ink, size / 14)
    return sheet.picture


def interface(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw a title bar, a menu and a grid of cards with text and buttons."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0.35)
    sheet = Sheet(side, rng, paper)
    accent = any_color(rng, 20, 220)
    panel = tuple(round(0.93 * back + 0.07 * front) for back, front in zip(paper, ink, strict=True))
    size = max(10 / side, rng.uniform(0.011, 0.028))
    menu = rng.choice([0, rng.uniform(0.12, 0.25)])
    sheet.box(0, 0, menu, 1, fill=panel)
    sheet.box(0, 0, 1, 3 * size, fill=accent)
    sheet.write(words(rng, 18), size, size, size, (255, 255, 255))
    for y in np.arange(4.5 * size, 3 * menu, 2.3 * size):
        sheet.disc(1.2 * size, y + size / 2, size / 2, fill=any_color(rng))
        sheet.write(words(rng, int(menu / size)), 2.4 * size, y, size, ink)

    across, down = rng.integers(1, 5, 2)
    width = (1 - menu - size) / across
    height = (1 - 4 * size) / down
    for x in menu + size + width * np.arange(across):
        for y in 4 * size + height * np.arange(down):
            sheet.box(x, y, width - size, height - size, radius=size / 2, fill=panel)
            for line in np.arange(y + size, y + rng.uniform(0.3, 1) * (height - 4 * size), 1.6 * size):
                sheet.write(words(rng, int(rng.uniform(0.5, 1.4) * width / size)), x + size, line, size, ink)
            button = y + height - 3.6 * size
            sheet.box(x + size, button, 5 * size, 2 * size, radius=size / 3, fill=accent)
            sheet.write(words(rng, 5), x + 1.7 * size, button + 0.4 * size, size, (255, 255, 255))
    return sheet.picture


def scanned(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Print and scan it: a little askew, with uneven and often faint ink, on paper that may not come out white."""
    paper = picture.getpixel((0, 0))
    askew = picture.rotate(rng.uniform(-2, 2), Image.BICUBIC, fillcolor=paper)
    ink = 1 - np.asarray(askew.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7))), np.float32) / 255

    speckle = _smooth_noise(picture.width, picture.width // rng.integers(1, 4), rng)
    patches = _smooth_noise(picture.width, 6, rng)
    ink *= rng.uniform(0.5, 1.1) * (1 + rng.uniform(0, 0.3) * speckle + rng.uniform(0, 0.15) * patches)
    if rng.random() < 0.15:
        ink = (ink > 0.3 * ink.max()).astype(np.float32)

    white = rng.choice([1.03, 1.03, rng.uniform(0.8, 1)]) + rng.uniform(-0.02, 0.02, 3).astype(np.float32)
    shade = 1 + rng.uniform(0, 0.03) * patches + rng.uniform(0, 0.012) * speckle
    levels = 255 * white * shade * (1 - ink)
    return Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))


def _smooth_noise(side: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((side, side), Image.BILINEAR))[..., None]
