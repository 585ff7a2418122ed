"""Train and evaluate the ablations in ablations.toml. It also runs under torchrun.

    python examples/ablations.py PHOTOS DATA... --out runs/ablations [--preset cpu --steps 120 --seeds 0 1]

Each ablation is a full run for each seed, and `--only` names some. Finished runs and their features are reused.
"""

import argparse
import re
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch

from shamisa.data import load_rated
from shamisa.eval import Extractor, benchmark
from shamisa.eval.report import markdown_table
from shamisa.models import Encoder
from shamisa.runtime import choose_device, process_group, rank
from shamisa.train import PRESETS, RunFolder, as_rival, override, pretrain, read_settings

ABLATIONS = read_settings(Path(__file__).with_name("ablations.toml"))
FULL = "full method"
UNTRAINED = "backbone alone"
TRIAL_STEPS = 4
SECONDS_BETWEEN_LINES = 60


def add_arguments(parser):
    parser.add_argument("photos", type=Path, help="unlabelled photos, such as KADIS's ref_imgs")
    parser.add_argument("data", type=Path, nargs="+", help="benchmarks' folders, or rating tables")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--config", type=Path, help="settings to lay over the preset")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--crop", type=int, default=224, help="the size of the evaluation's crops")
    parser.add_argument("--only", nargs="*", choices=list(ABLATIONS), metavar="ABLATION", help="ablations to run")


def say(line):
    if rank() == 0:
        print(line, flush=True)


def base_config(options):
    config = PRESETS[options.preset]
    if options.config:
        config = override(config, read_settings(options.config))
    if options.steps:
        config = override(config, {"steps": options.steps})
    return config


def variants(base, names):
    """The full method, and each of the named ablations that changes it."""
    configs = {FULL: base}
    for name in names:
        changes = ABLATIONS[name]
        config = as_rival(base, changes["method"]) if "method" in changes else override(base, changes)
        if config != base:
            configs[name] = config
    return configs


def load_sets(options):
    """An unreadable image should show now, and not after days of training."""
    sets = [load_rated(path) for path in options.data]
    say(f"Checking the {sum(map(len, sets))} images of {', '.join(rated.name for rated in sets)}")
    Extractor(torch.nn.Identity()).check([path for rated in sets for path in rated.paths])
    return sets


def run_folder(options, name, seed):
    return RunFolder(options.out / re.sub(r"\W+", "-", f"{name} seed {seed}"))


def announce(options, configs):
    """Say how much training is left, and time a few steps to say how long that will take."""
    runs = [(run_folder(options, name, seed), config) for name, config in configs.items() for seed in options.seeds]
    steps_left = sum(config.steps - len(run.records()) for run, config in runs)
    say(f"Runs: {len(runs)}, of {configs[FULL].steps} steps each. Steps left: {steps_left}")
    if steps_left <= 0:
        return
    ends = []
    with tempfile.TemporaryDirectory() as trial:
        config = override(configs[FULL], {"steps": TRIAL_STEPS})
        pretrain(options.photos, trial, config, monitors=[lambda record, encoder: ends.append(time.monotonic())])
    seconds_per_step = np.median(np.diff(ends))
    estimate = timedelta(seconds=round(seconds_per_step * steps_left))
    say(f"Estimated time to train: {estimate}, at {seconds_per_step:.2f} s a step on {choose_device()}")


class Progress:
    """A monitor that prints a line at the first step, and then every minute."""

    def __init__(self, title, steps):
        self.title = title
        self.steps = steps
        self.last = None

    def __call__(self, record, encoder):
        now = time.monotonic()
        line = f"{self.title}: step {record['step']} of {self.steps}, loss {record['loss/total']:.3f}"
        if self.last:
            then, step = self.last
            if now - then < SECONDS_BETWEEN_LINES:
                return
            seconds_left = (now - then) / (record["step"] - step) * (self.steps - record["step"])
            line += f", {timedelta(seconds=round(seconds_left))} left"
        say(line)
        self.last = (now, record["step"])


def train(options, name, config):
    """Give the variant's encoder from each seed, by a name that says which."""
    encoders = {}
    for seed in options.seeds:
        title = f"{name}, seed {seed}"
        folder = run_folder(options, name, seed).folder
        seeded = override(config, {"seed": seed})
        encoders[title] = pretrain(
            options.photos, folder, seeded, resume=True, monitors=[Progress(title, config.steps)]
        )
    return encoders


def untrained_encoder(config):
    return Encoder(config.model.backbone, pretrained=config.model.pretrained).to(choose_device())


def measure(encoders, sets, options, *, cross=False):
    say(f"Evaluating {'; '.join(encoders)}")
    return benchmark(sets, encoders=encoders, protocol="paper", crop=options.crop, cross=cross, cache=True)


def over_seeds(values):
    """The mean, and the standard deviation if there are several."""
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def srcc_by_set(encoders, sets, options):
    measurements = measure(encoders, sets, options).measurements
    return {rated.name: over_seeds([each.median() for each in measurements if each.rated is rated]) for rated in sets}


def ablation_table(options, configs, sets):
    """Each set's median test SRCC under the paper's protocol, for the untrained encoder and each variant."""
    table = {UNTRAINED: srcc_by_set({UNTRAINED: untrained_encoder(configs[FULL])}, sets, options)}
    for name, config in configs.items():
        table[name] = srcc_by_set(train(options, name, config), sets, options)
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser)
    arguments = parser.parse_args()
    chosen = variants(base_config(arguments), ABLATIONS if arguments.only is None else arguments.only)
    with process_group(choose_device()):
        rated_sets = load_sets(arguments)
        announce(arguments, chosen)
        say(markdown_table(ablation_table(arguments, chosen, rated_sets)))
