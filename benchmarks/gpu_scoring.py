"""Compare a device's scores with the CPU's, and measure its throughput on files. It fails if the scores differ."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import shamisa
from shamisa.data import find_images, read_image
from shamisa.models import FAULTS
from timing import PHOTOS, show

MAX_DIFFERENCE = 0.5
COMPARED_IMAGE_COUNT = 128


def write_resized_copies(paths, sizes, directory):
    """Write JPEGs of the given (height, width) by cropping or mirroring, which keeps each image's fine detail."""
    directory.mkdir()
    for index, (path, (height, width)) in enumerate(zip(itertools.cycle(paths), sizes)):
        pixels = read_image(path)[:height, :width]
        padding = [(0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)]
        Image.fromarray(np.pad(pixels, padding, mode="symmetric")).save(directory / f"{index}.jpg", quality=90)
    return sorted(directory.iterdir())


def measure_differences(scorer, paths):
    expected = [diagnosis for _, diagnosis in shamisa.load(device="cpu").score_files(paths, faults=True)]
    actual = [diagnosis for _, diagnosis in scorer.score_files(paths, faults=True)]
    return {
        f"max difference from the CPU, {column}": np.abs(
            [first[column] - second[column] for first, second in zip(expected, actual, strict=True)]
        ).max()
        for column in ("score", "focus", *FAULTS)
    }


def measure_throughput(scorer, paths, image_count):
    start = time.perf_counter()
    results = list(scorer.score_files(list(itertools.islice(itertools.cycle(paths), image_count))))
    assert len(results) == image_count and all(isinstance(score, float) for _, score in results)
    return image_count / (time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, default=PHOTOS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=10_000, help="the number of 512 x 512 images to time")
    options = parser.parse_args()
    sources = list(find_images(options.photos))[:COMPARED_IMAGE_COUNT]
    scorer = shamisa.load(device=options.device)
    mixed_count = max(1, options.images // 100)
    mixed_sizes = np.random.default_rng(0).integers(300, 700, (mixed_count, 2)).tolist()
    with tempfile.TemporaryDirectory() as root:
        square = write_resized_copies(sources, [(512, 512)] * len(sources), Path(root, "square"))
        large = write_resized_copies(sources, [(3000, 4000)] * min(4, mixed_count), Path(root, "large"))
        mixed = write_resized_copies(sources, mixed_sizes, Path(root, "mixed"))
        differences = measure_differences(scorer, [*square, *large])
        show(differences)
        show({"images/s, 512 x 512": measure_throughput(scorer, square, options.images)})
        show({"images/s, 12 megapixels": measure_throughput(scorer, large, 2 * mixed_count)})
        show({"images/s, each of another size": measure_throughput(scorer, mixed, mixed_count)})
    if not all(difference <= MAX_DIFFERENCE for difference in differences.values()):
        sys.exit(f"scores must be within {MAX_DIFFERENCE} of the CPU's")
