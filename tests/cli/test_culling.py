"""Choosing what `score` reads and lists."""

import csv
import io
import json
import os
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image, ImageFilter

import shamisa
from tests.support import SHARED, needs_shared, photo


def records(result):
    return [json.loads(line) for line in result.out.splitlines()]


def give(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content), 16)))


def test_only_the_empty_folder_of_those_that_find_lists_gets_a_warning(cli, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shoot/empty").mkdir(parents=True)
    (tmp_path / "shoot/shards").mkdir()
    with tarfile.open("shoot/shards/0.tar", "w") as shard:
        shard.add(photos / "0.png", "inside.png")
    give(monkeypatch, b"shoot\0shoot/empty\0shoot/shards\0")
    result = cli("score", "-", "-0")
    assert result.status == 0
    assert result.err == "warning: no images in shoot/empty\n"


def test_the_fault_columns_are_the_librarys_diagnosis(cli, photos, scorer):
    (row,) = csv.DictReader(io.StringIO(cli("score", photos / "0.png", "--faults", "--format", "csv").out))
    (expected,) = scorer.diagnose(photos / "0.png")
    assert list(row) == ["path", *expected] and row["fault"] == expected.pop("fault")
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected, abs=0.06)
    assert cli("score", photos / "0.png", "--faults").out.split()[:12] == list(row)


def test_thresholds_counts_and_shares_choose_the_paths(cli, photos):
    ranked = records(cli("score", photos, "--worst-first", "--format", "jsonl"))
    paths = [row["path"] for row in ranked]
    middle = (ranked[1]["score"] + ranked[2]["score"]) / 2

    def listed(*options):
        return cli("score", photos, "--format", "paths", *options).out.splitlines()

    assert listed("--worst", 2) == listed("--worst", "30%") == listed("--below", middle, "--worst-first") == paths[:2]
    assert listed("--best", "50%") == paths[:2:-1]
    assert listed("--above", middle, "--worst", 99) == paths[2:]
    assert "10%" in cli("score", photos, "--worst", "0.1").err


def test_any_name_goes_in_and_comes_out_whole_with_nul(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (names := ["a b.png", "two\nlines.png", "-rf.png"]):
        photo(32).save(name)
    give(monkeypatch, "\0".join(names).encode())
    assert cli("score", "-", "-0", "--format", "paths").out == "a b.png\0two\nlines.png\0./-rf.png\0"
    give(monkeypatch, b"a b.png\r\n\n-rf.png")
    assert cli("score", "-", "--format", "paths").out == "a b.png\n./-rf.png\n"
    status, out, err = cli("score", ".", "--format", "paths")
    assert (status, out) == (1, "./-rf.png\na b.png\n") and "add -0" in err


def test_no_cache_keeps_nothing(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAMISA_CACHE", str(tmp_path))
    assert cli("score", photos / "0.png", "--no-cache").status == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["shard.tar", "shard.tar.gz"])
def test_a_shards_members_score_as_their_files_do(cli, photos, tmp_path, name):
    (tmp_path / "0.json").write_text("{}")
    with tarfile.open(shard := tmp_path / name, "w:gz" if name.endswith("gz") else "w") as archive:
        for path in (photos / "0.png", tmp_path / "0.json", photos / "1.png"):
            archive.add(path, f"part/{path.name}")
    result = cli("score", tmp_path, "--format", "jsonl", "--html", tmp_path / "page.html")
    loose = records(cli("score", photos / "0.png", photos / "1.png", "--format", "jsonl"))
    assert records(result) == [
        {
            "path": f"{shard}/part/{number}.png",
            "shard": str(shard),
            "member": f"part/{number}.png",
            "score": row["score"],
        }
        for number, row in enumerate(loose)
    ]
    assert (tmp_path / "page.html").read_text().count("data:image/jpeg") == 2


@pytest.mark.parametrize("past_the_first", [0, 100, 2000])
def test_a_shard_that_was_cut_short_is_named_after_what_it_still_holds(cli, photos, tmp_path, past_the_first):
    with tarfile.open(shard := tmp_path / "cut.tar", "w") as archive:
        archive.add(photos / "0.png", "0.png")
        end = archive.offset
        archive.add(photos / "1.png", "1.png")
    os.truncate(shard, end + past_the_first)
    status, out, err = cli("score", shard, "--format", "paths")
    assert (status, out) == (1, f"{shard}/0.png\n") and "cut.tar: a damaged tar" in err


def test_a_file_that_is_reached_twice_counts_once(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shoot/day1").mkdir(parents=True)
    (tmp_path / "alias").symlink_to("shoot/day1")
    names = ["shoot/a.png", "shoot/day1/b.png"]
    for number, name in enumerate(names):
        photo(32, number).save(name)
    assert cli("score", "shoot", "shoot/day1", "alias", tmp_path, "--format", "paths").out.split() == names
    give(monkeypatch, "\0".join(["shoot/a.png", "shoot", "shoot/day1", *names]).encode())
    assert cli("score", "-", "-0", "--format", "paths").out.split("\0") == [*names, ""]


def test_a_page_is_written_although_the_reader_of_the_rows_has_left(photos, tmp_path):
    command = [sys.executable, "-m", "shamisa", "score", photos, "--html", tmp_path / "page.html"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert (tmp_path / "page.html").read_text().count("data:image/jpeg") == 6


@needs_shared
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        *(("joined.tar", 6), ("linked.tar", 3), ("same-name.tar", 2)),
        *(("zeroed-header.tar", None), ("bad-checksum.tar.gz", None), ("corrupt.tar.xz", None)),
    ],
)
def test_the_public_shards_give_their_stated_results(cli, photos, name, rows):
    result = cli("score", SHARED / "faults" / "shards" / name, photos / "0.png", "--format", "jsonl")
    assert records(result)[-1]["path"] == str(photos / "0.png")
    if rows:
        assert (result.status, len(records(result))) == (0, rows + 1)
    else:
        assert result.status == 1 and "damaged tar" in result.err


def test_by_makes_thresholds_and_order_use_another_column(cli, tmp_path):
    sharp = photo(300)
    sharp.save(tmp_path / "sharp.png")
    sharp.filter(ImageFilter.GaussianBlur(3)).save(tmp_path / "soft.png")
    grain = np.random.default_rng(0).normal(0, 40, (300, 300, 3))
    Image.fromarray((np.asarray(sharp) + grain).clip(0, 255).astype(np.uint8)).save(tmp_path / "noisy.png")

    def listed(*options):
        return [json.loads(line) for line in cli("score", tmp_path, "--format", "jsonl", *options).out.splitlines()]

    (soft,) = listed("--by", "focus", "--below", 50)
    assert soft["path"].endswith("soft.png") and list(soft) == ["path", "score", "focus"]
    assert listed("--by", "noise", "--worst", 1)[0]["path"].endswith("noisy.png")
    blurs = [row["blur"] for row in listed("--by", "blur", "--worst-first")]
    assert blurs == sorted(blurs, reverse=True) and blurs[0] > blurs[-1]
    assert "did you mean focus" in cli("score", tmp_path, "--by", "focos").err


def test_a_gallery_has_the_faults_and_the_map_that_the_library_gives(cli, scorer, tmp_path):
    picture = photo(128).resize((600, 400))
    picture.paste(picture.crop((0, 0, 300, 400)).reduce(8).resize((300, 400)))
    picture.save(path := tmp_path / "half soft.png")
    [row] = records(cli("score", path, "--format", "jsonl", "--html", tmp_path / "page.html"))
    [card] = json.loads(BeautifulSoup((tmp_path / "page.html").read_text(), "html.parser").find(id="data").string)
    assert list(row) == ["path", "score"]
    [diagnosis] = scorer.diagnose(path)
    assert {column: card[column] for column in diagnosis} == pytest.approx(diagnosis, abs=0.01)
    local = shamisa.quality_map(scorer, path)
    shown = torch.nn.functional.interpolate(torch.tensor([[card["map"]]]).float(), local.shape[1:], mode="bilinear")
    assert local.std() > 2
    torch.testing.assert_close(shown[0], local, atol=0.51, rtol=0)
