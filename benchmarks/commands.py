"""Running the command line on folders of test images."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from shamisa.data import find_images, read_image

SHAMISA = [sys.executable, "-m", "shamisa"]
# As on an older processor, and as on Apple silicon.
WITH_AVX2 = ["env", "ONEDNN_MAX_CPU_ISA=AVX2", "ATEN_CPU_CAPABILITY=avx2", *SHAMISA]
WITHOUT_ONEDNN = [
    sys.executable,
    "-c",
    "import torch, shamisa.cli; torch.backends.mkldnn.enabled = False; shamisa.cli.main()",
]
# A child's peak memory starts at its parent's, so a small process must stand between.
REPORT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Run(NamedTuple):
    """When each line was printed and when the command ended, in seconds from its start."""

    lines: list[float]
    seconds: float
    peak_megabytes: float


def run(*arguments, program=SHAMISA):
    start = time.perf_counter()
    command = [sys.executable, "-c", REPORT_PEAK, *program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        *lines, (seconds, peak) = [(time.perf_counter() - start, line) for line in process.stdout]
    return Run([printed for printed, _ in lines], seconds, int(peak) * 1024 / 1e6)


def jpeg_folder(root, photos, size, count):
    """A new folder under ``root`` with the photos at ``size``, repeated to make ``count`` files."""
    sources = list(find_images([photos]))[:count]
    folder = Path(tempfile.mkdtemp(dir=root))
    for number, source in enumerate(sources):
        Image.fromarray(read_image(source)).resize(size).save(folder / f"{number}.jpg", quality=92)
    for number in range(len(sources), count):
        (folder / f"{number}.jpg").hardlink_to(folder / f"{number % len(sources)}.jpg")
    return folder
