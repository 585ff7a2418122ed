import pytest
import torch
import torch.nn.functional as F

from shamisa import ShamisaError
from shamisa.models import Encoder, build_features, load_encoder, save_encoder
from tests.support import generator

IMAGES = torch.rand(2, 3, 64, 96, generator=generator())


@pytest.mark.parametrize("name", ["test_vit", "deit_tiny_distilled_patch16_224"])
def test_the_pooling_gives_timms_own_class_token(name, tmp_path):
    encoder = Encoder(name, pretrained=False, pooling="class-token").eval()
    expected = F.normalize(encoder.backbone.model.forward_features(encoder.normalized(IMAGES))[:, 0])
    torch.testing.assert_close(encoder(IMAGES), expected)
    torch.testing.assert_close(build_features(encoder, pooling="class-token").at_size("native")(IMAGES), expected)
    save_encoder(encoder, tmp_path / "encoder.safetensors")
    torch.testing.assert_close(load_encoder(tmp_path)(IMAGES), expected)


def test_an_own_pooling_gets_the_class_token_apart_from_the_patches():
    def both(maps, class_tokens):
        return torch.cat([class_tokens[-1], maps[-1].mean((2, 3))], dim=1)

    encoder = Encoder("tiny-vit", pooling=both).eval()
    tokens = encoder.backbone(encoder.normalized(IMAGES))
    torch.testing.assert_close(encoder(IMAGES), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1))


@pytest.mark.parametrize("name", ["tiny", "test_resnet", "test_vit2"])
def test_a_backbone_without_one_is_refused(name):
    with pytest.raises(ShamisaError, match="has none"):
        Encoder(name, pretrained=False, pooling="class-token")(IMAGES)
