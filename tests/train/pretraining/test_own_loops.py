"""An objective and its batches in a loop that is not ours."""

import pytest
import torch
from torch.utils.data import DataLoader

from shamisa.models import save_encoder
from shamisa.train import build_batches, build_objective
from tests.support import first_batch, tiny_config


def trained(photos, *, calls_hook, passes=1, fused=False):
    config = tiny_config("slide-cpu", data={"photos": 6}, local={"per_kind": 4})
    objective = build_objective(config)
    optimizer = torch.optim.AdamW(objective.parameters(), lr=0.01, fused=fused)
    for batch in build_batches(config, photos):
        optimizer.zero_grad()
        for _ in range(passes):
            objective(*batch).total.backward()
        optimizer.step()
        if calls_hook:
            objective.after_step()
    return objective.state_dict(), build_objective(config).state_dict()


@pytest.mark.parametrize("options", [{}, {"passes": 2}, {"fused": True}], ids=str)
def test_the_momentum_encoder_moves_once_for_each_update_with_or_without_the_hook(photos, options):
    with_hook, start = trained(photos, calls_hook=True, **options)
    without, _ = trained(photos, calls_hook=False, **options)
    torch.testing.assert_close(without, with_hook, rtol=0, atol=0)
    assert not without["momentum_encoder.backbone.0.0.weight"].equal(start["momentum_encoder.backbone.0.0.weight"])


def test_saving_an_encoder_says_if_the_last_hook_was_missed(photos, tmp_path, caplog):
    config = tiny_config()
    objective = build_objective(config)
    objective(*first_batch(photos, config))
    save_encoder(objective.encoder, tmp_path / "early.safetensors")
    assert "after_training() was not called" in caplog.text
    caplog.clear()
    objective.after_training()
    save_encoder(objective.encoder, tmp_path / "finished.safetensors")
    assert not caplog.text


def test_batches_are_a_sequence_of_the_runs_steps(photos):
    batches = build_batches(tiny_config(), photos)
    expected = list(batches.stream(range(4), device=torch.device("cpu"), workers=1))
    assert len(batches) == 4
    for way in (batches, DataLoader(batches, batch_size=None), [batches[step] for step in range(-4, 0)]):
        for (images, rows), wanted in zip(way, expected, strict=True):
            assert images.equal(wanted.images) and rows.damage.equal(wanted.rows.damage)
    with pytest.raises(IndexError):
        batches[4]
