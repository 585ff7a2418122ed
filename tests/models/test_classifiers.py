"""A classifier's logits are never used as features."""

import pytest
import timm
import torch
import torchvision
from torch import nn

from shamisa import ShamisaError
from shamisa.models import Encoder


@pytest.mark.parametrize(
    ("model_name", "head_name", "feature_count"),
    [("resnet18", "fc", 512), ("mobilenet_v3_small", "classifier", 576), ("shufflenet_v2_x0_5", "fc", 1024)],
)
def test_torchvision_classifier_is_rejected_until_its_head_is_removed(model_name, head_name, feature_count):
    model = torchvision.models.get_model(model_name)
    with pytest.raises(ShamisaError, match=rf"class logits; set `backbone\.{head_name} = torch\.nn\.Identity\(\)`"):
        Encoder(model)
    setattr(model, head_name, nn.Identity())
    assert Encoder(model).width == feature_count


@pytest.mark.parametrize("model_name", ["vit_b_32", "swin_t", "convnext_tiny", "vgg11", "squeezenet1_1"])
def test_other_torchvision_head_layouts_are_rejected(model_name):
    with torch.device("meta"):
        model = torchvision.models.get_model(model_name, num_classes=10)
    with pytest.raises(ShamisaError, match="class logits"):
        Encoder(model)


def test_timm_classifier_is_rejected_until_its_head_is_removed():
    model = timm.create_model("resnet10t")
    with pytest.raises(ShamisaError, match=r"reset_classifier\(0\)"):
        Encoder(model)
    model.reset_classifier(0)
    assert Encoder(model).width == 512


def test_intended_embedding_layers_are_accepted():
    model = torchvision.models.mobilenet_v3_small(num_classes=32)
    assert Encoder(nn.Sequential(model)).width == 32
    model.classifier[-1] = nn.Identity()
    assert Encoder(model).width == 1024
