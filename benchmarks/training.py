"""Time each preset's training step, as `run` executes it, and the bare eager backbone's step on a batch of that size.

The bare step is the encoder's forward and backward pass and the optimizer's step. It has no decoding, distortion,
projector, loss or log. For SLIDE it includes the momentum encoder's forward pass.
"""

import argparse
import os
import statistics
import tempfile
import time

# As the commands do.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import torch

from shamisa.runtime import choose_device, mixed_precision
from shamisa.train import PRESETS, build_batches, build_objective, build_optimizer, override, read_settings, run
from timing import PHOTOS, elapsed


class StepTimer:
    """A monitor that notes when each step's record arrives."""

    def __init__(self):
        self.timestamps = []

    def __call__(self, record, encoder):
        self.timestamps.append(time.perf_counter())

    def needs_encoder(self, step):
        return False


def time_full_steps(config, batches, device, options):
    """Return the milliseconds per step. The untimed steps at both ends exclude filling and draining the queues."""
    objective = build_objective(config)
    timer = StepTimer()
    with tempfile.TemporaryDirectory() as output_directory:
        run(
            objective,
            batches,
            output_directory,
            steps=2 * options.warmup + options.steps,
            optimizer=build_optimizer(config, objective),
            device=device,
            checkpoint_every=10**9,
            workers=options.workers,
            compiled=options.compile,
            monitors=[timer],
        )
    first, last = options.warmup - 1, options.warmup - 1 + options.steps
    return 1000 * (timer.timestamps[last] - timer.timestamps[first]) / options.steps


def time_bare_steps(config, images, step_count):
    objective = build_objective(config).to(images.device, memory_format=torch.channels_last)
    optimizer = build_optimizer(config, objective)
    momentum_encoder = getattr(objective, "momentum_encoder", None)

    def run_steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            with mixed_precision(images.device, allow_float16=True):
                features = objective.encoder(images)
                if momentum_encoder:
                    momentum_encoder(images)
            features.sum().backward()
            optimizer.step()

    elapsed(lambda: run_steps(1))
    return elapsed(lambda: run_steps(step_count)) / step_count


def time_preset(name, device, options):
    config = override(PRESETS[name], {"model": {"pretrained": False}})
    if options.config:
        config = override(config, read_settings(options.config))
    batches = build_batches(config, options.photos)
    images, _ = batches.distort(batches.crop(0), device)
    # The two alternate, so that a busy machine slows them alike.
    rounds = [
        (time_bare_steps(config, images, options.bare_steps), time_full_steps(config, batches, device, options))
        for _ in range(options.rounds)
    ]
    bare, full = map(statistics.median, zip(*rounds, strict=True))
    ratios = ", ".join(f"{full / bare:.2f}" for bare, full in rounds)
    print(
        f"{name}{', compiled' if options.compile else ''}: step {full:.1f} ms, bare backbone {bare:.1f} ms, "
        f"ratio {full / bare:.2f} (rounds: {ratios}), {1000 * config.batch_size / full:.0f} crops/s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", default=PHOTOS)
    parser.add_argument("--preset", nargs="+", default=["paper"])
    parser.add_argument("--config", help="settings that override the preset")
    parser.add_argument("--steps", type=int, default=10, help="timed steps per round")
    parser.add_argument("--bare-steps", type=int, default=10, help="timed bare steps per round")
    parser.add_argument("--warmup", type=int, default=2, help="untimed steps before and after those, at least 1")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--compile", action="store_true", help="compile the full step's backbone")
    options = parser.parse_args()
    for preset in options.preset:
        time_preset(preset, choose_device(options.device), options)
