"""Generated inputs for `grouping.py`: copies of an image, bursts, and distinct images that share a template."""

import functools
import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

QUALITY = 92
LETTERS = list("eeeettaaooiinnsshrrdlcumwfgypbvk")
RESAMPLING_FILTERS = [Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.BILINEAR]


def choose(rng, options):
    return options[rng.integers(len(options))]


def sample_colour(rng, low=0, high=256):
    return tuple(rng.integers(low, high, 3).tolist())


def scale_image(image, factor, resampling=Image.Resampling.BICUBIC):
    return image.resize((int(image.width * factor), int(image.height * factor)), resampling)


def recompress(image, quality):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def crop_margins(image, rng):
    left, top, right, bottom = rng.uniform(0.01, 0.08, 4) * np.tile(image.size, 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def add_border(image, rng):
    width = int(rng.uniform(0.02, 0.25) * min(image.size))
    widths = choose(rng, [width, (width, 0), (0, width), (width, width, width, 3 * width)])
    return ImageOps.expand(image, widths, choose(rng, ["black", "white", sample_colour(rng)]))


def rotate_right_angle(image, rng):
    return image.rotate(choose(rng, [90, 180, 270]), expand=True)


def simulate_capture(image, rng, *, max_shift=0.015, max_degrees=1.0):
    """Apply a random camera pose, exposure and sensor noise."""
    shift = rng.uniform(-max_shift, max_shift, 2) * image.size
    image = image.rotate(rng.uniform(-max_degrees, max_degrees), Image.Resampling.BICUBIC, translate=tuple(shift))
    image = ImageOps.crop(image, int((max_shift + max_degrees / 100) * max(image.size)))
    noise = 2 * rng.standard_normal((image.height, image.width, 1), dtype=np.float32)
    return Image.fromarray((np.asarray(image) * rng.uniform(0.92, 1.08) + noise).clip(0, 255).astype(np.uint8))


# Each maps (image, rng) to a copy and its JPEG quality.
COPIES = {
    "resized": lambda image, rng: (scale_image(image, rng.uniform(0.4, 0.8)), QUALITY),
    "recompressed": lambda image, rng: (image, int(rng.integers(20, 71))),
    "cropped": lambda image, rng: (crop_margins(image, rng), QUALITY),
    "brightened": lambda image, rng: (ImageEnhance.Brightness(image).enhance(rng.uniform(1.1, 1.3)), QUALITY),
    "dimmed": lambda image, rng: (ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 0.9)), QUALITY),
    "enlarged 1.5x": lambda image, rng: (
        scale_image(recompress(image, QUALITY), 1.5, choose(rng, RESAMPLING_FILTERS)),
        QUALITY,
    ),
    "enlarged 1.2x to 3x": lambda image, rng: (
        scale_image(recompress(image, QUALITY), rng.uniform(1.2, 3), choose(rng, RESAMPLING_FILTERS)),
        QUALITY,
    ),
    "bordered": lambda image, rng: (add_border(recompress(image, QUALITY), rng), QUALITY),
    "mirrored": lambda image, rng: (ImageOps.mirror(recompress(image, QUALITY)), QUALITY),
    "rotated": lambda image, rng: (rotate_right_angle(recompress(image, QUALITY), rng), QUALITY),
}


def generate_handheld_burst(scene, subject, rng):
    for blur_sigma in (0, rng.uniform(0, 1.5), rng.uniform(1.5, 4)):
        yield simulate_capture(scene.filter(ImageFilter.GaussianBlur(blur_sigma)), rng, max_shift=0.03, max_degrees=2)


def generate_moving_burst(scene, subject, rng, *, max_degrees=0):
    side = int(rng.uniform(0.2, 0.5) * min(scene.size))
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).ellipse((0, 0, side, side), 255)
    start = rng.uniform(0.2, 0.4, 2) * scene.size
    step = rng.uniform(-1, 1, 2) * (0.1, 0.03) * scene.size
    for index in range(3):
        pose = ImageOps.fit(subject, mask.size).rotate(index * max_degrees / 2, Image.Resampling.BICUBIC)
        frame = scene.copy()
        frame.paste(pose, tuple((start + index * step).astype(int).tolist()), mask)
        yield simulate_capture(frame, rng)


# Each maps (scene, subject, rng) to three frames.
BURSTS = {
    "handheld, with blur": generate_handheld_burst,
    "moving subject": generate_moving_burst,
    "moving and turning subject": functools.partial(generate_moving_burst, max_degrees=40),
}


def sample_text(rng, word_count):
    return " ".join("".join(rng.choice(LETTERS, rng.integers(2, 9))) for _ in range(word_count)).capitalize()


def draw_text(image, position, text, size, colour="black"):
    ImageDraw.Draw(image).text(position, text, colour, font=ImageFont.load_default(size))


def paste_centered(background, image, size):
    canvas = background.copy()
    canvas.paste(ImageOps.fit(image, size), ((canvas.width - size[0]) // 2, (canvas.height - size[1]) // 2))
    return canvas


def generate_with_bars(background, images, rng):
    width = int(rng.integers(220, 480))
    return [paste_centered(Image.new("RGB", (640, 360)), image, (width, 360)) for image in images]


def generate_with_border(background, images, rng):
    canvas = Image.new("RGB", (512, 512), choose(rng, ["white", sample_colour(rng)]))
    side = int(rng.integers(340, 480))
    return [paste_centered(canvas, image, (side, side)) for image in images]


def generate_small_on_black(background, images, rng):
    side = int(rng.integers(60, 240))
    return [paste_centered(Image.new("RGB", (640, 480)), image, (side, side)) for image in images]


def generate_on_background(background, images, rng):
    side = int(rng.integers(80, 320))
    return [paste_centered(ImageOps.fit(background, (640, 480)), image, (side, side)) for image in images]


def generate_prints(background, images, rng):
    width, border = int(rng.integers(160, 400)), choose(rng, [0, 10])
    for image in images:
        photo_print = ImageOps.expand(ImageOps.fit(image, (width, width * 3 // 4)), border, "white").convert("RGBA")
        photo_print = photo_print.rotate(rng.uniform(-3, 3), Image.Resampling.BICUBIC, expand=True)
        table = ImageOps.fit(background, (640, 480))
        corner = (np.subtract(table.size, photo_print.size) // 2 + rng.integers(-12, 13, 2)).tolist()
        table.paste(photo_print, tuple(corner), photo_print)
        yield simulate_capture(table, rng)


def generate_watermarked(background, images, rng):
    mask = Image.new("L", (512, 384))
    text, size, opacity = sample_text(rng, 5), int(rng.integers(40, 90)), int(rng.integers(120, 256))
    for top in range(10, mask.height, 2 * size):
        draw_text(mask, (10, top), text, size, opacity)
    return [
        Image.composite(Image.new("RGB", mask.size, "white"), ImageOps.fit(each, mask.size), mask) for each in images
    ]


def generate_slides(background, images, rng):
    fill, ink = choose(
        rng, [("white", "black"), (sample_colour(rng, 0, 90), "white"), (sample_colour(rng, 190), "navy")]
    )
    template = Image.new("RGB", (960, 540), fill)
    template.paste(sample_colour(rng, 30, 140), (0, 0, 960, 90))
    template.paste(ImageOps.fit(background, (int(rng.integers(60, 260)), 450)), (720, 90))
    line_count, size = int(rng.integers(1, 7)), int(rng.integers(18, 32))
    for _ in images:
        slide = template.copy()
        draw_text(slide, (40, 20), sample_text(rng, 3), 40, "white")
        for line in range(line_count):
            draw_text(slide, (60, 130 + 55 * line), "- " + sample_text(rng, 5), size, ink)
        yield slide


def generate_screenshots(background, images, rng):
    fill, ink = choose(rng, [("white", "black"), ((30, 30, 34), (210, 210, 210))])
    template = Image.new("RGB", (1280, 720), fill)
    template.paste(sample_colour(rng, 40, 120), (0, 0, 240, 720))
    template.paste(ImageOps.fit(background, (1280, 60)))
    for line in range(14):
        draw_text(template, (20, 90 + 40 * line), sample_text(rng, 2), 16, "white")
    line_count = int(rng.integers(2, 20))
    for _ in images:
        screenshot = template.copy()
        for line in range(line_count):
            draw_text(screenshot, (280, 90 + 30 * line), sample_text(rng, 10), 15, ink)
        yield screenshot


def generate_forms(background, images, rng):
    template = Image.new("RGB", (850, 1100), choose(rng, ["white", sample_colour(rng, 215)]))
    draw_text(template, (70, 50), sample_text(rng, 3), 40)
    for line in range(14):
        draw_text(template, (70, 160 + 62 * line), sample_text(rng, 3), 18)
        ImageDraw.Draw(template).rectangle((340, 150 + 62 * line, 780, 190 + 62 * line), outline="black", width=2)
    filled_lines = rng.permutation(14)[: rng.integers(1, 8)]
    for _ in images:
        form = template.copy()
        for line in filled_lines:
            draw_text(form, (355, 158 + 62 * line), sample_text(rng, 2), 20)
        yield form


def generate_scanned_forms(background, images, rng):
    return [simulate_capture(form, rng) for form in generate_forms(background, images, rng)]


def generate_photographed_forms(background, images, rng):
    for form in generate_forms(background, images, rng):
        table = paste_centered(ImageOps.fit(background, (1100, 1300)), form, form.size)
        illumination = np.linspace(rng.uniform(0.65, 0.75), 0.9, table.width, dtype=np.float32)[:, None]
        yield simulate_capture(Image.fromarray((np.asarray(table) * illumination).astype(np.uint8)), rng)


def generate_captioned(background, images, rng):
    size = int(rng.integers(18, 64))
    for _ in images:
        image = ImageOps.fit(background, (640, 480))
        font = ImageFont.load_default(size)
        ImageDraw.Draw(image).text((30, 380), sample_text(rng, 4), "white", font, stroke_width=2, stroke_fill="black")
        yield image


# Each maps (background, images, rng) to as many distinct images, with one random template.
TEMPLATES = {
    "black bars": generate_with_bars,
    "border": generate_with_border,
    "small on black": generate_small_on_black,
    "small on one photo": generate_on_background,
    "prints on one table": generate_prints,
    "watermark": generate_watermarked,
    "slides": generate_slides,
    "screenshots": generate_screenshots,
    "forms": generate_forms,
    "scanned forms": generate_scanned_forms,
    "photographed forms": generate_photographed_forms,
    "captions on one photo": generate_captioned,
}
