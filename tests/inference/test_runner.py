"""The one way through many files. The CPU stands in for a GPU."""

import io
import shutil
import sqlite3
import tarfile
import threading
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import shamisa
from shamisa.data import Member, UnreadableImageError
from shamisa.eval import Extractor, FiveCropFeatures
from shamisa.inference.network import Network
from shamisa.inference.runner import map_network
from shamisa.models import Encoder, Features, Scorer, build_features
from tests.support import on_each_device, photo


def strip(number, width):
    """A picture whose pixels are all ``number``. With no width, it is unreadable."""
    stream = io.BytesIO()
    if width:
        Image.new("L", (width, 1), number).save(stream, "BMP")
    return Member(Path("shard"), str(number), stream.getvalue())


@given(st.lists(st.integers(0, 3), max_size=40), st.integers(1, 6), st.integers(1, 6))
def test_each_picture_gets_its_own_result_in_order_whatever_the_batches_and_the_memory(widths, batch_size, room):
    def forward(batch):
        assert len(batch) <= batch_size
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return {"sum": batch[:, 0].sum((1, 2))}

    network = Network(forward=forward, measure=lambda picture: {"width": picture.shape[3]}, batch_size=batch_size)
    outcomes = list(map_network(network, map(strip, range(40), widths)))
    assert [source for source, _ in outcomes] == [Member(Path("shard"), str(n)) for n in range(len(widths))]
    for number, (width, (_, result)) in enumerate(zip(widths, outcomes, strict=True)):
        if width:
            assert result == {"sum": number * width, "width": width}
        else:
            assert str(result) == f"shard/{number}: the file is empty"


def test_pictures_of_one_shape_share_a_batch_and_later_ones_are_prepared_meanwhile():
    shapes = []
    later_one_started = threading.Event()

    def prepare(picture):
        if picture.max() == 8:
            later_one_started.set()
        return (picture[:, 0, 0],)

    def forward(batch):
        shapes.append(tuple(batch.shape))
        assert later_one_started.wait(10)
        return {"sum": batch.sum(1)}

    sources = [strip(number, 1 + number % 2) for number in range(16)]
    network = Network(prepare=prepare, forward=forward, batch_size=4, device=torch.device("meta"))
    assert len(list(map_network(network, sources))) == 16
    assert shapes == [(4, 1), (4, 2)] * 2


@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_view_of_one_shape_shares_a_pass_whatever_the_other_views_shape(on_cpu):
    passes = []
    threads = set()

    def read(batch):
        passes.append(tuple(batch.shape))
        threads.add(threading.current_thread())
        return batch.sum(1)

    network = Network(
        prepare=lambda picture: (picture[:, 0, 0], picture[:, :, 0, 0]),
        readers=(read, read),
        forward=lambda row, corner: {"row": row, "corner": corner},
        batch_size=4,
        device=torch.device("cpu" if on_cpu else "meta"),
    )
    widths = [5, 6, 5, 7]
    results = [result for _, result in map_network(network, map(strip, range(4), widths))]
    assert results == [{"row": number * width, "corner": number * 3} for number, width in enumerate(widths)]
    assert passes == [(2, 5), (1, 6), (1, 7), (4, 3)]
    assert (threads == {threading.current_thread()}) != on_cpu


@pytest.fixture
def mixed_files(tmp_path):
    for number in range(7):
        size = (96, 64) if number % 3 else (64, 64)
        photo(96, number).resize(size).save(tmp_path / f"{number}.png")
    return sorted(tmp_path.iterdir())


def batch_as_a_gpu_would(monkeypatch):
    for module in ("shamisa.models.features", "shamisa.eval.five_crop"):
        monkeypatch.setattr(f"{module}.pictures_at_once", lambda device, pixels: 4)


@on_each_device
@pytest.mark.parametrize("faults", [False, True])
def test_batched_scores_are_those_of_single_images(mixed_files, tmp_path, monkeypatch, device, faults):
    scorer = shamisa.load(size="native")
    broken = mixed_files[2]
    broken.write_bytes(b"not a picture")
    alone = dict(scorer.score_files(mixed_files, faults=faults))
    batch_as_a_gpu_would(monkeypatch)
    for _ in ("computed", "remembered"):
        together = dict(scorer.to(device).score_files(mixed_files, faults=faults, cache=tmp_path / "cache"))
        assert list(together) == mixed_files
        assert isinstance(together.pop(broken), UnreadableImageError)
        for path, result in together.items():
            assert result == pytest.approx(alone[path], abs=0.5 if device == "cuda" else 0.01)


@on_each_device
@pytest.mark.parametrize("build", [build_features, lambda encoder: FiveCropFeatures(encoder, crop=32)])
def test_batched_features_are_those_of_single_images(mixed_files, monkeypatch, device, build):
    encoder = Encoder("tiny")
    passes = []
    encoder.backbone.register_forward_hook(lambda *_: passes.append(1))
    module = build(encoder)
    alone = Extractor(module)(mixed_files)
    passes.clear()
    batch_as_a_gpu_would(monkeypatch)
    torch.testing.assert_close(Extractor(module.to(device))(mixed_files), alone, atol=0.02, rtol=0)
    assert len(passes) == 2


class DoubledFeatures(Features):
    def forward(self, images):
        return 2 * super().forward(images)


class HalvedScorer(Scorer):
    def forward(self, images):
        return super().forward(images) / 2


def test_a_subclass_keeps_its_own_forward(mixed_files, monkeypatch):
    plain = shamisa.load(size="native")
    doubled = DoubledFeatures(*plain.features.each_branch(), viewing=plain.features.viewing, tiles=plain.features.tiles)
    batch_as_a_gpu_would(monkeypatch)
    expected = 2 * Extractor(plain.features)(mixed_files)
    torch.testing.assert_close(Extractor(doubled)(mixed_files), expected, atol=0.01, rtol=0)
    halved = dict(HalvedScorer(plain.features, plain.head).score_files(mixed_files))
    assert list(halved.values()) == pytest.approx((plain(mixed_files) / 2).tolist(), abs=0.01)


def test_score_files_takes_files_folders_and_shards_together(photos, tmp_path):
    scorer = shamisa.load(size="native")
    with tarfile.open(tmp_path / "good.tar", "w") as shard:
        shard.add(photos / "1.png", "inside.png")
    (tmp_path / "bad.tar").write_text("not a tar file")
    results = dict(scorer.score_files([tmp_path / "good.tar", tmp_path / "bad.tar", photos, str(photos / "0.png")]))
    member = Member(tmp_path / "good.tar", "inside.png")
    assert list(results) == [member, tmp_path / "bad.tar", *sorted(photos.iterdir()), str(photos / "0.png")]
    assert results[member] == results[photos / "1.png"]
    assert "damaged tar" in str(results[tmp_path / "bad.tar"])


@pytest.mark.parametrize(
    ("sources", "kind"), [([torch.zeros(3, 8, 8)], "Tensor"), (photo(8), "Image"), (b"encoded", "bytes")]
)
def test_score_files_refuses_what_is_no_path(scorer, sources, kind):
    with pytest.raises(shamisa.ShamisaError, match=f"`sources`: a path is .* not {kind}"):
        list(scorer.score_files(sources))


def test_sources_may_come_from_what_only_the_callers_thread_can_use(photos):
    connection = sqlite3.connect(":memory:")
    rows = connection.execute("SELECT ?", [str(photos / "0.png")])
    assert len(list(shamisa.load(size="native").score_files(path for (path,) in rows))) == 1
    connection.close()


def test_a_broken_model_raises_and_blames_no_file(photos):
    scorer = shamisa.load(size="native")
    scorer.head.weight[0] = torch.nan
    with pytest.raises(shamisa.ShamisaError, match="model is broken") as error:
        list(scorer.score_files(photos))
    assert not isinstance(error.value, UnreadableImageError)
    scorer.head.weight = torch.ones(3)
    with pytest.raises(RuntimeError, match="size"):
        list(scorer.score_files(photos))


def test_no_features_are_computed_once_a_broken_file_is_met_and_all_are_listed(table, tmp_path):
    paths = sorted(shutil.copytree(table.parent, tmp_path / "rated").glob("*.png"))
    computed = []

    def module(picture):
        computed.append(1)
        return picture

    for path in (paths[1], paths[-1]):
        path.write_text("broken")
    with pytest.raises(shamisa.ShamisaError, match=r"(?s)2 of 40 .*p0_1\.png.*p9_3\.png"):
        Extractor(module)(paths)
    assert len(computed) < 38

    computed.clear()
    paths[20].unlink()
    with pytest.raises(shamisa.ShamisaError, match="3 of 40"):
        Extractor(module)(paths)
    assert computed == []


def test_features_that_would_not_fit_in_memory_are_refused(photos, monkeypatch):
    monkeypatch.setattr("shamisa.eval.extraction.available_bytes", lambda device: 1000)
    extract = Extractor(build_features(Encoder("tiny")))
    assert len(extract([photos / "0.png"] * 7)) == 7
    with pytest.raises(shamisa.ShamisaError, match="features of 8 images"):
        extract([photos / "0.png"] * 8)
