"""Files of format 2, as its release wrote them. They must work in every later one, so they are never made again.

The checkpoint is step 4 of the run below. The encoder and the expected values are from its end.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

from shamisa.models import load_encoder
from shamisa.train import RunFolder, pretrain
from tests.support import as_floats, photo, tiny_config

RELEASED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


def test_an_encoder_of_format_2_gives_its_embedding():
    encoder = load_encoder(RELEASED)
    z = encoder.projector(encoder(as_floats(photo(64))))
    assert z[0].tolist() == pytest.approx(EXPECTED["z"], abs=1e-4)


def test_a_checkpoint_of_format_2_resumes_to_the_same_losses_and_encoder(tmp_path):
    shutil.copy(RELEASED / "checkpoint.safetensors", tmp_path)
    # Pictures and not files, whose sizes are part of a run's settings and depend on the PNG library.
    photos = [photo(128, number) for number in range(6)]
    config = tiny_config(steps=8, optimizer={"rate": 0.005})
    encoder = pretrain(photos, tmp_path, config, device="cpu", resume=True)

    for record, expected in zip(RunFolder(tmp_path).records(), EXPECTED["losses"], strict=True):
        assert {name: record[name] for name in expected} == pytest.approx(expected, rel=5e-3, abs=1e-4)
    # Not z: the loss ignores its mean, so there AdamW magnifies the CPU's rounding.
    image = as_floats(photo(64))
    torch.testing.assert_close(encoder(image), load_encoder(RELEASED)(image), atol=1e-3, rtol=0)
