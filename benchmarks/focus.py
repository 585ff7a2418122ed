"""Measure whether a `focus` of 50 separates sharp frames from blurred ones, and agrees with the `blur` threshold.

    python benchmarks/focus.py --cameras cameras

The synthetic frames are made outside our engine. The camera files are those that the calibration skips.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import shamisa
from pictures import noise, on_soft_background, unseen_photos
from shamisa.data import RAW_SUFFIXES, find_images
from shamisa.eval.report import markdown_table
from shamisa.models import VISIBLE
from shamisa.runtime import parallel_map
from timing import PHOTOS

FOCUS_THRESHOLD = 50
FRAME_HEIGHT, FRAME_WIDTH = 3000, 4000
SUBJECT_REGION = np.s_[1100:2100, 1200:2100]
LENS_SIGMA = 0.6
# Below this area, `blur` includes the enlargement to screen size and `focus` does not.
MIN_PIXELS = 480 * 480


def render_frame(photo, sigma):
    """Return 12 megapixels of the photo, reflected at its own scale, with a Gaussian blur and sensor noise."""
    pixels = np.array(noise(photo.filter(ImageFilter.GaussianBlur(math.hypot(LENS_SIGMA, sigma))), 2))
    return np.pad(pixels, [(0, FRAME_HEIGHT - photo.height), (0, FRAME_WIDTH - photo.width), (0, 0)], mode="symmetric")


def render_subject(photo, sigma):
    """Return a frame that is blurred by ``sigma`` in 7% of its area, and by 8 pixels elsewhere."""
    frame = render_frame(photo, 8)
    frame[SUBJECT_REGION] = render_frame(photo, sigma)[SUBJECT_REGION]
    return frame


CASES = {
    "12 megapixels, sharp": lambda photo: render_frame(photo, 0),
    "12 megapixels, sigma 1": lambda photo: render_frame(photo, 1),
    "12 megapixels, sigma 2": lambda photo: render_frame(photo, 2),
    "12 megapixels, sigma 3": lambda photo: render_frame(photo, 3),
    "12 megapixels, a sharp subject in 7%": lambda photo: render_subject(photo, 0),
    "12 megapixels, a subject of sigma 2 in 7%": lambda photo: render_subject(photo, 2),
    "the photo": lambda photo: photo,
    "the photo on a soft background": on_soft_background,
    "the photo, sigma 1": lambda photo: photo.filter(ImageFilter.GaussianBlur(1)),
    "the photo at 256 pixels": lambda photo: photo.resize((256, 256), Image.LANCZOS),
}


def summarize_diagnoses(diagnoses):
    """Return one row of the table."""
    focus = np.array([diagnosis["focus"] for diagnosis in diagnoses])
    has_blur = np.array([diagnosis["blur"] >= VISIBLE for diagnosis in diagnoses])
    return {
        "images": str(len(focus)),
        "median focus": f"{np.median(focus):.0f}",
        f"focus under {FOCUS_THRESHOLD}": str(np.sum(focus < FOCUS_THRESHOLD)),
        f"blur of {VISIBLE:.0f} or more": str(has_blur.sum()),
    }


def measure_synthetic_frames(scorer, photos):
    """Return a row for each of ``CASES``."""
    return {
        name: summarize_diagnoses(list(parallel_map(lambda photo, f=render: scorer.diagnose(f(photo))[0], photos)))
        for name, render in CASES.items()
    }


def measure_camera_files(scorer, directory):
    """Return a row for the files with visible `blur` and one for the others."""
    paths = [path for path in list(find_images(directory))[1::2] if path.suffix.lower() not in RAW_SUFFIXES]
    diagnoses = [result for _, result in scorer.score_files(paths, faults=True) if isinstance(result, dict)]
    diagnoses = [diagnosis for diagnosis in diagnoses if diagnosis["width"] * diagnosis["height"] >= MIN_PIXELS]
    return {
        "camera files with visible blur": summarize_diagnoses([each for each in diagnoses if each["blur"] >= VISIBLE]),
        "other camera files": summarize_diagnoses([each for each in diagnoses if each["blur"] < VISIBLE]),
    }


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--photos", default=PHOTOS, help="sharp photos that the model was not trained on")
parser.add_argument("--cameras", type=Path, help="full-size files as cameras wrote them")
parser.add_argument("--model", default="default")
options = parser.parse_args()

model = shamisa.load(options.model).for_many_images()
table = measure_synthetic_frames(model, unseen_photos(options.photos))
if options.cameras:
    table |= measure_camera_files(model, options.cameras)
print(markdown_table(table))
