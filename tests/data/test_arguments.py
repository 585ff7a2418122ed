"""An argument is used as it is, or refused with the reason."""

import os
from pathlib import Path, PurePath

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset

from shamisa import ShamisaError
from shamisa.data import (
    BENCHMARKS,
    Benchmark,
    PhotoCrops,
    RatedSet,
    TableOptions,
    UnreadableImageError,
    Viewing,
    as_tensor,
    find_images,
    load_rated,
    read_image,
    read_table,
    resize,
    to_pixels,
)
from shamisa.registry import Registry
from tests.support import photo


class BarePath:
    """The least that a PathLike can be: it cannot be joined, compared or printed."""

    def __init__(self, path):
        self._path = os.fspath(path)

    def __fspath__(self):
        return self._path


each_kind_of_path = pytest.mark.parametrize("kind", [str, PurePath, BarePath])


def rated_set(**changes):
    fields = {"name": "two", "paths": ["a.png", "b.png"], "scores": [1, 2], "references": ["a", "b"]}
    return RatedSet(**fields | changes)


@each_kind_of_path
def test_a_table_and_its_folder_of_images_take_any_path(table, photos, kind):
    expected = read_table(table).paths
    assert read_table(kind(table)).paths == expected
    assert load_rated(kind(table.parent)).paths == expected
    elsewhere = read_table(table, TableOptions(images=kind(photos)))
    assert elsewhere.paths == [photos / path.name for path in expected]


@each_kind_of_path
def test_a_rated_set_takes_any_path(kind):
    rated = rated_set(paths=map(kind, ["a.png", "b.png"]), reference_paths=[kind("clean.png")] * 2)
    assert [path.resolve().name for path in rated.paths] == ["a.png", "b.png"]
    assert [path.resolve().name for path in rated.subset([1]).reference_paths] == ["clean.png"]


@each_kind_of_path
def test_a_benchmark_takes_any_path(tmp_path, kind):
    (tmp_path / "mos_with_names.txt").write_text("5.5 I01_01_1.bmp")
    (tmp_path / "mos_std.txt").write_text("0.1")
    rated = BENCHMARKS["TID2013"].load(kind(tmp_path))
    assert rated.paths == [tmp_path / "distorted_images" / "I01_01_1.bmp"]


def test_an_own_benchmark_is_given_its_folder_and_may_have_one_sign(tmp_path, monkeypatch):
    def load(folder):
        return rated_set(paths=[Path(folder, "a.png"), Path(folder, "b.png")])

    benchmarks = Registry("dataset")
    benchmarks.add("mine", Benchmark("mine", "votes.dat", load))
    monkeypatch.setattr("shamisa.data.ratings.loading.BENCHMARKS", benchmarks)
    with pytest.raises(ShamisaError, match="holds no rating table"):
        load_rated(tmp_path)
    (tmp_path / "votes.dat").touch()
    assert load_rated(tmp_path).paths[0] == tmp_path / "a.png"


@each_kind_of_path
def test_images_are_found_and_read_by_any_path(photos, kind):
    files = sorted(photos.iterdir())
    assert list(find_images(kind(photos))) == files
    assert list(find_images(map(kind, files))) == files
    assert np.array_equal(read_image(kind(files[0])), read_image(files[0]))


@each_kind_of_path
def test_crops_take_any_path(photos, kind):
    files = sorted(photos.iterdir())
    expected = PhotoCrops(photos, size=16).views(range(3))
    for given in (kind(photos), list(map(kind, files)), map(kind, reversed(files))):
        assert PhotoCrops(given, size=16).views(range(3)).equal(expected)


@each_kind_of_path
def test_a_message_gives_any_path_as_its_text(tmp_path, kind):
    gone = kind(tmp_path / "gone")
    with pytest.raises(UnreadableImageError, match="gone: No such file"):
        read_image(gone)
    with pytest.raises(UnreadableImageError, match=r"^shot\.nef: a camera RAW"):
        read_image(b"not known", name=kind("shot.nef"))
    with pytest.raises(ShamisaError, match="gone: No such file"):
        read_table(gone)
    with pytest.raises(ShamisaError, match="gone is not a folder"):
        PhotoCrops(gone, size=16)
    with pytest.raises(ShamisaError, match="gone is not a folder"):
        BENCHMARKS["LIVE"].load(gone)


IMAGES = torch.zeros(1, 3, 20, 20)
REFUSALS = {
    "a direction that is none": (lambda: TableOptions(direction="down"), "'higher' or 'lower'.*not 'down'"),
    "a column by number": (lambda: TableOptions(score_column=2), "`score_column` takes a name"),
    "a sheet by number": (lambda: TableOptions(sheet=0), "`sheet` takes a name"),
    "several folders of images": (lambda: TableOptions(images=["a", "b"]), "`images`: a path is.*not list"),
    "options as a dict": (lambda: read_table("t.csv", {"sheet": "a"}), "must be a TableOptions, not dict"),
    "the same for any set": (lambda: load_rated(".", {}), "must be a TableOptions, not dict"),
    "no table": (lambda: read_table(None), "`path`: a path is.*not NoneType"),
    "several sets": (lambda: load_rated(["a.csv", "b.csv"]), "`path`: a path is.*not list"),
    "a folder as a table": (lambda: read_table("."), "directory"),
    "one path for a set": (lambda: rated_set(paths="ab"), "`paths` needs a list"),
    "numbers as paths": (lambda: rated_set(paths=[1, 2]), "`paths`: a path is.*not int"),
    "one reference for a set": (lambda: rated_set(references="ab"), "`references` needs a list"),
    "too few scores": (lambda: rated_set(scores=[1]), "`scores` has 1 values for 2 images"),
    "too many deviations": (lambda: rated_set(std=[1, 1, 1]), "`std` has 3 values for 2 images"),
    "words as scores": (lambda: rated_set(scores=["good", "bad"]), "`scores` must be numbers"),
    "a missing score": (lambda: rated_set(scores=[1, None]), "that of b.png is nan"),
    "no short side": (lambda: rated_set(short_side=0), "`short_side` must be a whole number"),
    "a mask that is too short": (lambda: rated_set().subset([True]), "`keep` must be indices or a mask for 2"),
    "a number to search": (lambda: list(find_images(3)), "`paths`: a path is.*not int"),
    "bytes to search": (lambda: list(find_images(b"photos")), "`paths`: a path is.*not bytes"),
    "a list to read": (lambda: read_image(["a.png"]), "expected a path, bytes or an open file, not list"),
    "a number as a name": (lambda: read_image(b"", name=3), "`name`: a path is.*not int"),
    "a path as a PIL image": (lambda: to_pixels("a.png"), "expected a PIL image, not str"),
    "a PIL image as pixels": (lambda: as_tensor(photo(16)), r"\(H, W, 3\), not Image"),
    "grey pixels": (lambda: as_tensor(np.zeros((4, 4), np.uint8)), r"\(H, W, 3\), not \(4, 4\)"),
    "one length to resize to": (lambda: resize(IMAGES, 10), "a height and a width"),
    "an empty size": (lambda: resize(IMAGES, (0, 10)), "a height and a width"),
    "no batch to resize": (lambda: resize(IMAGES[0], (10, 10)), r"\(B, 3, H, W\), not Tensor \(3, 20, 20\)"),
    "a size that is none": (lambda: Viewing(size="full")(IMAGES), "'screen' or 'native', not 'full'"),
    "no area to view": (lambda: Viewing(pixels=0).of(20, 20), "`pixels` is an area"),
    "an empty crop": (lambda: PhotoCrops(IMAGES, size=0), "`size` must be a whole number of at least 1"),
    "a negative seed": (lambda: PhotoCrops(IMAGES, size=8, seed=-1), "`seed` must be a whole number of at least 0"),
    "a word as a viewing": (lambda: PhotoCrops(IMAGES, size=8, viewing="native"), "must be a Viewing"),
    "a dataset with no length": (lambda: PhotoCrops(Dataset(), size=8), "a dataset with a length"),
    "photos in no order": (lambda: PhotoCrops(map(photo, [16, 17]), size=8), "give them as a list"),
}


@pytest.mark.parametrize(("call", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_a_value_that_cannot_be_used_is_refused_with_the_reason(call, reason):
    with pytest.raises(ShamisaError, match=reason):
        call()
