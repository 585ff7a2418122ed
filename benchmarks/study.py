"""SHAMISA against its rivals at equal cost: the same backbone, photos, crops seen and number of tuning runs.

    python benchmarks/study.py unsplash LIVE-rebuilt CLIVE biq-part flive-part --transfer tid-part \\
        --work runs/study --results benchmarks/study.jsonl

Each method's learning rate is chosen from three shorter runs, by their validation parts alone. It is then trained from
three seeds and measured by the paper's protocol. A finished run adds a line to `--results` and is not made again, so
the command can be stopped at any time. `study_tables.py` prints the tables.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from shamisa.data import load_rated
from shamisa.eval import Extractor, FiveCropFeatures, evaluate
from shamisa.models import load_encoder
from shamisa.train import PRESETS, override, pretrain

UNTRAINED = "ImageNet"
METHODS = {
    "SHAMISA": PRESETS["cpu"],
    "ARNIQA": PRESETS["arniqa-cpu"],
    "CONTRIQUE": PRESETS["contrique-cpu"],
    "VICReg": PRESETS["vicreg-cpu"],
    "SHAMISA without transport": override(PRESETS["cpu"], {"graphs": {"factors": {"o": 0}}, "loss": {"transport": 0}}),
}
RATES = (3e-4, 7e-4, 1.6e-3)
SEEDS = (0, 1, 2)
TUNING_SEED = 100
# Tuning leaves out any further sets, because the last of ours is as large as these three together.
TUNING_SETS = 3


class Run(NamedTuple):
    stage: str
    method: str
    rate: float | None = None
    seed: int | None = None
    steps: int = 0

    @classmethod
    def of_line(cls, line):
        return cls(*(line[field] for field in cls._fields))


def folder_of(run, work):
    return work / f"{run.method}-{run.rate}-{run.seed}".replace(" ", "-")


def encoder_of(run, options):
    if run.method == UNTRAINED:
        return load_encoder(PRESETS["cpu"].model.backbone)
    config = override(METHODS[run.method], {"steps": run.steps, "seed": run.seed, "optimizer": {"rate": run.rate}})
    return pretrain(options.photos, folder_of(run, options.work), config, resume=True, workers=1)


def measure(run, options):
    """Train and measure one encoder, and give its line of the results. A tuning run's has no test figure."""
    extract = Extractor(FiveCropFeatures(encoder_of(run, options)))
    is_tuning = run.stage == "tuning"
    sets = [load_rated(path) for path in (options.data[:TUNING_SETS] if is_tuning else options.data)]
    features = {rated.name: extract(rated.paths) for rated in sets}
    evaluations = {rated.name: evaluate(features[rated.name], rated, standardize=False) for rated in sets}
    line = run._asdict() | {"validation": {name: each.validation_srcc for name, each in evaluations.items()}}
    if is_tuning:
        return line

    line["alpha"] = {name: each.alpha for name, each in evaluations.items()}
    for metric in ("srcc", "plcc"):
        line[metric] = {name: each.median(metric) for name, each in evaluations.items()}
    only_targets = [load_rated(path) for path in options.transfer]
    features |= {rated.name: extract(rated.paths) for rated in only_targets}
    line["transfer"] = {}
    for name, evaluation in evaluations.items():
        targets = [rated for rated in sets + only_targets if rated.name != name]
        line["transfer"][name] = {rated.name: evaluation.transfer(features[rated.name], rated) for rated in targets}
    return line


def read_results(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def mean_validation(line):
    return np.mean(list(line["validation"].values()))


def best_rate(method, results):
    tuned = [line for line in results if line["stage"] == "tuning" and line["method"] == method]
    return max(tuned, key=mean_validation)["rate"]


def carry_out(runs, options):
    finished = set(map(Run.of_line, read_results(options.results)))
    # A process has one thread, because the weights depend on their number.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.processes, context, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        pending = [pool.submit(measure, run, options) for run in runs if run not in finished]
        for future in as_completed(pending):
            line = json.dumps(future.result())
            print(line, flush=True)
            with options.results.open("a") as file:
                print(line, file=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--transfer", nargs="*", default=[], help="sets that are too small to be split")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=PRESETS["cpu"].steps)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()

    shorter = max(1, options.steps * 3 // 8)
    tuning = [Run("tuning", method, rate, TUNING_SEED, shorter) for method in METHODS for rate in RATES]
    carry_out([*tuning, Run("final", UNTRAINED)], options)

    rates = {method: best_rate(method, read_results(options.results)) for method in METHODS}
    carry_out(
        [Run("final", method, rates[method], seed, options.steps) for method in METHODS for seed in SEEDS], options
    )


if __name__ == "__main__":
    main()
