"""How well `score --group` joins copies and bursts, keeps distinct images apart, and finds each group's best.

    python benchmarks/grouping.py --originals gb82 flive-part --generated flive-part \\
        --distinct flive-part receipts --scenes real-blur real-noise mef

Each directory of scenes has a `labels.csv`, in which the images of one scene share a `reference`.
"""

import argparse
import collections
import csv
import datetime
import tempfile
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

import shamisa
from grouping_sets import BURSTS, COPIES, QUALITY, TEMPLATES
from grouping_tiny_scorer import build_tiny_scorer
from shamisa.data import find_images, read_image
from shamisa.eval.report import markdown_table

USUAL_COPIES = ["resized", "recompressed", "cropped", "brightened"]
COPY_ROWS = {"the four usual copies together": USUAL_COPIES} | {name: [name] for name in COPIES}
SET_SIZES = (2, 2, 2, 3, 3, 5, 5, 8, 12, 20)
BURST_COUNT = 40
SCAN_COUNT = 400
START_TIME = datetime.datetime(2026, 6, 1, 12, 30)
# The seconds between consecutive images of a set. None writes no capture time.
INTERVALS = {"undated": None, "one capture time": 0, "1 s apart": 1}


def group_paths(paths):
    return dict(shamisa.group_files(SCORER, paths, cache=CACHE))


def load_images(directory, max_count):
    paths = list(find_images(directory))
    return [Image.fromarray(read_image(path)) for path in paths[:: -(-len(paths) // max_count)]]


def write_series(images, directory, *, interval=None):
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, image in enumerate(images):
        exif = Image.Exif()
        if interval is not None:
            time = START_TIME + datetime.timedelta(seconds=index * interval)
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
        paths.append(directory / f"{index}.jpg")
        image.save(paths[-1], quality=QUALITY, exif=exif)
    return paths


def write_copies(images, directory, rng):
    """Return each image's files by copy type. The original is a JPEG like its copies, and none has a date."""
    directory.mkdir(parents=True, exist_ok=True)
    families = []
    for index, image in enumerate(images):
        versions = {name: make_copy(image, rng) for name, make_copy in COPIES.items()}
        # The original has the longest name and is listed last, so that it wins no tie.
        versions["original"] = (image, QUALITY)
        families.append({name: directory / f"{index}-{position}.jpg" for position, name in enumerate(COPIES)})
        families[-1]["original"] = directory / f"{index}-original.jpg"
        for name, (version, quality) in versions.items():
            version.save(families[-1][name], quality=quality)
    return families


def measure_copies(families, copy_types):
    rows = group_paths([family[name] for family in families for name in [*copy_types, "original"]])
    joined = []
    first = []
    first_by_score = []
    for family in families:
        original = rows[family["original"]]
        others = [rows[family[name]] for name in copy_types]
        joined += [other["group"] == original["group"] for other in others]
        first.append(original["rank"] == 1)
        first_by_score.append(all(original["score"] > other["score"] for other in others))
    return f"{np.mean(joined):.1%} / {np.mean(first):.0%} / {np.mean(first_by_score):.0%}"


def measure_spares(path_sets):
    """Group each set separately, and count the images whose rank is over 1."""
    ranks = [row["rank"] for paths in path_sets for row in group_paths(paths).values()]
    return f"{sum(rank > 1 for rank in ranks)} of {len(ranks)}"


def measure_series(series, directory):
    """Return the spare count of image sets under each of INTERVALS."""
    return {
        name: measure_spares(
            write_series(images, directory / name / str(index), interval=interval)
            for index, images in enumerate(series)
        )
        for name, interval in INTERVALS.items()
    }


def measure_generated(source_directory, directory, seed):
    images = load_images(source_directory, SCAN_COUNT)

    def sample_images(count, rng):
        return [images[index] for index in rng.permutation(len(images))[:count]]

    table = {"unchanged photos": measure_series([images], directory / "unchanged")}
    for name, generate in TEMPLATES.items():
        rng = np.random.default_rng([seed, *name.encode()])
        samples = (sample_images(size + 1, rng) for size in SET_SIZES)
        series = [list(generate(background, contents, rng)) for background, *contents in samples]
        table[name] = measure_series(series, directory / name)
    print("Distinct images that are called spares", markdown_table(table), sep="\n", flush=True)

    table = {}
    for name, generate in BURSTS.items():
        rng = np.random.default_rng([seed, *name.encode()])
        series = [list(generate(*sample_images(2, rng), rng)) for _ in range(BURST_COUNT)]
        table[name] = measure_series(series, directory / name)
    print("Frames that are called spares: at best two thirds", markdown_table(table), sep="\n", flush=True)


def measure_scenes(directory):
    with (directory / "labels.csv").open(encoding="utf-8") as stream:
        labels = list(csv.DictReader(stream))
    rows = group_paths([directory / label["image"] for label in labels])
    by_scene = collections.defaultdict(list)
    for label in labels:
        by_scene[label["reference"]].append(rows[directory / label["image"]] | {"rated": float(label["mos"])})
    whole = [frames for frames in by_scene.values() if len({frame["group"] for frame in frames}) == 1]
    best_first_count = sum(max(frames, key=lambda frame: frame["rated"])["rank"] == 1 for frames in whole)
    group_count = len({row["group"] for row in rows.values()})
    return (
        f"{len(whole)} of {len(by_scene)} scenes are whole, in {group_count} groups; the best leads {best_first_count}"
    )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--originals", type=Path, nargs="*", default=[], help="directories whose images get copies")
parser.add_argument("--max-originals", type=int, default=200, help="per directory")
parser.add_argument("--generated", type=Path, nargs="*", default=[], help="images for template sets and bursts")
parser.add_argument("--distinct", type=Path, nargs="*", default=[], help="directories that should hold no group")
parser.add_argument("--scenes", type=Path, nargs="*", default=[])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--tiny-network", action="store_true", help="faster, but the ranks are meaningless")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as root:
    SCORER = build_tiny_scorer() if options.tiny_network else shamisa.load()
    CACHE = Path(root, "cache")
    copy_table = {name: {} for name in COPY_ROWS}
    for source in options.originals:
        originals = load_images(source, options.max_originals)
        copy_families = write_copies(originals, Path(root, "copies", source.name), np.random.default_rng(options.seed))
        for row_name, row_types in COPY_ROWS.items():
            copy_table[row_name][source.name] = measure_copies(copy_families, row_types)
    if options.originals:
        print("Copies that join their original / originals that rank first / that would by their score alone")
        print(markdown_table(copy_table), flush=True)
    for source in options.generated:
        measure_generated(source, Path(root, "generated", source.name), options.seed)
    for source in options.distinct:
        print(f"{source.name}: {measure_spares([source])} images are called spares", flush=True)
    for source in options.scenes:
        print(f"{source.name}: {measure_scenes(source)}", flush=True)
