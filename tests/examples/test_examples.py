"""Every example runs, at the smallest scale."""

import csv
import os
import runpy
import statistics
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

import shamisa
from shamisa.data import load_rated
from shamisa.eval import Measurement
from shamisa.models import BUILT_IN, load_encoder
from shamisa.train import PRESETS, build_batches, pretrain
from tests.support import ROOT, TINY_TOML, photo, tiny_config, write_rated


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.toml").write_text(TINY_TOML)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    """A rated set with reference images and two kinds of distortion."""
    table = write_rated(tmp_path_factory.mktemp("synthetic"), first=10)
    header, *lines = table.read_text().splitlines()
    rows = [f"{header},distortion"]
    for number, line in enumerate(lines):
        image, score, reference, std = line.split(",")
        kind = "even" if number % 2 else "odd"
        rows.append(f"{image},{score},{reference}_0.png,{std},{kind}")
    table.write_text("\n".join(rows))
    return table


def test_quickstart(run):
    out = run("quickstart.py", "--examples", 320, "--config", "tiny.toml")
    built_in = {}
    trained = {}
    for line in out.splitlines()[-5:]:
        picture, first, second = line.rsplit(maxsplit=2)
        built_in[picture] = float(first)
        trained[picture] = float(second)
    assert built_in["as taken"] == max(built_in.values()) > built_in["blurred"] + 20
    assert trained["as taken"] > trained["slightly blurred"] > trained["blurred"]
    assert trained["as taken"] > trained["underexposed"] + 5
    assert trained != built_in


def test_training_loop(run, photos):
    assert "transport" in run("training_loop.py", photos, "--out", "e.safetensors", "--steps", 2, "--backbone", "tiny")
    assert load_encoder("e.safetensors").width == 16


def test_own_objective(run, photos):
    assert "accuracy" in run("own_objective.py", photos, "--out", ".", "--steps", 2, "--backbone", "tiny")
    assert load_encoder(".").width == 16


def test_random_damage(run, photos):
    assert 5 < float(run("random_damage.py", photos, "--workers", 0).split()[-2]) < 45


def test_score_with_ray(photos, scorer, tmp_path):
    contents = [(photos / f"{number}.png").read_bytes() for number in range(3)]
    parquet.write_table(pa.table({"id": range(5), "image": [*contents, b"broken", None]}), tmp_path / "in.parquet")
    command = [sys.executable, ROOT / "examples" / "score_with_ray.py", "in.parquet", "out"]
    # Without this file, Ray asks the clouds' metadata addresses where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    alone = {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0", "HOME": str(tmp_path)}
    subprocess.run(command, cwd=tmp_path, env=os.environ | alone, check=True, timeout=240)
    rows = parquet.read_table(tmp_path / "out").sort_by("id").to_pydict()
    assert rows["score"] == pytest.approx([*scorer(contents).tolist(), None, None], abs=0.01)
    assert list(map(bool, rows["error"])) == [False] * 3 + [True] * 2


def test_the_ray_example_by_itself_turns_off_statistics_and_the_probe_for_a_cloud(tmp_path, monkeypatch):
    seen = {}

    def init(**options):
        settings = Path("~/ray_bootstrap_config.yaml").expanduser()
        seen.update(statistics=os.environ["RAY_USAGE_STATS_ENABLED"], has_settings=settings.is_file())

    monkeypatch.setattr("ray.init", init)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    (tmp_path / "home" / ".aws").mkdir(parents=True)
    (tmp_path / "spare").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    runpy.run_path(str(ROOT / "examples" / "score_with_ray.py"))["start_ray"](tmp_path / "spare")
    assert (seen["statistics"], seen["has_settings"]) == ("0", True)
    assert Path("~/.aws").expanduser().resolve() == tmp_path / "home" / ".aws"


def test_custom_distortion(run, photos, monkeypatch):
    from shamisa.distortions import DISTORTIONS

    monkeypatch.setattr(DISTORTIONS, "_entries", dict(DISTORTIONS._entries))
    assert "vignette(" in run("custom_distortion.py", photos, "--out", ".", "--config", "tiny.toml")
    assert load_encoder(".").width == 16


def test_learnable_adjacency(run, photos):
    small = ["--steps", 2, "--backbone", "tiny", "--content", "tiny-vit"]
    out = run("learnable_adjacency.py", photos, "--out", ".", *small)
    assert 0 < float(out.split()[-1]) < 1
    assert load_encoder(".").width == 16
    assert run("learnable_adjacency.py", photos, "--out", ".", *small) == out


@pytest.mark.parametrize("preset", ["cpu", "slide-cpu"])
def test_lightning_gives_the_weights_that_run_gives(run, photos, tmp_path, preset):
    run("lightning_module.py", photos, "--out", "lightning", "--preset", preset, "--config", "tiny.toml")
    expected = pretrain(photos, "run", tiny_config(preset)).state_dict()
    torch.testing.assert_close(load_encoder("lightning").state_dict(), expected, rtol=0, atol=0)
    (log,) = tmp_path.rglob("metrics.csv")
    *_, last = csv.DictReader(log.read_text().splitlines())
    images, _ = build_batches(tiny_config(preset), photos)[-1]
    assert float(last["quality"]) == pytest.approx(shamisa.load(size="native")(images).mean().item(), abs=0.01)


def test_make_models(run, photos, table, synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr("distillation.prompts.quality_direction", torch.ones)
    rated = ["--rated", table, 5, "--rated", synthetic, 1]
    small = ["--start", "tiny", "--teacher", "tiny", "--steps", 2, "--whole"]
    folders = [photos, "--pristine", photos / "0.png", "--cameras", tmp_path / "camera.jpg"]
    photo(300).resize((1000, 1000)).save(tmp_path / "camera.jpg")
    for _ in range(2):
        out = run("make_models.py", *folders, *rated, "--work", ".", "--out", ".", *small)
    assert [line.split()[0] for line in out.splitlines()] == list(BUILT_IN)
    models = [shamisa.load(tmp_path / f"{name}.safetensors") for name in BUILT_IN]
    assert [len(model.provenance["rated_sets"]) for model in models] == [2, 0, 2, 0]
    assert [len(model.features.branches) for model in models] == [1, 1, 2, 2]
    assert all(0 < model.diagnose(photos / "0.png")[0]["score"] < 100 for model in models)


def test_reproduce_paper_and_ablations(run, photos, table, synthetic, tmp_path):
    arguments = [photos, synthetic, table, "--out", ".", "--config", "tiny.toml", "--crop", 32, "--seeds", 3, 4]
    out = run("reproduce_paper.py", *arguments)
    assert out.index("Estimated time") < out.index("seed 3: step 1 of 4")
    assert sorted(path.name for path in tmp_path.glob("*seed*")) == ["full-method-seed-3", "full-method-seed-4"]

    page = (tmp_path / "report.html").read_text()
    tables = ["by distortion", "Cross-dataset", "Full-reference", "PLCC, raw"]
    facts = [shamisa.__version__, "<td>3, 4</td>", "4 steps of 40 crops of 32 pixels", "<td>tiny, from"]
    figures = ["gMAD", "t-SNE", "Relation graphs", "curves"]
    assert [text for text in tables + facts + figures if text not in page] == []
    assert "None of these" not in page
    assert page.count('<img src="data:image/svg') == len(list(tmp_path.glob("parts/*.pdf"))) == 6

    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    srccs = [float(row["srcc"]) for row in rows if "seed" in row["method"] and row["dataset"] == table.parent.name]
    assert f"{statistics.mean(srccs):.3f} ± {statistics.stdev(srccs):.3f}" in page
    assert run("ablations.py", *arguments, "--only", "plain VICReg").count("±") == 4


def test_the_report_shows_a_dmos_as_it_was_given(tmp_path):
    from paper_figures import add_scatter_plots

    (tmp_path / "set.csv").write_text("image,dmos\n" + "".join(f"{number}.png,{number}\n" for number in range(1, 11)))
    rated = load_rated(tmp_path / "set.csv")
    report = Mock()
    add_scatter_plots(report, {"set": Measurement.as_it_is("exact", rated, rated.scores)}, seed=0)
    (axes,) = report.add.call_args.kwargs["figures"][0].axes
    assert axes.collections[0].get_offsets().tolist() == [[number, number] for number in range(1, 11)]
    assert "lower is better" in axes.get_ylabel()


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_the_plain_vicreg_ablation_is_vicreg_at_equal_cost(preset):
    from ablations import variants

    config = variants(PRESETS[preset], ["plain VICReg"])["plain VICReg"]
    assert (config.method, config.batch_size) == ("vicreg", PRESETS[preset].batch_size)


def test_local_damage(run, photos, table, tmp_path):
    small = ["--config", "tiny.toml", "--per-class", 2, "--crop", 48, "--semantic", "tiny"]
    out = run("local_damage.py", photos, table.parent, "--out", ".", "--rated", table, *small)
    assert all(row in out for row in ("| untrained", "| SLIDE without exclusion", "| local graph", "| both"))
    assert (tmp_path / "report.html").exists()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_continual(run, table, synthetic):
    small = ["--encoder", "tiny", "--plastic-stages", 1, 0, "--crop", 32, "--epochs", 1, "--head-steps", 3]
    out = run("continual.py", synthetic, table, "--by-distortion", "odd", "even", "--out", ".", *small)
    forwards, backwards = (line.split("|")[2] for line in out.splitlines() if "running sums" in line)
    assert forwards == backwards
    assert out.count("one fine-tuned head") == 2
