"""What the docs promise from one command to the next. Every command here has a process of its own."""

import json
import os
import select
import shutil
import subprocess
import sys

import pytest

import shamisa
from shamisa.data import load_rated
from tests.commands import start, watch
from tests.support import ROOT, TINY_TOML, photo, write_rated

PHOTOS = [f"{number}.png" for number in range(6)]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAMISA_CACHE", str(tmp_path / "cache"))


def scores_in(output):
    return [json.loads(line)["score"] for line in output.splitlines()]


def test_a_picture_is_read_once_and_its_faults_then_serve_a_plain_score(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    first = watch("score", folder, "--faults", "--format", "jsonl", PYTHONHASHSEED=1, OMP_NUM_THREADS=2)
    assert first.opened == first.decoded == PHOTOS

    second = watch("score", folder, "--format", "jsonl", PYTHONHASHSEED=2, OMP_NUM_THREADS=1)
    assert (second.opened, second.decoded, second.err) == ([], [], "")
    assert scores_in(second.out) == scores_in(first.out)

    # A file that has moved is known by its content.
    moved = folder.rename(tmp_path / "moved")
    photo(128, 9).save(moved / "0.png")
    third = watch("compare", moved, photos)
    assert (third.status, third.decoded) == (0, ["0.png"])


def test_groups_are_the_same_from_the_cache_and_on_another_number_of_threads(photos):
    first = watch("score", photos, "--group", "--format", "csv", OMP_NUM_THREADS=2)
    assert first.opened == first.decoded == PHOTOS
    assert first.out.startswith("path,score,group,rank\n") and ",1,2\n" in first.out

    second = watch("score", photos, "--group", "--format", "csv", OMP_NUM_THREADS=1)
    assert (second.decoded, second.out) == ([], first.out)


def test_evaluate_fit_and_learn_share_their_features_and_their_models_serve_later_commands(table, tmp_path):
    fitted = tmp_path / "fitted.safetensors"
    learned = tmp_path / "learned.safetensors"
    first = watch("evaluate", table, "--size", "native")
    assert first.opened == first.decoded == sorted(path.name for path in load_rated(table).paths)

    second = watch("fit", table, "--size", "native", "--out", fitted)
    assert (second.status, second.opened) == (0, [])

    # The old set's images are not needed.
    other = write_rated(tmp_path / "other", first=8)
    third = watch("learn", other, "--model", fitted, "--out", learned)
    assert third.status == 0
    assert {name.partition("_")[0] for name in third.decoded} == {f"p{number}" for number in range(10, 18)}

    fourth = watch("evaluate", table, "--model", learned, "--format", "json")
    assert fourth.opened == []
    assert json.loads(fourth.out)["srcc"] > 0.8


def test_rows_come_while_standard_input_is_open_and_a_killed_run_goes_on_from_its_cache(photos):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with start("score", "-", "--format", "jsonl", **pipes) as process:
        try:
            for name in PHOTOS[:3]:
                process.stdin.write(os.fsencode(f"{photos / name}\n"))
                ready, _, _ = select.select([process.stdout], [], [], 100)
                assert ready
                assert json.loads(process.stdout.readline())["path"] == str(photos / name)
        finally:
            process.kill()
    # The last row may have been printed a moment before it reached the disk.
    assert watch("score", photos).decoded in (PHOTOS[3:], PHOTOS[2:])


def test_a_command_replaces_what_it_wrote_in_an_earlier_process(photos, tmp_path):
    command = ["distort", photos / "0.png", "--out", tmp_path / "damaged.png"]
    assert watch(*command, "--seed", 1).status == 0
    first = (tmp_path / "damaged.png").read_bytes()
    assert watch(*command, "--seed", 2).status == 0
    assert (tmp_path / "damaged.png").read_bytes() != first


FORKING = """
import multiprocessing, sys
import torch
import shamisa

torch.set_num_threads(2)
scorer = shamisa.load()

def score(path):
    return scorer(path).item()

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(score, sys.argv[1:]).get(timeout=60))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_pool_that_is_forked_after_loading_does_not_hang(photos, scorer):
    paths = [photos / name for name in PHOTOS[:2]]
    finished = subprocess.run([sys.executable, "-c", FORKING, *paths], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == pytest.approx(scorer(paths).tolist(), abs=0.01)


def test_the_version_is_the_librarys(cli):
    assert cli("--version") == (0, f"shamisa {shamisa.__version__}\n", "")


def test_pretrain_exits_without_leak_messages(photos, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_TOML)
    program = "import tests.support; from shamisa.cli import main; main()"
    arguments = ["pretrain", photos, "--out", tmp_path / "run", "--config", tmp_path / "tiny.toml", "--steps", "1"]
    finished = subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "leaked" not in finished.stderr
