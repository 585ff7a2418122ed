"""What people use when they want speed, beside `default`: each one's time on a JPEG and its SRCC, all on one core.

    python benchmarks/peers.py biq-part tid-part mef h265 --brisque /usr/share/opencv4/quality

It needs cleanvision and opencv-contrib-python-headless. OpenCV's sources and Debian's opencv-data have BRISQUE's model.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from cleanvision import Imagelab

import shamisa
from commands import jpeg_folder
from shamisa.data import load_rated
from shamisa.eval import srcc
from shamisa.eval.report import markdown_table
from timing import PHOTOS, elapsed

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", nargs="+")
parser.add_argument("--brisque", type=Path, required=True, help="the folder of brisque_model_live.yml")
parser.add_argument("--photos", default=PHOTOS)
options = parser.parse_args()
torch.set_num_threads(1)
cv2.setNumThreads(1)
scorer = shamisa.load()
model = cv2.quality.QualityBRISQUE_create(*(str(options.brisque / f"brisque_{n}_live.yml") for n in ("model", "range")))


def ours(paths):
    return [score for _, score in scorer.score_files(paths)]


def brisque(paths):
    return [-model.compute(cv2.imread(str(path)))[0] for path in paths]


def cleanvision(paths):
    """It has no overall score, so this is the lowest of its checks for damage."""
    names = list(map(str, paths))
    checks = ("blurry", "dark", "light", "low_information")
    lab = Imagelab(filepaths=names, verbose=False)
    lab.find_issues({check: {} for check in checks}, n_jobs=1, verbose=False)
    return lab.issues.loc[names, [f"{check}_score" for check in checks]].min(axis=1).to_numpy()


table = {method.__name__: {} for method in (ours, brisque, cleanvision)}
with tempfile.TemporaryDirectory() as root:
    for name, size, count in (("512 x 512, ms", (512, 512), 60), ("12 MP, ms", (4000, 3000), 4)):
        paths = list(jpeg_folder(root, options.photos, size, count).iterdir())
        # They take turns, so that a busy machine slows all alike.
        turns = [[elapsed(lambda m=m, p=paths: m(p)) for m in (ours, brisque, cleanvision)] for _ in range(3)]
        for row, time in zip(table.values(), np.median(turns, axis=0) / count, strict=True):
            row[name] = f"{time:.0f}"
print(markdown_table(table), flush=True)
for method in (ours, brisque, cleanvision):
    found = {rated.name: srcc(method(rated.paths), rated.scores) for rated in map(load_rated, options.data)}
    print(markdown_table({method.__name__: found | {"mean": np.mean(list(found.values()))}}), flush=True)
