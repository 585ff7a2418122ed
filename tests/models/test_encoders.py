import pytest
import timm
import torch
from torch import nn

from shamisa import ShamisaError
from shamisa.models import MOBILENET, Encoder, GatedHeads, build_backbone, build_features, pool_stages, split_encoder
from tests.support import normal

NAMES = [
    MOBILENET,
    "resnet18",
    "convnext_atto",
    "mobilenetv4_conv_small",
    "vit_tiny_patch16_224",
    "inception_v3",
    "hrnet_w18_small",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_named_backbone_gives_unit_features_at_any_size_and_gradients_to_all_it_trains(name):
    encoder = Encoder(name, pretrained=False)
    h = encoder(torch.rand(2, 3, 110, 45))
    torch.testing.assert_close(h.norm(dim=1), torch.ones(2))
    assert h.shape == (2, encoder.width)
    h[:, 0].sum().backward()
    assert all(parameter.grad is not None for parameter in encoder.parameters() if parameter.requires_grad)
    assert len(encoder.stage_widths) >= (1 if name in NAMES[-2:] else 4)  # Older timm gives those as one stage.
    assert build_features(encoder)(torch.rand(1, 3, 16, 16)).shape == (1, 2 * sum(encoder.stage_widths))


@pytest.mark.parametrize("training", [False, True])
def test_our_mobilenet_computes_what_timms_does(training):
    theirs = timm.create_model(MOBILENET, pretrained=False)
    for _ in range(3):
        theirs(normal(1, 4, 3, 64, 64))
    ours = build_backbone(MOBILENET, pretrained=False)
    assert not ours.load_state_dict(theirs.state_dict(), strict=False).missing_keys
    images = normal(0, 4, 3, 75, 64)
    expected = theirs.train(training).forward_features(images)
    assert (ours.train(training)(images)[-1] - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize(
    "tail", [nn.Identity(), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())], ids=["map", "vector"]
)
def test_a_users_own_module_is_a_backbone(tail):
    assert Encoder(nn.Sequential(nn.Conv2d(3, 7, 3), tail))(torch.rand(2, 3, 9, 9)).shape == (2, 7)


@pytest.mark.parametrize(
    "name", ["resnet81", "resnet18.no_such_weights", "hf-hub:someone/model", "?", "default", "a.safetensors", 3]
)
def test_an_unknown_backbone_is_a_short_clear_error(name):
    with pytest.raises(ShamisaError, match="backbone") as error:
        Encoder(name, pretrained=False)
    assert len(str(error.value)) < 400


def test_stage_pooling_is_the_log_of_each_channels_mean_and_deviation():
    stage = normal(0, 2, 3, 5, 5)
    expected = torch.cat(
        [(10 * stage.mean((2, 3))).asinh(), (stage.var((2, 3), correction=0) + 4e-4).sqrt().log()], dim=1
    )
    torch.testing.assert_close(pool_stages([stage]), expected)


@pytest.mark.parametrize("name", [MOBILENET, "resnet18", "tiny"])
@pytest.mark.parametrize("plastic_stages", [0, 1, 2])
def test_stable_then_plastic_layers_are_the_encoder(name, plastic_stages):
    encoder = Encoder(name, pretrained=False).eval()
    images = torch.rand(1, 3, 64, 64)
    stable, plastic = split_encoder(encoder, plastic_stages=plastic_stages)
    torch.testing.assert_close(plastic(stable(images)), encoder.stages(images)[-1])
    assert not stable(images).requires_grad


def test_gating_picks_the_head_of_the_nearest_task():
    heads = GatedHeads(width=1)
    for task, centroid in enumerate(torch.eye(2)):
        heads.add_task(centroid[None]).data.fill_(task + 1)
    assert heads(torch.ones(3, 1), torch.tensor([[1, 0], [0, 1], [0.7, 0.7]])).tolist() == pytest.approx([1, 2, 1.5])
