"""Measure how well the quality map localizes a distorted box, and how uniform it is on undistorted photos.

    python benchmarks/maps.py biq-part --count 100

Each photo is center-cropped and resized to 512 x 512 pixels. The distortions are made outside our engine.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

import shamisa
from pictures import DAMAGE
from shamisa.data import find_images, read_image
from shamisa.eval.report import markdown_table

IMAGE_SIDE = 512
BOX_SIDE = 280
DISTORTIONS = (
    ("Gaussian blur", 2),
    ("Gaussian blur", 1),
    ("enlargement", 4),
    ("noise", 8),
    ("noise", 16),
    ("JPEG", 15),
    ("JPEG 2000", 100),
    ("low contrast", 0.35),
    ("underexposure", 0.35),
    ("overexposure", 2.5),
)


def load_photos(directory, count):
    """Return up to ``count`` photos, evenly spaced in the directory's order."""
    paths = list(find_images(directory))
    selected_paths = paths[:: max(1, len(paths) // count)][:count]
    return [ImageOps.fit(Image.fromarray(read_image(path)), (IMAGE_SIDE, IMAGE_SIDE)) for path in selected_paths]


def compute_map_auc(scorer, photo, distorted, offset):
    """Return the AUC with which the map separates the pixels of the box at ``offset`` (top, left) from the others."""
    top, left = offset
    mask = np.zeros((IMAGE_SIDE, IMAGE_SIDE), bool)
    mask[top : top + BOX_SIDE, left : left + BOX_SIDE] = True
    quality = shamisa.quality_map(scorer, np.where(mask[..., None], distorted, photo))[0]
    resized_mask = np.array(Image.fromarray(mask).resize(quality.shape[::-1]))
    return roc_auc_score(resized_mask[::4, ::4].ravel(), -quality[::4, ::4].ravel())


def measure_maps(scorer, photos):
    """Return the table's column for one model."""
    max_offset = IMAGE_SIDE - BOX_SIDE
    random_offsets = np.random.default_rng(0).integers(max_offset + 1, size=(len(photos), 2))
    center_offsets = np.full_like(random_offsets, max_offset // 2)
    cases = [("center", center_offsets, *DISTORTIONS[0])]
    cases += [("random position", random_offsets, *distortion) for distortion in DISTORTIONS]
    column = {}
    for position, offsets, name, level in cases:
        aucs = [
            compute_map_auc(scorer, photo, DAMAGE[name].apply(photo, level), offset)
            for photo, offset in zip(photos, offsets, strict=True)
        ]
        column[f"AUC, {name} {level}, {position}"] = np.mean(aucs)
    deviations = [shamisa.quality_map(scorer, photo).std().item() for photo in photos]
    column["standard deviation of an undistorted photo's map"] = np.mean(deviations)
    return column


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photos", type=Path, help="photos that the models were not trained on")
parser.add_argument("--count", type=int, default=100, help="the maximum number of photos")
parser.add_argument("--models", nargs="+", default=["default"])
options = parser.parse_args()

test_photos = load_photos(options.photos, options.count)
table = {}
for model in options.models:
    for row, value in measure_maps(shamisa.load(model).for_many_images(), test_photos).items():
        table.setdefault(row, {})[model] = value
print(markdown_table(table))
