import base64
import csv
import gc
import io
import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import SHARED, needs_shared, photo


def rows(result):
    return {row["path"]: float(row["score"]) for row in csv.DictReader(io.StringIO(result.out))}


def test_every_format_gives_the_librarys_scores_in_order_of_name(cli, photos, scorer):
    paths = sorted(photos.iterdir())
    as_csv = rows(cli("score", photos, "--format", "csv"))
    assert list(as_csv) == list(map(str, paths))
    assert list(as_csv.values()) == pytest.approx(scorer(paths).tolist(), abs=0.01)
    assert [json.loads(line) for line in cli("score", photos, "--format", "jsonl").out.splitlines()] == [
        {"path": path, "score": score} for path, score in as_csv.items()
    ]
    status, out, err = cli("score", paths[2])
    assert (status, out.split(), err) == (0, ["path", "score", str(paths[2]), f"{as_csv[str(paths[2])]:.1f}"], "")
    assert rows(cli("score", paths[2], "--format", "csv")).items() <= as_csv.items()


def test_worst_first_under_a_threshold_with_a_gallery(cli, photos, tmp_path):
    scores = sorted(rows(cli("score", photos, "--format", "csv")).values())
    result = cli(
        "score",
        photos,
        "--format",
        "csv",
        "--worst-first",
        "--below",
        (scores[2] + scores[3]) / 2,
        "--html",
        tmp_path / "g.html",
    )
    assert list(rows(result).values()) == scores[:3]
    page = (tmp_path / "g.html").read_text()
    assert page.count("data:image/jpeg") == 3


def test_bad_files_are_named_and_the_others_scored(cli, tmp_path):
    photo().save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:900])
    (tmp_path / "shot.ARW").write_bytes(bytes(99))
    result = cli("score", tmp_path, tmp_path / "gone.png", "--format", "csv")
    assert (result.status, list(rows(result))) == (1, [str(tmp_path / "good.jpg")])
    for line, expected in zip(
        result.err.splitlines(),
        ["cut.jpg: corrupt or truncated", "ARW: a camera RAW", "gone.png: No such"],
        strict=True,
    ):
        assert expected in line


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("can't allocate memory"), AttributeError("no memory")])
def test_nothing_that_goes_wrong_in_decoding_one_image_ends_the_run(cli, photos, monkeypatch, error):
    working = Image.open
    calls = itertools.count()

    def failing_once(*arguments, **options):
        if not next(calls):
            raise error
        return working(*arguments, **options)

    monkeypatch.setattr(Image, "open", failing_once)
    result = cli("score", photos, "--format", "csv", "--no-cache")
    assert (result.status, len(rows(result))) == (1, 5) and "memory" in result.err


def test_an_empty_folder_is_an_error(cli, tmp_path):
    assert cli("score", tmp_path) == (1, "", f"error: no images in {tmp_path}\n")


def test_an_empty_folder_among_images_is_named_and_is_no_failure(cli, photos, tmp_path):
    result = cli("score", tmp_path, photos, photos / "0.png", "--format", "paths")
    assert result.status == 0
    assert result.err == f"warning: no images in {tmp_path}\n"
    assert len(result.out.splitlines()) == 6


def test_file_names_stay_text(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "@x.png", "a;=2.png", 'q"uo,te.png', "<img src=x onerror=f()>.png", "\x1b[31mred\n[b].png"]
    for name in names:
        photo(32).save(name)
    result = cli("score", ".", "--format", "csv", "--html", "g.html")
    assert sorted(Path(cell).name for cell in rows(result)) == sorted(names)
    for delimiter in ",;":
        assert not any(
            cell.startswith(("=", "@"))
            for row in csv.reader(io.StringIO(result.out), delimiter=delimiter)
            for cell in row
        )
    assert "<img src=x" not in Path("g.html").read_text()
    shown = cli("score", ".").out
    assert "\\x1b[31mred\\n[b].png" in shown and len(shown.splitlines()) == 7


@needs_shared
def test_every_public_sample_is_scored_or_clearly_refused(cli):
    result = cli("score", SHARED / "formats", "--format", "csv", "--size", "native")
    samples = {str(path) for path in (SHARED / "formats").glob("*/*") if path.parent.name != "licences"}
    assert samples - set(rows(result)) == {str(SHARED / "formats/tiff/rgb32f_color.tiff")}
    assert len(result.err.splitlines()) == 1 and "rgb32f_color.tiff" in result.err
    assert all(0 < score < 100 for score in rows(result).values())


@pytest.mark.parametrize(
    "stop",
    [lambda process: process.stdout.close(), lambda process: process.send_signal(signal.SIGINT)],
    ids=["head", "Ctrl-C"],
)
def test_results_stream_and_stopping_early_gives_no_traceback(tmp_path, stop):
    photo().save(first := os.fsdecode(os.fsencode(tmp_path) + b"/\xff.png"))
    for number in range(2000):
        os.link(first, tmp_path / f"{number}.png")
    command = [sys.executable, "-m", "shamisa", "score", first, tmp_path, "--format", "csv", "--no-cache"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"path,score\n"
        assert process.stdout.readline().startswith(os.fsencode(first))
        stop(process)
        try:
            process.wait(timeout=60)
        finally:
            process.kill()
        assert process.stderr.read().strip() == b""
    assert process.returncode != 0


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"torch", "numpy"}), (["score", "a.png"], {"timm", "ot", "scipy", "matplotlib", "torchvision"})],
)
def test_start_up_imports_only_what_it_needs(tmp_path, arguments, unwanted):
    photo().save(tmp_path / "a.png")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shamisa", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & unwanted


def test_map_writes_an_array_or_a_picture_and_spares_its_input(cli, tmp_path):
    photo(200).crop((0, 0, 200, 120)).save(image := tmp_path / "a.png")
    assert (
        cli("map", image, "--out", tmp_path / "m.npy", "--size", "native").status
        == cli("map", image, "--out", tmp_path / "m.png").status
        == 0
    )
    assert np.load(tmp_path / "m.npy").shape == (120, 200)
    assert Image.open(tmp_path / "m.png").width > 500
    assert "input" in cli("map", image, "--out", image).err
    assert Image.open(image).size == (200, 120)


@pytest.mark.parametrize("size", [(3000, 1), (1, 3000)])
def test_gallery_has_a_preview_of_a_one_pixel_strip(cli, tmp_path, size):
    photo().resize(size).save(tmp_path / "strip.png")
    assert cli("score", tmp_path / "strip.png", "--html", tmp_path / "gallery.html").status == 0
    [encoded] = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", (tmp_path / "gallery.html").read_text())
    assert sorted(Image.open(io.BytesIO(base64.b64decode(encoded))).size) == [1, 560]


def test_score_does_not_freeze_the_calling_programs_objects(cli, photos):
    freeze_count = gc.get_freeze_count()
    assert cli("score", photos).status == 0
    assert gc.get_freeze_count() <= freeze_count
