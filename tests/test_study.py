"""The study's script runs, the docs show its results as they are, and the shipped encoder is the one that it chose."""

import argparse
import importlib
import socket

import pytest
from PIL import ImageFilter

import shamisa
from shamisa.eval import FullReference
from shamisa.models import load_encoder
from shamisa.models.files.container import read_file
from shamisa.models.files.loading import model_path
from tests.support import ROOT, photo, tiny_config, write_rated

RESULTS = ROOT / "benchmarks" / "study.jsonl"


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("study")


def test_a_tuning_run_gives_no_test_figure_and_a_final_one_gives_all(study, photos, table, tmp_path, monkeypatch):
    monkeypatch.setitem(study.METHODS, "ARNIQA", tiny_config("arniqa-cpu"))
    other = write_rated(tmp_path / "other", first=10)
    options = argparse.Namespace(photos=photos, data=[table], transfer=[other], work=tmp_path)
    tuning, final = (study.measure(study.Run(stage, "ARNIQA", 0.001, 0, 2), options) for stage in ("tuning", "final"))
    assert tuning.keys() == {*study.Run._fields, "validation"}
    assert final["validation"] == tuning["validation"]
    assert list(final["transfer"][table.parent.name]) == ["other"]


def test_the_docs_show_the_results_as_they_are(study):
    tables = importlib.import_module("study_tables").tables(study.read_results(RESULTS))
    page = (ROOT / "docs" / "study.md").read_text(encoding="utf-8")
    assert [title for title, table in tables.items() if f"{table}\n\n" not in page] == []
    assert f"{tables['SRCC']}\n\n" in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_shipped_encoder_is_the_best_run_on_validation(study):
    runs = [line for line in study.read_results(RESULTS) if (line["stage"], line["method"]) == ("final", "SHAMISA")]
    best = max(runs, key=study.mean_validation)
    settings = read_file(model_path("shamisa")).provenance["settings"]
    assert (settings["seed"], settings["optimizer"]["rate"]) == (best["seed"], best["rate"])


def test_the_shipped_encoder_needs_no_network_and_orders_damage(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    compare = FullReference(load_encoder("shamisa"), crop=96)
    distances = [compare(photo(200), photo(200).filter(ImageFilter.GaussianBlur(radius))) for radius in (0, 0.5, 3)]
    assert 0 == distances[0] < distances[1] < distances[2]
    with pytest.raises(shamisa.ShamisaError, match="has no head"):
        shamisa.load("shamisa")
