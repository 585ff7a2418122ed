"""The GPU benchmarks run on the CPU here, so that time on a GPU is not spent on debugging them."""

import os
import runpy
import subprocess
import sys

from shamisa.train import PRESETS
from tests.support import ROOT

SCRIPT = ROOT / "benchmarks" / "gpu.py"


def test_stages_run_on_cpu(photos, table, tmp_path):
    stages = ["tests", "scoring", "steps", "pretrain-paper"]
    arguments = ["--device", "cpu", "--smoke-test", "--photos", photos, "--validation", table, "--out", tmp_path]
    result = subprocess.run([sys.executable, SCRIPT, *arguments, "--stages", *stages], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for expected in (" passed", "max difference", "12 megapixels", "final weights"):
        assert expected in result.stdout
    assert (tmp_path / "steps.log").read_text().count("bare backbone") == 6


def test_stage_timeout_keeps_partial_log(tmp_path):
    run_stage = runpy.run_path(str(SCRIPT))["run_stage"]
    arguments = ["-uc", "import time; print('partial result'); time.sleep(60)"]
    assert not run_stage(arguments, log_path=tmp_path / "log", timeout=1, environment=os.environ)
    assert (tmp_path / "log").read_text().splitlines() == ["partial result", "timed out after 1 s"]


def test_engine_operator_budget():
    count_operators = runpy.run_path(str(ROOT / "benchmarks" / "engine_operators.py"))["count_operators"]
    # Without fusion, the count is over 2,000.
    assert 0 < count_operators(PRESETS["contrique-gpu"], 2) < 1200
