"""No command replaces a file that it did not write."""

import stat

import pytest

from tests.support import photo

COMMANDS = {
    "map.png": ["map", "--out"],
    "map.npy": ["map", "--out"],
    "damaged.bmp": ["distort", "--out"],
    "page.html": ["score", "--html"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_output_and_nothing_else(cli, tmp_path, name):
    photo().save(image := tmp_path / "a.png")
    command = [COMMANDS[name][0], image, COMMANDS[name][1], out := tmp_path / name]
    out.write_text("mine")
    out.chmod(0o600)
    assert "--overwrite" in cli(*command).err and out.read_text() == "mine"
    assert [cli(*command, "--overwrite").status, cli(*command).status] == [0, 0]
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    out.write_bytes(edited := out.read_bytes() + b"my notes")
    assert cli(*command).status == 1 and out.read_bytes() == edited


def test_one_command_does_not_replace_anothers_output(cli, tmp_path):
    photo().save(image := tmp_path / "a.png")
    assert cli("distort", image, "--out", tmp_path / "b.png").status == 0
    assert "--overwrite" in cli("map", image, "--out", tmp_path / "b.png").err
