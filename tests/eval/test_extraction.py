"""A module gets what it expects, or is refused, and stays as it was."""

import copy

import pytest
import torch
from PIL import Image
from torch import nn

from shamisa import ShamisaError
from shamisa.eval import Extractor, embed_images
from shamisa.models import Encoder
from tests.support import as_floats


@pytest.fixture
def paths(photos):
    return sorted(photos.iterdir())


def in_evaluation(module, paths):
    return copy.deepcopy(module).eval()(torch.cat([as_floats(Image.open(path)) for path in paths])).detach()


@pytest.mark.parametrize("wrap", [lambda encoder: encoder, nn.Sequential])
def test_an_encoder_in_training_gives_its_true_features_and_stays_as_it_was(paths, wrap):
    encoder = Encoder("tiny").train()
    encoder.backbone[0].eval()
    module = wrap(encoder)
    state = copy.deepcopy(module.state_dict())
    modes = [part.training for part in module.modules()]
    torch.testing.assert_close(Extractor(module)(paths), in_evaluation(module, paths))
    embed_images(module, torch.zeros(2, 3, 32, 32, dtype=torch.uint8))
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert [part.training for part in module.modules()] == modes


def test_a_module_of_floats_is_refused_until_it_is_said_to_be_one(paths):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with pytest.raises(ShamisaError, match="floats=True"):
        Extractor(module)(paths)
    assert module.training
    torch.testing.assert_close(Extractor(module, floats=True)(paths), in_evaluation(module, paths))
