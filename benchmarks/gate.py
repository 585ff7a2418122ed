"""The upload gate's size on disk, cold start, latency and memory, in an environment of its own. It needs PyPI."""

import argparse
import statistics
import subprocess
import tempfile
import time
import urllib.request
import venv
from pathlib import Path

import psutil

from commands import SHAMISA, jpeg_folder, run
from timing import PHOTOS, elapsed, show

GATE = Path(__file__).parents[1] / "examples" / "upload_gate.py"
GATE_REQUIREMENTS = ("onnxruntime", "pillow", "simplejpeg", "imagecodecs", "puremagic", "flask", "waitress")
SIZES = {"512 x 512": (512, 512), "12 megapixels": (4000, 3000)}


def megabytes_under(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


def ask(address, path):
    with urllib.request.urlopen(address, path.read_bytes()) as answer:
        answer.read()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default=PHOTOS)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as root:
    model = Path(root, "model.onnx")
    subprocess.run([*SHAMISA, "export", "--out", model], check=True)
    environment = Path(root, "environment")
    venv.create(environment, with_pip=True, symlinks=True)
    python = environment / "bin" / "python"
    empty = megabytes_under(environment)
    pip_install = [python, "-I", "-m", "pip", "install", "-q"]
    subprocess.run([*pip_install, *GATE_REQUIREMENTS], check=True)
    subprocess.run([*pip_install, "--no-deps", GATE.parents[1]], check=True)
    figures = {"the model, MB": model.stat().st_size / 1e6, "the packages, MB": megabytes_under(environment) - empty}
    uploads = {name: sorted(jpeg_folder(root, options.photos, size, 9).iterdir()) for name, size in SIZES.items()}
    first = uploads["512 x 512"][0]

    start = time.perf_counter()
    with subprocess.Popen([python, "-I", GATE, model, "--port", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            address = service.stdout.readline().split()[-1]
            ask(address, first)
            figures["from the start to the first answer, s"] = time.perf_counter() - start
            figures["memory then, MB"] = psutil.Process(service.pid).memory_info().rss / 1e6
            for name, paths in uploads.items():
                times = [elapsed(lambda path=path: ask(address, path)) for path in paths]
                figures[f"median latency at {name}, ms"] = statistics.median(times)
        finally:
            service.terminate()
    command = run("score", first, "--faults", "--no-cache")
    figures["shamisa score --faults, to its first row, s"] = command.lines[-1]
    figures["its peak memory, MB"] = command.peak_megabytes
show(figures)
