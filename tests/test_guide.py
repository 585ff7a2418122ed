"""The guide's commands, as they are written."""

import contextlib
import io
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import ImageFilter

from tests.support import ROOT, photo, write_rated

SECTIONS = [section.partition("\n") for section in (ROOT / "docs" / "guide.md").read_text().split("\n## ")[1:]]
JOBS = {title: re.search(r"```sh\n(.*?)```", text, re.DOTALL)[1] for title, _, text in SECTIONS}
WITH_TESTS_OF_THEIR_OWN = BURSTS, UPLOADS, DOMAIN = (
    "Keep the best of each burst",
    "Check uploads without torch",
    "Fit your own domain",
)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs lines of shell in an empty folder, and gives what the last one printed."""
    monkeypatch.chdir(tmp_path)

    def run_program(program, arguments, piped):
        if program != "shamisa":
            return subprocess.run([program, *arguments], input=piped, stdout=subprocess.PIPE, check=True).stdout
        # In this process, to save starting torch each time.
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
        status, out, err = cli(*arguments)
        assert status == 0, err
        return out.encode()

    def run(script):
        for line in script.splitlines():
            if line.endswith(" &"):
                _, path, *arguments = shlex.split(line.removesuffix(" &"))
                service = services.enter_context(subprocess.Popen([sys.executable, ROOT / path, *arguments]))
                services.callback(service.terminate)
                continue
            pipeline, _, target = line.partition(" > ")
            piped = b""
            for program, *arguments in map(shlex.split, pipeline.split(" | ")):
                piped = run_program(program, arguments, piped)
            if target:
                Path(target).write_bytes(piped)
        return piped

    with contextlib.ExitStack() as services:
        yield run


def files_under(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


def test_only_the_best_of_each_burst_stays(run):
    Path("trip/day 2").mkdir(parents=True)
    for name, scene, radius in [("1", 0, 2), ("2", 4, 0), ("day 2/1", 8, 4), ("day 2/lone and soft", 1, 6)]:
        photo(300, scene).filter(ImageFilter.GaussianBlur(radius)).save(f"trip/{name}.jpg")
    Path("trip/1.CR2").write_text("no picture")
    run(JOBS[BURSTS])
    assert files_under("trip") == ["2.jpg", "day 2/lone and soft.jpg"]
    assert files_under("spares/trip") == ["1.CR2", "1.jpg", "day 2/1.jpg"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_gate_names_an_uploads_fault(run, exported, monkeypatch):
    # The same call made that file, and takes long.
    monkeypatch.setattr("shamisa.models.export_onnx", lambda scorer, out: shutil.copy(exported, out))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    photo(380).filter(ImageFilter.GaussianBlur(4)).save("upload.jpg")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        _, free_port = probe.getsockname()
    assert json.loads(run(JOBS[UPLOADS].replace("8000", str(free_port))))["fault"] == "blur"


def test_a_model_of_ones_own_domain_names_faults(run):
    table = write_rated(Path("scans"))
    rows = [
        f"scans/{line.split(',')[0]},{round(float(line.split(',')[1]))}" for line in table.read_text().split()[1:13]
    ]
    Path("ratings.csv").write_text("\n".join(["image,rating", *rows]))
    for path in sorted(Path("scans").glob("*.png"))[12:]:
        path.unlink()
    header, *scored = run(JOBS[DOMAIN].replace("--label-free", "--label-free --examples 16")).decode().splitlines()
    assert "fault" in header and len(scored) == 12


def test_every_other_job_does_what_it_says(run, tmp_path):
    for folder, radius in {"originals": 0, "model-a": 3, "model-b": 1}.items():
        (tmp_path / folder).mkdir()
        for number in range(2):
            photo(380, 3 + 4 * number).filter(ImageFilter.GaussianBlur(radius)).save(
                f"{folder}/{number}.jpg", quality=95
            )
    for copy, folder in {
        "shoot": "originals",
        "loose": "originals",
        "old-codec": "model-a",
        "new-codec": "model-b",
    }.items():
        shutil.copytree(folder, copy)
    for path, radius in {"shoot/day 2/0.jpg": 6, "loose/very soft.jpg": 6, "elsewhere/softer.jpg": 9}.items():
        Path(path).parent.mkdir(exist_ok=True)
        photo(380).filter(ImageFilter.GaussianBlur(radius)).save(path)
    (tmp_path / "shards").mkdir()
    with tarfile.open("shards/0.tar", "w") as shard:
        shard.add("shoot")
    for companion in ("0.CR2", "0.xmp"):
        Path("shoot/day 2", companion).write_text("no picture")
    Path("shoot/link").symlink_to("../elsewhere")
    piped = run("".join(script for title, script in JOBS.items() if title not in WITH_TESTS_OF_THEIR_OWN))
    assert files_under("rejects") == ["shoot/day 2/0.CR2", "shoot/day 2/0.jpg", "shoot/day 2/0.xmp"]
    assert Path("elsewhere/softer.jpg").exists()
    assert json.loads((tmp_path / "scores.jsonl").read_text().splitlines()[-1])["fault"] == "blur"
    assert sorted((tmp_path / "keep").read_text().split("\0")) == ["", "loose/0.jpg", "loose/1.jpg"]
    assert json.loads(piped)["reference"]["wins"] == 1
