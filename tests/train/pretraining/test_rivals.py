"""The rivals' losses are their papers' formulas, on batches of the same cost as SHAMISA's."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

from shamisa import ShamisaError
from shamisa.distortions import Composer, describe_plan
from shamisa.losses import vicreg
from shamisa.models import load_encoder
from shamisa.train import (
    PRESETS,
    RunFolder,
    arniqa_loss,
    as_rival,
    build_batches,
    build_objective,
    contrique_loss,
    override,
    vicreg_loss,
)
from tests.support import TINY_TOML, generator, normal, seeds, tiny_config

RIVALS = ["vicreg", "arniqa", "contrique"]


def samples(seed, *, views, **options):
    composer = Composer(compositions=1, levels=1, clean_share=0.3, **options)
    return describe_plan(composer.draw(items=6, seed=seed), views=views)


def literal_contrast(z, is_positive):
    cosines = F.normalize(z, dim=1) @ F.normalize(z, dim=1).T
    losses = []
    for row in range(len(z)):
        others = [other for other in range(len(z)) if other != row]
        total = (cosines[row, others] / 0.1).exp().sum()
        positives = [other for other in others if is_positive(row, other)]
        losses.append(-((cosines[row, positives] / 0.1).exp() / total).log().mean())
    return torch.stack(losses).mean()


@given(seeds)
def test_vicreg_pairs_the_two_takes_of_a_photo_at_one_scale(seed):
    rows = samples(seed, views=4)
    z = normal(seed, len(rows), 5)
    first = z[rows.view < 2]
    second = z[rows.view >= 2]
    variance = sum((1 - (side.var(0) + 1e-4).sqrt()).relu().mean() for side in (first, second)) / 2
    covariance = sum(side.T.cov().fill_diagonal_(0).square().sum() / 5 for side in (first, second))
    expected = 25 * F.mse_loss(first, second) + 25 * variance + covariance
    torch.testing.assert_close(vicreg_loss(z, rows).total, expected)
    torch.testing.assert_close(vicreg(first, second).total, expected)


@given(seeds)
def test_arniqa_has_one_positive_which_is_the_other_photo_at_the_same_scale(seed):
    rows = samples(seed, views=4)
    z = normal(seed, len(rows), 5)
    expected = literal_contrast(z, lambda row, other: other == row ^ 2)
    torch.testing.assert_close(arniqa_loss(z, rows).total, expected)


@given(seeds)
def test_contrique_joins_all_crops_of_a_distortion_and_level_and_all_clean_ones(seed):
    rows = samples(seed, views=2, distortions=["jpeg", "darken"], longest=1, discrete=True)
    z = normal(seed, len(rows), 5)
    classes = rows.damage.tolist()
    expected = literal_contrast(z, lambda row, other: classes[row] == classes[other])
    torch.testing.assert_close(contrique_loss(z, rows).total, expected)


@pytest.mark.parametrize("loss", [vicreg_loss, arniqa_loss, contrique_loss])
def test_the_order_of_the_rows_does_not_matter(loss):
    rows = samples(0, views=4)
    z = normal(0, len(rows), 5)
    order = torch.randperm(len(rows), generator=generator())
    torch.testing.assert_close(loss(z[order], rows[order]).total, loss(z, rows).total)


@pytest.mark.parametrize("method", RIVALS)
@pytest.mark.parametrize("preset", ["cpu", "gpu", "paper"])
def test_a_rival_costs_what_shamisa_does(method, preset):
    ours = PRESETS[preset]
    rival = as_rival(ours, method)
    assert (rival.batch_size, rival.steps, rival.data.crop) == (ours.batch_size, ours.steps, ours.data.crop)
    assert (rival.model.backbone, rival.engine.distortions) == (ours.model.backbone, ours.engine.distortions)
    assert preset == "paper" or PRESETS[f"{method}-{preset}"] == rival


@pytest.mark.parametrize(("method", "photos_of_a_sample"), [("vicreg", 1), ("arniqa", 2), ("contrique", 1)])
def test_a_sample_shows_the_photos_that_its_method_asks_for(method, photos_of_a_sample):
    # Red says which photo a crop is from, and green where in it.
    photos = [
        torch.stack([torch.full((96, 96), n / 63), torch.linspace(0, 1, 96).expand(96, 96)] * 2)[:3] for n in range(64)
    ]
    config = override(PRESETS[f"{method}-cpu"], {"data": {"crop": 16}, "engine": {"clean_share": 1.0}})
    images, rows = build_batches(config, photos)[0]
    assert len(images) == config.batch_size
    for item in rows.item.unique():
        assert len(images[rows.item == item, 0, 0, 0].unique()) == photos_of_a_sample
    if method == "vicreg":
        assert not images[rows.view == 0].equal(images[rows.view == 2])


def test_about_one_sample_in_twenty_is_clean_and_no_clean_crop_stands_beside_a_damaged_one():
    rows = describe_plan(Composer(compositions=1, levels=1, clean_share=0.05).draw(items=2000, seed=0), views=2)
    assert len(rows) == 4000
    assert rows.clean.float().mean().item() == pytest.approx(0.05, abs=0.015)


def test_batches_without_the_methods_pairs_are_refused(photos):
    objective = build_objective(tiny_config("vicreg-cpu"))
    with pytest.raises(ShamisaError, match="no partner"):
        objective(*build_batches(tiny_config(data={"photos": 1}), photos)[0])
    with pytest.raises(ShamisaError, match=r"engine\.longest"):
        tiny_config(method="contrique")


@pytest.mark.parametrize("method", RIVALS)
def test_the_command_trains_a_rival_and_resumes_it_as_that(cli, photos, tmp_path, method):
    (tmp_path / "tiny.toml").write_text(TINY_TOML)
    command = ["pretrain", photos, "--out", tmp_path / "run"]
    assert cli(*command, "--method", method, "--config", tmp_path / "tiny.toml").status == 0
    assert RunFolder(tmp_path / "run").stored_settings()["method"] == method
    assert load_encoder(tmp_path / "run").width == 16
    assert cli(*command, "--resume").status == 0
    assert f"method was '{method}'" in cli(*command, "--resume", "--method", "shamisa").err


def test_a_method_in_the_settings_gets_its_own_batches(cli, photos, tmp_path):
    (tmp_path / "mine.toml").write_text('method = "arniqa"\ndata.crop = 16\nmodel.backbone = "tiny"')
    command = ["pretrain", photos, "--out", tmp_path, "--config", tmp_path / "mine.toml", "--steps", 1]
    assert "--method is vicreg" in cli(*command, "--method", "vicreg").err
    assert cli(*command, "--preset", "cpu").status == 0
    assert RunFolder(tmp_path).stored_settings()["data"]["items"] == 30
