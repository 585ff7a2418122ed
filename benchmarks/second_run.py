"""`shamisa score` on many small, distinct JPEGs that its cache knows. Times include start-up.

    python benchmarks/second_run.py FOLDER

The first call fills the folder with the pictures and scores them into a cache there, which takes some minutes.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from PIL import Image

from commands import run
from timing import show

FILES_IN_A_FOLDER = 1000


def make_pictures(folder, count):
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / str(number // FILES_IN_A_FOLDER) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((64, 64)).save(path)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--count", type=int, default=100_000)
options = parser.parse_args()
os.environ["SHAMISA_CACHE"] = str(options.folder / "cache")
pictures = options.folder / "pictures"
if not pictures.exists():
    make_pictures(pictures, options.count)

_, *runs = [run("score", pictures, "--size", "native", "--format", "jsonl") for _ in range(4)]
show(
    {
        "files": len(runs[0].lines),
        "seconds": np.median([each.seconds for each in runs]),
        "peak MB": max(each.peak_megabytes for each in runs),
    }
)
