"""The code paths of a GPU, run on the meta device, where reading a value or mixing devices raises."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import shamisa
from shamisa.train import build_objective
from shamisa.train.loop.checks import postponing_checks
from tests.support import first_batch, tiny_config


class RejectFloat64(TorchDispatchMode):
    """Raises where Apple's GPUs would."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        for leaf in tree_leaves(result):
            assert not (isinstance(leaf, torch.Tensor) and leaf.is_meta and leaf.dtype == torch.float64), operator
        return result


@pytest.fixture(autouse=True)
def allow_meta_autocast(monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda device_type, *args, **kwargs: autocast("cpu", *args, **kwargs))


@pytest.mark.parametrize("preset", ["paper", "gpu", "vicreg-gpu", "arniqa-gpu", "contrique-gpu", "slide-gpu"])
def test_training_step_has_no_host_read_or_float64(photos, preset):
    config = tiny_config(preset)
    objective = build_objective(config).to("meta")
    with RejectFloat64(), postponing_checks():
        objective(*first_batch(photos, config, "meta")).total.backward()
    assert next(objective.encoder.parameters()).grad.is_meta


def test_scoring_has_no_host_read_or_float64():
    scorer = shamisa.load().to("meta")
    images = torch.empty(2, 3, 301, 403, dtype=torch.uint8, device="meta")
    with RejectFloat64():
        assert scorer(images).shape == (2,)
    assert shamisa.quality_map(scorer, images).is_meta
