import os
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

import shamisa
from shamisa.cli import main
from shamisa.models import export_onnx
from tests.support import photo, write_rated

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# pytest-xdist's workers inherit this. Each has one core, on which more OpenMP threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SHAMISA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def scorer():
    return shamisa.load()


@pytest.fixture(scope="session")
def exported(scorer, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    export_onnx(scorer, path)
    return path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number in range(6):
        photo(128, number).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_rated(tmp_path_factory.mktemp("rated"))


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run
