"""Checks on real files that no model was trained on: missed frames, high ISO, receipts, and large photos.

    python benchmarks/real_files.py --blur real-blur --noise real-noise --receipts receipts --models default

The first two folders each have a `labels.csv`, in which `mos` is 1 for the sharp or clean frame of a `reference`.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import shamisa
from shamisa.data import find_images, read_image
from shamisa.eval.report import markdown_table
from shamisa.runtime import parallel_map

SOFT = 50
POOR = 40


def frames(folder):
    """Each frame's path, its scene, and whether it is the good one."""
    with (folder / "labels.csv").open(encoding="utf-8") as stream:
        return [(folder / row["image"], row["reference"], row["mos"] == "1") for row in csv.DictReader(stream)]


def diagnoses(scorer, paths, change=lambda picture: picture):
    return list(parallel_map(lambda path: scorer.diagnose(change(Image.fromarray(read_image(path))))[0], paths))


def scores_of(found):
    return np.array([each["score"] for each in found])


def count(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


def missed_frames(scorer, folder):
    paths, _, are_sharp = zip(*frames(folder), strict=True)
    called_sharp = [each["focus"] >= SOFT for each in diagnoses(scorer, paths)]
    return {"focus is on the right side of 50": count(np.equal(called_sharp, are_sharp))}


def noisy_frames(scorer, folder):
    listed = frames(folder)
    found = diagnoses(scorer, [path for path, _, _ in listed])
    noise = {(scene, is_clean): each["noise"] for (_, scene, is_clean), each in zip(listed, found, strict=True)}
    scenes = [scene for scene, is_clean in noise if not is_clean]
    row = {
        "sharp frames with a focus of 50 or more": count([each["focus"] >= SOFT for each in found]),
        "the noisy frame has more noise": count([noise[scene, False] > noise[scene, True] for scene in scenes]),
    }
    clean_paths = [path for path, _, is_clean in listed if is_clean]
    full_size = scores_of(found)[[is_clean for _, _, is_clean in listed]]
    for factor in (2, 4):
        reduced = diagnoses(scorer, clean_paths, lambda picture, factor=factor: picture.reduce(factor))
        gains = full_size - scores_of(reduced)
        row[f"a clean frame's lead over its copy at 1/{factor}"] = f"{gains.mean():+.1f}, at least {gains.min():+.1f}"
    return row


def receipts(scorer, folder, *, every):
    paths = list(find_images(folder))[::every]
    found = diagnoses(scorer, paths)
    blurred = diagnoses(scorer, paths, lambda picture: picture.filter(ImageFilter.GaussianBlur(2)))
    return {
        "receipts with a score of 40 or more": count(scores_of(found) >= POOR),
        "receipts above a blurred copy": count(scores_of(found) > scores_of(blurred)),
        "receipts whose exposure is not blamed": count(["exposure" not in each["fault"] for each in found]),
    }


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--blur", type=Path, required=True, help="frames that are sharp, out of focus and shaken")
parser.add_argument("--noise", type=Path, required=True, help="sharp frames at a high ISO, and means of their bursts")
parser.add_argument("--receipts", type=Path, required=True, help="legible scans")
parser.add_argument("--every", type=int, default=1, help="take one receipt in this many")
parser.add_argument("--models", nargs="+", default=["default", "label-free"])
options = parser.parse_args()

table = {}
for model in options.models:
    scorer = shamisa.load(model).for_many_images()
    column = missed_frames(scorer, options.blur)
    column |= noisy_frames(scorer, options.noise)
    column |= receipts(scorer, options.receipts, every=options.every)
    for check, outcome in column.items():
        table.setdefault(check, {})[model] = outcome
print(markdown_table(table))
