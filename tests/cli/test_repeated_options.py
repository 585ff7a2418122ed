import pytest


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["score", "a.png", "--model", "default", "--model=label-free"], "--model"),
        (["map", "a.png", "--out", "a.npy", "--model", "default", "--model", "label-free"], "--model"),
        (["evaluate", "a.csv", "--encoder", "default", "--encoder", "shamisa"], "--encoder"),
        (["pretrain", "a", "--out", "run", "--config", "a.toml", "--config", "b.toml"], "--config"),
    ],
)
def test_repeated_single_value_option_is_a_usage_error(cli, tmp_path, monkeypatch, arguments, option):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments)
    assert result.status == 2
    assert f"{option} accepts one value, got 2" in result.err


def test_repeated_flag_is_accepted(cli, photos):
    assert cli("score", photos, "--no-cache", "--no-cache") == cli("score", photos, "--no-cache")
