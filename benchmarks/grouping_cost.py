"""The time and memory that `--group` adds to `score`, with no cache.

    python benchmarks/grouping_cost.py --photos unsplash

The large job has tiny pictures and a network of one layer, which are quick to score and as hard to group as any. A
photo gives nine distinct images, one from each cell of a 3 x 3 grid, each with a shifted copy.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from PIL import Image

from commands import SHAMISA, jpeg_folder, run
from shamisa.data import find_images, read_image
from timing import PHOTOS

SIDE = 64
SHIFT = 4
TINY_SCORER_PROGRAM = [sys.executable, str(Path(__file__).with_name("grouping_tiny_scorer.py"))]


def tiny_pictures(photos):
    for path in itertools.cycle(find_images(photos)):
        picture = Image.fromarray(read_image(path)).resize((3 * SIDE + SHIFT, 3 * SIDE + SHIFT))
        for left, top, shift in itertools.product(range(0, 3 * SIDE, SIDE), range(0, 3 * SIDE, SIDE), (0, SHIFT)):
            yield picture.crop((left + shift, top + shift, left + shift + SIDE, top + shift + SIDE))


def compare(name, folder, program=SHAMISA):
    for option in ([], ["--group"]):
        result = run("score", folder, "--no-cache", "--device", "cpu", *option, program=program)
        print(name, *option, f"{result.seconds:.1f} s, peak {result.peak_megabytes:.0f} MB", flush=True)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--photos", default=PHOTOS)
parser.add_argument("--pictures", type=int, default=100_000)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as root:
    compare("1,000 JPEGs of 512 x 512:", jpeg_folder(root, options.photos, (512, 512), 1000))
    compare("60 JPEGs of 12 megapixels:", jpeg_folder(root, options.photos, (4000, 3000), 60))
    tiny = Path(root, "tiny")
    tiny.mkdir()
    for number, picture in enumerate(itertools.islice(tiny_pictures(options.photos), options.pictures)):
        picture.save(tiny / f"{number}.jpg", quality=92)
    compare(f"{options.pictures:,} JPEGs of {SIDE} x {SIDE}:", tiny, TINY_SCORER_PROGRAM)
