"""Every way to a score, beside the bare network's time for the same pictures, on all cores and with no cache.

    python benchmarks/doors.py flive-part --count 2000

The bare network gets views that are already cut. It takes them one at a time beside a Python call, and in batches on
every core beside a command. Commands run in this process, so their times leave out the imports.
"""

import argparse
import contextlib
import io
import itertools
import os
import tarfile
import tempfile
import time
from pathlib import Path

# As the commands do.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import numpy as np
import torch

import shamisa
from shamisa.cli import main
from shamisa.data import as_tensor, find_images, read_image
from shamisa.eval.report import markdown_table
from shamisa.inference.batching import forward_all
from shamisa.models import export_onnx
from shamisa.runtime import parallel_map
from timing import elapsed, milliseconds

PICTURES_IN_A_CALL = 8
MOST_VIEWS_HELD = 200
WARM_UP = 24


def command(*arguments):
    def run():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
            try:
                main([*map(str, arguments), "--no-cache"])
            except SystemExit as stop:
                assert not stop.code, messages.getvalue()

    return run


def commands(paths, root):
    """Lay the pictures out in every form, and give each command. The ratings are random, since only time counts."""
    root.mkdir()
    (folder := root / "pictures").mkdir()
    names = [f"{number}{path.suffix}" for number, path in enumerate(paths)]
    with tarfile.open(shard := root / "shard.tar", "w") as archive:
        for name, path in zip(names, paths, strict=True):
            (folder / name).symlink_to(path.resolve())
            archive.add(path.resolve(), name)
    sides = [root / "a", root / "b"]
    for side, half in zip(sides, (paths[::2], paths[1::2]), strict=True):
        side.mkdir()
        for number, path in enumerate(half[: len(paths) // 2]):
            (side / f"{number}{path.suffix}").symlink_to(path.resolve())
    ratings = np.random.default_rng(0).uniform(0, 100, len(names))
    table = root / "ratings.csv"
    table.write_text("image,mos\n" + "".join(f"pictures/{n},{r}\n" for n, r in zip(names, ratings, strict=True)))
    return {
        "score": command("score", folder),
        "score --faults": command("score", folder, "--faults"),
        "score of a shard": command("score", shard),
        "score --group": command("score", folder, "--group"),
        "score --html": command("score", folder, "--html", root / "gallery.html"),
        "compare": command("compare", *sides),
        "fit": command("fit", table, "--out", root / "fitted.safetensors"),
        "learn": command("learn", table, "--out", root / "taught.safetensors"),
        "benchmark": command("benchmark", table, "--encoder", "default"),
    }


def exported_session(scorer, path):
    export_onnx(scorer, path)
    import onnxruntime  # Only now, because exporting switches its telemetry off.

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def time_calls(scorer, paths, root):
    """Each call's milliseconds for a picture, and the bare network's."""
    tensors = [(as_tensor(read_image(path)) / 255).contiguous() for path in paths[:PICTURES_IN_A_CALL]]
    batch = torch.cat([torch.nn.functional.interpolate(tensor, tensors[0].shape[2:]) for tensor in tensors])
    prepared = scorer.for_many_images()
    views = [prepared.features.views(tensor) for tensor in tensors]
    session = exported_session(scorer, root / "model.onnx")
    calls = {
        "A call on one tensor": lambda: [scorer(tensor) for tensor in tensors],
        "The same after for_many_images": lambda: [prepared(tensor) for tensor in tensors],
        "A call on a batch": lambda: scorer(batch),
        "diagnose": lambda: [scorer.diagnose(tensor) for tensor in tensors],
        "quality_map": lambda: [shamisa.quality_map(scorer, tensor) for tensor in tensors],
        "The exported file": lambda: [session.run(None, {"images": tensor.numpy()}) for tensor in tensors],
    }
    for name, call in calls.items():
        bare = milliseconds(lambda: [prepared.features.of_views(*each) for each in views], repeats=3)
        yield name, milliseconds(call, repeats=3) / len(tensors), bare / len(tensors)


def measure_cpu_time(work):
    """Return the CPU milliseconds of one run, summed over all threads."""
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def time_commands(scorer, paths, root, *, only, measure_time):
    """Each command's milliseconds for a picture, and the bare network's just before it.

    If ``only`` is not empty, the commands that it does not name are skipped.
    """
    network = scorer.for_many_images().as_network()
    held = paths[:: max(1, len(paths) // MOST_VIEWS_HELD)]
    views = list(parallel_map(lambda path: network.prepare(as_tensor(read_image(path))), held))
    lots = [views[start : start + PICTURES_IN_A_CALL] for start in range(0, len(views), PICTURES_IN_A_CALL)]

    def bare():
        return measure_time(lambda: list(parallel_map(lambda lot: forward_all(network, lot), lots))) / len(views)

    decoding = measure_time(lambda: [None for _ in parallel_map(read_image, held)]) / len(held)
    yield "Decoding alone", decoding, min(bare(), bare())
    warm_up_commands = commands(paths[:WARM_UP], root / "warm")
    timed_commands = commands(paths, root / "timed")
    names = only or list(timed_commands)
    for name in names:
        warm_up_commands[name]()
    for name in names:
        bare_ms = bare()
        yield name, measure_time(timed_commands[name]) / len(paths), bare_ms
    if (gallery := root / "timed/gallery.html").exists():
        print(f"The gallery has {gallery.stat().st_size / 1e6:.0f} MB.")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photos")
parser.add_argument("--count", type=int, default=2000)
parser.add_argument("--only", nargs="+", default=[], metavar="ROW", help="time only these commands, and no calls")
parser.add_argument("--cpu-time", action="store_true", help="time the commands in CPU time, for a busy machine")
options = parser.parse_args()
paths = list(itertools.islice(find_images(options.photos), options.count))
scorer = shamisa.load()

with tempfile.TemporaryDirectory() as root:
    timings = [] if options.only else list(time_calls(scorer, paths, Path(root)))
    measure_time = measure_cpu_time if options.cpu_time else elapsed
    timings += time_commands(scorer, paths, Path(root), only=options.only, measure_time=measure_time)
rows = {name: {"ms": f"{ms:.1f}", "bare, ms": f"{bare:.1f}", "ratio": f"{ms / bare:.1f}"} for name, ms, bare in timings}
print(markdown_table(rows))
