"""Features with two views."""

import pytest
import torch

import shamisa
from shamisa.data import Viewing, cut_tiles
from shamisa.models import Branch, Features, LinearHead, Scorer, Tiles, save_scorer
from shamisa.models.maps import cell_features, fine_features
from tests.support import as_floats, normal, photo

# The tiny backbone has 16 channels, each with a mean and a deviation.
WIDTH = 32


@pytest.fixture
def features():
    return Features(Branch("tiny"), viewing=Viewing(64 * 64), tiles=Tiles(side=48, attention=normal(0, WIDTH)))


@pytest.fixture
def images():
    return torch.cat([as_floats(photo(200, number).resize((960, 960))) for number in range(2)])


def test_features_are_the_weighted_tiles_then_the_size_then_the_whole(features, images):
    whole = features.viewing(images)
    branch = features.branches[0]
    readings = torch.stack([branch([tiles]) for tiles in cut_tiles(images, whole, side=48)])
    shares = (readings @ features.tiles.attention).softmax(1)
    expected = [torch.einsum("bt,btd->bd", shares, readings), torch.tensor([[0.0, 1.0]] * 2), branch([whole])]
    torch.testing.assert_close(features(images), torch.cat(expected, dim=1), atol=1e-4, rtol=0)


def test_tiles_stop_at_their_last_stage():
    encoder = shamisa.models.load_encoder("default")
    called = []
    branch = Branch(encoder)
    branch.encoder.backbone.blocks[3][0].register_forward_hook(lambda *_: called.append(1))
    reading = Features(branch, tiles=Tiles(stages=3)).read_as_tiles(torch.rand(1, 3, 32, 32))
    assert (reading.shape[1], called) == (2 * (16 + 64 + 72), [])


def test_a_cell_of_a_map_takes_the_place_of_the_tiles(features, images):
    cells, whole = cell_features(features, images)
    assert cells.shape == (2, 15, 15, 2 * WIDTH + 2)
    torch.testing.assert_close(whole, features(images))
    assert cells[..., WIDTH:].eq(whole[:, None, None, WIDTH:]).all()
    assert cells[..., :WIDTH].std((1, 2)).mean() > 0.01
    assert fine_features(features).tolist() == [True] * WIDTH + [False] * (WIDTH + 2)


def test_a_file_keeps_the_tiles_and_the_head_for_focus(features, images, tmp_path):
    centre = features(images).mean(0)
    score, focus = (LinearHead(centre=centre, weight=normal(seed, len(centre)), bias=50.0) for seed in (1, 2))
    faults = LinearHead(centre=centre, weight=normal(3, 6, len(centre)), bias=torch.full((6,), 20.0))
    scorer = Scorer(features, score, fault_head=faults, focus_head=focus)
    save_scorer(scorer, tmp_path / "model.safetensors")
    assert shamisa.load(tmp_path / "model.safetensors").diagnose(images) == scorer.diagnose(images)


def test_a_scorer_leaves_its_callers_heads_on_their_device(features):
    head = LinearHead(centre=torch.zeros(66), weight=torch.ones(66), bias=50.0)
    scorer = Scorer(features.to("meta"), head, map_head=head)
    assert scorer.head.weight.is_meta and scorer.map_head.weight.is_meta
    assert head.weight.is_cpu


@pytest.mark.parametrize("options", [{"side": 8}, {"stages": 0}])
def test_tiles_that_hold_nothing_are_refused(options):
    with pytest.raises(shamisa.ShamisaError, match="at least"):
        Tiles(**options)
