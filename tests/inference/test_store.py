import contextlib
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from shamisa import ShamisaError
from shamisa.inference.orphans import delete_orphans
from shamisa.inference.store import Store
from shamisa.runtime.cache_folder import cache_limit
from tests.support import seeds


def key(number):
    return b"%d" % number


def value(number, size=5000):
    return np.random.default_rng(number).bytes(size)


def fill(path, numbers, limit=10**9):
    with contextlib.closing(Store(path, limit=limit)) as store:
        for number in numbers:
            store.put(key(number), value(number))


def known(path, numbers):
    """The numbers that the store has a value for. Each must be the right one."""
    with contextlib.closing(Store(path, limit=10**9)) as store:
        found = {number: store.get(key(number)) for number in numbers}
    assert all(found[number] in (None, value(number)) for number in numbers)
    return [number for number in numbers if found[number]]


def test_past_its_limit_it_drops_what_was_used_longest_ago(tmp_path):
    path = tmp_path / "store"
    fill(path, range(30))
    assert known(path, [0, 1]) == [0, 1]
    fill(path, range(30, 40), limit=120_000)
    assert 90_000 < path.stat().st_size <= 120_000
    kept = known(path, range(40))
    assert kept == [0, 1, *range(kept[2], 40)]
    assert 15 < kept[2] < 30


def test_a_limit_of_nothing_keeps_nothing(tmp_path):
    fill(tmp_path / "store", range(3), limit=0)
    assert known(tmp_path / "store", range(3)) == []


@settings(max_examples=30)
@given(seed=seeds)
def test_damage_anywhere_gives_no_wrong_value_and_the_store_works_again(tmp_path_factory, seed):
    path = tmp_path_factory.mktemp("damaged") / "store"
    fill(path, range(8))
    rng = np.random.default_rng(seed)
    content = bytearray(path.read_bytes())
    # Half of the time in the first page, which holds the header and the schema.
    start = rng.integers(rng.choice([4096, len(content)]))
    length = rng.choice([1, 100, 5000])
    content[start : start + length] = rng.bytes(length)
    path.write_bytes(content)

    known(path, range(8))
    fill(path, range(8))
    fill(path, range(8))
    assert known(path, range(8)) == list(range(8))


@pytest.mark.parametrize("content", [b"", b"not a database" * 99])
def test_a_ruined_file_is_made_anew_in_silence(tmp_path, caplog, content):
    (tmp_path / "store").write_bytes(content)
    fill(tmp_path / "store", [1])
    assert known(tmp_path / "store", [1]) == [1]
    assert not caplog.records


def test_a_value_that_was_changed_is_not_used(tmp_path):
    fill(tmp_path / "store", [1, 2])
    with contextlib.closing(sqlite3.connect(tmp_path / "store")) as connection, connection:
        connection.execute("UPDATE entries SET value = ? WHERE key = ?", [value(2), key(1)])
    assert known(tmp_path / "store", [1, 2]) == [2]


def test_it_can_be_deleted_while_in_use(tmp_path):
    with contextlib.closing(Store(tmp_path / "store", limit=10**9)) as store:
        store.put(key(1), value(1))
        (tmp_path / "store").unlink()
        store.put(key(2), value(2))
    assert known(tmp_path / "store", [1, 2]) == [2]


def test_a_place_that_cannot_be_written_costs_one_warning(tmp_path, caplog):
    (tmp_path / "file").write_text("mine")
    fill(tmp_path / "file" / "store", range(3))
    assert [record.getMessage().split(" in ")[0] for record in caplog.records] == ["Going on without the cache"]


WRITER = """
import runpy, sys
from pathlib import Path

# By its file, because the package would import torch.
Store = runpy.run_path(sys.argv[1])["Store"]
for number in range(int(sys.argv[3]), 120, 4):
    store = Store(Path(sys.argv[2]), limit=10**9)
    store.put(b"%d" % number, b"value")
    store.close()
"""


def test_processes_share_it_through_the_file_alone(tmp_path):
    path = tmp_path / "store"
    command = [sys.executable, "-c", WRITER, sys.modules[Store.__module__].__file__, path]
    writers = [subprocess.Popen([*command, str(first)]) for first in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    with contextlib.closing(Store(path, limit=10**9)) as store:
        assert all(store.get(key(number)) == b"value" for number in range(120))
        # WAL mode would keep its shared memory beside the file.
        assert list(tmp_path.iterdir()) == [path]


def test_what_earlier_releases_left_is_deleted_and_nothing_else(tmp_path):
    model = "ab" * 16
    picture = "cd" * 32
    orphans = [
        f"scores/{model}-0.sqlite",
        f"scores/{model}-1.sqlite-wal",
        f"features/{model}/{picture}.safetensors",
        f"features-1/{model}/{picture}.npy",
    ]
    others = ["scores/mine.sqlite", f"features/{model}/notes.txt", f"outputs/{picture}"]
    for name in orphans + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    delete_orphans(tmp_path)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / name for name in others}
    assert not (tmp_path / "features-1").exists()


def test_the_limit_is_eight_gigabytes_or_what_the_environment_says(monkeypatch):
    monkeypatch.delenv("SHAMISA_CACHE_GB", raising=False)
    assert cache_limit() == 8 * 10**9
    monkeypatch.setenv("SHAMISA_CACHE_GB", "0.5")
    assert cache_limit() == 5 * 10**8
    monkeypatch.setenv("SHAMISA_CACHE_GB", "2 GB")
    with pytest.raises(ShamisaError, match="number of gigabytes"):
        cache_limit()


READER = """
import os, runpy, sys
from pathlib import Path
Store = runpy.run_path(sys.argv[1])["Store"]
if os.geteuid() == 0:  # Permissions do not apply to root.
    os.setuid(65534)
store = Store(Path(sys.argv[2]), limit=10**9)
for number in range(4):
    print(store.get(b"%d" % number) is not None)
    store.put(b"new", b"value")
    store.close()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)])
def test_read_only_store_returns_its_values_and_warns_once(file_mode, directory_mode):
    # Other users cannot enter the parents of tmp_path.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "store")
        fill(path, range(3))
        content = path.read_bytes()
        path.chmod(file_mode)
        path.parent.chmod(directory_mode)
        command = [sys.executable, "-c", READER, sys.modules[Store.__module__].__file__, path]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.stdout.split() == ["True", "True", "True", "False"], finished.stderr
        assert len(finished.stderr.splitlines()) == 1
        assert path.read_bytes() == content
