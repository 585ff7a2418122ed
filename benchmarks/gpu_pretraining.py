"""Pre-train a preset until its last step or a deadline, and print its validation SRCC at intervals.

The features are the paper's, averaged over each image's five crops. Only validation splits are used.
"""

import argparse
import time
from pathlib import Path

from shamisa.data import load_rated
from shamisa.eval import Extractor, FiveCropFeatures, evaluate
from shamisa.models import Encoder
from shamisa.runtime import choose_device
from shamisa.train import PRESETS, override, pretrain, read_settings
from timing import PHOTOS


class DeadlineReachedError(Exception):
    pass


class TimedValidation:
    """A monitor that validates every `interval` steps, and stops at the last validation that fits before `deadline`."""

    def __init__(self, rated_sets, *, interval, deadline):
        self.rated_sets = rated_sets
        self.interval = interval
        self.deadline = deadline
        self.previous_time = time.monotonic()

    def needs_encoder(self, step):
        return step % self.interval == 0

    def __call__(self, record, encoder):
        if not self.needs_encoder(record["step"]):
            return
        self.validate(
            f"step {record['step']}, h/spread {record['h/spread']:.2g}, h/rank {record['h/rank']:.1f}", encoder
        )
        interval_seconds = time.monotonic() - self.previous_time
        self.previous_time += interval_seconds
        if self.previous_time + interval_seconds > self.deadline:
            raise DeadlineReachedError

    def validate(self, label, encoder):
        extractor = Extractor(FiveCropFeatures(encoder))
        for rated in self.rated_sets:
            srcc = evaluate(extractor(rated.paths).mean(1), rated, standardize=False).validation_srcc
            label += f", {rated.name} {srcc:.3f}"
        print(label, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, default=PHOTOS)
    parser.add_argument("--validation", type=Path, nargs="+", required=True, help="rated sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--config", help="settings that override the preset")
    parser.add_argument("--validate-every", type=int, default=250)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()

    deadline = time.monotonic() + options.seconds
    config = override(PRESETS[options.preset], {"model": {"backbone": PRESETS["paper"].model.backbone}})
    if options.config:
        config = override(config, read_settings(options.config))
    device = choose_device(options.device)
    monitor = TimedValidation(
        list(map(load_rated, options.validation)), interval=options.validate_every, deadline=deadline
    )
    monitor.validate("step 0", Encoder(config.model.backbone, pretrained=config.model.pretrained).to(device))
    try:
        encoder = pretrain(
            options.photos,
            options.out,
            config,
            device=device,
            compiled=options.compile,
            monitors=[monitor],
            overwrite=True,
        )
    except DeadlineReachedError:
        print("stopped for the deadline")
    else:
        monitor.validate(f"final weights, keep_pretrained {config.model.keep_pretrained}", encoder)
