"""A process that forks while another of its threads scores for the first time."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pytest

from tests.support import photo

# The thread pauses inside its first import, where it holds that module's lock, and the main thread then forks.
PROGRAM = """
import multiprocessing.connection, multiprocessing.popen_fork, sys, threading, time
import shamisa

scorer = shamisa.load()
ready_to_fork = threading.Event()

def pause_first_import(event, arguments):
    is_import = event == "exec" and arguments[0].co_filename.endswith(".py")
    if is_import and not ready_to_fork.is_set():
        ready_to_fork.set()
        time.sleep(1)

def score_images():
    for path in sys.argv[1:]:
        try:
            scorer(path)
        except shamisa.ShamisaError:
            assert path.endswith(".pdf")
    ready_to_fork.set()

def score_without_imports():
    modules = set(sys.modules)
    score_images()
    assert set(sys.modules) == modules, sorted(set(sys.modules) - modules)

child = multiprocessing.get_context("fork").Process(target=score_without_imports, daemon=True)
sys.addaudithook(pause_first_import)
threading.Thread(target=score_images).start()
ready_to_fork.wait()
child.start()
child.join(timeout=60)
print(child.exitcode)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_child_forked_during_first_score_needs_no_import(tmp_path):
    for suffix in ("jpg", "png", "webp", "avif", "tif"):
        photo().save(tmp_path / f"8-bit.{suffix}")
    for suffix in ("png", "tif", "jp2", "jxl"):
        imagecodecs.imwrite(tmp_path / f"16-bit.{suffix}", np.array(photo(), np.uint16) * 257)
    (tmp_path / "document.pdf").write_bytes(b"%PDF-1.7")
    command = [sys.executable, "-c", PROGRAM, *sorted(tmp_path.iterdir())]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert finished.stdout == "0\n", finished.stderr
