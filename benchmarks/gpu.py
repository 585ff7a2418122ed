"""Run everything that needs a GPU, offline and within a time limit, from a checkout or a bundle of `gpu_pack.py`.

Each stage has its own process and timeout, so one that fails or hangs does not stop the others. Its output is written
to a log in `--out` as it arrives. The two pre-training stages divide the remaining time between them.
This script needs only the standard library, because it installs the bundle's wheels.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent
SOURCE = BENCHMARKS.parent
BUNDLE = SOURCE.parent
GPU_PRESETS = ["paper", "gpu", "vicreg-gpu", "arniqa-gpu", "contrique-gpu", "slide-gpu"]
TIMEOUT_SECONDS = {"tests": 400, "scoring": 120, "steps": 300, "compiled-steps": 500}
# The `gpu` preset finishes, so it leaves any time that it does not need to `paper`.
PRETRAINING_STAGES = {"pretrain-gpu": "gpu", "pretrain-paper": "paper"}
STAGES = [*TIMEOUT_SECONDS, *PRETRAINING_STAGES]
SMOKE_TEST_CONFIG = """\
steps = 2
data = { crop = 32, items = 2 }
model = { backbone = "test_resnet", pretrained = false }
"""


def prepare_environment():
    """Return the stages' environment variables. In a bundle, install its wheels beside it first."""
    environment = {"PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"}
    python_path = [SOURCE / "src"]
    if wheels := sorted(BUNDLE.glob("wheels/*.whl")):
        site = BUNDLE / "site"
        if not site.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
            subprocess.run([*pip, "--target", site, *wheels], check=True)
        python_path.append(site)
        environment |= {"HF_HUB_CACHE": str(BUNDLE / "hub"), "SHAMISA_TEST_DATA": str(BUNDLE / "test-data")}
    return os.environ | environment | {"PYTHONPATH": os.pathsep.join(map(str, python_path))}


def build_command(stage, seconds, options):
    """Return the arguments of `python` for a stage that has `seconds` to run."""
    shared = ["--photos", options.photos, "--device", options.device]
    smoke_test_config = ["--config", options.out / "smoke-test.toml"] if options.smoke_test else []
    if stage == "tests":
        selection = ["tests/test_gram.py", "--numprocesses=0"] if options.smoke_test else []
        return ["-m", "pytest", "-q", "--tb=short", "--continue-on-collection-errors", *selection]
    if stage == "scoring":
        return [BENCHMARKS / "gpu_scoring.py", *shared, *(["--images", 2] if options.smoke_test else [])]
    if stage in PRETRAINING_STAGES:
        command = [BENCHMARKS / "gpu_pretraining.py", *shared, "--preset", PRETRAINING_STAGES[stage]]
        command += ["--validation", *options.validation, "--out", options.out / stage, "--seconds", seconds]
        return [*command, *smoke_test_config, *([] if options.smoke_test else ["--compile"])]
    command = [BENCHMARKS / "training.py", *shared, *smoke_test_config, "--preset", *GPU_PRESETS]
    if options.smoke_test:
        command += ["--steps", 1, "--bare-steps", 1, "--warmup", 1, "--rounds", 1]
    else:
        command += ["--steps", 50, "--warmup", 10, "--rounds", 2]
    return [*command, *(["--compile"] if stage == "compiled-steps" else [])]


def run_stage(arguments, *, log_path, timeout, environment):
    """Return whether `python` with these arguments succeeds within `timeout` seconds."""
    with log_path.open("w") as log:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=SOURCE, env=environment, stdout=log, stderr=log, process_group=0)
        try:
            return process.wait(timeout) == 0
        except subprocess.TimeoutExpired:
            print(f"timed out after {timeout:.0f} s", file=log)
            return False
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def resolve_path(text):
    return Path(text).resolve()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="the time limit")
    parser.add_argument("--out", type=resolve_path, default="runs/gpu", help="the directory for logs and runs")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--photos", type=resolve_path, default=BUNDLE / "photos", help="unlabelled images")
    parser.add_argument(
        "--validation", type=resolve_path, nargs="+", default=sorted(BUNDLE.glob("rated/*")), help="rated sets"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--smoke-test", action="store_true", help="run each stage on a minimal input")
    options = parser.parse_args()
    if not options.validation and PRETRAINING_STAGES.keys() & options.stages:
        parser.error("the pre-training stages need --validation")
    return options


def main():
    options = parse_options()
    deadline = time.monotonic() + 60 * options.minutes
    options.out.mkdir(parents=True, exist_ok=True)
    if options.smoke_test:
        (options.out / "smoke-test.toml").write_text(SMOKE_TEST_CONFIG)
    environment = prepare_environment()
    failed_stages = []
    for index, stage in enumerate(options.stages):
        start = time.monotonic()
        remaining_seconds = max(0, deadline - start)
        command = build_command(stage, remaining_seconds / (len(options.stages) - index), options)
        timeout = min(TIMEOUT_SECONDS.get(stage, remaining_seconds), remaining_seconds)
        log_path = options.out / f"{stage}.log"
        if not run_stage(command, log_path=log_path, timeout=timeout, environment=environment):
            failed_stages.append(stage)
        last_lines = log_path.read_text(errors="replace").splitlines()[-20:]
        print(f"== {stage}, {time.monotonic() - start:.0f} s", *last_lines, sep="\n", flush=True)
    sys.exit(f"failed: {', '.join(failed_stages)}" if failed_stages else 0)


if __name__ == "__main__":
    main()
