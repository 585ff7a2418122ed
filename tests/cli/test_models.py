"""The commands that make and measure models."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance

import shamisa
from shamisa.data import load_rated, read_image
from shamisa.eval import srcc
from shamisa.models.files.loading import load_encoder, model_path
from tests.support import TINY_TOML, photo, write_rated


@pytest.fixture
def cli(cli):
    """These pictures are small, and enlarging them would take most of the time."""

    def at_native_size(command, *arguments):
        native = command in ("fit", "learn", "evaluate") and "paper" not in arguments
        return cli(command, *arguments, *(["--size", "native"] if native else []))

    return at_native_size


def agreement(model, table):
    rated = load_rated(table)
    return srcc(shamisa.load(model)(list(rated.paths)), rated.scores)


@pytest.mark.parametrize("method", ["shamisa", "slide"])
def test_photos_to_encoder_to_model_to_scores(cli, photos, table, tmp_path, method):
    (tmp_path / "tiny.toml").write_text(TINY_TOML)
    folder = shutil.copytree(photos, tmp_path / "photos")
    (folder / "broken.png").write_text("x")
    trained = cli(
        "pretrain", folder, "--out", tmp_path, "--method", method, "--config", tmp_path / "tiny.toml", "--steps", 3
    )
    assert (trained.status, trained.out, trained.err.count("broken.png")) == (0, "", 1)
    encoder = tmp_path / "encoder.safetensors"
    model = tmp_path / "model.safetensors"
    summary = json.loads(cli("evaluate", table, "--encoder", encoder, "--protocol", "paper", "--format", "json").out)
    assert summary["srcc"] == np.median([split["srcc"] for split in summary["splits"]])
    assert (summary["images"], summary["references"]) == (40, 10)
    assert len(summary["splits"]) == 10 and "plcc" in summary["spread"]
    assert cli("fit", table, "--encoder", encoder, "--semantic", "default", "--out", model).status == 0
    assert agreement(model, table) > 0.8
    assert len(cli("score", photos, "--model", model).out.splitlines()) == 7
    assert cli("map", photos / "0.png", "--model", model, "--out", tmp_path / "map.npy").status == 0
    assert "shamisa fit" in cli("score", photos, "--model", encoder).err


def test_pretrain_validates_at_its_interval_and_at_the_last_step(cli, photos, table, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_TOML)
    command = ["pretrain", photos, "--out", tmp_path, "--config", tmp_path / "tiny.toml", "--steps", 3]
    assert cli(*command, "--validate", table, "--validate-every", 2, "--tensorboard").status == 0
    records = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [record["step"] for record in records if "validation/srcc" in record] == [2, 3]
    assert list((tmp_path / "tensorboard").iterdir())


def test_pretrain_goes_on_from_a_trained_encoder(cli, photos, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY_TOML)
    command = ["pretrain", photos, "--out", tmp_path, "--config", tmp_path / "tiny.toml", "--encoder"]
    assert cli(*command, "default").status == 0
    start, end = (load_encoder(source).backbone.conv_stem.weight for source in ("default", tmp_path))
    assert 0 < (end - start).abs().max() < 0.01
    assert cli("pretrain", photos, "--out", tmp_path, "--encoder", "default", "--resume").status == 0
    assert "steps was 4" in cli(*command, "default", "--resume", "--steps", 9).err
    assert "add --resume or --overwrite" in cli(*command, "default").err
    assert "leaves as it is" in cli(*command, tmp_path, "--overwrite").err


def test_the_default_protocol_finds_blur(cli, table):
    median = next(line for line in cli("evaluate", table).out.splitlines() if line.startswith("median"))
    assert float(median.split()[1]) > 0.8


def test_evaluate_measures_a_finished_model_without_fitting(cli, table, tmp_path):
    cli("fit", table, "--direction", "lower", "--out", model := tmp_path / "upside-down.safetensors")
    result = cli("evaluate", table, "--model", model, "--format", "json")
    summary = json.loads(result.out)
    assert summary["intervals"]["srcc"][0] < summary["srcc"] == pytest.approx(agreement(model, table), abs=1e-3)
    assert summary["within_scene_srcc"] < -0.9 and "was fitted to" in result.err
    assert "within_scene_srcc" in cli("evaluate", table, "--model", "default").out


def test_the_table_options_reach_the_reader(cli, table, tmp_path):
    (renamed := tmp_path / "renamed.csv").write_text(table.read_text().replace("image,mos,reference", "a,b,c"))
    columns = ["--image-column", "a", "--score-column", "b", "--reference-column", "c", "--images", table.parent]
    assert cli("fit", renamed, *columns, "--direction", "lower", "--out", tmp_path / "m.safetensors").status == 0
    assert agreement(tmp_path / "m.safetensors", table) < -0.8


def test_dmos_and_a_spreadsheets_dialect_give_the_clean_tables_model(cli, table, tmp_path):
    lines = [line.split(",") for line in table.read_text().splitlines()[1:]]
    body = [
        f"{name};{9 - float(score):.2f};{reference}".replace(".", ",").replace(",png", ".png")
        for name, score, reference, _ in lines
    ]
    (tmp_path / "saved.csv").write_text(
        "\r\n".join(["Ratings;;", "File Name;DMOS;Reference", *body]), encoding="utf-8-sig"
    )
    cli("fit", table, "--out", tmp_path / "a.safetensors")
    cli("fit", tmp_path / "saved.csv", "--images", table.parent, "--out", tmp_path / "b.safetensors")
    torch.testing.assert_close(
        shamisa.load(tmp_path / "a.safetensors").state_dict(), shamisa.load(tmp_path / "b.safetensors").state_dict()
    )


def test_a_label_free_head_orders_damage_that_no_one_rated(cli, photos, table, tmp_path):
    assert cli("fit", photos, "--label-free", "--examples", 64, "--out", tmp_path / "m.safetensors").status == 0
    assert agreement(tmp_path / "m.safetensors", table) > 0.6


@pytest.mark.parametrize("command", ["fit", "evaluate", "learn"])
def test_every_missing_or_broken_file_is_listed(cli, table, tmp_path, command):
    folder = shutil.copytree(table.parent, tmp_path / "rated")
    (folder / "p0_1.png").unlink()
    (folder / "p9_3.png").write_bytes((folder / "p9_3.png").read_bytes()[:200])
    status, out, err = cli(command, folder, *([] if command == "evaluate" else ["--out", tmp_path / "m.safetensors"]))
    assert (status, out) == (1, "")
    assert "2 of 40" in err and "p0_1.png: No such" in err and "p9_3.png: image file is truncated" in err


@pytest.mark.parametrize("command", ["fit", "learn"])
def test_weights_are_replaced_only_when_asked(cli, table, tmp_path, command):
    (out := tmp_path / "m.safetensors").write_text("earlier")
    assert "--overwrite" in cli(command, table, "--out", out).err
    assert out.read_text() == "earlier"
    assert cli(command, table, "--out", out, "--overwrite").status == 0
    assert agreement(out, table) > 0.8


def test_learn_adds_a_set_without_the_old_images_and_keeps_the_old_one(cli, tmp_path):
    first = tmp_path / "1.safetensors"
    second = tmp_path / "2.safetensors"
    blur = write_rated(tmp_path / "blur")
    # These raters like faded colour, which the built-in model does not.
    faded = write_rated(
        tmp_path / "faded", lambda picture, level: ImageEnhance.Color(picture).enhance(level / 3), first=10
    )
    assert cli("learn", blur, "--out", first).status == 0
    content = first.read_bytes()
    blur.parent.rename(tmp_path / "away")
    result = cli("learn", faded, "--model", first, "--out", second)
    before, after = (float(word.rstrip(",")) for word in result.out.split()[-3::2])
    assert before < 0.2 and after > before + 0.5
    assert agreement(second, tmp_path / "away") > agreement(first, tmp_path / "away") - 0.03
    assert second.stat().st_size - first.stat().st_size < 1e4
    # The built-in model's sums are in half precision.
    assert first.stat().st_size - model_path("default").stat().st_size < 5e6
    assert cli("learn", faded, "--model", first, "--out", first, "--overwrite").status == 1
    assert first.read_bytes() == content


def test_learn_says_when_ratings_look_upside_down(cli, table, tmp_path):
    assert "--direction" in cli("learn", table, "--direction", "lower", "--out", tmp_path / "a.safetensors").err
    assert "--direction" not in cli("learn", table, "--out", tmp_path / "b.safetensors").err


def test_learn_starts_from_an_encoder_with_no_head(cli, table, tmp_path):
    assert "before none" in cli("learn", table, "--model", "tiny", "--out", tmp_path / "m.safetensors").out
    assert agreement(tmp_path / "m.safetensors", table) > 0.3


def test_distort_applies_one_distortion_a_drawn_composition_or_all(cli, tmp_path):
    photo().save(image := tmp_path / "a.png")
    assert (
        cli("distort", image, "--out", tmp_path / "b.webp", "--distortion", "mean_shift_up", "--severity", 1).out
        == "mean_shift_up(1.00)\n"
    )
    assert np.array_equal(read_image(tmp_path / "b.webp"), np.minimum(read_image(image) + 47.0, 255))
    drawn = [cli("distort", image, "--out", tmp_path / "c.jpg", "--seed", seed).out for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    cli("distort", image, "--out", tmp_path / "sheet.png", "--sheet")
    assert Image.open(tmp_path / "sheet.png").height > 30 * 96
    assert "did you mean jpeg" in cli("distort", image, "--out", tmp_path / "d.png", "--distortion", "jpg").err
    assert "motion_blur" in cli("distort", image, "--out", tmp_path / "d.png", "--distortion", "blur").err
    photo().resize((16_384, 2)).save(tmp_path / "wide.png")
    assert "WebP holds" in cli("distort", tmp_path / "wide.png", "--out", tmp_path / "d.webp").err
    assert cli("distort", image, "--out", image).status == 1
    assert np.array_equal(read_image(image), photo())


@pytest.mark.parametrize("encoder", ["default", "label-free"])
def test_a_model_fitted_on_a_built_in_one_keeps_its_faults(cli, table, tmp_path, encoder):
    options = [] if encoder == "default" else ["--encoder", encoder]
    assert cli("fit", table, *options, "--out", tmp_path / "m.safetensors").status == 0
    (fitted,) = shamisa.load(tmp_path / "m.safetensors").diagnose(table.parent / "p0_3.png")
    (built_in,) = shamisa.load(encoder, size="native").diagnose(table.parent / "p0_3.png")
    assert fitted.pop("score") != built_in.pop("score")
    assert fitted == built_in
