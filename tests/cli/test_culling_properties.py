"""Invariants of the guide's command that moves the spares, over generated directories."""

import json
import random
import tarfile
from pathlib import Path

import pytest
from PIL import ImageFilter

from tests.raw_files import PREVIEW, encode_dng, encode_jpeg
from tests.support import photo

STEMS = ("a", "A", "a.1", "a_01")
JPEG_SUFFIXES = (".jpg", ".JPG", ".jpeg", ".jpg_original", ".jpg.1", ".jpg~", ".0001", ".THM", "")
RAW_SUFFIXES = (".dng", ".DNG")
SIDECAR_SUFFIXES = (".xmp", ".jpg.xmp", ".dng.xmp", ".MOV")


def generate_directory(directory, rng):
    """Write copies of four scenes under colliding names. Return the scene index of each file that holds an image."""
    directory.mkdir()
    scene_indices = {}
    for stem in rng.sample(STEMS, 2):
        suffixes = [".jpg", *rng.sample(JPEG_SUFFIXES, 2), rng.choice(RAW_SUFFIXES), ".tar"]
        for suffix in suffixes:
            path = directory / f"{stem}{suffix}"
            scene_indices[path] = rng.randrange(4)
            image = photo(200, scene_indices[path]).resize((300, 200))
            if suffix in RAW_SUFFIXES:
                path.write_bytes(encode_dng(image))
                continue
            path.write_bytes(encode_jpeg(image.filter(ImageFilter.GaussianBlur(rng.choice((0, 1, 2))))))
            if suffix == ".tar":
                member = path.rename(directory.parent / "member.jpg")
                with tarfile.open(path, "w") as archive:
                    archive.add(member, member.name)
        (directory / f"{stem}{rng.choice(SIDECAR_SUFFIXES)}").write_text("sidecar")
    return scene_indices


@pytest.mark.parametrize("seed", range(6))
def test_moving_spares_keeps_each_groups_best_and_every_scene(cli, scorer, tmp_path, monkeypatch, seed):
    monkeypatch.setattr("shamisa.models.load", lambda *arguments, **options: scorer)
    directory = tmp_path / "trip"
    scene_indices = generate_directory(directory, random.Random(seed))
    result = cli("score", directory, "--no-links", "--group", "--format", "jsonl")
    assert result.status == 0
    rows = [json.loads(line) for line in result.out.splitlines()]

    listing = cli("score", directory, "--no-links", "--by", "rank", "--above", 2, "--format", "paths", "--companions")
    moved = set(map(Path, listing.out.splitlines()))

    # An image that is alone in its group has rank 1 too. Moving a shard would move its members.
    best_files = {Path(row.get("shard", row["path"])) for row in rows if row["rank"] == 1}
    spares = {Path(row["path"]) for row in rows if row["rank"] > 1}
    assert spares and spares <= moved
    assert not moved & best_files
    assert {index for path, index in scene_indices.items() if path not in moved} == set(scene_indices.values())


def test_raw_file_that_was_scored_by_name_is_not_moved_with_its_jpeg(cli, tmp_path):
    (tmp_path / "a.dng").write_bytes(encode_dng())
    (tmp_path / "a.jpg").write_bytes(encode_jpeg(PREVIEW.filter(ImageFilter.GaussianBlur(2))))
    result = cli("score", tmp_path / "a.dng", tmp_path, "--worst", 1, "--format", "paths", "--companions")
    assert result.out.splitlines() == [str(tmp_path / "a.jpg")]
