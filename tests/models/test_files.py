import json
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import shamisa
from shamisa.data import load_rated
from shamisa.models import (
    BACKBONES,
    POOLINGS,
    Encoder,
    LinearHead,
    Projector,
    Scorer,
    build_features,
    load_encoder,
    save_encoder,
    save_scorer,
)
from shamisa.models.files.container import Stored, read_file, write_file
from shamisa.train import Config, RunFolder, RunningSums, build_objective, build_optimizer, learn, override
from shamisa.train.loop.stored_settings import as_json
from tests.support import ROOT, as_floats, photo, sample_photos, write_rated


@pytest.fixture
def saved(tmp_path):
    features = build_features("tiny", semantic="tiny")
    head = LinearHead(centre=torch.rand(64), weight=torch.rand(64), bias=50.0)
    scorer = Scorer(features, head, map_head=head, memory={"sum": torch.rand(3)}, provenance={"note": "é"})
    save_scorer(scorer, tmp_path / "model.safetensors")
    return scorer, tmp_path / "model.safetensors"


def test_a_scorer_comes_back_whole(saved):
    scorer, path = saved
    loaded = shamisa.load(path)
    images = torch.rand(1, 3, 40, 40)
    torch.testing.assert_close(
        (loaded.state_dict(), loaded.memory), (scorer.state_dict(), scorer.memory), atol=0, rtol=0
    )
    assert loaded(images).equal(scorer(images))
    assert loaded.provenance == scorer.provenance


def test_an_encoder_comes_back_with_its_projector(tmp_path):
    encoder = Encoder("resnet18", pretrained=False)
    encoder.projector = Projector(inputs=512, hidden=8, outputs=4, batch_norm=True)
    save_encoder(encoder, tmp_path / "encoder.safetensors")
    torch.testing.assert_close(load_encoder(tmp_path).state_dict(), encoder.state_dict(), atol=0, rtol=0)


def test_a_backbone_without_a_name_cannot_be_saved(tmp_path):
    with pytest.raises(shamisa.ShamisaError, match="register_backbone"):
        save_encoder(Encoder(nn.Conv2d(3, 3, 1)), tmp_path / "encoder.safetensors")


def test_a_file_whose_parts_another_program_registered_says_how_to_register_them(tmp_path):
    BACKBONES.add("mine", lambda pretrained: nn.Conv2d(3, 3, 1))
    POOLINGS.add("peak", lambda maps: maps[-1].amax((2, 3)))
    save_encoder(Encoder("mine", pooling="peak"), tmp_path / "encoder.safetensors")
    del POOLINGS["peak"]
    with pytest.raises(shamisa.ShamisaError, match=r"unknown pooling 'peak'.*POOLINGS\.add"):
        load_encoder(tmp_path)
    del BACKBONES["mine"]
    with pytest.raises(shamisa.ShamisaError, match=r"unknown backbone 'mine'.*register_backbone"):
        load_encoder(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of mapped files")
def test_tensors_that_were_read_do_not_hold_on_to_their_file(saved):
    stored = read_file(saved[1])
    assert stored.tensors and str(saved[1]) not in Path("/proc/self/maps").read_text()


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no such model file"),
        (lambda path: rewrite(path, lambda content: content[:-50]), "damaged"),
        (lambda path: rewrite(path, lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]), "damaged"),
        (lambda path: rewrite(path, lambda content: content.replace(b"[1]", b"[2]", 1)), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a shamisa file"),
        (
            lambda path: rewrite(
                path, lambda content: content.replace(b'"format_version":"3"', b'"format_version":"9"')
            ),
            "upgrade shamisa",
        ),
        (lambda path: save_encoder(Encoder("tiny"), path), "an encoder.*fit_scorer"),
        (lambda path: write_file(path, Stored("checkpoint", {}, {}, {})), "resume=True"),
        (lambda path: write_file(path, read_file(path)._replace(tensors={})), "do not fit"),
    ],
)
def test_a_bad_model_file_gets_one_line_that_says_what_to_do(saved, spoil, message):
    spoil(saved[1])
    with pytest.raises(shamisa.ShamisaError, match=message) as error:
        shamisa.load(saved[1])
    assert "\n" not in str(error.value)


# Written by releases. They must open in every later one, so they are never made again.
RELEASED = ROOT / "tests" / "models" / "format-1"


def test_files_of_format_1_still_open_whole():
    expected = json.loads((RELEASED / "expected.json").read_text())
    image = as_floats(photo(64))
    scorer = shamisa.load(RELEASED / "scorer.safetensors")
    assert scorer(image).item() == pytest.approx(expected["score"], abs=0.01)
    assert shamisa.quality_map(scorer, image).mean().item() == pytest.approx(expected["map"], abs=0.01)
    learned = RunningSums.from_tensors(scorer.memory).head()
    torch.testing.assert_close(learned.state_dict(), scorer.head.state_dict(), atol=1e-3, rtol=1e-3)
    encoder = load_encoder(RELEASED)
    assert encoder.projector(encoder(image))[0].tolist() == pytest.approx(expected["z"], abs=1e-4)


def test_a_model_of_format_2_gives_its_results_and_goes_on_learning(tmp_path):
    folder = RELEASED.with_name("format-2")
    expected = json.loads((folder / "expected.json").read_text())
    scorer = shamisa.load(folder / "scorer.safetensors")
    picture = photo(200)
    [diagnosis] = scorer.diagnose(picture)
    # That was no result of the model, but a measure beside it.
    assert diagnosis == pytest.approx(expected["diagnosis"] | {"focus": diagnosis["focus"]}, abs=0.02)
    local = shamisa.quality_map(scorer, picture)[0, ::200, ::200]
    assert local.flatten().tolist() == pytest.approx(expected["map"], abs=0.05)
    lesson = learn(scorer, load_rated(write_rated(tmp_path, first=10)))
    assert lesson.scorer(picture).item() == pytest.approx(expected["score_after_learning"], abs=0.02)


def test_a_file_that_borrowed_the_encoder_of_format_2s_default_keeps_its_scores():
    """It has the head of that release's `label-free`, and these are the scores that the release pinned."""
    scorer = shamisa.load(RELEASED.with_name("format-2") / "borrowing.safetensors")
    assert scorer(sample_photos()).tolist() == pytest.approx([72.74, 76.46, 58.21, 76.26], abs=0.1)


def test_a_checkpoint_of_format_1_still_resumes():
    settings = read_file(RELEASED / "checkpoint.safetensors").provenance["settings"]
    config = override(Config(), {key: value for key, value in settings.items() if key != "photos"})
    optimizer = build_optimizer(config, objective := build_objective(config))
    assert RunFolder(RELEASED).restore(objective, optimizer, as_json(config) | {"photos": settings["photos"]}) == 4
    assert {state["step"].item() for state in optimizer.state.values()} == {4}
    assert all(state["exp_avg"].shape == parameter.shape for parameter, state in optimizer.state.items())
