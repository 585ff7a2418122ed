"""Time and peak memory of `fit` and `evaluate` on large rated sets, with no cache.

The images are tiny crops, judged at their own size. Their features are as large as any photo's, and quick to make.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from commands import run
from timing import PHOTOS, central_crops

PHOTO_SIDE = 224
CROP_SIDE = 32


def write_rated_crop(photo, path, rng):
    """Save a blurred crop, and return a noisy score for it."""
    left, top = rng.integers(PHOTO_SIDE - CROP_SIDE, size=2).tolist()
    blur = rng.uniform(0, 3)
    crop = photo.crop((left, top, left + CROP_SIDE, top + CROP_SIDE))
    crop.filter(ImageFilter.GaussianBlur(blur)).save(path)
    return 5 - blur + rng.normal(0, 0.3)


def measure(command, count, *arguments):
    result = run(command, *arguments, "--size", "native", "--device", "cpu", "--no-cache")
    print(f"{command}, {count} images: {result.seconds:.0f} s, peak {result.peak_megabytes:.0f} MB", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS)
parser.add_argument("--images", type=int, nargs="+", default=[10_000, 40_000])
options = parser.parse_args()
photos = [Image.fromarray(crop) for crop in central_crops(options.photos, PHOTO_SIDE)]
rng = np.random.default_rng(0)

with tempfile.TemporaryDirectory() as root:
    table = Path(root, "ratings.csv")
    rows = []
    for count in sorted(options.images):
        # Each set is the last one with more images.
        for number in range(len(rows), count):
            name = f"{number}.png"
            score = write_rated_crop(photos[number % len(photos)], Path(root, name), rng)
            rows.append(f"{name},{score:.3f}")
        table.write_text("\n".join(["image,mos", *rows]))
        measure("fit", count, table, "--out", Path(root, f"{count}.safetensors"))
        measure("evaluate", count, table)
