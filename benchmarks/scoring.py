"""`shamisa score` beside an earlier checkout's, and beside the network of pyiqa's ARNIQA, on all cores.

    python benchmarks/scoring.py --earlier ../release/src --cameras cameras

ARNIQA's network is an eager ResNet-50 at full and half size. In place of a camera's photo it gets one with the area of
480 x 480, and it is spared decoding and shrinking. A rate runs from the first rows printed to the last, which leaves
start-up out. The contenders take turns, so that a busy machine slows all alike, and each figure is a median.
"""

import argparse
import compileall
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image

import shamisa
from commands import SHAMISA, WITH_AVX2, WITHOUT_ONEDNN, jpeg_folder, run
from shamisa.data import find_images
from shamisa.data.images.viewing import SCREEN
from timing import PHOTOS, elapsed, show

LEAST_CAMERA_PIXELS = 8_000_000
PEER_IMAGES_PER_ROUND = 5
# The first rows come together: eight from each thread.
ROWS_AT_ONCE = 8 * torch.get_num_threads()


def score(folder, *options, program=SHAMISA):
    """Milliseconds per image, and peak megabytes."""
    result = run("score", folder, *options, "--format", "jsonl", "--device", "cpu", "--no-cache", program=program)
    printed_at = result.lines[ROWS_AT_ONCE - 1 :]
    return 1000 * (printed_at[-1] - printed_at[0]) / (len(printed_at) - 1), result.peak_megabytes


@torch.no_grad()
def arniqa_network(size):
    """Milliseconds per image."""
    network = torchvision.models.resnet50().eval()
    full = torch.rand(1, 3, *size)
    half = full[..., ::2, ::2].contiguous()
    _, *times = [elapsed(lambda: (network(full), network(half))) for _ in range(1 + PEER_IMAGES_PER_ROUND)]
    return np.mean(times)


def compare(work, arguments, others, *, rounds):
    """Show our time for some work, and how many times as long each of the ``others`` takes."""
    turns = [[*score(*arguments), *(other() for other in others.values())] for _ in range(rounds)]
    ours, peak, *theirs = np.median(turns, axis=0)
    figures = {"ms": ours, "peak MB": peak}
    figures |= {f"{name} / ours": time / ours for name, time in zip(others, theirs, strict=True)}
    show({f"{work}: {name}": value for name, value in figures.items()})


def camera_jpegs(root, cameras):
    """A folder of links to the large JPEGs. Each is there three times, so that a rate is not all start-up."""
    folder = Path(tempfile.mkdtemp(dir=root))
    paths = [path for path in find_images(cameras) if path.suffix.lower() in (".jpg", ".jpeg")]
    large = [path for path in paths if np.prod(Image.open(path).size) >= LEAST_CAMERA_PIXELS]
    for number, path in enumerate(3 * large):
        (folder / f"{number:04}.jpg").symlink_to(path.resolve())
    show({"camera JPEGs": len(large)})
    return folder


def start_up(picture):
    """Seconds to the first line of output."""
    programs = {
        "--help": [*SHAMISA, "--help"],
        "import torch": [sys.executable, "-c", "import torch; print(flush=True)"],
        "first score": [*SHAMISA, "score", picture, "--no-cache"],
    }
    turns = [[run(program=program).lines[0] for program in programs.values()] for _ in range(9)]
    show({f"{name}, s": seconds for name, seconds in zip(programs, np.median(turns, axis=0), strict=True)})


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--earlier", required=True, help="the src folder of another checkout, whose dependencies are here")
parser.add_argument("--cameras", required=True, help="a folder of files as cameras wrote them")
parser.add_argument("--photos", default=PHOTOS)
options = parser.parse_args()
earlier_program = ["env", f"PYTHONPATH={options.earlier}", *SHAMISA]
# As pip does on installing.
compileall.compile_dir(Path(shamisa.__file__).parent, quiet=1)


def earlier(*arguments):
    return lambda: score(*arguments, program=earlier_program)[0]


with tempfile.TemporaryDirectory() as root:
    small = jpeg_folder(root, options.photos, (512, 512), count=400)
    others = {
        "earlier": earlier(small),
        "ARNIQA's network": lambda: arniqa_network((512, 512)),
        "without oneDNN": lambda: score(small, program=WITHOUT_ONEDNN)[0],
    }
    compare("512 x 512", [small], others, rounds=5)

    cameras = [camera_jpegs(root, options.cameras), "--faults"]
    others = {"earlier": earlier(*cameras), "ARNIQA's network": lambda: arniqa_network(SCREEN.of(3000, 4000))}
    compare("cameras, --faults", cameras, others, rounds=3)

    large = [jpeg_folder(root, options.photos, (512, 512), count=3 * ROWS_AT_ONCE), "--model", "large"]
    others = {
        "earlier": earlier(*large),
        "with AVX2 alone": lambda: score(*large, program=WITH_AVX2)[0],
    }
    compare("large", large, others, rounds=3)
    start_up(small / "0.jpg")
