"""How far a score moves between batches, thread counts, and the kernels that other machines would use.

python benchmarks/steadiness.py CLIVE flive-part tid-part cameras --models default large
"""

import argparse
import json
import subprocess

import numpy as np

import shamisa
from commands import SHAMISA, WITH_AVX2, WITHOUT_ONEDNN
from shamisa.data import find_images
from shamisa.eval.report import markdown_table
from shamisa.runtime import parallel_map

PROGRAMS = {
    "one thread": ["env", "OMP_NUM_THREADS=1", *SHAMISA],
    "AVX2 alone": WITH_AVX2,
    "no oneDNN": WITHOUT_ONEDNN,
}


def scores(program, paths, model):
    command = [*program, "score", *paths, "--model", model, "--format", "jsonl", "--device", "cpu", "--no-cache"]
    rows = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return np.array([json.loads(row)["score"] for row in rows])


def largest_moves(paths, model):
    usual = scores(SHAMISA, paths, model)
    others = {name: scores(program, paths, model) for name, program in PROGRAMS.items()}
    others["a call on each picture"] = [score.item() for score in parallel_map(shamisa.load(model), paths)]
    return {name: f"{np.abs(other - usual).max():.4f}" for name, other in others.items()}


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folders", nargs="+")
parser.add_argument("--each", type=int, default=75, help="how many pictures to take from each folder")
parser.add_argument("--models", nargs="+", default=["default"])
options = parser.parse_args()
rng = np.random.default_rng(0)
paths = [path for folder in options.folders for path in rng.permutation(list(find_images(folder)))[: options.each]]
print(markdown_table({model: largest_moves(paths, model) for model in options.models}))
