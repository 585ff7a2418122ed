"""Addresses on the hub, against a stand-in on loopback."""

import hashlib
import http.server
import threading

import huggingface_hub.constants
import pytest
import torch

import shamisa
from shamisa.models import Encoder, LinearHead, Scorer, build_features, load_encoder, save_encoder, save_scorer
from shamisa.models.files.container import read_file, write_file


class StandIn(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path)
        if self.path.startswith(("/lab/forbidden/", "/lab/gated/")):
            self.send_response(403)
            if self.path.startswith("/lab/gated/"):
                self.send_header("X-Error-Code", "GatedRepo")
        elif content is None:
            self.send_response(404)
            is_known = any(path.startswith(self.path.rpartition("/")[0] + "/") for path in self.server.files)
            self.send_header("X-Error-Code", "EntryNotFound" if is_known else "RepoNotFound")
        else:
            self.send_response(200)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        revision_path = self.path.rpartition("/")[0]
        self.send_header("X-Repo-Commit", hashlib.sha1(revision_path.encode()).hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def constant_scorer(score):
    return Scorer(build_features("tiny"), LinearHead(centre=torch.zeros(32), weight=torch.zeros(32), bias=score))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for score in (40, 50):
        save_scorer(constant_scorer(score), tmp_path / str(score))
    save_encoder(Encoder("tiny-vit"), tmp_path / "encoder")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.files = {
            "/lab/model/resolve/main/model.safetensors": (tmp_path / "50").read_bytes(),
            "/lab/model/resolve/v1/model.safetensors": (tmp_path / "40").read_bytes(),
            "/lab/model/resolve/refs%2Fpr%2F1/other.safetensors": (tmp_path / "40").read_bytes(),
            "/lab/model/resolve/fix%2Fhead/model.safetensors": (tmp_path / "40").read_bytes(),
            "/lab/model/resolve/v1/heads/other.safetensors": (tmp_path / "40").read_bytes(),
            "/lab/both/resolve/main/model.safetensors": (tmp_path / "50").read_bytes(),
            "/lab/both/resolve/main/encoder.safetensors": (tmp_path / "encoder").read_bytes(),
            "/lab/encoder/resolve/main/encoder.safetensors": (tmp_path / "encoder").read_bytes(),
        }
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("tail", "score"),
    [
        ("", 50),
        ("@v1", 40),
        ("@refs/pr/1/other.safetensors", 40),
        ("@fix%2Fhead", 40),
        ("@v1/heads/other.safetensors", 40),
    ],
)
def test_a_model_loads_at_its_revision(hub, tail, score):
    assert shamisa.load(f"hf://lab/model{tail}").head.bias == score


def test_an_encoder_loads_from_either_kind_of_repository(hub):
    assert load_encoder("hf://lab/encoder").name == "tiny-vit"
    assert load_encoder("hf://lab/model").name == "tiny"


def test_the_command_takes_an_address_and_the_cache_serves_it_offline(hub, cli, photos, monkeypatch):
    online = cli("score", photos, "--model", "hf://lab/model")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    hub.files.clear()
    assert "50.0" in online.out
    assert cli("score", photos, "--model", "hf://lab/model").out == online.out
    assert "cannot be reached" in cli("score", photos, "--model", "hf://lab/model@v1").err


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://lab", "must have the form"),
        ("hf://lab/model@fix/head", "%2F"),
        ("hf://buckets/lab/model", "must have the form"),
        ("hf://lab/forbidden", "403"),
        ("hf://lab/gated", "403"),
        ("hf://lab/missing", "no such repository"),
        ("hf://lab/model/other.safetensors", "it has no other"),
        ("hf://lab/encoder", "has no head"),
    ],
)
def test_what_cannot_be_loaded_says_why(hub, address, message):
    with pytest.raises(shamisa.ShamisaError, match=message):
        shamisa.load(address)


def test_a_shared_file_cannot_send_us_to_another_address(hub, tmp_path):
    stored = read_file(tmp_path / "50")
    stored.description["branches"][0]["borrowed_from"] = "hf://lab/model"
    write_file(tmp_path / "borrowing", stored)
    with pytest.raises(shamisa.ShamisaError, match="unknown backbone"):
        shamisa.load(tmp_path / "borrowing")


def test_offline_load_returns_the_same_file_as_online_or_raises(hub, monkeypatch):
    shamisa.load("hf://lab/both")
    with monkeypatch.context() as offline:
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(shamisa.ShamisaError, match=r"cannot be reached.*encoder\.safetensors"):
            load_encoder("hf://lab/both")
    addresses = ["hf://lab/both", "hf://lab/model"]
    assert [load_encoder(address).name for address in addresses] == ["tiny-vit", "tiny"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert [load_encoder(address).name for address in addresses] == ["tiny-vit", "tiny"]
