"""Generated charts, logos, line art and night skies."""

import numpy as np
from PIL import Image, ImageFilter

from distillation.sheets import Sheet, any_color, figure, paper_and_ink, words


def chart(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw labelled axes with lines, bars or dots."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0.15)
    sheet = Sheet(side, rng, paper)
    size = rng.uniform(0.014, 0.03)
    left, top = rng.uniform(0.1, 0.2, 2)
    right, bottom = rng.uniform(0.8, 0.93, 2)
    has_grid = rng.random() < 0.5
    for share in np.linspace(0, 1, rng.integers(4, 9)):
        x = left + share * (right - left)
        y = top + share * (bottom - top)
        sheet.write(figure(rng), left - size / 2, y, size, ink, anchor="rm")
        sheet.write(words(rng, 3), x, bottom + size / 2, size, ink, anchor="ma")
        if has_grid:
            sheet.line([left, y, right, y], (190, 190, 190))
    sheet.line([left, top, left, bottom, right, bottom], ink, 0.002)
    sheet.write(words(rng, 24), 0.5, top - 2 * size, 1.3 * size, ink, anchor="ms")

    kind = rng.choice(["lines", "bars", "dots"])
    count = rng.integers(4, 16) if kind == "bars" else rng.integers(10, 150)
    xs = np.linspace(left, right, count, endpoint=False)
    for _ in range(rng.integers(1, 5)):
        color = any_color(rng, 20, 230)
        walk = rng.standard_normal(count).cumsum()
        ys = bottom - (bottom - top) * rng.uniform(0.3, 1) * (walk - walk.min()) / np.ptp(walk)
        if kind == "lines":
            sheet.line(np.column_stack([xs, ys]), color, rng.uniform(0.001, 0.006))
            continue
        for x, y in zip(xs, ys, strict=True):
            if kind == "bars":
                sheet.box(x + 0.005, y, 0.7 * (right - left) / count, bottom - y, fill=color)
            else:
                sheet.disc(x, y + rng.normal(0, 0.02), 0.005, fill=color)
    return sheet.picture


def logo(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw a few flat shapes and a word, in one colour or several."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0.35)
    if rng.random() < 0.15:
        paper = any_color(rng, 60, 200)
    sheet = Sheet(side, rng, paper)
    is_plain = rng.random() < 0.5
    centre = rng.uniform((0.25, 0.3), (0.55, 0.5))
    for _ in range(rng.integers(0, 5)):
        color = ink if is_plain else any_color(rng)
        x, y = centre + rng.normal(0, 0.06, 2)
        radius = rng.uniform(0.05, 0.22)
        stroke = max(1, round(side * rng.uniform(0.005, 0.04)))
        style = {"fill": color} if rng.random() < 0.5 else {"outline": color, "width": stroke}
        if rng.random() < 0.4:
            sheet.disc(x, y, radius, **style)
        else:
            circle = sheet.pixels(x, y, radius)
            sheet.draw.regular_polygon(circle, int(rng.integers(3, 7)), rng.uniform(0, 360), **style)
    x, y = rng.uniform((0.45, 0.45), (0.65, 0.8))
    sheet.write(words(rng, rng.integers(2, 9)), x, y, rng.uniform(0.06, 0.2), ink, anchor="mm")
    return sheet.picture


def line_art(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw wavy closed outlines, some filled with flat colour, and some hatching."""
    paper, ink = paper_and_ink(rng, chance_of_dark=0.1)
    sheet = Sheet(side, rng, paper)
    width = rng.uniform(0.001, 0.007)
    chance_of_fill = rng.choice([0, 0, 0.5, 1])
    angles = np.linspace(0, 2 * np.pi, 120)
    for radius in np.geomspace(0.35, 0.03, rng.integers(5, 40)):
        waves = [rng.normal(0, 0.3 / k) * np.sin(k * angles + rng.uniform(0, 6)) for k in range(1, 7)]
        reach = radius * (1 + sum(waves))
        points = rng.uniform(0.15, 0.85, 2) + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        if rng.random() < chance_of_fill:
            sheet.draw.polygon(sheet.pixels(*points.ravel()), any_color(rng, 60, 255))
        sheet.line(points, ink, width)
        if rng.random() < 0.2:
            stroke = rng.normal(0, 0.04, 2)
            for start in points[:30:2]:
                sheet.line([*start, *(start + stroke)], ink, width / 2)
    return sheet.picture


def night_sky(side: int, rng: np.random.Generator) -> Image.Image:
    """Draw stars on a dark sky with a little grain, and often a black skyline."""
    count = int(side**2 * 10 ** rng.uniform(-3.8, -2.4))
    points = np.zeros((side, side, 3), np.float32)
    rows, columns = rng.integers(side, size=(2, count))
    points[rows, columns] = 40 * rng.pareto(1.1, (count, 1)).clip(0.3, 200) * rng.uniform(0.75, 1, (count, 3))
    # The lens spreads each star over a pixel or two.
    spread = np.exp(-0.5 * (np.arange(-3, 4) / rng.uniform(0.55, 1.1)) ** 2, dtype=np.float32)
    for axis in (0, 1):
        points = sum(weight * np.roll(points, shift, axis) for shift, weight in enumerate(spread, -3))

    clouds = Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).resize((side, side), Image.BICUBIC)
    glow = rng.uniform(0, 0.8) * np.linspace(0, 1, side)[:, None] ** 2 + rng.uniform(0, 0.003) * np.asarray(clouds)
    tint = rng.uniform(2, 32) * rng.uniform((0.5, 0.6, 0.9), (1, 1, 1.6))
    sky = tint * (1 + glow[..., None]) + points + rng.normal(0, rng.uniform(0, 2), (side, side, 1))
    if rng.random() < 0.5:
        skyline = side * rng.uniform(0.7, 0.95) + rng.normal(0, side / 400, side).cumsum()
        ground = Image.fromarray(np.arange(side)[:, None] > skyline).convert("L")
        sky *= 1 - np.asarray(ground.filter(ImageFilter.GaussianBlur(0.6)))[..., None] / 290
    return Image.fromarray(sky.clip(0, 255).round().astype(np.uint8))
