"""The layers that stand in for batch normalisation under several processes keep its settings."""

import copy

import pytest
import torch
from torch import nn

from shamisa import ShamisaError
from shamisa.models import MOBILENET, Encoder
from shamisa.runtime import batch_norm
from tests.support import normal


@pytest.mark.parametrize("momentum", [0.3, 0.0, None])
def test_shared_statistics_follow_the_layers_own_momentum(monkeypatch, momentum):
    monkeypatch.setattr(batch_norm, "sum_over_processes", lambda values: values)
    plain = nn.Sequential(nn.BatchNorm2d(3, momentum=momentum))
    shared = copy.deepcopy(plain)
    batch_norm.share_batch_statistics(shared, torch.device("cpu"))
    for images in 2 + normal(0, 3, 4, 3, 5, 5):
        torch.testing.assert_close(shared(images), plain(images))
    torch.testing.assert_close(shared.state_dict(), plain.state_dict())


@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
def test_restored_layers_are_the_originals_with_the_current_state(device_type):
    original_layer = nn.BatchNorm2d(3)
    module = nn.Sequential(nn.Sequential(original_layer))
    batch_norm.share_batch_statistics(module, torch.device(device_type))
    assert module[0][0] is not original_layer
    # A conversion replaces the buffers of the substitute only.
    module.double().eval()[0][0].running_mean.fill_(2)
    batch_norm.restore_batch_norm(module)
    assert module[0][0] is original_layer and not original_layer.training
    assert original_layer.running_mean.tolist() == [2, 2, 2]


def test_mobilenet_with_sync_batch_norm_folds_and_converts_like_the_original():
    original = Encoder(MOBILENET, pretrained=False).backbone.eval()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(original))
    for backbone in (original, converted):
        backbone.half().prepare_for_many()
    assert "conv_stem.folded_weight" in dict(converted.named_buffers())
    torch.testing.assert_close(dict(converted.named_buffers()), dict(original.named_buffers()))
    assert "conv_stem.folded_weight" not in dict(converted.train().named_buffers())


def test_a_layer_whose_forward_would_be_lost_is_refused():
    class Doubling(nn.BatchNorm2d):
        def forward(self, x):
            return 2 * super().forward(x)

    with pytest.raises(ShamisaError, match="forward of Doubling"):
        batch_norm.share_batch_statistics(nn.Sequential(Doubling(3)), torch.device("cpu"))
