"""Time and peak memory for ten times the images in `score`, and for ten times the steps in `pretrain`.

Start-up, measured by a job of one image or step, is left out. The small job runs before and after the large one, so
that a busy machine slows both alike.
"""

import argparse
import statistics
import tempfile

from commands import jpeg_folder, run
from timing import PHOTOS

GROWTH = 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS)
parser.add_argument("--images", type=int, default=10_000, help="in the small job; 0 leaves `score` out")
parser.add_argument("--side", type=int, default=32, help="of the images; small ones hide the least of what grows")
parser.add_argument("--steps", type=int, default=40, help="in the small job; 0 leaves `pretrain` out")
options = parser.parse_args()


def score(count):
    with tempfile.TemporaryDirectory() as root:
        folder = jpeg_folder(root, options.photos, (options.side, options.side), count)
        return run("score", folder, "--size", "native", "--no-cache")


def pretrain(steps):
    with tempfile.TemporaryDirectory() as out:
        return run("pretrain", options.photos, "--out", out, "--steps", steps)


def compare_sizes(job, count, unit):
    start_up = job(1)
    before = job(1 + count)
    large = job(1 + GROWTH * count)
    after = job(1 + count)

    short = statistics.mean([before.seconds, after.seconds]) - start_up.seconds
    long = large.seconds - start_up.seconds
    small_peak = max(before.peak_megabytes, after.peak_megabytes)
    print(f"{count} {unit}: {short:.1f} s, peak {small_peak:.0f} MB")
    print(f"{GROWTH * count} {unit}: {long:.1f} s, peak {large.peak_megabytes:.0f} MB; {long / short:.1f} x the time")


if options.images:
    compare_sizes(score, options.images, "images")
if options.steps:
    compare_sizes(pretrain, options.steps, "steps")
