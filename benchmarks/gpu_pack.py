"""Pack the source, wheels, weights and data that `gpu.py` needs on a CUDA image with no network.

The image must have Python 3.12 on x86-64 Linux, with torch, torchvision, timm and the usual scientific packages. There:

    cat shamisa-gpu.tar.* | tar x && python shamisa-gpu/source/benchmarks/gpu.py --minutes 30
"""

import argparse
import csv
import itertools
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file

from shamisa.data import find_images, load_rated, read_image
from shamisa.runtime import parallel_map
from shamisa.train import PRESETS

SOURCE = Path(__file__).resolve().parents[1]
BUNDLE_NAME = "shamisa-gpu"
PACKAGES = [
    *("beautifulsoup4", "soupsieve", "cattrs", "imagecodecs", "pillow-heif", "platformdirs", "POT", "puremagic"),
    *("python-calamine", "simplejpeg", "openpyxl", "et-xmlfile", "pytest-xdist", "execnet"),
]
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 36))]


def copy_source(directory):
    tracked_paths = subprocess.check_output(["git", "ls-files", "-z"], cwd=SOURCE, text=True).split("\0")[:-1]
    for path in tracked_paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE / path, directory / path)


def download_wheels(directory, packages):
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += ["--python-version=3.12", *(f"--platform={platform}" for platform in PLATFORMS)]
    subprocess.run([*command, "--dest", directory, *packages], check=True)


def copy_weights(directory, backbone):
    """Write a Hugging Face cache. Weight matrices become float16, which is still finer than training's bfloat16."""
    cached_path = Path(hf_hub_download(f"timm/{backbone}", "model.safetensors"))
    snapshot = cached_path.parent
    repository = directory / snapshot.parents[1].name
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(snapshot.name)
    (repository / "snapshots" / snapshot.name).mkdir(parents=True)
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in load_file(cached_path).items()}
    save_file(tensors, repository / "snapshots" / snapshot.name / cached_path.name)


def copy_photos(directory, source_directory, max_count):
    directory.mkdir()
    for index, path in enumerate(itertools.islice(find_images(source_directory), max_count)):
        shutil.copy(path, directory / f"{index:06}{path.suffix}")


def write_rated_sample(directory, rated, max_count):
    """Write a seeded sample of a rated set as lossless WebP files and a table in which higher is better."""
    directory.mkdir(parents=True)
    indices = np.sort(np.random.default_rng(0).permutation(len(rated))[:max_count]).tolist()

    def write_image(index):
        Image.fromarray(read_image(rated.paths[index])).save(directory / f"{index}.webp", lossless=True)
        return f"{index}.webp", rated.scores[index], rated.references[index]

    with (directory / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("image", "mos", "reference"), *parallel_map(write_image, indices)])


def write_parts(bundle, output_directory, part_bytes):
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(bundle, BUNDLE_NAME)
        archive.seek(0)
        for index, content in enumerate(iter(lambda: archive.read(part_bytes), b"")):
            path = output_directory / f"{BUNDLE_NAME}.tar.{index:03}"
            path.write_bytes(content)
            print(f"{path}: {len(content) / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new directory for the archive's parts")
    parser.add_argument("--photos", type=Path, required=True, help="unlabelled images")
    parser.add_argument("--photo-count", type=int, help="pack only this many")
    parser.add_argument("--validation", type=Path, nargs="+", required=True, help="rated sets, such as TID2013")
    parser.add_argument("--validation-count", type=int, help="pack only this many images of each")
    parser.add_argument("--test-data", type=Path, help="the tests' third-party data")
    parser.add_argument("--packages", nargs="+", default=PACKAGES, help="the packages that the image lacks")
    parser.add_argument("--part-megabytes", type=float, default=60)
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as root:
        bundle = Path(root)
        copy_source(bundle / "source")
        download_wheels(bundle / "wheels", options.packages)
        for preset in ("paper", "gpu"):
            copy_weights(bundle / "hub", PRESETS[preset].model.backbone)
        copy_photos(bundle / "photos", options.photos, options.photo_count)
        for rated in map(load_rated, options.validation):
            write_rated_sample(bundle / "rated" / rated.name, rated, options.validation_count)
        if options.test_data:
            shutil.copytree(options.test_data, bundle / "test-data", copy_function=shutil.copyfile)
        write_parts(bundle, options.out, int(options.part_megabytes * 1e6))
