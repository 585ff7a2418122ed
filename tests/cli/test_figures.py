"""What `fit`, `learn` and `evaluate` say of their own figures."""

import random
import re
import shutil

from tests.support import write_rated


def figures(text):
    return [float(number) for number in re.findall(r"-?\d\.\d{4}", text)]


def test_fit_sets_its_held_out_figure_beside_defaults(cli, table, tmp_path):
    status, out, err = cli("fit", table, "--out", tmp_path / "mine.safetensors")
    ours, defaults = figures(out)
    assert status == 0 and "held-out" in out and ours > 0.8
    assert ("worse than default" in err, "chance" in err) == (ours < defaults, False)
    on_another_encoder = cli("fit", table, "--encoder", "tiny", "--out", tmp_path / "other.safetensors")
    assert figures(on_another_encoder.out)[1] == defaults


def test_fit_says_that_shuffled_ratings_taught_it_nothing(cli, tmp_path):
    table = write_rated(tmp_path)
    header, *lines = table.read_text().splitlines()
    images = [line.split(",", 1)[0] for line in lines]
    random.Random(0).shuffle(images)
    rows = [f"{image},{line.split(',')[1]},{image.split('_')[0]},1" for image, line in zip(images, lines, strict=True)]
    table.write_text("\n".join([header, *rows]))
    assert "no better than chance" in cli("fit", table, "--out", tmp_path / "mine.safetensors").err


def test_images_that_a_model_has_seen_are_not_called_held_out_under_any_name(cli, tmp_path):
    first = write_rated(tmp_path / "one" / "set")
    namesake = write_rated(tmp_path / "two" / "set", first=10)
    renamed = shutil.copytree(first.parent, tmp_path / "renamed")
    model = tmp_path / "model.safetensors"
    assert "held-out" in cli("learn", first, "--out", model).out
    again = cli("learn", renamed, "--model", model, "--out", tmp_path / "again.safetensors")
    assert "held-out" not in again.out and "already" in again.out and "count twice" in again.err
    assert "flatter" in cli("evaluate", renamed, "--model", model).err
    assert "held-out" in cli("learn", namesake, "--model", model, "--out", tmp_path / "new.safetensors").out


def test_a_long_list_of_missing_images_is_cut_short(cli, tmp_path):
    rows = [f"{number}.png,{number % 5 + 1}" for number in range(500)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,mos", *rows]))
    status, _, err = cli("fit", tmp_path / "labels.csv", "--out", tmp_path / "mine.safetensors")
    assert status == 1 and "500 of 500" in err and "480 more" in err and len(err.splitlines()) < 25
