import hashlib

import huggingface_hub
import pytest
import safetensors.torch
import torch

import shamisa
from shamisa.models.networks.downloads import HubFile
from shamisa.models.networks.siglip import SIGLIP_WEIGHTS
from tests.support import sample_photos

CONTENT = safetensors.torch.save({"image.a": torch.ones(2), "text.b": torch.zeros(2)})
FILE = HubFile(repository="a/b", name="w", sha256=hashlib.sha256(CONTENT).hexdigest(), folder_variable="WEIGHTS")


def test_a_local_folder_stands_in_for_the_hub_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIGHTS", str(tmp_path))
    with pytest.raises(shamisa.ShamisaError, match="does not hold w"):
        FILE.path()
    (tmp_path / "w").write_bytes(CONTENT)
    assert list(FILE.tensors("image.")) == ["a"]
    (tmp_path / "w").write_bytes(CONTENT[:-1] + b"\1")
    with pytest.raises(shamisa.ShamisaError, match="get it again"):
        FILE.path()


def test_offline_a_large_model_says_what_to_do(cli, photos, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.delenv("SHAMISA_SIGLIP", raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    status, _, err = cli("score", photos, "--model", "large")
    assert status == 1 and "set SHAMISA_SIGLIP" in err


def test_a_proxys_error_in_getting_a_backbone_is_a_message(cli, table, tmp_path, monkeypatch):
    class ProxyError(Exception):
        """As that of the hub's transport, it is no OSError."""

    def refuse(*arguments, **options):
        raise ProxyError("403 Forbidden")

    monkeypatch.setattr("timm.create_model", refuse)
    status, _, err = cli("fit", table, "--encoder", "convnext_tiny.fb_in22k", "--out", tmp_path / "a.safetensors")
    assert status == 1 and "403 Forbidden" in err


@pytest.mark.skipif(
    not huggingface_hub.try_to_load_from_cache(SIGLIP_WEIGHTS.repository, SIGLIP_WEIGHTS.name),
    reason="needs SigLIP 2, which any use of a large model downloads",
)
@pytest.mark.parametrize(("name", "expected"), [("large", [76.44, 79.62]), ("large-label-free", [77.22, 77.26])])
def test_the_large_models_give_their_known_scores(name, expected):
    scorer = shamisa.load(name)
    assert scorer(sample_photos()[:2]).tolist() == pytest.approx(expected, abs=0.1)
    # In bfloat16, where the CPU has it.
    prepared = scorer.for_many_images()
    assert prepared(sample_photos()[:2]).tolist() == pytest.approx(expected, abs=0.3)
    assert prepared.state_dict().keys() == scorer.state_dict().keys()
