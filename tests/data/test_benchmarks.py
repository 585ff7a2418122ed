"""Each loader on the benchmark's real label file."""

import csv
import shutil
from typing import NamedTuple

import pytest
import scipy.io

from shamisa import ShamisaError
from shamisa.data import load_rated
from shamisa.eval import protocol_splits
from tests.support import SHARED, needs_shared

pytestmark = needs_shared


class Expected(NamedTuple):
    """A benchmark's name and size, and one image with its higher-is-better score."""

    name: str
    images: int
    references: int
    image: str
    score: float


# By the folder that holds the labels.
EXPECTED = {
    "LIVE": Expected("LIVE (realigned DMOS)", 779, 29, "jp2k/img2.bmp", -15.513),
    "CSIQ": Expected("CSIQ", 866, 30, "dst_imgs/awgn/1600.AWGN.1.png", -0.062),
    "TID2013": Expected("TID2013", 3000, 25, "distorted_images/I01_01_2.BMP", 5.568),
    "KADID10K": Expected("KADID-10k", 10_125, 81, "images/I01_01_01.png", 4.57),
    "KonIQ-10k": Expected("KonIQ-10k", 10_073, 10_073, "512x384/10004473376.jpg", 77.384),
    "CLIVE": Expected("CLIVE", 1162, 1162, "Images/101.bmp", 66.360),
    "SPAQ": Expected("SPAQ", 11_125, 11_125, "TestImage/00001.jpg", 48.86),
    "FLIVE": Expected("FLIVE", 39_810, 39_810, "database/blur_dataset/motion0044.jpg", 75.444),
    "BID": Expected("BID", 586, 586, "ImageDatabase/DatabaseImage0003.JPG", 1.300),
}


def download(tmp_path, labels):
    root = shutil.copytree(
        SHARED / "annotations" / labels, tmp_path / "unpacked" / "release", copy_function=shutil.copyfile
    )
    root.chmod(0o755)
    image = root / EXPECTED[labels].image
    image.parent.mkdir(parents=True)
    image.touch()
    return root, image


@pytest.mark.parametrize("labels", EXPECTED)
def test_count_direction_and_grouping(tmp_path, labels):
    expected = EXPECTED[labels]
    root, image = download(tmp_path, labels)
    rated = load_rated(root.parent)
    assert rated.name == expected.name
    assert len(rated) == len(set(rated.paths)) == expected.images
    assert len(set(rated.references)) == expected.references
    assert rated.scores[rated.paths.index(image)] == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("labels", ["LIVE", "CSIQ"])
def test_every_score_and_reference_agrees_with_a_third_party_table(tmp_path, labels):
    root, _ = download(tmp_path, labels)
    rated = load_rated(root)
    ours = {
        path.relative_to(root).as_posix().lower(): row
        for path, *row in zip(rated.paths, rated.scores, rated.reference_paths, strict=True)
    }
    for row in csv.DictReader((root / f"{labels}.txt").read_text().splitlines()):
        score, reference = ours[row["dis_img_path"].lower().partition("/")[2]]
        assert score == pytest.approx(-float(row["score"]), abs=1e-3)
        assert row["ref_img_path"].endswith(reference.relative_to(root).as_posix())


def test_live_says_which_scores_it_used(tmp_path):
    root, _ = download(tmp_path, "LIVE")
    realigned = scipy.io.loadmat(root / "dmos_realigned.mat")
    (root / "dmos_realigned.mat").unlink()
    scipy.io.savemat(root / "dmos.mat", {"dmos": realigned["dmos_new"], "orgs": realigned["orgs"]})
    assert load_rated(root).name == "LIVE (original DMOS)"


def test_flive_has_its_one_official_split(tmp_path):
    root, _ = download(tmp_path, "FLIVE")
    (split,) = protocol_splits(load_rated(root))
    assert split.test.sum() == 1827
    assert (split.train.astype(int) + split.validation + split.test == 1).all()


def test_an_incomplete_download_says_what_is_missing(tmp_path):
    with pytest.raises(ShamisaError, match=r"incomplete SPAQ download.*TestImage is missing"):
        load_rated(SHARED / "annotations" / "SPAQ")
    (tmp_path / "distorted_images").mkdir()
    with pytest.raises(ShamisaError, match=r"TID2013.*mos_with_names\.txt is missing"):
        load_rated(tmp_path)


@pytest.mark.parametrize(
    ("labels", "image", "labels_in", "given"),
    [
        ("FLIVE", "database/blur_dataset/motion0044.jpg", "database", "."),
        ("FLIVE", "database/blur_dataset/motion0044.jpg", "database", "database"),
        ("LIVE", "databaserelease2/jp2k/img2.bmp", ".", "."),
        ("LIVE", "jp2k/jp2k/img2.bmp", ".", "."),
        ("LIVE", "LIVE/databaserelease2/jp2k/img2.bmp", "LIVE/databaserelease2", "."),
        ("CSIQ", "awgn/1600.AWGN.1.png", ".", "."),
        ("CSIQ", "dst_imgs/dst_imgs/awgn/1600.AWGN.1.png", ".", "."),
        ("CSIQ", "dst_imgs/1600.AWGN.1.png", ".", "."),
        ("CSIQ", "dst_imgs/awgn/1600.AWGN.1.png", "labels", "."),
    ],
)
def test_folders_may_lie_a_level_deeper_or_shallower(tmp_path, labels, image, labels_in, given):
    (tmp_path / image).parent.mkdir(parents=True)
    (tmp_path / image).touch()
    (tmp_path / labels_in).mkdir(exist_ok=True)
    for source in (SHARED / "annotations" / labels).iterdir():
        shutil.copyfile(source, tmp_path / labels_in / source.name)
    rated = load_rated(tmp_path / given)
    assert rated.scores[rated.paths.index(tmp_path / image)] == pytest.approx(EXPECTED[labels].score, abs=1e-3)
    assert len(set(rated.paths)) == EXPECTED[labels].images
