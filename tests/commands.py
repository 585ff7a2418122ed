"""Commands in processes of their own, and what they did there. Run as a module, this is that process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Watched(NamedTuple):
    """A finished command. Pictures are listed by name, sorted, once for each time."""

    status: int
    out: str
    err: str
    opened: list[str]
    decoded: list[str]


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "shamisa", *map(str, arguments)], **options)


def watch(*arguments, **environment):
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record.json")
        finished = subprocess.run(
            [sys.executable, "-m", "tests.commands", record, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert record.exists(), finished.stderr
        return Watched(finished.returncode, finished.stdout, finished.stderr, *json.loads(record.read_text()))


def _run_and_record(record, arguments):
    from shamisa.cli import main
    from shamisa.data.images import sources

    opened = []
    decoded = []
    read_image = sources.read_image

    def note_opening(event, details):
        if event == "open" and str(details[0]).endswith((".png", ".bmp", ".jpg")):
            opened.append(Path(details[0]).name)

    def note_decoding(content, *, name):
        decoded.append(Path(name).name)
        return read_image(content, name=name)

    sys.addaudithook(note_opening)
    sources.read_image = note_decoding
    # The tests' files are new, and waiting for their times to settle would be most of the test.
    sources._SETTLED_SECONDS = 0
    try:
        main(arguments)
    finally:
        Path(record).write_text(json.dumps([sorted(opened), sorted(decoded)]))


if __name__ == "__main__":
    _run_and_record(sys.argv[1], sys.argv[2:])
