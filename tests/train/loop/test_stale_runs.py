"""A run is not resumed after its code or its images have changed, and a call that runs no step reports it."""

import os
import platform
import subprocess
import sys
import types

import numpy as np
import pytest
import torch

from shamisa import ShamisaError
from shamisa.distortions import Distortion
from shamisa.models import Encoder
from shamisa.train import RunFolder, build_batches, build_objective, pretrain, row_graphs, run
from shamisa.train.loop import code_fingerprints
from shamisa.train.loop.code_fingerprints import fingerprint_callable
from tests.support import photo, tiny_config

SOURCE = '''
import argparse, dataclasses, functools
import torch

DATA_DIRECTORY = "/data/first"
EXPONENT = 2
options = argparse.Namespace(margin=0.25, resume=False)
call_count = 0
history = []

@dataclasses.dataclass
class Limits:
    maximum: float = 7.0

limits = Limits()

@functools.cache
def get_offset():
    return 0.125

def compute_distance(values, scale=3.0):
    return scale * (values[:, None] - values).abs() ** EXPONENT

class Kernel(torch.nn.Module):
    floor = 0.001

    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature
        self.step = 0

    def forward(self, distance):
        self.step += 1
        return (-distance / self.temperature).exp() + self.floor

def make_graph(gain, kernel):
    @torch.no_grad()
    def graph(h, rows, mode):
        """Documentation."""
        global call_count
        call_count += 1
        history.append(DATA_DIRECTORY)
        if mode in {"soft", "hard", "mixed"}:  # Comment.
            distance = compute_distance(rows.severity) + options.margin + get_offset()
        return gain * kernel(distance.clamp(max=limits.maximum))
    return graph

graph = functools.partial(make_graph(1.5, Kernel(0.5)), mode="soft")
'''


def load_graph(source=SOURCE):
    module = types.ModuleType("user_script")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)  # dataclasses looks the module up.
        exec(source, vars(module))
    return module.graph


def edit_source(old, new):
    assert SOURCE.count(old) == 1
    return SOURCE.replace(old, new)


def resume_run(output_directory, images, *, config=None, schedule=None, settings=None, **parts):
    config = config or tiny_config()
    objective = build_objective(config, **parts)
    optimizer = torch.optim.SGD(objective.parameters(), lr=1e-4)
    options = {"schedule": schedule, "settings": settings, "device": "cpu", "resume": True}
    run(objective, build_batches(config, images), output_directory, steps=1, optimizer=optimizer, **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gain * kernel", "gain + kernel"),
        (".abs()", ".relu()"),
        ("EXPONENT = 2", "EXPONENT = 1"),
        ("scale=3.0", "scale=4.0"),
        ("margin=0.25", "margin=0.5"),
        ("7.0", "8.0"),
        ("0.125", "0.375"),
        (".exp()", ".sigmoid()"),
        ("0.001", "0.002"),
        ("Kernel(0.5)", "Kernel(0.6)"),
        ("make_graph(1.5", "make_graph(2.5"),
        ('mode="soft"', 'mode="hard"'),
    ],
)
def test_fingerprint_changes_with_behavior(old, new):
    assert fingerprint_callable(load_graph(edit_source(old, new))) != fingerprint_callable(load_graph())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# Comment.", "# Another comment.\n\n"),
        ('"""Documentation."""', ""),
        ("/data/first", "/data/second"),
        ("resume=False", "resume=True"),
    ],
)
def test_fingerprint_ignores_irrelevant_edits(old, new):
    assert fingerprint_callable(load_graph(edit_source(old, new))) == fingerprint_callable(load_graph())


def test_fingerprint_handles_a_deep_call_graph_with_shared_helpers():
    helpers = [f"def f{index}(): return f{index + 1}() + f{index + 2}() + f0()" for index in range(500)]
    source = "\n".join([*helpers, "graph = f0"])
    edited_source = source.replace("f3() + f4()", "f3() - f4()")
    assert fingerprint_callable(load_graph(source)) != fingerprint_callable(load_graph(edited_source))


def test_fingerprint_is_equal_in_another_process():
    script = f"import runpy, sys\n{SOURCE}\nprint(runpy.run_path(sys.argv[1])['fingerprint_callable'](graph))"
    command = [sys.executable, "-c", script, code_fingerprints.__file__]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert output.strip() == fingerprint_callable(load_graph())


@pytest.mark.parametrize("keep_checkpoint", [True, False])
def test_finished_run_reports_no_step_and_rejects_an_edited_graph(photos, tmp_path, caplog, keep_checkpoint):
    graph = load_graph()
    resume_run(tmp_path, photos, graphs={"custom": graph})
    assert "No step was run" not in caplog.text
    if not keep_checkpoint:
        RunFolder(tmp_path).checkpoint.unlink()
    # The first run has changed the graph's counters.
    resume_run(tmp_path, photos, graphs={"custom": graph})
    assert caplog.text.count("No step was run") == 1
    with pytest.raises(ShamisaError, match=r"changed since it started: .*graphs\.custom"):
        resume_run(tmp_path, photos, graphs={"custom": load_graph(edit_source(".abs()", ".relu()"))})


def make_distortion_config(factor):
    distortion = Distortion("dim", "custom", lambda images, parameter, generator: factor * images)
    return tiny_config(engine={"distortions": [distortion]})


@pytest.mark.parametrize(
    ("changed_name", "make_arguments"),
    [
        ("terms.custom", lambda index: {"terms": {"custom": lambda h, z, rows: index * z.mean()}}),
        ("merger", lambda index: {"merger": lambda graphs: graphs[index]}),
        ("graphs.custom", lambda index: {"graphs": {"custom": [row_graphs.same_type, row_graphs.same_level][index]}}),
        ("objective", lambda index: {"encoder": Encoder("tiny", pooling=lambda maps: maps[0].mean((2, 3)) + index)}),
        ("batches", lambda index: {"config": make_distortion_config(index / 2)}),
        ("schedule", lambda index: {"schedule": lambda step: 1 / (1 + index)}),
    ],
)
def test_resume_rejects_each_changed_callable(photos, tmp_path, changed_name, make_arguments):
    for _ in range(2):
        resume_run(tmp_path, photos, **make_arguments(0))
    with pytest.raises(ShamisaError, match=f"changed since it started: .*{changed_name}"):
        resume_run(tmp_path, photos, **make_arguments(1))


@pytest.mark.parametrize("reason", ["disabled", "other interpreter"])
def test_code_is_not_compared_if_disabled_or_incomparable(photos, tmp_path, caplog, monkeypatch, reason):
    resume_run(tmp_path, photos, terms={"custom": lambda h, z, rows: z.mean()})
    if reason == "other interpreter":
        monkeypatch.setattr(platform, "python_version", lambda: "4.0.0")
    settings = {"fingerprints": None} if reason == "disabled" else None
    resume_run(tmp_path, photos, terms={"custom": lambda h, z, rows: z.sum()}, settings=settings)
    assert "No step was run" in caplog.text


@pytest.mark.parametrize("as_files", [True, False])
def test_pretrain_rejects_replaced_images_of_equal_name_and_size(tmp_path, as_files):
    def pretrain_on(indices):
        images = [photo(64, index) for index in indices]
        paths = [tmp_path / f"{index}.bmp" for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            image.save(path)
        pretrain(paths if as_files else images, tmp_path / "run", tiny_config(steps=1), device="cpu", resume=True)

    for _ in range(2):
        pretrain_on([0, 1])
    with pytest.raises(ShamisaError, match=r"changed since it started: images\."):
        pretrain_on([2, 3])


def test_fingerprint_covers_numpy_scalars():
    def make_graph(temperature):
        return lambda h, rows: h / temperature

    first, same, other = (fingerprint_callable(make_graph(np.float32(value))) for value in (0.1, 0.1, 0.5))
    assert first == same != other
