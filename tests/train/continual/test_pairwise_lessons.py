import copy

import pytest
import torch
from PIL import ImageEnhance

import shamisa
from shamisa.data import load_rated
from shamisa.eval import srcc
from shamisa.models import build_features, save_scorer
from shamisa.train import PairwiseSettings, learn_pairwise
from tests.support import photo, write_rated

QUICK = PairwiseSettings(head_steps=60, head_rate=0.05, epochs=1)


@pytest.fixture(scope="module")
def dark(tmp_path_factory):
    def darken(picture, level):
        return ImageEnhance.Brightness(picture).enhance(0.5 - level / 8)

    return write_rated(tmp_path_factory.mktemp("dark"), darken, first=10)


@pytest.fixture(scope="module")
def first(table, scorer):
    return learn_pairwise(scorer.features.at_size("native"), load_rated(table), settings=QUICK).scorer


def test_a_task_is_learned_onto_the_common_scale(first, table):
    rated = load_rated(table)
    scores = first(rated.paths)
    assert srcc(scores, rated.scores) > 0.8
    assert (scores.mean().item(), scores.std().item()) == pytest.approx((50, 20), abs=2)


def test_a_saved_model_is_taught_further_as_the_one_in_memory_and_keeps_its_first_task(first, table, dark, tmp_path):
    before = copy.deepcopy(first.state_dict())
    save_scorer(first, tmp_path / "first.safetensors")
    loaded = shamisa.load(tmp_path / "first.safetensors")
    second, from_file = (learn_pairwise(start, load_rated(dark), settings=QUICK).scorer for start in (first, loaded))
    torch.testing.assert_close(first.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(from_file.state_dict(), second.state_dict())

    changed = {
        name
        for name, tensor in first.features.state_dict().items()
        if not tensor.equal(second.features.state_dict()[name])
    }
    assert {name.split(".")[5] for name in changed} == {"5", "6"}
    assert len(second.head.heads.weights) == len(second.provenance["learned_sets"]) == 2
    for rated in map(load_rated, (table, dark)):
        assert srcc(second(rated.paths), rated.scores) > 0.7


def test_the_model_gives_maps(first):
    assert shamisa.quality_map(first, photo(96)).isfinite().all()


def test_an_encoder_that_cannot_be_cut_is_refused(table):
    with pytest.raises(shamisa.ShamisaError, match="can be cut"):
        learn_pairwise(build_features("tiny-vit"), load_rated(table))


def test_the_commands_learn_score_and_go_on_by_the_models_own_method(cli, table, dark, tmp_path):
    one, two = tmp_path / "1.safetensors", tmp_path / "2.safetensors"
    start = ["--model", "tiny", "--size", "native"]
    assert cli("learn", table, "--method", "pairwise", *start, "--out", one).status == 0
    assert "--method pairwise" in cli("learn", dark, "--method", "sums", "--model", one, "--out", two).err
    assert cli("learn", dark, "--model", one, "--out", two).status == 0
    assert len(shamisa.load(two).head.heads.weights) == 2
    assert len(cli("score", table.parent, "--model", two, "--format", "csv").out.splitlines()) == 41
