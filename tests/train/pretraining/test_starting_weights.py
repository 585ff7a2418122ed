"""``model.keep_pretrained`` with a module of one's own."""

import pytest
import torch
from torch import nn

from shamisa.models import Encoder
from shamisa.train import RunFolder, build_objective, pretrain
from tests.support import tiny_config

WARNING = "taken to be pretrained"


def module(seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Conv2d(3, 6, 3, stride=4)


def trained_weight(photos, out, encoder, keep=0.25, **options):
    config = tiny_config(model={"keep_pretrained": keep})
    return pretrain(photos, out, config, encoder=encoder, device="cpu", **options).backbone.weight


def stop_half_way(photos, out, encoder):
    def crash(record, encoder):
        if record["step"] == 3:
            raise SystemExit

    with pytest.raises(SystemExit):
        trained_weight(photos, out, encoder, checkpoint_every=2, monitors=[crash])


@pytest.fixture(scope="module")
def unblended(photos, tmp_path_factory):
    return trained_weight(photos, tmp_path_factory.mktemp("unblended"), Encoder(module()), keep=0)


@pytest.mark.parametrize(("pretrained", "share", "warnings"), [(None, 0.25, 1), (True, 0.25, 0), (False, 0, 0)])
def test_the_setting_applies_unless_the_module_is_said_to_be_untrained(
    photos, tmp_path, caplog, unblended, pretrained, share, warnings
):
    result = trained_weight(photos, tmp_path, Encoder(module(), pretrained=pretrained))
    assert result.equal(unblended.lerp(module().weight, share))
    assert caplog.text.count(WARNING) == warnings


@pytest.mark.parametrize(
    ("settings", "share", "warnings"), [({}, 0.4, 1), ({"pretrained": False}, 0, 0), ({"keep_pretrained": 0}, 0, 0)]
)
def test_so_it_does_for_a_module_in_the_settings(caplog, settings, share, warnings):
    assert build_objective(tiny_config(model={"backbone": module(), **settings})).keep_start == share
    assert caplog.text.count(WARNING) == warnings


def test_a_resumed_run_blends_once_and_to_its_own_start_whatever_the_new_module_held(photos, tmp_path, unblended):
    expected = unblended.lerp(module().weight, 0.25)
    stop_half_way(photos, tmp_path, Encoder(module()))
    # The second time, the run is already finished.
    for seed in (1, 2):
        assert trained_weight(photos, tmp_path, Encoder(module(seed)), resume=True).equal(expected)
        assert RunFolder(tmp_path).checkpoint_weights("encoder.backbone")["weight"].equal(expected)


@pytest.mark.parametrize(("at_first", "on_resuming"), [(False, True), (True, False)])
def test_a_run_does_not_blend_if_it_kept_no_start_or_is_told_not_to(photos, tmp_path, unblended, at_first, on_resuming):
    stop_half_way(photos, tmp_path, Encoder(module(), pretrained=at_first))
    assert trained_weight(photos, tmp_path, Encoder(module(1), pretrained=on_resuming), resume=True).equal(unblended)
