"""The researcher's guide and the README's code, as they are written, but with small presets."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from shamisa.train import PRESETS, RunFolder
from tests.support import ROOT, tiny_config, write_rated


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def small_world(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS._entries, "cpu", tiny_config())
    shutil.copytree(photos, "photos")


def test_the_guide_leads_from_an_idea_to_a_latex_table(cli, tmp_path):
    write_rated(tmp_path / "LIVE")
    write_rated(tmp_path, first=10).rename("ratings.csv")
    (idea,) = blocks("docs/research.md", "python")
    Path("idea.py").write_text(idea)
    for line in "".join(blocks("docs/research.md", "sh")).splitlines():
        command, _, target = line.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(*arguments)
            continue
        status, out, err = cli(*arguments)
        assert status == 0, err
        if target:
            Path(target).write_text(out, encoding="utf-8")
    assert "weight/shared" in RunFolder("idea").records()[-1]
    table = Path("table.tex").read_text(encoding="utf-8")
    assert re.findall(r"^(\w+) & [\d\\]", table, re.MULTILINE) == ["Ours", "SHAMISA", "ARNIQA", "default"]


def test_the_readme_composes_the_blocks():
    exec(blocks("README.md", "python")[0], {})
    assert RunFolder("run").encoder.exists()
