"""The public benchmarks, each read from its untouched download."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shamisa.data.arguments import AnyPath
from shamisa.data.ratings.benchmark_folder import BenchmarkFolder
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.data.ratings.sheets import Sheet, column_key
from shamisa.data.ratings.table_files import read_sheet
from shamisa.errors import ShamisaError
from shamisa.registry import Registry


class Benchmark(NamedTuple):
    """A public rated set: how its folder is recognised, and how its labels are read.

    Attributes:
        name: What messages call it.
        signs: Files or folders, relative to its own, of which any one marks a download, even an incomplete one.
        load: Reads the set from its folder, which is given as a ``str`` or any ``os.PathLike``.

    Example:
        >>> BENCHMARKS["TID2013"].signs
        ('mos_with_names.txt', 'distorted_images')
    """

    name: str
    signs: tuple[str, ...]
    load: Callable[[AnyPath], RatedSet]


BENCHMARKS: Registry[Benchmark] = Registry("dataset")
"""The benchmarks that :func:`load_rated` recognises, by name. ``BENCHMARKS.add(name, benchmark)`` adds another."""

_Reader = Callable[[BenchmarkFolder], RatedSet]


def _benchmark(name: str, *, signs: tuple[str, ...]) -> Callable[[_Reader], _Reader]:
    """Register the decorated function as the reader of a benchmark."""

    def register(read: _Reader) -> _Reader:
        BENCHMARKS.add(name, Benchmark(name, signs, load=lambda path: read(BenchmarkFolder(path))))
        return read

    return register


def _read_matlab(path: Path) -> dict[str, Any]:
    import scipy.io  # Slow to import, and scoring does without it.

    try:
        return dict(scipy.io.loadmat(path, squeeze_me=True))
    except (scipy.io.matlab.MatReadError, OSError, ValueError) as error:
        raise ShamisaError(f"{path.name} is damaged ({error})") from error


def _read_labels(path: Path, *, header_has: str, sheet: str | None = None) -> Sheet:
    return read_sheet(path, wanted=lambda keys: len(keys & {column_key(header_has)}), sheet=sheet)


# TID2013 and KADID-10k name a file as in I01_08_3: its reference, its kind of distortion, and the level.
_REFERENCE_IN_NAME = slice(0, 3)
_DISTORTION_IN_NAME = slice(4, 6)

# LIVE's folders with the number of images in each, in the order of its labels.
_LIVE_COUNTS = {"jp2k": 227, "jpeg": 233, "wn": 174, "gblur": 174, "fastfading": 174}


@_benchmark("LIVE", signs=("refnames_all.mat", "dmos_realigned.mat", "fastfading"))
def _live(folder: BenchmarkFolder) -> RatedSet:
    labels = _read_matlab(folder.labels("dmos_realigned.mat", "dmos.mat"))
    references = _read_matlab(folder.labels("refnames_all.mat"))["refnames_all"].tolist()
    paths = []
    kinds = []
    for kind, count in _LIVE_COUNTS.items():
        names = [f"{kind}/img{number}.bmp" for number in range(1, count + 1)]
        paths += folder.images(names, ".", kind)
        kinds += [kind] * count

    is_realigned = "dmos_new" in labels
    dmos = labels["dmos_new"] if is_realigned else labels["dmos"]
    with_originals = RatedSet(
        name="LIVE (realigned DMOS)" if is_realigned else "LIVE (original DMOS)",
        paths=paths,
        scores=-dmos,
        is_negated=True,
        std=labels.get("dmos_std"),
        references=references,
        reference_paths=folder.images(references, "refimgs"),
        distortions=kinds,
    )
    # Each folder also holds undistorted copies of the references.
    return with_originals.subset(labels["orgs"] == 0)


_CSIQ_LABELS = ("csiq.DMOS.xlsx", "csiq.beta.xlsx")
# The kinds that CSIQ's files name otherwise than its labels do.
_CSIQ_KIND_IN_FILES = {"noise": "awgn", "jpeg 2000": "jpeg2000"}


@_benchmark("CSIQ", signs=(*_CSIQ_LABELS, "dst_imgs", "src_imgs"))
def _csiq(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels(*_CSIQ_LABELS), header_has="dst_type", sheet="all_by_image")
    references = sheet.column("image")
    kinds = [_CSIQ_KIND_IN_FILES.get(kind, kind) for kind in sheet.column("dst_type")]
    images = zip(references, kinds, sheet.column("dst_lev"), strict=True)
    names = [f"{kind}/{reference}.{kind}.{level}.png" for reference, kind, level in images]

    # Some copies have all the files in one folder, and not in one for each kind.
    paths = folder.images([Path(name).name for name in names], "dst_imgs")
    if not any(map(Path.is_file, paths)):
        paths = folder.images(names, "dst_imgs", ".")
    return RatedSet(
        name="CSIQ",
        paths=paths,
        scores=-np.array(sheet.column("dmos"), dtype=float),
        is_negated=True,
        std=sheet.column("dmos_std"),
        references=references,
        reference_paths=folder.images([f"{reference}.png" for reference in references], "src_imgs"),
        distortions=kinds,
    )


@_benchmark("TID2013", signs=("mos_with_names.txt", "distorted_images"))
def _tid2013(folder: BenchmarkFolder) -> RatedSet:
    # Each line has a score and then a name.
    words = folder.labels("mos_with_names.txt").read_text().split()
    scores = words[0::2]
    names = words[1::2]
    references = [name[_REFERENCE_IN_NAME] for name in names]
    return RatedSet(
        name="TID2013",
        paths=folder.images(names, "distorted_images"),
        scores=scores,
        std=folder.labels("mos_std.txt").read_text().split(),
        references=[reference.upper() for reference in references],
        reference_paths=folder.images([f"{reference}.bmp" for reference in references], "reference_images"),
        distortions=[name[_DISTORTION_IN_NAME] for name in names],
    )


@_benchmark("KADID-10k", signs=("dmos.csv", "images/I01_01_01.png"))
def _kadid(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels("dmos.csv"), header_has="dist_img")
    names = sheet.column("dist_img")
    references = sheet.column("ref_img")
    return RatedSet(
        name="KADID-10k",
        paths=folder.images(names, "images"),
        scores=sheet.column("dmos"),  # Higher is better, despite the name.
        std=sheet.column("var"),
        references=references,
        reference_paths=folder.images(references, "images"),
        distortions=[name[_DISTORTION_IN_NAME] for name in names],
    )


# The sets below hold photos as they were taken, so each image is its own reference.

_KONIQ_LABELS = ("koniq10k_distributions_sets.csv", "koniq10k_scores_and_distributions.csv")
_KONIQ_FOLDERS = ("1024x768", "512x384")
_TOP_OF_FIVE_POINTS = 5
_PERCENT_PER_POINT = 25


@_benchmark("KonIQ-10k", signs=(*_KONIQ_LABELS, *_KONIQ_FOLDERS))
def _koniq(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels(*_KONIQ_LABELS), header_has="image_name")
    scores = np.array(sheet.column("MOS"), dtype=float)
    std = np.array(sheet.column("SD"), dtype=float)
    # SD is on the five-point scale in both files, but one has MOS from 0 to 100.
    if scores.max() > _TOP_OF_FIVE_POINTS:
        std *= _PERCENT_PER_POINT
    names = sheet.column("image_name")
    paths = folder.images(names, *_KONIQ_FOLDERS)
    return RatedSet(name="KonIQ-10k", paths=paths, scores=scores, std=std, references=names)


# CLIVE's first images trained the raters.
_CLIVE_TRAINING_IMAGES = 7


@_benchmark("CLIVE", signs=("Data/AllImages_release.mat", "Data/AllMOS_release.mat", "Images/trainingImages"))
def _clive(folder: BenchmarkFolder) -> RatedSet:
    def read(variable: str) -> Any:
        values = _read_matlab(folder.labels(f"Data/{variable}.mat"))[variable]
        return values[_CLIVE_TRAINING_IMAGES:]

    names = read("AllImages_release").tolist()
    scores = read("AllMOS_release")
    std = read("AllStdDev_release")
    return RatedSet(name="CLIVE", paths=folder.images(names, "Images"), scores=scores, std=std, references=names)


_SPAQ_LABELS = "Annotations/MOS and Image attribute scores.xlsx"


@_benchmark("SPAQ", signs=(_SPAQ_LABELS, "TestImage"))
def _spaq(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels(_SPAQ_LABELS), header_has="Image name")
    names = sheet.column("Image name")
    paths = folder.images(names, "TestImage")
    return RatedSet(name="SPAQ", paths=paths, scores=sheet.column("MOS"), references=names, short_side=512)


@_benchmark(
    "FLIVE", signs=("labels_image.csv", "labels640.csv", "database/labels_image.csv", "database/voc_emotic_ava")
)
def _flive(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels("labels_image.csv"), header_has="name")
    test_sheet = _read_labels(folder.labels("labels640.csv"), header_has="name_image")
    test_names = set(test_sheet.column("name_image"))
    names = sheet.column("name")
    return RatedSet(
        name="FLIVE",
        paths=folder.images(names, "database"),
        scores=sheet.column("mos"),
        references=names,
        official_test=[name in test_names for name in names],
    )


@_benchmark("BID", signs=("DatabaseGrades.xls", "ImageDatabase"))
def _bid(folder: BenchmarkFolder) -> RatedSet:
    sheet = _read_labels(folder.labels("DatabaseGrades.xls"), header_has="Image Number")
    names = [f"DatabaseImage{int(number):04d}.JPG" for number in sheet.column("Image Number")]
    paths = folder.images(names, "ImageDatabase")
    return RatedSet(name="BID", paths=paths, scores=sheet.column("Average Subjective Grade"), references=names)
