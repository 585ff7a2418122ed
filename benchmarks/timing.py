"""What the benchmarks share."""

import json
import time
from pathlib import Path

import torch

from shamisa.data import find_images, read_image

PHOTOS = Path(__file__).parents[2] / "shared" / "data" / "photos" / "gb82"


def elapsed(work):
    """Milliseconds for one run, up to the end of its work on a GPU."""
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def milliseconds(work, *, repeats=5):
    """The best of several runs, after one to warm up."""
    elapsed(work)
    return min(elapsed(work) for _ in range(repeats))


def central_crops(folder, size=224):
    """Each photo's centre as uint8 ``(size, size, 3)``."""
    crops = []
    for pixels in map(read_image, find_images([folder])):
        height, width, _ = pixels.shape
        top = (height - size) // 2
        left = (width - size) // 2
        crops.append(pixels[top : top + size, left : left + size].copy())
    return crops


def show(figures, *, as_json=False):
    """Print named numbers, one to a line or as one JSON object."""
    if as_json:
        print(json.dumps(figures))
        return
    for name, value in figures.items():
        print(f"{name}: {value:.4g}", flush=True)
