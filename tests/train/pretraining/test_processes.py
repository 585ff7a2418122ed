"""Two gloo processes on loopback do what one does."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest
import torch

from shamisa.eval import Extractor
from shamisa.models import MOBILENET, Encoder, load, load_encoder
from shamisa.train import RunFolder
from tests.support import ROOT, TINY_TOML, needs_cuda, photo, tiny_config
from tests.train.pretraining.joined_gradients import one_step


def launch_ranks(*arguments, device="cpu"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], socket.if_nameindex()[0][1])
    if device == "cpu":
        loopback["CUDA_VISIBLE_DEVICES"] = ""
    return subprocess.run(
        [*launcher, "-m", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )


def torchrun(*arguments, device="cpu"):
    result = launch_ranks(*arguments, device=device)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def two_processes(photos, tmp_path_factory):
    """What each of them saved."""
    out = tmp_path_factory.mktemp("processes")
    torchrun("tests.train.pretraining.joined_gradients", photos, out)
    return [torch.load(out / f"{process}.pt") for process in range(2)]


def test_two_processes_give_the_gradients_of_one(photos, two_processes):
    for name, expected in one_step(photos).items():
        for results in two_processes:
            assert (results[name] - expected).norm() <= 1e-5 * expected.norm(), name


@pytest.fixture(scope="module")
def repeated_runs(tmp_path_factory):
    """The launcher's result and each rank's report, for a script whose last run raises on every rank."""
    output_directory = tmp_path_factory.mktemp("repeated_runs")
    result = launch_ranks("tests.train.pretraining.repeated_runs", output_directory)
    assert "RuntimeError: failure in forward" in result.stderr, result.stderr
    return result, [json.loads((output_directory / f"{rank}.json").read_text()) for rank in range(2)]


def test_consecutive_runs_reuse_one_group_and_resume_after_sigterm(repeated_runs):
    _, reports = repeated_runs
    for report in reports:
        assert report["initialization_count"] == 1
        assert report["resumed_weight"] == report["uninterrupted_weight"] == reports[0]["uninterrupted_weight"]


def test_group_threads_end_before_exit_after_an_error(repeated_runs):
    result, reports = repeated_runs
    assert [report["gloo_threads_at_exit"] for report in reports] == [[], []]
    assert "terminate called" not in result.stderr


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def user_job(request, tmp_path_factory):
    """The inputs' directory and each rank's results, from a job whose own group has no CPU backend."""
    directory = tmp_path_factory.mktemp("user_job")
    for index in range(8):
        photo(64, index).save(directory / f"{index}.png")
    torchrun("tests.train.pretraining.user_job", directory, request.param, device=request.param)
    return directory, [torch.load(directory / f"{rank}.pt", map_location="cpu") for rank in range(2)]


def test_calls_in_a_user_group_are_local(user_job):
    directory, results = user_job
    paths = sorted(directory.glob("*.png"))
    expected_features = Extractor(torch.nn.Flatten())(paths)
    for result, indices in zip(results, [slice(0, 4), slice(4, 8)], strict=True):
        assert result["scored_names"] == result["names_scored_in_monitor"] == [path.name for path in paths[indices]]
        assert result["features"].equal(expected_features[indices])
        assert result["local_batch_size"] == tiny_config().batch_size
    assert results[0]["rank_0_only"] == {"finetune_steps": 1, "run_steps": 1}


def test_process_group_shards_in_a_user_group(user_job):
    _, results = user_job
    assert [result["sharded"] for result in results] == [[(0, 0), (1, 1), (2, 0), (3, 1), (4, 0)]] * 2


def test_run_trains_one_model_in_a_group_without_cpu_backend(user_job):
    directory, (first, second) = user_job
    assert "No backend type associated with device type cpu" in first["cpu_collective_error"]
    assert first["batch_sizes"] == second["batch_sizes"] == [tiny_config().batch_size // 2] * 2
    torch.testing.assert_close(first["weights"], second["weights"])
    torch.testing.assert_close(load_encoder(directory / "run").state_dict(), first["weights"])
    assert not first["weights"]["backbone.0.0.weight"].equal(Encoder("tiny").backbone[0][0].weight)


def test_run_restores_the_original_batch_norm_layers(user_job):
    _, results = user_job
    assert [result["norm_types"] for result in results] == [["BatchNorm2d"] * 3] * 2


def test_two_processes_decide_alike_about_memory(two_processes):
    # What would do for one process does not for shared statistics, which keep more.
    assert [results["memory"] for results in two_processes] == [[True, "refused"]] * 2


def test_two_processes_blend_back_to_the_weights_that_both_trained_from(two_processes):
    first, second = two_processes
    assert not second["built"].equal(first["built"])
    assert first["blended"].equal(first["built"]) and second["blended"].equal(first["built"])


def test_pretrain_writes_one_run(photos, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_TOML.replace('"tiny"', f'"{MOBILENET}", pretrained = false'))
    torchrun("shamisa", "pretrain", photos, "--out", tmp_path, "--config", tmp_path / "tiny.toml")
    assert [record["step"] for record in RunFolder(tmp_path).records()] == [1, 2, 3, 4]
    assert load_encoder(tmp_path).name == MOBILENET


def test_an_own_graph_and_term_train_alike_on_two_processes_and_survive_a_kill(photos, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_TOML.replace("steps = 4", "steps = 25"))
    example = ROOT / "examples" / "own_graph_and_term.py"
    script = ["tests.train.pretraining.with_tiny", example, photos, "--config", tmp_path / "tiny.toml", "--out"]
    two, whole, killed = (RunFolder(tmp_path / name) for name in ("two", "whole", "killed"))

    def start(run):
        alone = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen([sys.executable, "-m", *script, run.folder], cwd=ROOT, env=alone)

    with start(whole), start(killed) as process:
        while process.poll() is None and not killed.records():
            time.sleep(0.01)
        process.terminate()
    assert killed.checkpoint.exists() and not killed.encoder.exists()
    with start(killed):
        torchrun(*script, two.folder)
    assert killed.encoder.read_bytes() == whole.encoder.read_bytes()
    assert two.records()[0] == pytest.approx(whole.records()[0], rel=1e-3) and len(two.records()) == 25


def test_fine_tuning_gives_the_model_of_one_process(cli, table, tmp_path):
    fit = ["fit", table, "--finetune", "--steps", 2, "--size", "native", "--device", "cpu", "--out"]
    torchrun("shamisa", *fit, tmp_path / "two.safetensors")
    cli(*fit, tmp_path / "one.safetensors")
    pictures = sorted(table.parent.glob("p0*"))
    one, two = (load(tmp_path / f"{name}.safetensors")(pictures) for name in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=0, atol=0.1)


def test_sharded_score_has_the_same_rows_gallery_and_status(cli, photos, tmp_path):
    arguments = [
        "score",
        photos,
        tmp_path / "missing.jpg",
        "--format",
        "csv",
        "--no-cache",
        "--device",
        "cpu",
        "--faults",
    ]
    sharded = launch_ranks("shamisa", *arguments, "--html", tmp_path / "sharded.html")
    local = cli(*arguments)
    assert (sharded.returncode, sharded.stdout) == (1, local.out)
    assert (tmp_path / "sharded.html").read_text().count('"digest"') == len(list(photos.iterdir()))


def test_sharded_extraction_has_the_same_result(cli, table):
    evaluate = ["evaluate", table, "--format", "json", "--no-cache", "--device", "cpu", "--size", "native"]
    assert json.loads(torchrun("shamisa", *evaluate))["srcc"] == json.loads(cli(*evaluate).out)["srcc"]
