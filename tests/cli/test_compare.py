import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from shamisa.eval import reference_score
from shamisa.eval.comparison import compare_scores
from tests.support import photo


@pytest.fixture
def folders(tmp_path):
    for side, suffix, radius in (("a", "png", 2), ("b", "webp", 0.7), ("originals", "bmp", 0)):
        (tmp_path / side / "sub").mkdir(parents=True)
        for number in range(6):
            soft = photo(200, number).filter(ImageFilter.GaussianBlur(4 if (side, number) == ("b", 5) else radius))
            soft.save(tmp_path / side / "sub" / f"v1.{number}.{suffix}", lossless=True)
    return tmp_path / "a", tmp_path / "b", tmp_path / "originals"


def test_it_pairs_by_name_and_says_which_folder_is_better(cli, folders, scorer, tmp_path):
    a, b, originals = folders
    status, out, _ = cli(
        "compare", a, b, "--reference", originals, "--format", "json", "--html", tmp_path / "page.html"
    )
    summary = json.loads(out)
    differences = scorer(sorted(b.rglob("*.webp"))) - scorer(sorted(a.rglob("*.png")))
    assert (status, summary["mean_difference"]) == (0, pytest.approx(differences.mean().item(), abs=0.01))
    for part in (summary, summary["reference"]):
        assert (part["pairs"], part["wins"], [pair["name"] for pair in part["most_worse"]]) == (6, 5 / 6, ["sub/v1.5"])
        assert part["interval"][0] < part["mean_difference"] < part["interval"][1]
    assert (tmp_path / "page.html").read_text().count("<img") == 36
    assert "A is better" in cli("compare", originals, a).out and "no clear difference" in cli("compare", a, a).out


def test_files_that_cannot_be_compared_are_named_and_the_rest_are(cli, folders):
    a, b, originals = folders
    photo().save(a / "alone.png")
    photo().save(b / "sub" / "v1.0.png")
    (a / "sub" / "v1.1.png").write_text("broken")
    photo().save(originals / "sub" / "v1.2.bmp")
    status, out, err = cli("compare", a, b, "--reference", originals, "--format", "json")
    assert (status, json.loads(out)["pairs"]) == (1, 3)
    assert sorted(Path(each["path"]).name for each in json.loads(out)["unreadable"]) == ["v1.1.png", "v1.2.png"]
    assert all(part in err for part in ("alone.png is unpaired", "several images", "v1.1.png: damaged", "96 x 96"))


def test_the_interval_is_the_paired_one():
    scenes, gains = np.random.default_rng(0).normal([[50], [1]], [[20], [2]], (2, 400))
    low, high = compare_scores([""] * 400, scenes, scenes + gains)["interval"]
    assert (high - low) / 2 == pytest.approx(1.96 * gains.std() / 20, rel=0.1)


NOISES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size),
    "mostly ties": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.3),
}


@pytest.mark.parametrize("pairs", [2, 3, 6, 10, 30])
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_pure_noise_names_a_winner_once_in_twenty_trials_at_most(noise, pairs):
    trials = noise(np.random.default_rng(pairs), (600, pairs))
    winners = [compare_scores([""] * pairs, np.zeros(pairs), trial)["better"] is not None for trial in trials]
    # Two deviations of the simulation's own error are allowed.
    assert np.mean(winners) <= 0.05 + 0.018


def test_the_interval_holds_the_mean_of_skewed_differences_too():
    trials = np.random.default_rng(0).exponential(size=(600, 15))
    intervals = np.array([compare_scores([""] * 15, np.zeros(15), trial)["interval"] for trial in trials])
    assert ((intervals[:, 0] < 1) & (intervals[:, 1] > 1)).mean() >= 0.95 - 0.018


def test_a_few_pairs_that_all_lose_much_are_clear_and_one_pair_is_not():
    assert compare_scores("abcde", [70] * 5, [28, 35, 22, 31, 33])["better"] == "A"
    alone = compare_scores("a", [70], [30])
    assert (alone["better"], alone["interval"]) == (None, None)


def test_names_pair_in_either_unicode_form_and_print_in_any_encoding(tmp_path):
    for side, form, radius in (("a", "NFC", 0), ("b", "NFD", 3)):
        (tmp_path / side).mkdir()
        name = unicodedata.normalize(form, "café 写真.png")
        photo(200).filter(ImageFilter.GaussianBlur(radius)).save(tmp_path / side / name)
    command = [sys.executable, "-m", "shamisa", "compare", "a", "b"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert result.returncode == 0
    assert "of 1 pair\n" in result.stdout.decode("cp1252") and "café \\u5199" in result.stdout.decode("cp1252")


@pytest.mark.parametrize("colors", [("black", "white"), ("white", "black"), ("red", "blue"), ("grey", "black")])
def test_plain_pictures_of_different_colours_are_not_alike(colors):
    first, second = (Image.new("RGB", (200, 200), color) for color in colors)
    assert reference_score(first, second) < 25 and reference_score(first, first) > 99


@pytest.mark.parametrize("corner", [(0, 0), (400, 0), (1100, 350), (1150, 850)])
def test_the_reference_score_sees_damage_anywhere(corner):
    damaged = (original := photo(300).resize((1200, 900))).copy()
    damaged.paste("red", (*corner, corner[0] + 50, corner[1] + 50))
    assert reference_score(original, damaged) < reference_score(original, original) - 1 > 98
