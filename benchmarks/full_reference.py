"""The SRCC of `reference_score` beside PSNR's and SSIM's.

A set whose references are not at hand takes them from `--references`, or else as each scene's median picture.
"""

import argparse

import numpy as np
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from shamisa.data import find_images, load_rated, read_image
from shamisa.eval import reference_score, srcc
from shamisa.eval.report import markdown_table
from shamisa.runtime import parallel_map

METRICS = ("reference_score", "PSNR", "SSIM")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="+")
parser.add_argument("--references", nargs="*", default=[], help="folders of references, each named as its scene")
options = parser.parse_args()
known = {path.stem.casefold(): path for path in find_images(options.references)}


def reference_of(rated, scene):
    rows = [row for row, name in enumerate(rated.references) if name == scene]
    given = known.get(scene)
    if given is None and rated.reference_paths:
        given = rated.reference_paths[rows[0]]
    if given and given.is_file():
        return read_image(given)
    pictures = [read_image(rated.paths[row]) for row in rows]
    return np.median(pictures, axis=0).round().astype(np.uint8)


def measure(reference, picture):
    grey_reference = rgb2gray(reference)
    grey = rgb2gray(picture)
    ours = reference_score(reference, picture).item()
    psnr = peak_signal_noise_ratio(grey_reference, grey, data_range=1)
    ssim = structural_similarity(grey_reference, grey, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    return {"reference_score": ours, "PSNR": psnr, "SSIM": ssim}


def srcc_of_each_metric(rated):
    references = {scene: reference_of(rated, scene) for scene in set(rated.references)}

    def measure_row(row):
        return measure(references[rated.references[row]], read_image(rated.paths[row]))

    measured = list(parallel_map(measure_row, range(len(rated))))
    correlations = {}
    for metric in METRICS:
        correlations[metric] = srcc([values[metric] for values in measured], rated.scores)
    return correlations


table = {rated.name: srcc_of_each_metric(rated) for rated in map(load_rated, options.data)}
print(markdown_table(table))
