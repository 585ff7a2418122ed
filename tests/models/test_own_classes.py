"""A pooling or a subclass of one's own is used as it is, or refused with the reason."""

import pytest
import torch
from torch import nn

import shamisa
from shamisa.data import Viewing
from shamisa.models import Branch, Encoder, Features, LinearHead, Scorer, build_features, pool_stages, save_scorer
from shamisa.models.maps import cell_features
from shamisa.train import fit_scorer
from tests.support import as_floats, photo

NATIVE = Viewing(size="native")


def peak(maps):
    return maps[-1].amax((2, 3))


def spread(maps):
    return torch.cat([stage.std((2, 3)) for stage in maps], dim=1)


class Mixing(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(16, 5)

    def forward(self, maps):
        return self.mix(peak(maps))


class Shifted(Features):
    def forward(self, images):
        return super().forward(images) + 100


class ShiftedWithMaps(Features):
    def forward(self, images, *how):
        return super().forward(images, *how) + 100


@pytest.mark.parametrize("pooling", [peak, spread, Mixing()], ids=["peak", "spread", "module"])
def test_any_pooling_gives_a_model_with_maps(photos, pooling):
    scorer = fit_scorer(build_features("tiny", pooling=pooling), photos=photos, examples=16)
    local = shamisa.quality_map(scorer, photo())
    assert local.shape == (1, 480, 480)
    assert 0 < local.min() < local.max() < 100


def test_a_pooling_that_is_shown_each_cell_gives_what_ours_gives_for_all_at_once():
    images = as_floats(photo(128))
    at_once = build_features("tiny").at_size("native")
    in_turn = build_features("tiny", pooling=lambda maps: pool_stages(maps)).at_size("native")
    torch.testing.assert_close(cell_features(in_turn, images), cell_features(at_once, images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("subclass", [Shifted, ShiftedWithMaps])
def test_fitting_uses_a_subclass_of_features_throughout(photos, subclass):
    plain = fit_scorer(Features(Branch("tiny"), viewing=NATIVE), photos=photos, examples=16)
    shifted = fit_scorer(subclass(Branch("tiny"), viewing=NATIVE), photos=photos, examples=16)
    assert type(shifted.features) is subclass
    # A head centres its features, so the shift cancels only if both fitting and scoring see it.
    assert shifted(photo()).item() == pytest.approx(plain(photo()).item(), abs=0.5)
    if subclass is Shifted:
        with pytest.raises(shamisa.ShamisaError, match="second argument"):
            shamisa.quality_map(shifted, photo())
    else:
        maps = [shamisa.quality_map(scorer, photo()) for scorer in (plain, shifted)]
        torch.testing.assert_close(*maps, atol=0.5, rtol=0)


def test_a_subclass_gets_a_row_for_each_cell_so_that_it_can_mix_and_drop_features():
    class Mixed(Features):
        def forward(self, images, *how):
            return super().forward(images, *how).cumsum(-1)[..., :10]

    images = as_floats(photo(128))
    cells, whole = cell_features(Mixed(Branch("tiny"), viewing=NATIVE), images)
    plain_cells, plain_whole = cell_features(Features(Branch("tiny"), viewing=NATIVE), images)
    torch.testing.assert_close(cells, plain_cells.cumsum(-1)[..., :10])
    torch.testing.assert_close(whole, plain_whole.cumsum(-1)[..., :10])


@pytest.mark.parametrize("base", [Scorer, Features, Branch, Encoder, LinearHead])
def test_a_subclass_of_any_part_is_not_saved_as_its_base(tmp_path, base):
    classes = {each: each for each in (Scorer, Features, Branch, Encoder, LinearHead)}
    classes[base] = type("Mine", (base,), {})
    features = classes[Features](classes[Branch](classes[Encoder]("tiny")))
    head = classes[LinearHead](centre=torch.zeros(32), weight=torch.ones(32), bias=50.0)
    with pytest.raises(shamisa.ShamisaError, match="cannot name the class Mine"):
        save_scorer(classes[Scorer](features, head), tmp_path / "model.safetensors")


def test_a_scorer_that_is_prepared_for_many_images_is_saved_as_the_original(scorer, tmp_path):
    save_scorer(scorer, tmp_path / "original")
    save_scorer(scorer.for_many_images().for_many_images(), tmp_path / "prepared")
    assert (tmp_path / "prepared").read_bytes() == (tmp_path / "original").read_bytes()


def test_the_encoder_of_a_prepared_scorer_follows_its_weights_once_it_is_trained():
    encoder = shamisa.load().for_many_images().features.branches[0].encoder
    before = encoder(as_floats(photo()))
    encoder.train().backbone.bn1.weight.mul_(2)
    assert not encoder.eval()(as_floats(photo())).allclose(before, atol=1e-3)
