"""Photos that no built-in model was trained on, and damage and other changes that are made outside our engine."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from shamisa.data import find_images, read_image
from shamisa.runtime import parallel_map


class Damage(NamedTuple):
    """``apply(picture, level)``, and its levels from mild to severe."""

    apply: Callable
    levels: tuple


class Change(NamedTuple):
    """What the photo is made first, the change to that, and the least and most that the mean score may move."""

    prepare: Callable
    apply: Callable
    least: float = -100
    most: float = 100


def unseen_photos(folder):
    arrays = [read_image(path) for path in find_images(folder)]
    arrays += [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()]
    return [Image.fromarray(array) for array in arrays]


def scores(scorer, pictures):
    return np.array(list(parallel_map(lambda picture: scorer(picture).item(), pictures)))


def round_trip(picture, file_format, **options):
    stream = io.BytesIO()
    picture.save(stream, file_format, **options)
    return Image.open(stream).convert("RGB")


def jpeg(picture, quality):
    return round_trip(picture, "JPEG", quality=int(quality))


def webp(picture, quality):
    return round_trip(picture, "WEBP", quality=int(quality))


def jpeg2000(picture, ratio):
    return round_trip(picture, "JPEG2000", quality_layers=[ratio])


def enlargement(picture, factor):
    return picture.reduce(factor).resize(picture.size)


def filtered(kind):
    return lambda picture, size: picture.filter(kind(size))


def enhance(kind):
    return lambda picture, factor: kind(picture).enhance(factor)


def noise(picture, deviation):
    pixels = np.random.default_rng(0).normal(np.array(picture), deviation)
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


DAMAGE = {
    "Gaussian blur": Damage(filtered(ImageFilter.GaussianBlur), (1, 2, 4, 8)),
    "box blur": Damage(filtered(ImageFilter.BoxBlur), (1, 3, 7)),
    "median filter": Damage(filtered(ImageFilter.MedianFilter), (3, 7)),
    "enlargement": Damage(enlargement, (2, 4, 8)),
    "JPEG": Damage(jpeg, (30, 15, 8, 3)),
    "WebP": Damage(webp, (15, 0)),
    "JPEG 2000": Damage(jpeg2000, (40, 100, 250)),
    "noise": Damage(noise, (8, 16, 32, 64)),
    "underexposure": Damage(enhance(ImageEnhance.Brightness), (0.6, 0.35, 0.2, 0.1)),
    "overexposure": Damage(enhance(ImageEnhance.Brightness), (1.6, 2.5, 4)),
    "low contrast": Damage(enhance(ImageEnhance.Contrast), (0.6, 0.35, 0.15)),
}


def thumbnail(picture):
    return ImageOps.contain(picture, (150, 150), Image.LANCZOS)


def white_margin(picture):
    return ImageOps.expand(picture, picture.width // 6, "white")


def black_bars(picture):
    return ImageOps.expand(picture, (0, picture.height // 4), "black")


def cut_out(picture, background):
    """An oval from the picture's middle, laid on another picture."""
    width, height = picture.size
    mask = Image.new("L", picture.size)
    ImageDraw.Draw(mask).ellipse((0.15 * width, 0.1 * height, 0.85 * width, 0.9 * height), 255)
    return Image.composite(picture, background, mask.filter(ImageFilter.GaussianBlur(1)))


def on_white(picture):
    return cut_out(picture, Image.new("RGB", picture.size, "white"))


def on_soft_background(picture):
    return cut_out(picture, picture.filter(ImageFilter.GaussianBlur(6)))


def captioned(picture):
    picture = picture.copy()
    size = picture.height // 14
    place = (size, picture.height - 2 * size)
    ImageDraw.Draw(picture).text(
        place, "Summer 2024, by the lake", "white", font_size=size, stroke_width=2, stroke_fill="black"
    )
    return picture


def blurred(picture):
    return picture.filter(ImageFilter.GaussianBlur(3))


def unchanged(picture):
    return picture


CHANGES = {
    "a thumbnail of 150 pixels": Change(unchanged, thumbnail, most=-15),
    "a thumbnail of a blurred photo": Change(blurred, thumbnail, most=0),
    "a thumbnail of a noisy photo": Change(lambda picture: noise(picture, 25), thumbnail, most=0),
    "a thumbnail of a JPEG at quality 8": Change(lambda picture: jpeg(picture, 8), thumbnail, most=0),
    "a white margin": Change(unchanged, white_margin, least=-5, most=5),
    "black bars": Change(unchanged, black_bars, least=-5, most=5),
    "cut out on white": Change(unchanged, on_white, least=-6, most=6),
    "black and white": Change(unchanged, lambda picture: picture.convert("L"), least=-4, most=4),
    "a quarter turn": Change(unchanged, lambda picture: picture.rotate(90, expand=True), least=-2, most=2),
    "a mirror": Change(unchanged, ImageOps.mirror, least=-2, most=2),
    "a sharp caption on a blurred photo": Change(blurred, captioned, most=4),
    "a soft background": Change(unchanged, on_soft_background),
}
