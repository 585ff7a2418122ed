"""The cache answers for the same model and the same picture, and for nothing else."""

import os
import shutil

import pytest
import torch

import shamisa
from shamisa.data import UnreadableImageError
from shamisa.data.images import sources
from shamisa.eval import Extractor, FiveCropFeatures
from shamisa.models import Encoder, Features, LinearHead, build_features
from tests.support import ROOT, photo


@pytest.fixture
def decoded(monkeypatch):
    """The names of the pictures that are decoded from now on."""
    names = []
    read_image = sources.read_image

    def noting(content, *, name):
        names.append(os.path.basename(name))  # noqa: PTH119
        return read_image(content, name=name)

    monkeypatch.setattr(sources, "read_image", noting)
    return names


@pytest.mark.parametrize("settled_seconds", [0, 1000], ids=["by times", "by content"])
def test_only_new_and_changed_files_are_scored_again(photos, tmp_path, monkeypatch, decoded, settled_seconds):
    monkeypatch.setattr(sources, "_SETTLED_SECONDS", settled_seconds)
    scorer = shamisa.load(size="native")
    folder = shutil.copytree(photos, tmp_path / "photos")
    disguised = folder / "same size and time.bmp"
    photo(64, 1).save(disguised)
    list(scorer.score_files(folder, cache=tmp_path))

    before = disguised.stat()
    photo(64, 2).save(disguised)
    os.utime(disguised, ns=(before.st_atime_ns, before.st_mtime_ns))
    photo(64, 3).save(folder / "new.png")
    (folder / "0.png").rename(folder / "renamed.png")
    fresh = list(scorer.score_files(folder))
    decoded.clear()
    assert list(scorer.score_files(folder, cache=tmp_path)) == fresh
    assert sorted(decoded) == ["new.png", disguised.name]


def test_a_file_that_changes_while_it_is_scored_leaves_no_wrong_result(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLED_SECONDS", 0)
    path = tmp_path / "a.bmp"
    photo(64, 1).save(path)
    list(shamisa.load().score_files(path, cache=tmp_path))  # The cache now knows the file's digest from its stamp.
    scorer = shamisa.load(size="native")
    decode = sources.OpenSource.decode

    def changing(source):
        photo(64, 2).save(path)
        return decode(source)

    with monkeypatch.context() as patch:
        patch.setattr(sources.OpenSource, "decode", changing)
        list(scorer.score_files(path, cache=tmp_path))
    photo(64, 1).save(path)
    assert list(scorer.score_files(path, cache=tmp_path)) == list(scorer.score_files(path))


def test_an_unchanged_file_is_not_even_read(scorer, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLED_SECONDS", 0)
    first = list(scorer.score_files(photos, cache=tmp_path))
    monkeypatch.delattr(sources.OpenSource, "_read")
    assert list(scorer.score_files(photos, cache=tmp_path)) == first


def test_a_link_that_is_turned_while_it_is_read_leaves_no_wrong_result(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLED_SECONDS", 0)
    link = tmp_path / "latest.bmp"
    for number in (1, 2):
        photo(64, number).save(tmp_path / f"{number}.bmp")
    digest = sources.OpenSource.digest

    def point_at(name):
        link.unlink(missing_ok=True)
        link.symlink_to(name)

    def turning(source):
        point_at("2.bmp")
        return digest(source)

    list(scorer.score_files(tmp_path / "2.bmp", cache=tmp_path))
    point_at("1.bmp")
    with monkeypatch.context() as patch:
        patch.setattr(sources.OpenSource, "digest", turning)
        list(scorer.score_files(link, cache=tmp_path))
    point_at("1.bmp")
    assert list(scorer.score_files(link, cache=tmp_path)) == list(scorer.score_files(link))


@pytest.mark.parametrize(("views", "decodings"), [(2, 1), (1, 2)])
def test_a_plain_score_serves_for_a_diagnosis_only_with_tiles(scorer, photos, tmp_path, decoded, views, decodings):
    if views == 1:
        scorer = shamisa.load(ROOT / "tests/models/format-1/scorer.safetensors")
        head = scorer.head
        scorer.fault_head = LinearHead(centre=head.centre, weight=-head.weight.expand(6, -1), bias=torch.full([6], 30))
    list(scorer.score_files(photos / "0.png", cache=tmp_path))
    for _ in range(2):
        [(_, diagnosis)] = scorer.score_files(photos / "0.png", faults=True, cache=tmp_path)
        assert diagnosis == pytest.approx(scorer.diagnose(photos / "0.png")[0], abs=0.01)
    assert len(decoded) == decodings


def test_a_raw_file_does_not_get_the_score_of_a_tiff_with_its_bytes(scorer, tmp_path):
    photo().save(tmp_path / "a.tif")
    shutil.copy(tmp_path / "a.tif", tmp_path / "a.nef")
    list(scorer.score_files(tmp_path / "a.tif", cache=tmp_path))
    [(_, result)] = scorer.score_files(tmp_path / "a.nef", cache=tmp_path)
    assert isinstance(result, UnreadableImageError)


def change_weights(features, monkeypatch):
    # Nothing reads this one, so only the weights' digest sees it.
    features.branches[0].encoder.backbone[0][1].num_batches_tracked += 1


def change_description(features, monkeypatch):
    # The probe is small enough to be kept as it is either way.
    features.viewing = features.viewing._replace(pixels=500 * 500)


def change_code(features, monkeypatch):
    monkeypatch.setattr(torch.nn.SiLU, "forward", lambda self, x: x.relu())


def change_version(features, monkeypatch):
    monkeypatch.setattr("shamisa.inference.keys.__version__", "99")


@pytest.mark.parametrize("change", [change_weights, change_description, change_code, change_version])
def test_each_part_of_the_key_counts(photos, tmp_path, monkeypatch, decoded, change):
    features = build_features("tiny").at_size("native")
    extract = Extractor(features, cache=tmp_path)
    assert extract(photos / "0.png").equal(extract(photos / "0.png"))
    assert len(decoded) == 1
    change(features, monkeypatch)
    extract(photos / "0.png")
    assert len(decoded) == 2


def test_the_papers_features_are_cached_by_their_settings(photos, tmp_path, decoded):
    for short_side in (None, None, 256):
        Extractor(FiveCropFeatures(Encoder("tiny"), crop=32, short_side=short_side), cache=tmp_path)(photos / "0.png")
    assert len(decoded) == 2


class Own(Features):
    pass


@pytest.mark.parametrize(
    "build",
    [
        lambda: torch.nn.Flatten(),
        lambda: Own(*build_features("tiny").each_branch()),
        lambda: build_features(Encoder(torch.nn.Conv2d(3, 2, 1))),
        lambda: build_features("tiny", pooling=lambda maps: maps[-1].amax((2, 3))),
    ],
    ids=["module", "subclass", "backbone", "pooling"],
)
def test_what_has_no_stored_description_is_not_cached(photos, tmp_path, build):
    assert len(Extractor(build(), cache=tmp_path)(photos / "0.png")) == 1
    assert list(tmp_path.iterdir()) == []
