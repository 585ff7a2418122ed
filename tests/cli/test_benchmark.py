import csv
import json
import shutil
import statistics
import subprocess

import numpy as np
import pytest
from PIL import ImageEnhance

from shamisa.data import load_rated
from shamisa.eval import reference_splits, srcc
from shamisa.models import Encoder, load_encoder, save_encoder
from tests.support import write_rated

QUICK = ["--size", "native"]


@pytest.fixture(scope="module")
def dark(tmp_path_factory):
    def darken(picture, level):
        return ImageEnhance.Brightness(picture).enhance(1 - level / 4)

    return write_rated(tmp_path_factory.mktemp("dark"), darken, first=10)


@pytest.fixture
def outside(table, dark, tmp_path):
    """A noisy method's table for both sets, and its scores of the first."""
    rng = np.random.default_rng(0)
    lines = ["path,prediction"]
    for rated in map(load_rated, (dark, table)):
        scores = rated.scores + rng.normal(size=len(rated))
        lines += [f"{path},{score}" for path, score in zip(rated.paths, scores, strict=True)]
    (tmp_path / "outside.csv").write_text("\n".join(lines))
    return tmp_path / "outside.csv", scores


def test_rows_come_in_order_and_agree_with_evaluate(cli, table, dark, outside):
    methods = ["--scores", outside[0], "--model", "default", "--encoder", "tiny", "--encoder", "tiny-vit"]
    rows = json.loads(cli("benchmark", table, dark, *methods, *QUICK, "--format", "json").out)
    names = [table.parent.name, dark.parent.name]
    assert [(row["method"], row["dataset"]) for row in rows] == [
        (method, name) for method in ("tiny", "tiny-vit", "default", "outside") for name in names
    ]
    assert list(rows[0]) == ["method", "dataset", "images", "srcc", "plcc", "interval", "p"]
    assert [row["p"] is None for row in rows] == [True] * 2 + [False] * 6
    alone = json.loads(cli("evaluate", table, "--encoder", "tiny", *QUICK, "--format", "json").out)
    assert (rows[0]["srcc"], rows[0]["plcc"], rows[0]["images"]) == (alone["srcc"], alone["plcc"], 40)


def test_scores_are_measured_on_the_whole_set_unless_an_encoder_stands_beside_them(cli, table, outside):
    path, scores = outside
    rated = load_rated(table)
    command = ["benchmark", table, "--scores", path, "--format", "json"]
    assert json.loads(cli(*command).out)[0]["srcc"] == pytest.approx(srcc(scores, rated.scores))
    of_parts = [srcc(scores[split.test], rated.scores[split.test]) for split in reference_splits(rated.references)]
    assert json.loads(cli(*command, "--encoder", "tiny", *QUICK).out)[1]["srcc"] == pytest.approx(np.median(of_parts))


def test_our_own_output_serves_as_scores(cli, table, tmp_path):
    (tmp_path / "ours.csv").write_text(cli("score", table.parent, "--faults", "--format", "csv", *QUICK).out)
    command = ["benchmark", table, "--model", "default", "--scores", tmp_path / "ours.csv", *QUICK]
    model, scores = json.loads(cli(*command, "--format", "json").out)
    assert scores["srcc"] == pytest.approx(model["srcc"]) and scores["p"] > 0.99


@pytest.mark.parametrize("command", ["evaluate", "benchmark"])
def test_splits_are_seeded_saved_and_supplied_and_predictions_give_the_figure(cli, table, tmp_path, command):
    def figure(*options):
        result = json.loads(cli(command, table, "--encoder", "tiny", *QUICK, "--format", "json", *options).out)
        return (result[0] if command == "benchmark" else result)["plcc"]

    file = ["--splits", tmp_path / "splits.json"]
    seeded = figure("--seed", 3, *file, "--predictions", tmp_path / "p.csv")
    assert seeded == figure(*file) == figure("--seed", 3, *file) != figure()
    assert "other splits" in cli(command, table, "--encoder", "tiny", "--seed", 4, *file).err

    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert len(rows) == 400 and {row["part"] for row in rows} == {"train", "validation", "test"}
    plccs = []
    for split in range(1, 11):
        test = [row for row in rows if row["split"] == str(split) and row["part"] == "test"]
        plccs.append(statistics.correlation(*([float(row[key]) for row in test] for key in ("prediction", "human"))))
    assert np.median(plccs) == pytest.approx(seeded)


def test_predictions_do_not_replace_a_table(cli, table):
    before = table.read_bytes()
    assert cli("benchmark", table.parent, "--model", "default", "--predictions", table).status == 1
    assert table.read_bytes() == before


def test_every_format_has_the_figures_and_the_transfers(cli, table, dark):
    command = ["benchmark", table, dark, "--encoder", "tiny", "--cross", *QUICK, "--format"]
    first, _ = json.loads(cli(*command, "json").out)
    figures = [first["srcc"], first["transfer"][dark.parent.name]]
    for layout in ("table", "markdown", "latex"):
        out = cli(*command, layout).out
        assert all(f"{figure:.3f}" in out for figure in figures) and "Fitted on" in out
    row, _ = csv.DictReader(cli(*command, "csv").out.splitlines())
    assert [float(row["srcc"]), float(row[f"transfer to {dark.parent.name}"])] == figures


def test_a_model_that_has_seen_the_set_is_marked(cli, table, tmp_path):
    cli("fit", table, "--encoder", "tiny", *QUICK, "--out", tmp_path / "m.safetensors")
    _, out, err = cli("benchmark", table, "--model", tmp_path / "m.safetensors", "--format", "latex")
    assert r"\dagger" in out and "flatter" in err


def test_an_encoder_that_was_trained_on_the_ratings_is_marked_wherever_it_goes(cli, table, dark, tmp_path):
    tuned = tmp_path / "tuned.safetensors"
    cli("fit", table, "--encoder", "tiny", *QUICK, "--finetune", "--steps", 1, "--out", tuned)
    save_encoder(load_encoder(tuned), tmp_path / "encoder.safetensors")
    out = cli("benchmark", table, dark, "--encoder", tmp_path, *QUICK).out
    assert ["†" in line for line in out.splitlines()[1:3]] == [True, False]
    assert "flatter" in cli("evaluate", table, "--encoder", tuned).err
    assert "flatter" in cli("fit", table, "--encoder", tuned, "--out", tmp_path / "again.safetensors").err


def test_encoders_of_one_name_are_a_methods_runs(cli, table, tmp_path):
    save_encoder(Encoder("tiny-vit"), tmp_path / "rate=0.1" / "encoder.safetensors")
    sources = ["tiny", tmp_path / "rate=0.1"]
    command = ["benchmark", table, *QUICK, "--format", "json"]
    apart = json.loads(cli(*command, *(f"--encoder={source}" for source in sources)).out)
    (together,) = json.loads(cli(*command, *(f"--encoder=Ours={source}" for source in sources)).out)
    plccs = [row["plcc"] for row in apart]
    assert [row["method"] for row in apart] == list(map(str, sources))
    assert (together["method"], together["runs"]) == ("Ours", 2)
    assert (together["plcc"], together["plcc_std"]) == pytest.approx((statistics.mean(plccs), statistics.stdev(plccs)))
    assert "two methods" in cli(*command, "--model", "a=default", "--model", "a=label-free").err


AWKWARD = r"=a_b & 5% #$^~{x}|<i>*[y]"


@pytest.fixture
def awkwardly_named(cli, table, outside, tmp_path):
    shutil.copy(outside[0], tmp_path / f"{AWKWARD}.csv")
    methods = ["--scores", outside[0], "--scores", tmp_path / f"{AWKWARD}.csv"]
    return lambda layout: cli("benchmark", table, *methods, "--format", layout).out


def test_a_name_stays_text(awkwardly_named):
    assert r"=a\_b \& 5\% \#\$\textasciicircum{}\textasciitilde{}\{x\}\textbar{}" in awkwardly_named("latex")
    assert r"\|\<i\>\*\[y\]" in awkwardly_named("markdown")
    assert f"\n'{AWKWARD}," in awkwardly_named("csv")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(awkwardly_named, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{awkwardly_named('latex')}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"], cwd=tmp_path, check=True, timeout=60)
